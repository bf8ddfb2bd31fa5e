"""Readers of file formats. To add a format, write one function and register it for its suffix."""

# The built-in readers register as this is imported, so a program's own always come later and replace them.
from memex.ingest.readers import formats  # noqa: F401
