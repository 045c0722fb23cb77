-- Format 1. Every later release must open it: change nothing here, and add a later format's changes in its own file.
--
-- Whatever an app or a model wrote is UTF-8 in a bytea, as `text` can't hold a NUL and depends on the database's
-- encoding and collation. It may be too long for an index, so rows are found by its SHA-256.

CREATE TABLE toolbay_format (version integer PRIMARY KEY);
INSERT INTO toolbay_format VALUES (1);

CREATE FUNCTION now_ms() RETURNS bigint LANGUAGE sql AS $$
  SELECT floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint
$$;

CREATE FUNCTION hash_of(a bytea, b bytea, c bytea DEFAULT '') RETURNS bytea LANGUAGE sql IMMUTABLE AS $$
  SELECT sha256(sha256(a) || sha256(b) || c)
$$;

-- The order in which calls and commits arrive.
CREATE SEQUENCE arrivals;

CREATE TABLE calls (
  number    bigint PRIMARY KEY,
  id        text COLLATE "C" NOT NULL UNIQUE,
  revision  bigint NOT NULL DEFAULT 0,  -- raised by each change
  -- The next five repeat parts of the record, for the indexes.
  tenant    bytea NOT NULL,
  status    text COLLATE "C" NOT NULL,
  undecided boolean NOT NULL,
  due_at    bigint,                     -- when time alone will change it
  ended_at  bigint,                     -- set once it may be pruned by age
  -- JSON. The last four are the parts of the record that a change need not rewrite.
  record    bytea NOT NULL,
  input     bytea NOT NULL,
  repairs   bytea NOT NULL,
  edit      bytea,
  interim   bytea
);

