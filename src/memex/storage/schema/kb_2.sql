-- Exchanges, what is injected, and verdicts. format_2.py then fills the new columns of older records.

ALTER TABLE sources ADD COLUMN category TEXT;
ALTER TABLE sources ADD COLUMN pinned_at INTEGER;
ALTER TABLE sources ADD COLUMN muted_at INTEGER;
ALTER TABLE sources ADD COLUMN exchange_id TEXT;  -- for a turn: the one that opened its exchange
ALTER TABLE sources ADD COLUMN branch TEXT;
ALTER TABLE sources ADD COLUMN commit_hash TEXT;  -- on the turn that opened an exchange: its last commit
ALTER TABLE sources ADD COLUMN stage TEXT;  -- for an error: open, tried or fixed
CREATE INDEX sources_by_exchange ON sources (exchange_id) WHERE exchange_id IS NOT NULL;
CREATE INDEX sources_by_category ON sources (category, folder) WHERE category IS NOT NULL;
CREATE INDEX sources_pinned ON sources (pinned_at) WHERE pinned_at IS NOT NULL;
CREATE INDEX sources_by_branch ON sources (branch) WHERE branch IS NOT NULL;

ALTER TABLE facts ADD COLUMN category TEXT;
ALTER TABLE facts ADD COLUMN pinned_at INTEGER;
ALTER TABLE facts ADD COLUMN muted_at INTEGER;
CREATE INDEX facts_by_category ON facts (category, id) WHERE category IS NOT NULL;
CREATE INDEX facts_pinned ON facts (pinned_at) WHERE pinned_at IS NOT NULL;

-- The files that an exchange changed, under the turn that opened it. A path starts at the project's root.
CREATE TABLE source_files (
    source_id TEXT NOT NULL REFERENCES sources ON DELETE CASCADE,
    path TEXT NOT NULL,
    PRIMARY KEY (source_id, path)
) WITHOUT ROWID;
CREATE INDEX source_files_by_path ON source_files (path);

-- What hooks gave to agents. It holds addresses and no text: a prompt is read from its stored turn.
CREATE TABLE recalls (
    id TEXT PRIMARY KEY,
    at INTEGER NOT NULL,
    event TEXT NOT NULL,
    thread TEXT NOT NULL,
    folder TEXT NOT NULL,
    items TEXT NOT NULL,  -- JSON
    tokens INTEGER NOT NULL
) WITHOUT ROWID;

-- The innermost scope that holds a row, as a folder with a final slash. scopes.py says what it hides.
ALTER TABLE sources ADD COLUMN scope TEXT;
ALTER TABLE facts ADD COLUMN scope TEXT;
ALTER TABLE passages ADD COLUMN scope TEXT;
ALTER TABLE entities ADD COLUMN scope TEXT;
ALTER TABLE entity_names ADD COLUMN scope TEXT;
ALTER TABLE jobs ADD COLUMN scope TEXT;
ALTER TABLE queries ADD COLUMN scope TEXT;
ALTER TABLE proposals ADD COLUMN scope TEXT;
CREATE INDEX sources_by_scope ON sources (scope) WHERE scope IS NOT NULL;
CREATE INDEX facts_by_scope ON facts (scope) WHERE scope IS NOT NULL;
CREATE INDEX passages_by_scope ON passages (scope) WHERE scope IS NOT NULL;
CREATE INDEX entities_by_scope ON entities (scope) WHERE scope IS NOT NULL;
CREATE INDEX entity_names_by_scope ON entity_names (scope, key) WHERE scope IS NOT NULL;
CREATE INDEX entity_names_backwards_by_scope ON entity_names (scope, backwards) WHERE scope IS NOT NULL;
-- Many scopes have the same names, uris, threads and titles.
CREATE INDEX entity_names_in_scope ON entity_names (key, scope) WHERE scope IS NOT NULL;
CREATE INDEX sources_by_uri_in_scope ON sources (uri, scope) WHERE scope IS NOT NULL;
CREATE INDEX sources_by_thread_in_scope ON sources (thread, scope) WHERE scope IS NOT NULL;
CREATE INDEX sources_by_kind_in_scope ON sources (kind, scope) WHERE scope IS NOT NULL;
CREATE INDEX passages_by_title_in_scope ON passages (title_key, scope)
WHERE scope IS NOT NULL AND title_key IS NOT NULL;

