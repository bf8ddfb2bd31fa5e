"""Keeping memory true and small: factcheck, conflicts, pages, duplicates, decay and prune."""
