-- Times are seconds since 1970. Columns that end in _s are seconds into a stream, or lengths.

-- The index. It is made from events, and can be made again.

CREATE TABLE places (source TEXT PRIMARY KEY, position INTEGER NOT NULL, "check" TEXT NOT NULL);

CREATE TABLE streams (
    id TEXT PRIMARY KEY,  -- made from its first event, so the same after a rebuild
    node TEXT NOT NULL,
    run TEXT NOT NULL,
    name TEXT NOT NULL,
    call_name TEXT NOT NULL,
    continues TEXT,
    file TEXT,  -- which stream of which recording
    setting TEXT,  -- its model and rule, as JSON, if it was analysed
    first_time REAL NOT NULL,
    last_time REAL NOT NULL,
    is_open INTEGER NOT NULL,
    call INTEGER
);
CREATE INDEX streams_by_name ON streams (name, first_time);
CREATE INDEX streams_by_call_name ON streams (call_name, first_time);
CREATE INDEX streams_by_file ON streams (file) WHERE file IS NOT NULL;
CREATE INDEX streams_by_call ON streams (call);
CREATE INDEX open_streams ON streams (last_time) WHERE is_open;

-- A stream's lines of the log, in pieces compressed by zlib. They are joined when it ends.
CREATE TABLE events (id INTEGER PRIMARY KEY, stream TEXT NOT NULL, lines BLOB NOT NULL);
CREATE INDEX events_by_stream ON events (stream);

CREATE TABLE calls (
    id INTEGER PRIMARY KEY,
    stream TEXT NOT NULL,  -- its first
    name TEXT NOT NULL,
    began REAL NOT NULL,
    ended REAL NOT NULL,
    is_listed INTEGER NOT NULL,  -- an agent's side alone is not
    is_live INTEGER NOT NULL,
    outcome TEXT NOT NULL,
    tags TEXT NOT NULL,  -- a JSON object
    cells TEXT NOT NULL,  -- its row of a CSV report, as a JSON array
    terms TEXT NOT NULL,  -- its name and its tags, as JSON pairs in lower case
    all_terms TEXT NOT NULL,  -- with every other tag that it has had
    day TEXT NOT NULL,
    hour TEXT NOT NULL,
    queue TEXT NOT NULL,
    team TEXT NOT NULL,
    n_analysed INTEGER NOT NULL,
    n_incomplete INTEGER NOT NULL,
    n_alerted INTEGER NOT NULL,
    n_alerts INTEGER NOT NULL,
    duration_s REAL NOT NULL,
    unanalysed_s REAL NOT NULL,
    -- The sums of its cases, so that the history needs no join.
    n_right INTEGER NOT NULL DEFAULT 0,
    n_wrong INTEGER NOT NULL DEFAULT 0,
    n_missed INTEGER NOT NULL DEFAULT 0,
    n_sampled INTEGER NOT NULL DEFAULT 0,
    n_sampled_missed INTEGER NOT NULL DEFAULT 0,
    pick_ups_s TEXT  -- how long each alert waited to be taken, with commas between
);
-- It holds all that the history reads of a call, already in the order of its groups.
CREATE INDEX calls_by_group ON calls (
    day, hour, queue, team, began, terms, n_analysed, n_incomplete, n_alerted, n_alerts,
    n_right, n_wrong, n_missed, n_sampled, n_sampled_missed, pick_ups_s, is_listed
) WHERE is_listed;

-- A moment that a supervisor can judge. A call stays through a rebuild if anybody has acted on one.
CREATE TABLE cases (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,  -- alert, near_miss, sample, or marked by a supervisor
    alert TEXT,  -- the event's id
    stream TEXT NOT NULL,
    call INTEGER NOT NULL,
    time REAL NOT NULL,
    start_s REAL NOT NULL,
    at_s REAL NOT NULL,
    text TEXT NOT NULL,
    severity TEXT,
    tags TEXT NOT NULL,  -- as they were at the time, which decides who may see it
    terms TEXT NOT NULL,
    clip TEXT,
    clip_start_s REAL,
    is_void INTEGER NOT NULL DEFAULT 0,  -- its call has since alerted, or been analysed again
    -- What its actions come to.
    revision INTEGER NOT NULL DEFAULT 0,
    taker TEXT,
    first_taken REAL,
    verdict TEXT,  -- whether the monitor was right or wrong, to alert or to stay quiet
    closer TEXT,
    closed REAL,
    note TEXT
);
CREATE INDEX cases_by_alert ON cases (alert);
CREATE INDEX cases_by_call ON cases (call);
CREATE INDEX open_cases ON cases (kind, time, id, taker, terms, verdict, is_void)
WHERE verdict IS NULL AND NOT is_void;
CREATE INDEX closed_cases ON cases (closed) WHERE closed IS NOT NULL;

-- What people have done. Nothing but erasure removes it.

CREATE TABLE actions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    "case" TEXT NOT NULL,
    kind TEXT NOT NULL,  -- take, right or wrong
    user TEXT NOT NULL,
    time REAL NOT NULL,
    note TEXT NOT NULL,
    undoer TEXT,
    undone REAL
);
CREATE INDEX actions_by_case ON actions ("case");

CREATE TABLE listens (
    id INTEGER PRIMARY KEY,
    stream TEXT NOT NULL,
    audio TEXT NOT NULL,  -- a clip's name, or "recording"
    user TEXT NOT NULL,
    time REAL NOT NULL
);
CREATE INDEX listens_by_stream ON listens (stream);

-- Streams that must not come back when their log or NATS is read again.
CREATE TABLE erased (stream TEXT PRIMARY KEY) WITHOUT ROWID;

-- Where the console last found its clips, so that training can find them.
CREATE TABLE clip_places (place TEXT PRIMARY KEY);

CREATE TABLE users (
    name TEXT PRIMARY KEY,
    password_hash TEXT NOT NULL,
    only TEXT NOT NULL,  -- a JSON array of KEY=VALUE
    is_admin INTEGER NOT NULL
);

CREATE TABLE sessions (token_hash TEXT PRIMARY KEY, user TEXT NOT NULL, expires REAL NOT NULL);
