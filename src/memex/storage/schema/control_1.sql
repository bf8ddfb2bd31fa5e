-- The making and deleting of knowledge bases and tokens. The subject is the id in lower case.
CREATE TABLE audit (
    id TEXT PRIMARY KEY,
    at INTEGER NOT NULL,
    action TEXT NOT NULL,
    channel TEXT NOT NULL,
    trust INTEGER NOT NULL,
    subject TEXT NOT NULL
);

-- Bearer tokens for `memex serve`. Of a secret only the SHA-256 is kept.
CREATE TABLE tokens (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    hash TEXT NOT NULL UNIQUE,
    all_kbs INTEGER NOT NULL,
    may_write INTEGER NOT NULL,
    trust INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    expires_at INTEGER,
    revoked_at INTEGER
);

-- What a token without all_kbs reaches. The id is in lower case.
CREATE TABLE token_kbs (
    token_id TEXT NOT NULL REFERENCES tokens (id),
    kb_id TEXT NOT NULL,
    PRIMARY KEY (token_id, kb_id)
);
