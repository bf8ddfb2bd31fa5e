"""The temporal graph: extraction, resolution, relations over time, walks and communities."""
