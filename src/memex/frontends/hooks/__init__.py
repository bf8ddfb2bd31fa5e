"""`memex hook`: an editor's payload in, and a reply in its format out."""
