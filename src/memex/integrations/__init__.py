"""Adapters for agent frameworks. Each only translates, on the public API."""
