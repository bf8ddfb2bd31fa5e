"""Folders of markdown that the user owns: indexing, links, rename, and export."""
