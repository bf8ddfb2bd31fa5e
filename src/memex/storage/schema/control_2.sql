-- The folder that a token is held to. An older Memex would ignore it, and so must refuse this format.
ALTER TABLE tokens ADD COLUMN scope TEXT;
