"""The memory in three panes of a terminal."""
