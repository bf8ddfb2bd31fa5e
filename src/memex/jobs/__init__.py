"""The durable queue's worker, and the jobs that it runs."""
