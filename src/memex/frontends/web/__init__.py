"""A read-only view of the memory in a browser, rendered on the server."""
