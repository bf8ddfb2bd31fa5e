"""Memory that works by itself: what hooks keep, what mining draws from it, and what a prompt recalls."""
