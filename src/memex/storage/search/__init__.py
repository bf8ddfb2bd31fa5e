"""What search reads besides passages: packed postings and vectors."""
