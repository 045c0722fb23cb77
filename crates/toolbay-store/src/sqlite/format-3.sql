-- Format 3 changes format 2 as follows. Once it is released, later releases must open it: change nothing here.

-- The SHA-256 of the payload that was sent. It is null for a key that an earlier format delivered.
ALTER TABLE delivered ADD COLUMN digest BLOB;

CREATE INDEX calls_approved ON calls (status) WHERE status = 'pending' AND NOT undecided;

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
