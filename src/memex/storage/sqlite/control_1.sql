-- The making and deleting of knowledge bases. The subject is the id in lower case.
CREATE TABLE audit (
    id TEXT PRIMARY KEY,
    at INTEGER NOT NULL,
    action TEXT NOT NULL,
    channel TEXT NOT NULL,
    trust INTEGER NOT NULL,
    subject TEXT NOT NULL
);
