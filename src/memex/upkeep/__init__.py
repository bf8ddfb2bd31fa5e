"""Keeping memory small: strength, decay, prune and consolidate."""
