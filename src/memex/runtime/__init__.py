"""The machinery behind the public classes: open knowledge bases, and the steps of each operation."""
