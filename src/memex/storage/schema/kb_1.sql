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
    used_at INTEGER,
    listed_at INTEGER,  -- by a search; only prune looks at it
    archived_at INTEGER,
    merged_into TEXT,  -- for an archived duplicate
    merged_uses INTEGER NOT NULL DEFAULT 0,  -- derived, like the next four
    members INTEGER NOT NULL DEFAULT 0,
    interference REAL NOT NULL DEFAULT 0,
    dopamine REAL NOT NULL DEFAULT 0,
    sedation REAL NOT NULL DEFAULT 0,
    vault_id TEXT,  -- for a note, whose uri is its path
    metadata TEXT NOT NULL  -- JSON
);
CREATE INDEX sources_by_folder ON sources (folder, id);
CREATE INDEX sources_by_kind ON sources (kind, id);
CREATE INDEX sources_by_library ON sources (library) WHERE library IS NOT NULL;
CREATE INDEX sources_by_vault ON sources (vault_id) WHERE vault_id IS NOT NULL;
CREATE INDEX sources_by_survivor ON sources (merged_into) WHERE merged_into IS NOT NULL;
CREATE INDEX sources_by_successor ON sources (superseded_by) WHERE superseded_by IS NOT NULL;
CREATE INDEX sources_by_uri ON sources (uri) WHERE uri IS NOT NULL;
CREATE INDEX sources_by_thread ON sources (thread) WHERE thread IS NOT NULL;

-- Where a message stands: its conversation's number times 2^32, plus its position. It outlasts forgetting.
CREATE TABLE turns (
    source_id TEXT PRIMARY KEY REFERENCES sources ON DELETE CASCADE,
    conversation TEXT NOT NULL,  -- a hash of the folder and thread
    place INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX turns_by_conversation ON turns (conversation, place);

-- A source keeps every identity that it has had, forgotten or not, so that an import cannot bring one back.
CREATE TABLE identities (hash TEXT PRIMARY KEY, source_id TEXT NOT NULL REFERENCES sources) WITHOUT ROWID;
CREATE INDEX identities_by_source ON identities (source_id);

CREATE TABLE source_tags (
    source_id TEXT NOT NULL REFERENCES sources,
    folded TEXT NOT NULL,
    tag TEXT NOT NULL,
    PRIMARY KEY (source_id, folded)
) WITHOUT ROWID;
CREATE INDEX source_tags_by_tag ON source_tags (folded);

CREATE TABLE revisions (
    id TEXT PRIMARY KEY,
    source_id TEXT NOT NULL REFERENCES sources,
    number INTEGER NOT NULL,
    at INTEGER NOT NULL,
    ended_at INTEGER,  -- when a later revision or a fact replaced it
    created_at INTEGER NOT NULL,
    trust INTEGER NOT NULL,  -- its writer's; the latest revision has its source's
    in_bulk INTEGER NOT NULL,
    title TEXT,
    version TEXT,
    context TEXT,
    content_hash TEXT NOT NULL,
    preview TEXT NOT NULL,
    content TEXT NOT NULL,  -- last, so that reading the other columns skips it
    UNIQUE (source_id, number)
);
CREATE INDEX revisions_by_time ON revisions (at, id);
CREATE INDEX revisions_by_version ON revisions (version) WHERE version IS NOT NULL;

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
    outdated_at INTEGER,  -- derived: when the last of the relations that it states ended
    forgotten_at INTEGER,
    forget_reason TEXT,
    redacted INTEGER NOT NULL,
    used_at INTEGER,
    listed_at INTEGER,  -- by a search; only prune looks at it
    archived_at INTEGER,
    merged_into TEXT,  -- for an archived duplicate
    merged_uses INTEGER NOT NULL DEFAULT 0,  -- derived, like the next four
    members INTEGER NOT NULL DEFAULT 0,
    interference REAL NOT NULL DEFAULT 0,
    dopamine REAL NOT NULL DEFAULT 0,
    sedation REAL NOT NULL DEFAULT 0,
    stands_alone INTEGER NOT NULL,  -- once stated without evidence, so it outlives its evidence
    about TEXT NOT NULL,  -- JSON, as the caller gave it
    relations TEXT NOT NULL,  -- JSON, as the caller gave it
    statement TEXT NOT NULL
);
CREATE INDEX facts_by_folder ON facts (folder);
CREATE INDEX facts_by_time ON facts (COALESCE(valid_from, created_at));
CREATE INDEX facts_by_survivor ON facts (merged_into) WHERE merged_into IS NOT NULL;
CREATE INDEX facts_by_successor ON facts (superseded_by) WHERE superseded_by IS NOT NULL;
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
    declined_at INTEGER,  -- kept, so that the question is not asked again
    UNIQUE (subject, other, kind)
);
CREATE INDEX reviews_by_other ON reviews (other);

