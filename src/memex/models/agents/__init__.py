"""The user's own coding agent as a language model, a module for each program."""
