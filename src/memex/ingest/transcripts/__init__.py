"""Readers of conversations that other programs saved. None of their formats is stable, so all are lenient."""
