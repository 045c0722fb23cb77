-- Format 2 changes format 1 as follows. Once it is released, later releases must open it: change nothing here.

UPDATE toolbay_format SET version = 2;

CREATE INDEX calls_approved ON calls (number) WHERE status = 'pending' AND NOT undecided;

-- What calls are looked up by. `tenant` to `decided_by` are the first 8 bytes of a SHA-256, but for `approval`.
CREATE TABLE call_index (
  call       bigint PRIMARY KEY REFERENCES calls ON DELETE CASCADE,
  created_at bigint NOT NULL,
  tenant     bigint NOT NULL,
  user_id    bigint,
  session_id bigint,
  run_id     bigint,
  parent_id  bigint,
  name       bigint NOT NULL,
  status     bigint NOT NULL,
  approval   bigint,           -- 1 while it waits for a decision, and 2 once it has one
  key_id     bigint,
  decided_by bigint,
  input      bytea NOT NULL,     -- this and `edit` are their keys and values, in lower case, with 0xFF after each
  edit       bytea
);

CREATE INDEX call_index_by_time ON call_index (created_at, call);
CREATE INDEX call_index_by_tenant ON call_index (tenant, created_at, call);
CREATE INDEX call_index_by_user_id ON call_index (user_id, created_at, call) WHERE user_id IS NOT NULL;
CREATE INDEX call_index_by_session_id ON call_index (session_id, created_at, call) WHERE session_id IS NOT NULL;
CREATE INDEX call_index_by_run_id ON call_index (run_id, created_at, call) WHERE run_id IS NOT NULL;
CREATE INDEX call_index_by_parent_id ON call_index (parent_id, created_at, call) WHERE parent_id IS NOT NULL;
CREATE INDEX call_index_by_name ON call_index (name, created_at, call);
CREATE INDEX call_index_by_status ON call_index (status, created_at, call);
CREATE INDEX call_index_by_approval ON call_index (approval, created_at, call, tenant) WHERE approval IS NOT NULL;
CREATE INDEX call_index_by_key_id ON call_index (key_id, created_at, call) WHERE key_id IS NOT NULL;
CREATE INDEX call_index_by_decided_by ON call_index (decided_by, created_at, call) WHERE decided_by IS NOT NULL;

-- The calls of earlier formats. The first list adds them to `call_index`, in batches, so that an upgrade is brief.
CREATE TABLE unindexed_calls (call bigint PRIMARY KEY REFERENCES calls ON DELETE CASCADE);
INSERT INTO unindexed_calls SELECT number FROM calls;

-- How many of each tenant's calls wait for a decision, as a sum of parts, so that connections seldom share a row's lock.
CREATE TABLE undecided_counts (
  tenant bytea NOT NULL,                    -- its SHA-256
  part   integer NOT NULL,
  count  bigint NOT NULL,
  PRIMARY KEY (tenant, part)
);
INSERT INTO undecided_counts SELECT sha256(tenant), 0, count(*) FROM calls WHERE undecided GROUP BY tenant;

-- It names its schema, as whoever deletes a damaged row may have another search path.
CREATE FUNCTION count_undecided() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE format(
    'INSERT INTO %I.undecided_counts AS counts VALUES (sha256($1), pg_backend_pid() %% 64, $2)
     ON CONFLICT (tenant, part) DO UPDATE SET count = counts.count + $2', TG_TABLE_SCHEMA
  ) USING coalesce(NEW.tenant, OLD.tenant), CASE WHEN NEW.undecided THEN 1 ELSE -1 END;
  RETURN NULL;
END $$;

CREATE TRIGGER undecided_added AFTER INSERT ON calls FOR EACH ROW WHEN (NEW.undecided) EXECUTE FUNCTION count_undecided();
CREATE TRIGGER undecided_changed AFTER UPDATE ON calls FOR EACH ROW WHEN (NEW.undecided <> OLD.undecided)
  EXECUTE FUNCTION count_undecided();
