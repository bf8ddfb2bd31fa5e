"""Real processes under kills, a full disk, damage and long use. It needs Linux."""
