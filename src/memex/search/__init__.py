"""Query analysis, channels, fusion and shaping."""
