-- Format 3 changes format 2 as follows. Once it is released, later releases must open it: change nothing here.

-- The SHA-256 of the payload that was sent. It is null for a key that an earlier format delivered.
ALTER TABLE delivered ADD COLUMN digest BLOB;

CREATE INDEX calls_approved ON calls (status) WHERE status = 'pending' AND NOT undecided;

-- What calls are looked up by. `tenant` to `decided_by` are the first 8 bytes of a SHA-256, but for `approval`.
CREATE TABLE call_index (
  call       INTEGER PRIMARY KEY REFERENCES calls ON DELETE CASCADE,
  created_at INTEGER NOT NULL,
  tenant     INTEGER NOT NULL,
  user_id    INTEGER,
  session_id INTEGER,
  run_id     INTEGER,
  parent_id  INTEGER,
  name       INTEGER NOT NULL,
  status     INTEGER NOT NULL,
  approval   INTEGER,           -- 1 while it waits for a decision, and 2 once it has one
  key_id     INTEGER,
  decided_by INTEGER,
  input      BLOB NOT NULL,     -- this and `edit` are their keys and values, in lower case, with 0xFF after each
  edit       BLOB
) STRICT;

CREATE INDEX call_index_by_time ON call_index (created_at);
CREATE INDEX call_index_by_tenant ON call_index (tenant, created_at);
CREATE INDEX call_index_by_user_id ON call_index (user_id, created_at) WHERE user_id IS NOT NULL;
CREATE INDEX call_index_by_session_id ON call_index (session_id, created_at) WHERE session_id IS NOT NULL;
CREATE INDEX call_index_by_run_id ON call_index (run_id, created_at) WHERE run_id IS NOT NULL;
CREATE INDEX call_index_by_parent_id ON call_index (parent_id, created_at) WHERE parent_id IS NOT NULL;
CREATE INDEX call_index_by_name ON call_index (name, created_at);
CREATE INDEX call_index_by_status ON call_index (status, created_at);
CREATE INDEX call_index_by_approval ON call_index (approval, created_at, call, tenant) WHERE approval IS NOT NULL;
CREATE INDEX call_index_by_key_id ON call_index (key_id, created_at) WHERE key_id IS NOT NULL;
CREATE INDEX call_index_by_decided_by ON call_index (decided_by, created_at) WHERE decided_by IS NOT NULL;

-- The calls of earlier formats. The first list adds them to `call_index`, in batches, so that an upgrade is brief.
CREATE TABLE unindexed_calls (call INTEGER PRIMARY KEY REFERENCES calls ON DELETE CASCADE) STRICT;
INSERT INTO unindexed_calls SELECT number FROM calls;

-- How many of each tenant's calls wait for a decision.
CREATE TABLE undecided_counts (tenant TEXT PRIMARY KEY, count INTEGER NOT NULL) STRICT, WITHOUT ROWID;
INSERT INTO undecided_counts SELECT tenant, count(*) FROM calls WHERE undecided GROUP BY tenant;

CREATE TRIGGER undecided_added AFTER INSERT ON calls WHEN new.undecided BEGIN
  INSERT INTO undecided_counts VALUES (new.tenant, 1) ON CONFLICT (tenant) DO UPDATE SET count = count + 1;
END;

CREATE TRIGGER undecided_changed AFTER UPDATE OF undecided ON calls WHEN new.undecided <> old.undecided BEGIN
  INSERT INTO undecided_counts VALUES (new.tenant, new.undecided - old.undecided)
    ON CONFLICT (tenant) DO UPDATE SET count = count + excluded.count;
END;

CREATE TRIGGER undecided_deleted AFTER DELETE ON calls WHEN old.undecided BEGIN
  UPDATE undecided_counts SET count = count - 1 WHERE tenant = old.tenant;
END;

-- What was charged to one allowance in one millisecond. Amounts are billionths, as 16 bytes, big-endian.
CREATE TABLE charges (
  key        BLOB NOT NULL,     -- a hash of the quota's name, and of whose allowance it is
  at         INTEGER NOT NULL,
  amount     BLOB NOT NULL,
  total      BLOB NOT NULL,     -- of this row and all earlier ones
  expires_at INTEGER,           -- when its window has passed; null in the latest row of a quota that has none
  PRIMARY KEY (key, at)
) STRICT, WITHOUT ROWID;

CREATE INDEX charges_by_total ON charges (key, total);
CREATE INDEX charges_by_expires_at ON charges (expires_at) WHERE expires_at IS NOT NULL;

-- The newest writes to calls and queued runs, so that a process which waits reads only what has changed.
CREATE TABLE changes (
  number     INTEGER PRIMARY KEY,
  collection TEXT,              -- null for a call
  tenant     TEXT NOT NULL,
  id         TEXT NOT NULL,
  is_new     INTEGER NOT NULL
) STRICT;

CREATE TRIGGER call_added AFTER INSERT ON calls BEGIN
  INSERT INTO changes VALUES (NULL, NULL, new.tenant, new.id, true);
END;

CREATE TRIGGER call_changed AFTER UPDATE ON calls BEGIN
  INSERT INTO changes VALUES (NULL, NULL, new.tenant, new.id, false);
END;

CREATE TRIGGER open_call_deleted AFTER DELETE ON calls WHEN old.ended_at IS NULL BEGIN
  INSERT INTO changes VALUES (NULL, NULL, old.tenant, old.id, false);
END;

CREATE TRIGGER run_written AFTER INSERT ON documents WHEN new.collection IN ('runs', 'run-cancels') BEGIN
  INSERT INTO changes VALUES (NULL, new.collection, new.tenant, new.id, false);
END;

CREATE TRIGGER changes_trimmed AFTER INSERT ON changes WHEN new.number % 256 = 0 BEGIN
  DELETE FROM changes WHERE number <= new.number - 32768;
END;
