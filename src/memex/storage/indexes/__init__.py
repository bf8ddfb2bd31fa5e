"""The vector indexes, and searching a knowledge base through the chosen one."""
