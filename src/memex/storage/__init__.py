"""All SQL, by subject. Only the `sqlite` adapter knows one database from another."""