CREATE INDEX calls_by_tenant ON calls (sha256(tenant), number);
CREATE INDEX calls_by_status ON calls (status, number);
CREATE INDEX calls_undecided ON calls (sha256(tenant), number) WHERE undecided;
CREATE INDEX calls_by_due_at ON calls (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX calls_by_ended_at ON calls (ended_at) WHERE ended_at IS NOT NULL;

CREATE TABLE emissions (
  call bigint NOT NULL REFERENCES calls ON DELETE CASCADE,
  seq  bigint NOT NULL,
  kind bytea NOT NULL,
  json bytea NOT NULL,
  PRIMARY KEY (call, seq)
);

CREATE TABLE join_keys (
  key  text COLLATE "C" PRIMARY KEY,
  call bigint NOT NULL REFERENCES calls ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED
);

CREATE INDEX join_keys_by_call ON join_keys (call);

CREATE TABLE untrusted (
  hash    bytea PRIMARY KEY,
  session bytea NOT NULL,
  since   bigint NOT NULL
);

CREATE TABLE tenants (
  hash    bytea PRIMARY KEY,
  tenant  bytea NOT NULL,
  version bigint NOT NULL DEFAULT 0,    -- raised by each commit that writes
  floor   bigint NOT NULL DEFAULT 0     -- the version of the latest deletion whose tombstone has been pruned
);

-- A row changes only while its tenant's row is locked.
CREATE TABLE state (
  hash       bytea PRIMARY KEY,         -- of the tenant and the key
  tenant     bytea NOT NULL,
  key        bytea NOT NULL,
  version    bigint NOT NULL,           -- the tenant's, after the commit that last wrote it
  deleted_at bigint,                    -- set in a tombstone, which has no value
  value      bytea
);

CREATE INDEX state_by_deleted_at ON state (deleted_at) WHERE deleted_at IS NOT NULL;

-- A transaction that is open or held, or that owes an undo or an effect.
CREATE TABLE transactions (
  id          text COLLATE "C" PRIMARY KEY,
  tenant      bytea NOT NULL,
  is_open     boolean NOT NULL,
  claim       text,                     -- null once it is released
  lease_until bigint NOT NULL,          -- 0 once it is released
  parking     text                      -- the call that may be parked as its step
);

CREATE TABLE undos (
  owner   text COLLATE "C" NOT NULL REFERENCES transactions,
  number  bigint NOT NULL,
  step    bigint NOT NULL,
  kind    bytea NOT NULL,
  payload bytea NOT NULL,
  PRIMARY KEY (owner, number)
);

-- Committed effects. A delivered one keeps its key, but has no owner or payload.
CREATE TABLE effects (
  hash         bytea PRIMARY KEY,       -- of the tenant, the channel and the key
  tenant       bytea NOT NULL,
  channel      bytea NOT NULL,
  key          bytea NOT NULL,
  owner        text COLLATE "C" REFERENCES transactions,
  arrival      bigint NOT NULL,         -- of its commit
  place        bigint NOT NULL,         -- within that commit, from 1
  committed_at bigint NOT NULL,
  delivered_at bigint,
  attempts     bigint NOT NULL DEFAULT 0,
  error        bytea,
  payload      bytea
);

CREATE INDEX effects_by_owner ON effects (owner) WHERE owner IS NOT NULL;
CREATE INDEX effects_by_delivered_at ON effects (delivered_at) WHERE delivered_at IS NOT NULL;

CREATE TABLE documents (
  hash       bytea PRIMARY KEY,         -- of the path
  path       bytea NOT NULL,            -- the next three, joined so that they sort as they would apart
  collection bytea NOT NULL,
  tenant     bytea NOT NULL,
  id         bytea NOT NULL,
  version    text,                      -- null only within save_documents
  expires_at bigint,                    -- from then on it counts as absent
  json       bytea
);

CREATE INDEX documents_by_path ON documents (substr(path, 1, 1024));
CREATE INDEX documents_by_id ON documents (sha256(collection), substr(id, 1, 1024));
CREATE INDEX documents_by_expires_at ON documents (expires_at) WHERE expires_at IS NOT NULL;

-- A write of several steps is a function, so that no lock is held while a client is slow, frozen or cut off.
-- Each takes its locks in one order, and each of its statements sees what was committed before that statement began.

-- Adds a call, unless its exact key has been taken, or its waiting key leads to another call than `_twin`.
CREATE FUNCTION admit_call(
  _exact text, _waiting text, _twin bigint, _id text, _tenant bytea, _status text, _undecided boolean,
  _due_at bigint, _ended_at bigint, _record bytea, _input bytea, _repairs bytea, _edit bytea, _interim bytea
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  _number bigint := nextval('arrivals');
BEGIN
  IF _exact IS NOT NULL THEN
    INSERT INTO join_keys VALUES (_exact, _number) ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN RETURN false; END IF;
  END IF;
  IF _waiting IS NOT NULL THEN
    INSERT INTO join_keys VALUES (_waiting, _number)
      ON CONFLICT (key) DO UPDATE SET call = _number WHERE join_keys.call = _twin;
    IF NOT FOUND THEN
      DELETE FROM join_keys WHERE key = _exact;
      RETURN false;
    END IF;
  END IF;
  INSERT INTO calls (number, id, tenant, status, undecided, due_at, ended_at, record, input, repairs, edit, interim)
    VALUES (_number, _id, _tenant, _status, _undecided, _due_at, _ended_at, _record, _input, _repairs, _edit, _interim);
  RETURN true;
END $$;

-- Forgets a transaction that owes nothing. Its row must be locked.
CREATE FUNCTION forget_if_settled(_id text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM transactions WHERE id = _id
    AND NOT EXISTS (SELECT FROM undos WHERE owner = _id) AND NOT EXISTS (SELECT FROM effects WHERE owner = _id);
END $$;

CREATE FUNCTION release_transaction(_id text, _claim text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  UPDATE transactions SET is_open = false, claim = NULL, lease_until = 0 WHERE id = _id AND claim = _claim;
  IF NOT FOUND THEN RETURN false; END IF;
  PERFORM forget_if_settled(_id);
  RETURN true;
END $$;

-- Gives the first key that conflicts, or else the places of the effects that entered. Neither, if the hold has ended.
CREATE FUNCTION commit_transaction(
  _id text, _claim text, _lease_ms bigint, _since bigint, _keys bytea[], _values bytea[],
  _channels bytea[], _effect_keys bytea[], _payloads bytea[], _owed bigint[],
  OUT conflicting bytea, OUT entered bigint[]
) LANGUAGE plpgsql AS $$
DECLARE
  _tenant bytea;
  _floor bigint;
  _version bigint;
  _arrival bigint;
  _now bigint := now_ms();
BEGIN
  SELECT tenant INTO _tenant FROM transactions WHERE id = _id AND claim = _claim AND is_open FOR UPDATE;
  IF NOT FOUND THEN RETURN; END IF;

  IF cardinality(_keys) > 0 THEN
    INSERT INTO tenants (hash, tenant) VALUES (sha256(_tenant), _tenant) ON CONFLICT DO NOTHING;
    SELECT floor, version + 1 INTO _floor, _version FROM tenants WHERE hash = sha256(_tenant) FOR UPDATE;
    SELECT given.key INTO conflicting FROM unnest(_keys) WITH ORDINALITY AS given (key, place)
      WHERE coalesce((SELECT version FROM state WHERE hash = hash_of(_tenant, given.key)), _floor) > _since
      ORDER BY place LIMIT 1;
    IF FOUND THEN RETURN; END IF;
    UPDATE tenants SET version = _version WHERE hash = sha256(_tenant);
    INSERT INTO state (hash, tenant, key, version, deleted_at, value)
      SELECT hash_of(_tenant, key), _tenant, key, _version, CASE WHEN value IS NULL THEN _now END, value
      FROM unnest(_keys, _values) AS given (key, value)
      ON CONFLICT (hash) DO UPDATE SET version = _version, deleted_at = excluded.deleted_at, value = excluded.value;
  END IF;

  _arrival := nextval('arrivals');
  WITH added AS (
    INSERT INTO effects (hash, tenant, channel, key, owner, arrival, place, committed_at, payload)
      SELECT hash_of(_tenant, channel, key), _tenant, channel, key, _id, _arrival, place, _now, payload
      FROM unnest(_channels, _effect_keys, _payloads) WITH ORDINALITY AS given (channel, key, payload, place)
      ORDER BY 1 ON CONFLICT DO NOTHING RETURNING place
  )
  SELECT array(SELECT place FROM added ORDER BY place) INTO entered;

  DELETE FROM undos WHERE owner = _id AND number NOT IN (SELECT unnest(_owed));
  UPDATE transactions SET is_open = false, lease_until = now_ms() + _lease_ms WHERE id = _id;
  PERFORM forget_if_settled(_id);
END $$;

-- An expectation is null for anything, '' for nothing, or a version. A null JSON text deletes.
CREATE FUNCTION save_documents(
  _version text, _paths bytea[], _collections bytea[], _tenants bytea[], _ids bytea[],
  _expected text[], _jsons bytea[], _keep_ms bigint[]
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  _hashes bytea[] := array(SELECT sha256(path) FROM unnest(_paths) WITH ORDINALITY AS given (path, place) ORDER BY place);
  _now bigint;
  _met boolean;
BEGIN
  -- Locks every address. One that has no row gets an empty one, which nobody else will ever see.
  INSERT INTO documents (hash, path, collection, tenant, id)
    SELECT * FROM unnest(_hashes, _paths, _collections, _tenants, _ids) ORDER BY 1
    ON CONFLICT (hash) DO UPDATE SET version = NULL WHERE false;
  _now := now_ms();
  _met := NOT EXISTS (
    SELECT FROM unnest(_hashes, _expected) AS given (hash, expected) WHERE expected <> coalesce(
      (SELECT version FROM documents WHERE hash = given.hash AND coalesce(expires_at > _now, true)), '')
  );
  IF _met THEN
    UPDATE documents SET version = _version, json = given.json, expires_at = _now + given.keep_ms
      FROM unnest(_hashes, _jsons, _keep_ms) AS given (hash, json, keep_ms)
      WHERE documents.hash = given.hash;
  END IF;
  DELETE FROM documents WHERE hash = ANY (_hashes) AND json IS NULL;
  -- One goes for each that may have come, so expired documents don't pile up between prunes.
  DELETE FROM documents WHERE hash = ANY (array(
    SELECT hash FROM documents WHERE expires_at <= _now
    ORDER BY expires_at LIMIT cardinality(_paths) FOR UPDATE SKIP LOCKED
  ));
  RETURN _met;
END $$;