-- What a page was written from. The cited record may since have been deleted.
CREATE TABLE citations (
    page_id TEXT NOT NULL REFERENCES sources ON DELETE CASCADE,
    address TEXT NOT NULL,  -- of a passage or a fact
    number INTEGER NOT NULL,
    owner_id TEXT NOT NULL,
    ordinal INTEGER NOT NULL,
    content_hash TEXT NOT NULL,  -- of the cited revision; empty for a fact
    cited INTEGER NOT NULL,  -- 0 if the writer was only shown it, or only an earlier revision cites it
    PRIMARY KEY (page_id, address)
) WITHOUT ROWID;
CREATE INDEX citations_by_owner ON citations (owner_id);

-- The items that compact has handed out. The subjects are addresses.
CREATE TABLE proposals (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    subject TEXT NOT NULL,
    other TEXT NOT NULL,
    folder TEXT NOT NULL,
    offered TEXT NOT NULL,  -- JSON
    created_at INTEGER NOT NULL,
    skipped_at INTEGER,
    reason TEXT
);

-- The searchable pieces of revisions and facts. A key is never used twice.
CREATE TABLE passages (
    key INTEGER PRIMARY KEY,
    revision_id TEXT REFERENCES revisions,
    fact_id TEXT REFERENCES facts,
    ordinal INTEGER NOT NULL,
    start INTEGER NOT NULL,
    length INTEGER NOT NULL,  -- in words
    place INTEGER,  -- copied from turns
    title_key TEXT,  -- on a revision's first passage: how other texts would name it
    embedded_hash TEXT NOT NULL,
    section TEXT NOT NULL,
    heading TEXT NOT NULL,  -- indexed and embedded before the text
    text TEXT NOT NULL,
    terms TEXT NOT NULL
);
CREATE INDEX passages_by_revision ON passages (revision_id, ordinal);
CREATE INDEX passages_by_fact ON passages (fact_id) WHERE fact_id IS NOT NULL;
CREATE INDEX passages_by_place ON passages (place) WHERE place IS NOT NULL;
CREATE INDEX passages_by_title ON passages (title_key) WHERE title_key IS NOT NULL;
CREATE INDEX passages_by_hash ON passages (embedded_hash);

-- Terms are made in Python. This tokenizer lists all their punctuation, so it only splits them at spaces.
CREATE VIRTUAL TABLE passage_index USING fts5(
    terms, content = 'passages', content_rowid = 'key', tokenize = "ascii tokenchars '=_.-/:@+#'''"
);

