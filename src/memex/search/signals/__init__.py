"""What reorders the passages that the channels found."""
