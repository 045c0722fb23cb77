-- Format 3 changes format 2 as follows. Once it is released, later releases must open it: change nothing here.

-- The SHA-256 of the payload that was sent. It is null for a key that an earlier format delivered.
ALTER TABLE delivered ADD COLUMN digest BLOB;

CREATE INDEX calls_approved ON calls (status) WHERE status = 'pending' AND NOT undecided;