-- Derived from the terms of all but the newest passages. postings.py gives the format.
CREATE TABLE postings (
    block INTEGER NOT NULL,
    term TEXT NOT NULL,
    packed BLOB NOT NULL,
    UNIQUE (block, term)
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

-- Derived from each model's vectors, as is the next table. signs.py gives the formats.
CREATE TABLE vector_totals (
    model TEXT PRIMARY KEY,
    size INTEGER NOT NULL,
    signed_up_to INTEGER NOT NULL,  -- a position in the log
    total BLOB NOT NULL,
    centre BLOB
);

CREATE TABLE vector_signs (
    model TEXT NOT NULL,
    last_position INTEGER NOT NULL,
    packed BLOB NOT NULL,
    UNIQUE (model, last_position)
);

-- Each passage with all that filters and ranking ask of its owner.
CREATE VIEW entries AS
SELECT
    p.key, p.revision_id, p.fact_id, p.ordinal, p.length, p.place, p.title_key, p.section, p.text, p.terms,
    r.source_id, r.number, r.title, r.version, s.uri, s.library, s.speaker, s.expires_at,
    s.vault_id, s.metadata, f.about, f.relations,
    COALESCE(r.source_id, p.fact_id) AS owner_id,
    COALESCE(s.kind, 'fact') AS kind,
    COALESCE(s.folder, f.folder) AS folder,
    COALESCE(f.trust, CASE WHEN r.id = s.revision_id THEN s.trust ELSE r.trust END) AS trust,
    COALESCE(r.at, f.valid_from, f.created_at) AS at,
    COALESCE(r.at, f.valid_from) AS began_at,
    COALESCE(r.ended_at, f.ended_at, f.outdated_at, f.valid_to) AS ended_at,
    COALESCE(r.ended_at, f.ended_at, f.valid_to, s.expires_at) AS stated_end,
    COALESCE(s.uses + s.observations + s.merged_uses, f.uses + f.observations + f.merged_uses) - 1 AS uses,
    COALESCE(s.used_at, f.used_at) AS used_at,
    COALESCE(s.archived_at, f.archived_at) AS archived_at,
    COALESCE(s.members, f.members) AS members,
    COALESCE(s.interference, f.interference) AS interference,
    COALESCE(s.dopamine, f.dopamine) AS dopamine,
    COALESCE(s.sedation, f.sedation) AS sedation,
    s.revision_id AS latest_revision_id
FROM passages p
LEFT JOIN revisions r ON r.id = p.revision_id
LEFT JOIN sources s ON s.id = r.source_id
LEFT JOIN facts f ON f.id = p.fact_id;

-- Mentions and claims keep the entity that was named. A merge only moves canonical_id, so it can be undone.
CREATE TABLE entities (
    id TEXT PRIMARY KEY,
    canonical_id TEXT NOT NULL,
    merged_into TEXT,
    type TEXT NOT NULL,
    type_stated INTEGER NOT NULL,  -- 0 for a guess, which a statement overrides
    community_id TEXT,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    retired_at INTEGER,
    archived_at INTEGER,  -- when it was prune that retired it
    name TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX entities_by_canonical ON entities (canonical_id);
CREATE INDEX entities_by_community ON entities (community_id) WHERE community_id IS NOT NULL;

-- Sorted forwards or backwards, a misspelt key lies next to the right one.
CREATE TABLE entity_names (
    key TEXT NOT NULL,
    entity_id TEXT NOT NULL,
    backwards TEXT NOT NULL,
    alias TEXT,  -- NULL for the entity's own name
    PRIMARY KEY (key, entity_id)
) WITHOUT ROWID;
CREATE INDEX entity_names_backwards ON entity_names (backwards);
CREATE INDEX entity_names_by_entity ON entity_names (entity_id);

CREATE TABLE mentions (
    entity_id TEXT NOT NULL,
    key INTEGER NOT NULL,
    description TEXT,  -- what the passage says that the entity is
    PRIMARY KEY (entity_id, key)
) WITHOUT ROWID;
CREATE INDEX mentions_by_passage ON mentions (key);
CREATE INDEX mentions_that_describe ON mentions (entity_id, key, description) WHERE description IS NOT NULL;

-- One observation of a relation, or of its end. Relations are derived by replaying claims in valid time.
CREATE TABLE claims (
    id TEXT PRIMARY KEY,
    owner_id TEXT,  -- the source or fact that says so; NULL when a relation was ended directly
    key INTEGER,
    observation INTEGER NOT NULL,
    extractor TEXT NOT NULL,
    holder_id TEXT NOT NULL,  -- the end whose slot it fills
    slot TEXT NOT NULL,
    value_id TEXT NOT NULL,
    family TEXT NOT NULL,  -- what the value shares with its like: a key without numbers, or a sort of tool
    predicate TEXT NOT NULL,
    mode TEXT NOT NULL,
    complete INTEGER NOT NULL,  -- the passage says nothing besides its claims
    at INTEGER NOT NULL,
    turn INTEGER NOT NULL,  -- its place in the replay: mostly `at`, but news of last week counts as of its telling
    until INTEGER,  -- this, trust and folder are copied from the owner
    trust INTEGER NOT NULL,
    folder TEXT NOT NULL,
    relation_id TEXT
) WITHOUT ROWID;
CREATE INDEX claims_by_slot ON claims (holder_id, slot, mode, family);
CREATE INDEX claims_by_value ON claims (value_id, holder_id);
CREATE INDEX claims_by_passage ON claims (key);
CREATE INDEX claims_by_relation ON claims (relation_id);

-- An ending that was undone: this claim does not end the relation that the spared claim supports.
CREATE TABLE pardons (claim_id TEXT NOT NULL, spared_id TEXT NOT NULL, PRIMARY KEY (claim_id, spared_id)) WITHOUT ROWID;

-- Between canonical entities. A relation has the id of its first recorded claim.
CREATE TABLE relations (
    id TEXT PRIMARY KEY,
    subject_id TEXT NOT NULL,
    predicate TEXT NOT NULL,
    object_id TEXT NOT NULL,
    weight REAL NOT NULL,
    trust INTEGER NOT NULL,
    valid_from INTEGER NOT NULL,
    valid_to INTEGER,
    ended_by TEXT,  -- a claim; NULL when the evidence itself ended
    archived_at INTEGER,
    created_at INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX relations_by_subject ON relations (subject_id, weight);
CREATE INDEX relations_by_ender ON relations (ended_by) WHERE ended_by IS NOT NULL;
CREATE INDEX relations_by_object ON relations (object_id, weight);

CREATE TABLE communities (id TEXT PRIMARY KEY, created_at INTEGER NOT NULL, updated_at INTEGER NOT NULL) WITHOUT ROWID;
-- Entities whose relations changed since their community was computed.
CREATE TABLE unsettled (entity_id TEXT PRIMARY KEY, since INTEGER NOT NULL) WITHOUT ROWID;

-- Typed edges between two addresses.
CREATE TABLE links (
    origin TEXT NOT NULL,
    type TEXT NOT NULL,
    target TEXT NOT NULL,
    weight REAL NOT NULL,
    PRIMARY KEY (origin, type, target)
) WITHOUT ROWID;
CREATE INDEX links_by_target ON links (target, type);

CREATE TABLE vaults (
    id TEXT PRIMARY KEY,
    attached INTEGER NOT NULL,  -- 0: only a process that names it searches it
    fingerprint TEXT NOT NULL  -- of the folder's listing when the index last matched it
) WITHOUT ROWID;

CREATE TABLE vault_places (
    vault_id TEXT NOT NULL REFERENCES vaults,
    machine TEXT NOT NULL,
    path TEXT NOT NULL,
    placed_at INTEGER NOT NULL,
    PRIMARY KEY (vault_id, machine)
) WITHOUT ROWID;

CREATE TABLE vault_files (
    vault_id TEXT NOT NULL REFERENCES vaults,
    path TEXT NOT NULL,
    name TEXT NOT NULL,  -- folded, without .md: what it shares with the links that may mean it
    stamp TEXT NOT NULL,  -- its times and size when it was read
    source_id TEXT,  -- NULL for an attachment, or a note that cannot be read
    content_hash TEXT,
    problem TEXT,
    aliases TEXT NOT NULL,  -- JSON
    tags TEXT NOT NULL,  -- JSON, in the note's order
    PRIMARY KEY (vault_id, path)
);
CREATE INDEX vault_files_by_name ON vault_files (vault_id, name);
CREATE INDEX vault_files_by_source ON vault_files (source_id);
CREATE INDEX vault_files_with_problems ON vault_files (vault_id, problem) WHERE problem IS NOT NULL;

-- A note's links as written. Those that lead to a note are also in `links`, once they are resolved.
CREATE TABLE note_links (
    source_id TEXT NOT NULL REFERENCES sources,
    ordinal INTEGER NOT NULL,
    target TEXT NOT NULL,
    name TEXT NOT NULL,
    resolved INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (source_id, ordinal)
) WITHOUT ROWID;
CREATE INDEX note_links_by_name ON note_links (name);
CREATE INDEX note_links_unresolved ON note_links (source_id) WHERE resolved = 0;

-- What mining drew from a turn. A row outlives its fact, so that mining again cannot bring that back.
CREATE TABLE takeaways (
    source_id TEXT NOT NULL,
    statement_hash TEXT NOT NULL,
    fact_id TEXT NOT NULL,
    category TEXT NOT NULL,
    PRIMARY KEY (source_id, statement_hash)
) WITHOUT ROWID;
CREATE INDEX takeaways_by_fact ON takeaways (fact_id);

-- How far each transcript has been mined, by a hash of its path. The place is JSON.
CREATE TABLE bookmarks (transcript TEXT PRIMARY KEY, place TEXT NOT NULL) WITHOUT ROWID;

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

-- A wiki's jobs. The id is that of the job in the queue, which may have forgotten it.
CREATE TABLE wiki_jobs (
    id TEXT PRIMARY KEY,
    number INTEGER NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    phase TEXT NOT NULL,
    sources TEXT NOT NULL,  -- JSON
    question TEXT,
    save INTEGER NOT NULL,
    review INTEGER NOT NULL,
    answer TEXT,
    findings TEXT NOT NULL,  -- JSON
    created_at INTEGER NOT NULL,
    completed_at INTEGER
);

-- What a job did to a page, and which sources caused it. A new page has no old text.
CREATE TABLE wiki_changes (
    job_id TEXT NOT NULL REFERENCES wiki_jobs (id),
    path TEXT NOT NULL,
    old_text TEXT,
    new_text TEXT NOT NULL,
    sources TEXT NOT NULL,  -- JSON
    PRIMARY KEY (job_id, path)
);
CREATE INDEX wiki_changes_by_path ON wiki_changes (path);

CREATE TABLE wiki_sources (
    path TEXT PRIMARY KEY,
    content_hash TEXT NOT NULL,
    ingested INTEGER NOT NULL
);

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
