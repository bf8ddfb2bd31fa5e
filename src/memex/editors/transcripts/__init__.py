"""Finding saved conversations, telling their format, and reading those that belong to no editor."""
