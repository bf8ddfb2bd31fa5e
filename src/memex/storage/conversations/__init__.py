"""The turns of conversations, and what hooks recall."""
