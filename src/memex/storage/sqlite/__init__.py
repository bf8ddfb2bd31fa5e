"""What is particular to SQLite: files, locking, DDL and the keyword index."""
