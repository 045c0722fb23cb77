-- Format 3 changes format 2 as follows. Every later release must open it: change nothing here.

-- The SHA-256 of the payload that was sent. It is null for a key that an earlier format delivered.
ALTER TABLE delivered ADD COLUMN digest BLOB;
