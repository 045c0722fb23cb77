-- Format 2 adds transactions and documents to format 1. Every later release must open it: change nothing here.
-- A column that may be large is last in its table, as SQLite would read through it to reach what follows.

-- A tenant has a row once a commit has written to its state.
CREATE TABLE tenants (
  tenant  TEXT PRIMARY KEY,
  version INTEGER NOT NULL,           -- raised by each commit that writes
  floor   INTEGER NOT NULL DEFAULT 0  -- the version of the latest deletion whose tombstone has been pruned
) STRICT, WITHOUT ROWID;

CREATE TABLE state (
  tenant     TEXT NOT NULL,
  key        TEXT NOT NULL,
  version    INTEGER NOT NULL,        -- the tenant's, after the commit that last wrote it
  deleted_at INTEGER,                 -- set in a tombstone, which has no value
  value      BLOB,
  PRIMARY KEY (tenant, key)
) STRICT;

CREATE INDEX state_by_deleted_at ON state (deleted_at) WHERE deleted_at IS NOT NULL;

-- A transaction that is open or held, or that owes an undo or an effect.
CREATE TABLE transactions (
  id          TEXT PRIMARY KEY,
  tenant      TEXT NOT NULL,
  is_open     INTEGER NOT NULL,
  has_effects INTEGER NOT NULL,       -- whether it has rows in the outbox, for the indexes
  claim       TEXT,                   -- null once it is released
  lease_until INTEGER,                -- null once it is released, or a sweep has seen its lease run out
  parking     TEXT                    -- the call that may be parked as its step
) STRICT, WITHOUT ROWID;

CREATE INDEX leased ON transactions (lease_until) WHERE lease_until IS NOT NULL;
-- One for each kind of sweep. A transaction whose holder is alive is in none of them.
CREATE INDEX unleased ON transactions (id) WHERE lease_until IS NULL;
CREATE INDEX unleased_by_tenant ON transactions (tenant, id) WHERE lease_until IS NULL;
CREATE INDEX unleased_with_effects ON transactions (id) WHERE lease_until IS NULL AND has_effects;
CREATE INDEX unleased_with_effects_by_tenant ON transactions (tenant, id) WHERE lease_until IS NULL AND has_effects;

CREATE TABLE undos (
  owner   TEXT NOT NULL REFERENCES transactions,
  number  INTEGER NOT NULL,
  step    INTEGER NOT NULL,
  kind    TEXT NOT NULL,
  payload TEXT NOT NULL,
  PRIMARY KEY (owner, number)
) STRICT;

-- Committed effects that have not been delivered.
CREATE TABLE outbox (
  number       INTEGER PRIMARY KEY,   -- the order of arrival
  owner        TEXT NOT NULL REFERENCES transactions,
  tenant       TEXT NOT NULL,
  channel      TEXT NOT NULL,
  key          TEXT NOT NULL,
  committed_at INTEGER NOT NULL,
  attempts     INTEGER NOT NULL DEFAULT 0,
  error        TEXT,
  payload      TEXT NOT NULL,
  UNIQUE (tenant, channel, key)
) STRICT;

CREATE INDEX outbox_by_owner ON outbox (owner);

CREATE TABLE delivered (
  tenant       TEXT NOT NULL,
  channel      TEXT NOT NULL,
  key          TEXT NOT NULL,
  delivered_at INTEGER NOT NULL,
  PRIMARY KEY (tenant, channel, key)
) STRICT, WITHOUT ROWID;

CREATE INDEX delivered_by_time ON delivered (delivered_at);

CREATE TABLE documents (
  collection TEXT NOT NULL,
  tenant     TEXT NOT NULL,
  id         TEXT NOT NULL,
  version    TEXT NOT NULL,
  expires_at INTEGER,                 -- from then on it counts as absent
  json       TEXT NOT NULL,
  PRIMARY KEY (collection, tenant, id)
) STRICT;

CREATE INDEX documents_by_expires_at ON documents (expires_at) WHERE expires_at IS NOT NULL;
