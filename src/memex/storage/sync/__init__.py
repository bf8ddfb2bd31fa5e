"""What sync keeps in the database, and how it reads and writes the parts of a record."""
