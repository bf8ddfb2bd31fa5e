"""Each view takes a `Visit` and renders one template."""
