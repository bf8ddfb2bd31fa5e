-- Times are microseconds since 1970, UTC. Text ids are UUIDv7. Trust is 0 agent, 1 user, 2 curated.

CREATE TABLE properties (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID;

CREATE TABLE sources (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    uri TEXT,
    folder TEXT NOT NULL,
    speaker TEXT,
    thread TEXT,
    library TEXT,
    origin TEXT,
    trust INTEGER NOT NULL,
    revision_id TEXT NOT NULL,  -- the latest
    observations INTEGER NOT NULL,
    uses INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    expires_at INTEGER,
    superseded_by TEXT,
    forgotten_at INTEGER,
    forget_reason TEXT,
    redacted INTEGER NOT NULL,
    metadata TEXT NOT NULL  -- JSON
);
CREATE INDEX sources_by_uri ON sources (uri) WHERE uri IS NOT NULL;

-- A source keeps every identity that it has had, forgotten or not, so that an import cannot bring one back.
CREATE TABLE identities (hash TEXT PRIMARY KEY, source_id TEXT NOT NULL REFERENCES sources) WITHOUT ROWID;
CREATE INDEX identities_by_source ON identities (source_id);

CREATE TABLE source_tags (
    source_id TEXT NOT NULL REFERENCES sources,
    folded TEXT NOT NULL,
    tag TEXT NOT NULL,
    PRIMARY KEY (source_id, folded)
) WITHOUT ROWID;

CREATE TABLE revisions (
    id TEXT PRIMARY KEY,
    source_id TEXT NOT NULL REFERENCES sources,
    number INTEGER NOT NULL,
    at INTEGER NOT NULL,
    ended_at INTEGER,  -- when a later revision or a fact replaced it
    created_at INTEGER NOT NULL,
    title TEXT,
    version TEXT,
    context TEXT,
    content_hash TEXT NOT NULL,
    preview TEXT NOT NULL,
    content TEXT NOT NULL,  -- last, so that reading the other columns skips it
    UNIQUE (source_id, number)
);

CREATE TABLE facts (
    id TEXT PRIMARY KEY,
    statement_hash TEXT NOT NULL,
    folder TEXT NOT NULL,
    trust INTEGER NOT NULL,
    origin TEXT,
    weight REAL NOT NULL,
    observations INTEGER NOT NULL,
    uses INTEGER NOT NULL,
    valid_from INTEGER,
    valid_to INTEGER,  -- as stated
    created_at INTEGER NOT NULL,
    ended_at INTEGER,  -- in valid time, when it was superseded; never after valid_to
    superseded_by TEXT,
    forgotten_at INTEGER,
    forget_reason TEXT,
    redacted INTEGER NOT NULL,
    stands_alone INTEGER NOT NULL,  -- once stated without evidence, so it outlives its evidence
    about TEXT NOT NULL,  -- JSON, as the caller gave it
    relations TEXT NOT NULL,  -- JSON, as the caller gave it
    statement TEXT NOT NULL
);
CREATE INDEX facts_by_statement ON facts (statement_hash);

CREATE TABLE evidence (
    fact_id TEXT NOT NULL REFERENCES facts,
    source_id TEXT NOT NULL REFERENCES sources,
    revision_id TEXT NOT NULL REFERENCES revisions,
    ordinal INTEGER NOT NULL,  -- of a passage; 0 for the whole revision
    PRIMARY KEY (fact_id, revision_id, ordinal)
) WITHOUT ROWID;
CREATE INDEX evidence_by_source ON evidence (source_id);
CREATE INDEX evidence_by_revision ON evidence (revision_id);

-- What waits for a person's decision. The subjects are addresses.
CREATE TABLE reviews (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    subject TEXT NOT NULL,
    other TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    UNIQUE (subject, other, kind)
);
CREATE INDEX reviews_by_other ON reviews (other);

-- The searchable pieces of revisions and facts. A key is never used twice.
CREATE TABLE passages (
    key INTEGER PRIMARY KEY,
    revision_id TEXT REFERENCES revisions,
    fact_id TEXT REFERENCES facts,
    ordinal INTEGER NOT NULL,
    start INTEGER NOT NULL,
    length INTEGER NOT NULL,  -- in words
    embedded_hash TEXT NOT NULL,
    section TEXT NOT NULL,
    heading TEXT NOT NULL,  -- indexed and embedded before the text
    text TEXT NOT NULL,
    terms TEXT NOT NULL
);
CREATE INDEX passages_by_revision ON passages (revision_id, ordinal);
CREATE INDEX passages_by_fact ON passages (fact_id) WHERE fact_id IS NOT NULL;
CREATE INDEX passages_by_hash ON passages (embedded_hash);

-- Terms are made in Python; this tokenizer only splits them at spaces.
CREATE VIRTUAL TABLE passage_index USING fts5(
    terms, content = 'passages', content_rowid = 'key', tokenize = "ascii tokenchars '=_.-/:@+#'''"
);

-- A log: a process that has read up to some position catches up by reading the rest.
CREATE TABLE vectors (
    position INTEGER PRIMARY KEY,
    model TEXT NOT NULL,
    key INTEGER NOT NULL,
    vector BLOB,  -- little-endian float16; NULL says that the passage has gone
    UNIQUE (key, model)
);
CREATE INDEX vectors_by_model ON vectors (model, position);

-- Each passage with all that filters and ranking ask of its owner.
CREATE VIEW entries AS
SELECT
    p.key, p.revision_id, p.fact_id, p.ordinal, p.length, p.section, p.text, p.terms,
    r.source_id, r.number, r.title, r.version, s.uri, s.library, s.speaker, s.expires_at,
    COALESCE(r.source_id, p.fact_id) AS owner_id,
    COALESCE(s.kind, 'fact') AS kind,
    COALESCE(s.folder, f.folder) AS folder,
    COALESCE(s.trust, f.trust) AS trust,
    COALESCE(r.at, f.valid_from, f.created_at) AS at,
    COALESCE(r.at, f.valid_from) AS began_at,
    COALESCE(r.ended_at, f.ended_at, f.valid_to) AS ended_at,
    COALESCE(s.uses + s.observations, f.uses + f.observations) - 1 AS uses,
    s.revision_id AS latest_revision_id
FROM passages p
LEFT JOIN revisions r ON r.id = p.revision_id
LEFT JOIN sources s ON s.id = r.source_id
LEFT JOIN facts f ON f.id = p.fact_id;

CREATE TABLE jobs (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    status TEXT NOT NULL,
    source TEXT NOT NULL,
    payload TEXT NOT NULL,  -- JSON
    attempts INTEGER NOT NULL,
    max_attempts INTEGER NOT NULL,
    due_at INTEGER NOT NULL,  -- queued: the end of its backoff; running: the end of its lease
    worker TEXT,
    created_at INTEGER NOT NULL,
    started_at INTEGER,
    completed_at INTEGER,
    failed_at INTEGER,
    error TEXT,
    result TEXT  -- JSON
);
CREATE INDEX jobs_by_status ON jobs (status, id);

-- It holds no stored text, so erasing a record can leave it whole.
CREATE TABLE audit (
    id TEXT PRIMARY KEY,
    at INTEGER NOT NULL,
    action TEXT NOT NULL,
    channel TEXT NOT NULL,
    trust INTEGER NOT NULL,
    subject TEXT NOT NULL
);
CREATE INDEX audit_by_subject ON audit (subject);

CREATE TABLE queries (
    number INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    channel TEXT NOT NULL,
    hits INTEGER NOT NULL,
    milliseconds REAL NOT NULL,
    query TEXT NOT NULL
);
