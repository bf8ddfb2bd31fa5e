"""The knowledge graph: entities, claims and relations."""
