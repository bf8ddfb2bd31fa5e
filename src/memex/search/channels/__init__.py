"""The ways in which a search finds passages: by words, by meaning, through the graph, along links."""
