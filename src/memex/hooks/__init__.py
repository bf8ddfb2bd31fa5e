"""Automatic memory: capturing conversations, mining facts from them, and recalling what a prompt needs."""
