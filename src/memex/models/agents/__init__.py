"""Using the user's own coding agent as a language model."""
