"""The vector indexes, and comparing a query with all of a knowledge base through the chosen one."""
