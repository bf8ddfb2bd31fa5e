"""The editors that Memex supports, with a module for each: settings files, hook payloads and transcripts.

Hooks import these modules, so they load nothing heavy. No editor's format is stable, so every reader skips
what it does not understand.
"""