DROP VIEW entries;
ALTER TABLE facts DROP COLUMN outdated_at;
CREATE VIEW entries AS
SELECT
    p.key, p.revision_id, p.fact_id, p.ordinal, p.length, p.place, p.title_key, p.section, p.text, p.terms,
    r.source_id, r.number, r.title, r.version, s.uri, s.library, s.speaker, s.expires_at,
    s.vault_id, s.metadata, f.about, f.relations, s.thread, s.exchange_id, s.branch, s.stage, p.scope,
    COALESCE(r.source_id, p.fact_id) AS owner_id,
    COALESCE(s.kind, 'fact') AS kind,
    COALESCE(s.folder, f.folder) AS folder,
    COALESCE(f.trust, CASE WHEN r.id = s.revision_id THEN s.trust ELSE r.trust END) AS trust,
    COALESCE(r.at, f.valid_from, f.created_at) AS at,
    COALESCE(r.at, f.valid_from) AS began_at,
    COALESCE(r.ended_at, f.ended_at, f.valid_to) AS ended_at,
    COALESCE(r.ended_at, f.ended_at, f.valid_to, s.expires_at) AS stated_end,
    COALESCE(s.uses + s.observations + s.merged_uses, f.uses + f.observations + f.merged_uses) - 1 AS uses,
    COALESCE(s.used_at, f.used_at) AS used_at,
    COALESCE(s.archived_at, f.archived_at) AS archived_at,
    COALESCE(s.members, f.members) AS members,
    COALESCE(s.interference, f.interference) AS interference,
    COALESCE(s.dopamine, f.dopamine) AS dopamine,
    COALESCE(s.sedation, f.sedation) AS sedation,
    COALESCE(s.category, f.category) AS category,
    COALESCE(s.pinned_at, f.pinned_at) AS pinned_at,
    COALESCE(s.muted_at, f.muted_at) AS muted_at,
    s.revision_id AS latest_revision_id
FROM passages p
LEFT JOIN revisions r ON r.id = p.revision_id
LEFT JOIN sources s ON s.id = r.source_id
LEFT JOIN facts f ON f.id = p.fact_id;

-- What was redacted or deleted. It travels in exports, and tells every other copy what to erase.
CREATE TABLE erasures (
    record_id TEXT NOT NULL,
    action TEXT NOT NULL,  -- redact or delete
    hash TEXT NOT NULL,  -- finds the same record under another id; empty in the row that every record has
    at INTEGER NOT NULL,
    PRIMARY KEY (record_id, action, hash)
) WITHOUT ROWID;
CREATE INDEX erasures_by_hash ON erasures (hash);
INSERT INTO erasures (record_id, action, hash, at)
SELECT record_id, action, '', max(at) FROM (
    SELECT substr(subject, length(subject) - 35) AS record_id, action, at FROM audit
    WHERE action IN ('redact', 'delete') AND (subject LIKE 'memo://source/%' OR subject LIKE 'memo://fact/%')
) AS erased
WHERE NOT EXISTS (SELECT 1 FROM sources s WHERE s.id = record_id AND (s.redacted = 0 OR action = 'delete'))
AND NOT EXISTS (SELECT 1 FROM facts f WHERE f.id = record_id AND (f.redacted = 0 OR action = 'delete'))
GROUP BY record_id, action;

-- Erased records and dropped notes whose text may still lie in free space, or in a backup.
CREATE TABLE unscrubbed (record_id TEXT PRIMARY KEY) WITHOUT ROWID;