CREATE TRIGGER undecided_deleted AFTER DELETE ON calls FOR EACH ROW WHEN (OLD.undecided) EXECUTE FUNCTION count_undecided();

DROP FUNCTION admit_call;

-- Adds a call, unless its exact key has been taken, or its waiting key leads to another call than `_twin`.
CREATE FUNCTION admit_call(
  _exact text, _waiting text, _twin bigint, _id text, _tenant bytea, _status text, _undecided boolean,
  _due_at bigint, _ended_at bigint, _record bytea, _input bytea, _repairs bytea, _edit bytea, _interim bytea,
  _keys bigint[], _input_text bytea, _edit_text bytea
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
  INSERT INTO call_index VALUES (
    _number, _keys[1], _keys[2], _keys[3], _keys[4], _keys[5], _keys[6], _keys[7], _keys[8], _keys[9], _keys[10], _keys[11],
    _input_text, _edit_text
  );
  RETURN true;
END $$;

-- The SHA-256 of an effect's payload, which outlasts it. It is null in a row that format 1 wrote.
ALTER TABLE effects ADD COLUMN digest bytea;

-- For an undelivered effect that has no digest. Text that isn't JSON to PostgreSQL is the same only as itself.
CREATE FUNCTION is_same_json(a bytea, b bytea) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  RETURN convert_from(a, 'UTF8')::jsonb = convert_from(b, 'UTF8')::jsonb;
EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
  RETURN a = b;
END $$;

DROP FUNCTION commit_transaction;

-- `Commit::check` and the write, in one statement. Gives the first key that conflicts, or the place of the first effect
-- whose key was used for another payload, or the places of the new effects. None of them, if the lease has ended.
CREATE FUNCTION commit_transaction(
  _id text, _claim text, _lease_ms bigint, _checked bytea[], _versions bigint[], _keys bytea[], _values bytea[],
  _channels bytea[], _effect_keys bytea[], _payloads bytea[], _digests bytea[], _owed bigint[],
  OUT conflicting bytea, OUT reused bigint, OUT entered bigint[]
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

  IF cardinality(_checked) > 0 THEN
    INSERT INTO tenants (hash, tenant) VALUES (sha256(_tenant), _tenant) ON CONFLICT DO NOTHING;
    SELECT floor, version + 1 INTO _floor, _version FROM tenants WHERE hash = sha256(_tenant) FOR UPDATE;
    SELECT given.key INTO conflicting FROM unnest(_checked, _versions) WITH ORDINALITY AS given (key, expected, place)
      WHERE coalesce((SELECT version FROM state WHERE hash = hash_of(_tenant, given.key)), _floor) > given.expected
      ORDER BY place LIMIT 1;
    IF FOUND THEN RETURN; END IF;
  END IF;

  -- A row that is there already is locked, so that it is still there to be compared.
  _arrival := nextval('arrivals');
  WITH added AS (
    INSERT INTO effects (hash, tenant, channel, key, owner, arrival, place, committed_at, payload, digest)
      SELECT hash_of(_tenant, channel, key), _tenant, channel, key, _id, _arrival, place, _now, payload, digest
      FROM unnest(_channels, _effect_keys, _payloads, _digests)
        WITH ORDINALITY AS given (channel, key, payload, digest, place)
      ORDER BY 1 ON CONFLICT (hash) DO UPDATE SET attempts = 0 WHERE false RETURNING place
  )
  SELECT array(SELECT place FROM added ORDER BY place) INTO entered;
  IF cardinality(entered) < cardinality(_channels) THEN
    SELECT min(given.place) INTO reused
      FROM unnest(_channels, _effect_keys, _payloads, _digests)
        WITH ORDINALITY AS given (channel, key, payload, digest, place)
      JOIN effects ON effects.hash = hash_of(_tenant, given.channel, given.key)
      WHERE CASE WHEN effects.digest IS NOT NULL THEN effects.digest <> given.digest
                 WHEN effects.payload IS NOT NULL THEN NOT is_same_json(effects.payload, given.payload) END;
    IF reused IS NOT NULL THEN
      DELETE FROM effects WHERE owner = _id;
      entered := NULL;
      RETURN;
    END IF;
  END IF;

  IF cardinality(_keys) > 0 THEN
    UPDATE tenants SET version = _version WHERE hash = sha256(_tenant);
    INSERT INTO state (hash, tenant, key, version, deleted_at, value)
      SELECT hash_of(_tenant, key), _tenant, key, _version, CASE WHEN value IS NULL THEN _now END, value
      FROM unnest(_keys, _values) AS given (key, value)
      ON CONFLICT (hash) DO UPDATE SET version = _version, deleted_at = excluded.deleted_at, value = excluded.value;
  END IF;

  DELETE FROM undos WHERE owner = _id AND number NOT IN (SELECT unnest(_owed));
  UPDATE transactions SET is_open = false, lease_until = now_ms() + _lease_ms WHERE id = _id;
  PERFORM forget_if_settled(_id);
END $$;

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

-- What was charged to one allowance in one millisecond. Amounts are billionths.
CREATE TABLE charges (
  key        bytea NOT NULL,                -- a hash of the quota's name, and of whose allowance it is
  at         bigint NOT NULL,
  amount     numeric NOT NULL,
  total      numeric NOT NULL,              -- of this row and all earlier ones
  expires_at bigint,                        -- when its window has passed; null in the latest row of a quota that has none
  PRIMARY KEY (key, at)
);

CREATE INDEX charges_by_total ON charges (key, total, at);
CREATE INDEX charges_by_expires_at ON charges (expires_at) WHERE expires_at IS NOT NULL;

-- Until the commit. An allowance may have no row to lock.
CREATE FUNCTION lock_allowances(_keys bytea[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  _key bytea;
BEGIN
  FOR _key IN SELECT unnest(_keys) ORDER BY 1 LOOP
    PERFORM pg_advisory_xact_lock(('x' || encode(substr(_key, 1, 8), 'hex'))::bit(64)::bigint);
  END LOOP;
END $$;

-- `Charge::fits` and `Charge::balance`, and with `_make` the write, if all fit. Gives a row for each charge.
-- A plan that was made for a short allowance must not sort a long one.
CREATE FUNCTION charge(_keys bytea[], _amounts numeric[], _windows bigint[], _maxes numeric[], _make boolean)
RETURNS TABLE (used numeric, wait_ms bigint, made_at bigint) LANGUAGE plpgsql SET enable_sort = off SET jit = off AS $$
DECLARE
  _now bigint;
  _at bigint;
  _total numeric;
  _before numeric;
  _latest bigint[];
  _totals numeric[];
  _used numeric[];
  _waits bigint[];
BEGIN
  IF _make THEN PERFORM lock_allowances(_keys); END IF;
  _now := now_ms();
  FOR _i IN 1..cardinality(_keys) LOOP
    SELECT at, total, (
      SELECT total - amount FROM charges WHERE key = _keys[_i] AND at > _now - _windows[_i] ORDER BY at LIMIT 1
    ) INTO _at, _total, _before FROM charges WHERE key = _keys[_i] ORDER BY at DESC LIMIT 1;
    _latest[_i] := _at;
    _totals[_i] := coalesce(_total, 0);
    _used[_i] := CASE WHEN _windows[_i] IS NULL THEN _totals[_i] ELSE coalesce(_total - _before, 0) END;
    IF _used[_i] + _amounts[_i] > _maxes[_i] THEN
      _make := false;
      _waits[_i] := (
        SELECT at + _windows[_i] - _now FROM charges
        WHERE key = _keys[_i] AND total >= _total + _amounts[_i] - _maxes[_i] ORDER BY total, at LIMIT 1
      );
    END IF;
  END LOOP;

  FOR _i IN 1..cardinality(_keys) LOOP
    used := _used[_i];
    wait_ms := _waits[_i];
    IF _make THEN
      made_at := greatest(_now, _latest[_i]);
      -- Without a window, only the latest total has to last.
      IF _windows[_i] IS NULL AND _latest[_i] < made_at THEN
        UPDATE charges SET expires_at = at WHERE key = _keys[_i] AND at = _latest[_i] AND expires_at IS NULL;
      END IF;
      INSERT INTO charges VALUES (_keys[_i], made_at, _amounts[_i], _totals[_i] + _amounts[_i], made_at + _windows[_i])
        ON CONFLICT (key, at) DO UPDATE SET amount = charges.amount + excluded.amount, total = excluded.total,
          expires_at = CASE WHEN charges.expires_at IS NOT NULL AND excluded.expires_at IS NOT NULL
                            THEN greatest(charges.expires_at, excluded.expires_at) END;
    END IF;
    RETURN NEXT;
  END LOOP;
END $$;

CREATE FUNCTION refund(_keys bytea[], _amounts numeric[], _times bigint[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM lock_allowances(_keys);
  FOR _i IN 1..cardinality(_keys) LOOP
    UPDATE charges SET amount = amount - _amounts[_i], total = total - _amounts[_i]
      WHERE key = _keys[_i] AND at = _times[_i];
    IF FOUND THEN
      UPDATE charges SET total = total - _amounts[_i] WHERE key = _keys[_i] AND at > _times[_i];
    END IF;
  END LOOP;
END $$;

-- Adds a call's notice to the outbox, unless it is null. Its owner is a transaction that was never open, and has the
-- call's id after `tx_`. That row is locked first, so that a release can't forget it meanwhile.
CREATE FUNCTION add_notice(_call text, _tenant bytea, _channel bytea, _key bytea, _payload bytea)
RETURNS boolean LANGUAGE plpgsql STRICT AS $$
DECLARE
  _owner text := 'tx_' || substr(_call, 4);
BEGIN
  INSERT INTO transactions (id, tenant, is_open, lease_until) VALUES (_owner, _tenant, false, 0)
    ON CONFLICT (id) DO UPDATE SET is_open = false;
  INSERT INTO effects (hash, tenant, channel, key, owner, arrival, place, committed_at, payload)
    VALUES (hash_of(_tenant, _channel, _key), _tenant, _channel, _key, _owner, nextval('arrivals'), 1, now_ms(), _payload);
  RETURN true;
END $$;

-- The transactions that added and last changed a row, so that a process which waits reads only what has changed.
ALTER TABLE calls ADD COLUMN added bigint, ADD COLUMN changed bigint;
ALTER TABLE calls ALTER added SET DEFAULT txid_current(), ALTER changed SET DEFAULT txid_current();
ALTER TABLE documents ADD COLUMN changed bigint;

CREATE INDEX calls_by_changed ON calls (changed) WHERE changed IS NOT NULL;
CREATE INDEX documents_by_changed ON documents (changed) WHERE changed IS NOT NULL;

CREATE FUNCTION note_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  NEW.changed := txid_current();
  RETURN NEW;
END $$;

CREATE TRIGGER changed BEFORE UPDATE ON calls FOR EACH ROW EXECUTE FUNCTION note_change();
-- `save_documents` updates a new document too.
CREATE TRIGGER changed BEFORE UPDATE ON documents FOR EACH ROW
  WHEN (NEW.collection IN ('runs', 'run-cancels') AND NEW.json IS NOT NULL) EXECUTE FUNCTION note_change();

-- How many calls were deleted so soon that a process may not have seen them end.
CREATE TABLE early_deletions (count bigint PRIMARY KEY);
INSERT INTO early_deletions VALUES (0);

CREATE FUNCTION note_early_deletion() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE format('UPDATE %I.early_deletions SET count = count + 1', TG_TABLE_SCHEMA);
  RETURN NULL;
END $$;

CREATE TRIGGER deleted AFTER DELETE ON calls FOR EACH ROW
  WHEN (OLD.ended_at IS NULL OR OLD.ended_at > now_ms() - 600000) EXECUTE FUNCTION note_early_deletion();
