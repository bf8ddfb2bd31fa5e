"""`memex serve`: the REST API, MCP over HTTP and the web UI, behind one gate."""
