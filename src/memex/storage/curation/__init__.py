"""What upkeep and review work on: memories, generated pages and open questions."""
