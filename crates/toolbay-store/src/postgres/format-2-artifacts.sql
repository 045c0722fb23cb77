-- The part of format 2 that keeps large results. Every later release must open it: change nothing here.

CREATE TABLE artifacts (
  version    text COLLATE "C" PRIMARY KEY,  -- new each time that a result is stored
  id         text COLLATE "C" NOT NULL,
  published  bigint,                        -- from `arrivals`; null while its chunks are being written
  expires_at bigint NOT NULL,               -- until it is published, an hour after it was begun
  -- The next three repeat parts of the metadata, for the indexes.
  tenant     bytea NOT NULL,
  user_id    bytea NOT NULL,                -- empty for none
  session_id bytea NOT NULL,                -- the same
  metadata   bytea NOT NULL                 -- JSON, as in the first line of a result's file
);

CREATE INDEX artifacts_by_id ON artifacts (id);
CREATE INDEX artifacts_by_expires_at ON artifacts (expires_at);
CREATE INDEX artifacts_by_session ON artifacts (sha256(tenant), sha256(session_id));

-- A result's JSON text, in pieces of 1 MiB.
CREATE TABLE artifact_chunks (
  version text COLLATE "C" NOT NULL REFERENCES artifacts ON DELETE CASCADE,
  number  bigint NOT NULL,                  -- from 0
  bytes   bytea NOT NULL,
  PRIMARY KEY (version, number)
);

-- Uncompressed, so that reading a part of a chunk fetches only that part.
ALTER TABLE artifact_chunks ALTER bytes SET STORAGE EXTERNAL;
