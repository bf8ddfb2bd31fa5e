"""Running a knowledge base: jobs, logs, checks, repair and export."""
