"""What the Makefile runs to maintain the project. None of it is installed."""
