"""All SQL, by subject. Only the `sqlite` and `postgres` adapters know one database from another."""
