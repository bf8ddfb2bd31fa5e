"""Sources and facts, their passages, and the links between them."""
