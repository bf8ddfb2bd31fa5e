"""Checking statements, and proposing and recording the work that keeps a memory honest."""
