"""What makes the models that ship in the package."""
