"""Embedding and language models, local or at a provider."""
