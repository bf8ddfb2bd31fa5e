"""Scripts that run inside the peers' environments, where neither Memex nor `benchmarks` can be imported."""
