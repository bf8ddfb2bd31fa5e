"""Records, addresses, errors, limits and settings. No I/O beyond reading settings."""
