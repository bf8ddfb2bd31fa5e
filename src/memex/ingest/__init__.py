"""The write path, and the readers that feed it."""
