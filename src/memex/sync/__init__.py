"""The exchange of changes between devices, through a directory that something else carries."""
