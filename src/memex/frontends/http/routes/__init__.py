"""The routes, a module a subject. They only translate."""
