"""Records, addresses, errors, limits and settings. It does no I/O beyond a few small local files."""
