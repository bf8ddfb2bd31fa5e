"""Relations found by rules, at no LLM cost. Precision comes first."""
