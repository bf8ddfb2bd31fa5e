"""Translations of the API for people and programs."""