-- 1 if a model wrote the fact from this turn among others, so that it goes with any one of them.
ALTER TABLE takeaways ADD COLUMN retold INTEGER;

-- What a later passage means for an earlier one. Whoever asks what is true now reads this.
CREATE TABLE verdicts (
    key INTEGER NOT NULL REFERENCES passages (key) ON DELETE CASCADE,
    later_key INTEGER NOT NULL REFERENCES passages (key) ON DELETE CASCADE,  -- key, if no passage ended it
    judge TEXT NOT NULL,  -- model, graph, or caller once someone has confirmed it
    at INTEGER NOT NULL,
    until INTEGER,  -- when the earlier was said again, or the later expires
    outcome TEXT NOT NULL,
    confidence REAL NOT NULL,
    whole INTEGER NOT NULL,  -- the earlier passage says nothing besides
    challenges INTEGER NOT NULL,  -- derived: the later has the lower trust
    predicate TEXT,  -- the graph gives this, and the model the two statements
    statement TEXT,
    later_statement TEXT,
    PRIMARY KEY (key, later_key, judge, at)
) WITHOUT ROWID;
CREATE INDEX verdicts_by_later ON verdicts (later_key);

CREATE INDEX relations_by_start ON relations (valid_from, id);
CREATE INDEX claims_by_folder ON claims (folder);

-- The job waits for those that were queued from this id up to its own.
ALTER TABLE jobs ADD COLUMN follows TEXT;

-- What each commit of a project's checkout removed. Symbols are hashed, since code may hold secrets.
CREATE TABLE removals (
    folder TEXT NOT NULL,
    commit_hash TEXT NOT NULL,
    paths TEXT NOT NULL,  -- JSON
    symbols TEXT NOT NULL,  -- JSON
    PRIMARY KEY (folder, commit_hash)
) WITHOUT ROWID;

-- The hashes of those names that are now in neither the working tree nor the trunk.
CREATE TABLE gone_names (
    hash TEXT NOT NULL,
    folder TEXT NOT NULL,
    PRIMARY KEY (hash, folder)
) WITHOUT ROWID;

-- The ids of what has changed since the last sync. Triggers fill it, once the knowledge base has joined.
CREATE TABLE sync_changes (id TEXT PRIMARY KEY) WITHOUT ROWID;

-- For each part of a unit, a hash of the value that the devices agree on, and its version. It holds no text.
CREATE TABLE sync_versions (unit TEXT PRIMARY KEY, parts TEXT NOT NULL) WITHOUT ROWID;

-- The other devices' files that this one has met, and its own.
CREATE TABLE sync_files (
    name TEXT PRIMARY KEY,
    device TEXT NOT NULL,
    state TEXT NOT NULL,
    stamp TEXT NOT NULL,  -- its size and time, when it was written or last tried
    problem TEXT,
    units INTEGER NOT NULL,  -- for an own file: how many it holds, and of how many it has the latest copy
    latest INTEGER NOT NULL,
    size INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX sync_files_by_state ON sync_files (state);

-- What this device's own files hold. Only the latest copy of a unit counts.
CREATE TABLE sync_holdings (
    file TEXT NOT NULL,
    unit TEXT NOT NULL,
    owner_id TEXT NOT NULL,  -- the record, claim or entity that it is read from
    is_latest INTEGER NOT NULL,
    PRIMARY KEY (file, unit)
) WITHOUT ROWID;
CREATE INDEX sync_holdings_by_owner ON sync_holdings (owner_id);
CREATE INDEX sync_holdings_by_unit ON sync_holdings (unit);
CREATE INDEX sync_holdings_in_order ON sync_holdings (file, owner_id);

-- The header of each device's latest file, as JSON.
CREATE TABLE sync_devices (id TEXT PRIMARY KEY, header TEXT NOT NULL) WITHOUT ROWID;
