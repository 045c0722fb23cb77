-- Format 1. Every later release must open it: change nothing here, and add a later format's changes in its own file.

CREATE TABLE calls (
  number    INTEGER PRIMARY KEY,  -- the order of arrival
  id        TEXT NOT NULL UNIQUE,
  -- The next five repeat parts of the record, for the indexes.
  tenant    TEXT NOT NULL,
  status    TEXT NOT NULL,
  undecided INTEGER NOT NULL,
  due_at    INTEGER,              -- when time alone will change it
  ended_at  INTEGER,              -- set once it may be pruned by age
  -- JSON, without what is in payloads. It is last, as SQLite would read through a large result to reach what follows.
  record    TEXT NOT NULL
) STRICT;

CREATE INDEX calls_by_tenant ON calls (tenant);
CREATE INDEX calls_by_status ON calls (status);
CREATE INDEX calls_undecided ON calls (tenant) WHERE undecided;
CREATE INDEX calls_by_due_at ON calls (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX calls_by_ended_at ON calls (ended_at) WHERE ended_at IS NOT NULL;

-- The parts of an open call that may be large, which a change of stage or a renewal need not rewrite.
CREATE TABLE payloads (
  call INTEGER NOT NULL REFERENCES calls ON DELETE CASCADE,
  kind TEXT NOT NULL,             -- input, repairs, edit or interim
  json TEXT NOT NULL,
  PRIMARY KEY (call, kind)
) STRICT;

CREATE TABLE emissions (
  call INTEGER NOT NULL REFERENCES calls ON DELETE CASCADE,
  seq  INTEGER NOT NULL,
  kind TEXT NOT NULL,
  json TEXT NOT NULL,
  PRIMARY KEY (call, seq)
) STRICT;

CREATE TABLE join_keys (
  key  TEXT PRIMARY KEY,
  call INTEGER NOT NULL REFERENCES calls ON DELETE CASCADE
) STRICT, WITHOUT ROWID;

CREATE INDEX join_keys_by_call ON join_keys (call);

CREATE TABLE untrusted (
  session TEXT PRIMARY KEY,
  since   INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
