"""Finding saved conversations, detecting their format, and reading the formats that are no editor's log."""
