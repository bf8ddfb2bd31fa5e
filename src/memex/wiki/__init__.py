"""Wikis that an agent maintains: sources, staged jobs, validation and the runners."""
