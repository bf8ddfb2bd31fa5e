"""Moving a whole knowledge base: the export file, and merging one in."""
