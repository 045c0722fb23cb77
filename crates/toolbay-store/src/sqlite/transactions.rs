//! Transactions, their leases and their undos. Each operation reads the clock only once it has the write lock.

use rusqlite::{Connection, OptionalExtension, Row, params};
use toolbay::{
    Id, TransactionId,
    clock::now_ms,
    store::{Commit, CommitOutcome, Entry, LeaseHolder, Sweep, TakenOver, Undo, Unfinished},
};

use super::{
    column::{integer, parsed, shown, text},
    error::{DbResult, StoreError},
    outbox::{self, Owner},
    state,
};
use crate::{
    columns::id_condition,
    damage::{DamagedRows, json, transaction_name, undo_name},
};

pub fn begin(db: &Connection, holder: LeaseHolder, tenant: &str) -> DbResult<u64> {
    let sql = "INSERT INTO transactions (id, tenant, is_open, has_effects, claim, lease_until)
               VALUES (?, ?, true, false, ?, ?)";
    let (id, claim) = (holder.transaction.to_string(), holder.claim.to_string());
    db.prepare_cached(sql)?.execute(params![id, tenant, claim, lease_until(holder.lease_ms)])?;
    state::version(db, tenant)
}

pub fn write(db: &Connection, holder: LeaseHolder, entry: &Entry) -> DbResult<bool> {
    let Some((owner, _)) = held(db, holder)? else { return Ok(false) };
    match entry {
        Entry::Renew => {}
        Entry::Undo(Undo { number, step, kind, payload }) => {
            let sql = "INSERT OR REPLACE INTO undos (owner, number, step, kind, payload) VALUES (?, ?, ?, ?, ?)";
            db.prepare_cached(sql)?.execute(params![owner.id, integer(*number), step, kind, &**payload])?;
        }
        Entry::Undone(numbers) => {
            let mut delete = db.prepare_cached("DELETE FROM undos WHERE owner = ? AND number = ?")?;
            for number in numbers {
                delete.execute(params![owner.id, integer(*number)])?;
            }
        }
        Entry::Parking(call) => {
            let sql = "UPDATE transactions SET parking = ? WHERE id = ?";
            db.prepare_cached(sql)?.execute([&call.to_string(), &owner.id])?;
        }
        Entry::Delivered { channel, key, digest } => outbox::deliver(db, &owner, channel, key, digest, now_ms())?,
        Entry::Discarded { channel, key } => outbox::remove(db, &owner, channel, key).map(drop)?,
        Entry::Failed { channel, key, attempts, error } => outbox::fail(db, &owner, channel, key, *attempts, error)?,
        Entry::Release => return release(db, &owner.id).map(|()| true),
    }
    let sql = "UPDATE transactions SET lease_until = ? WHERE id = ?";
    db.prepare_cached(sql)?.execute(params![lease_until(holder.lease_ms), owner.id])?;
    Ok(true)
}

pub fn commit(db: &Connection, holder: LeaseHolder, commit: &Commit) -> DbResult<CommitOutcome> {
    let Some((owner, true)) = held(db, holder)? else { return Ok(CommitOutcome::Lost) };
    let written_at = |key: &str| state::written_at(db, &owner.tenant, key);
    let outcome = commit.check(written_at, |effect| outbox::key_use(db, &owner.tenant, effect))?;
    let CommitOutcome::Done(effects) = &outcome else { return Ok(outcome) };
    let now = now_ms();
    state::write(db, &owner.tenant, &commit.writes, now)?;
    outbox::add(db, &owner, effects, now)?;
    let sql = "DELETE FROM undos WHERE owner = ? AND number NOT IN (SELECT value FROM json_each(?))";
    db.prepare_cached(sql)?.execute([&owner.id, &serde_json::to_string(&commit.owed)?])?;
    if !effects.is_empty() || !delete_if_finished(db, &owner.id)? {
        let sql = "UPDATE transactions SET is_open = false, has_effects = ?, lease_until = ? WHERE id = ?";
        db.prepare_cached(sql)?.execute(params![!effects.is_empty(), lease_until(holder.lease_ms), owner.id])?;
    }
    Ok(outcome)
}

pub fn take_over(
    db: &Connection,
    sweep: &Sweep,
    claim: Id,
    lease_ms: u64,
    damage: &DamagedRows,
) -> DbResult<Option<TakenOver>> {
    // A lease that has run out is set to NULL, so that the partial indexes hold only the transactions that a sweep may take.
    let sql = "UPDATE transactions INDEXED BY leased SET lease_until = NULL WHERE lease_until <= ?";
    db.prepare_cached(sql)?.execute([integer(now_ms())])?;

    let (index, filter) = match (sweep.effects_only, &sweep.tenant) {
        (false, None) => ("unleased", "true"),
        (false, Some(_)) => ("unleased_by_tenant", "tenant = ?1"),
        (true, None) => ("unleased_with_effects", "has_effects"),
        (true, Some(_)) => ("unleased_with_effects_by_tenant", "has_effects AND tenant = ?1"),
    };
    let (relation, bound) = id_condition(sweep.id);
    let sql = format!(
        "SELECT id, tenant, is_open, parking FROM transactions INDEXED BY {index}
         WHERE lease_until IS NULL AND {filter} AND id {relation} ?2 ORDER BY id"
    );
    let intact = |row: &Row<'_>| damage.skip_if_damaged(read_transaction(row), || transaction_name(&shown(row, 0)));
    let found =
        db.prepare_cached(&sql)?.query_and_then(params![sweep.tenant, bound], intact)?.find_map(Result::transpose);
    let Some(left) = found.transpose()? else { return Ok(None) };
    let owner = Owner { id: left.transaction.to_string(), tenant: left.tenant.clone() };
    let sql = "UPDATE transactions SET claim = ?, lease_until = ? WHERE id = ?";
    db.prepare_cached(sql)?.execute(params![claim.to_string(), lease_until(lease_ms), owner.id])?;
    Ok(Some(TakenOver { undos: undos(db, &owner.id, damage)?, effects: outbox::owed_by(db, &owner, damage)?, ..left }))
}

pub fn unfinished(
    db: &Connection,
    after: Option<TransactionId>,
    limit: usize,
    damage: &DamagedRows,
) -> DbResult<Vec<Unfinished>> {
    let sql = "SELECT id, tenant, is_open, parking FROM transactions WHERE id > ? AND coalesce(lease_until <= ?, true)
               ORDER BY id";
    let (after, now) = (after.map(String::from).unwrap_or_default(), now_ms());
    let summarise = |row: &Row<'_>| {
        let id = shown(row, 0);
        let Some(TakenOver { transaction, tenant, .. }) =
            damage.skip_if_damaged(read_transaction(row), || transaction_name(&id))?
        else {
            return Ok(None);
        };
        let (undo_kinds, effects) = (undo_kinds(db, &id, damage)?, outbox::waiting(db, &id, now, damage)?);
        Ok(Some(Unfinished { transaction, tenant, undo_kinds, effects }))
    };
    let mut statement = db.prepare_cached(sql)?;
    statement
        .query_and_then(params![after, integer(now)], summarise)?
        .filter_map(Result::transpose)
        .take(limit)
        .collect()
}

/// A row of `id`, `tenant`, `is_open` and `parking`, with no undos or effects yet.
fn read_transaction(row: &Row<'_>) -> DbResult<TakenOver> {
    Ok(TakenOver {
        transaction: parsed(row, 0)?,
        tenant: row.get(1)?,
        was_open: row.get(2)?,
        parking: row.get::<_, Option<String>>(3)?.map(|_| parsed(row, 3)).transpose()?,
        undos: Vec::new(),
        effects: Vec::new(),
    })
}

/// The transaction and whether it is open, unless the lease has ended.
fn held(db: &Connection, holder: LeaseHolder) -> DbResult<Option<(Owner, bool)>> {
    let sql = "SELECT id, tenant, is_open FROM transactions WHERE id = ? AND claim = ?";
    let read = |row: &Row<'_>| Ok((Owner { id: row.get(0)?, tenant: row.get(1)? }, row.get(2)?));
    Ok(db
        .prepare_cached(sql)?
        .query_row([holder.transaction.to_string(), holder.claim.to_string()], read)
        .optional()?)
}

fn release(db: &Connection, id: &str) -> DbResult<()> {
    if !delete_if_finished(db, id)? {
        let sql = "UPDATE transactions SET is_open = false, claim = NULL, lease_until = NULL WHERE id = ?";
        db.prepare_cached(sql)?.execute([id])?;
    }
    Ok(())
}

fn delete_if_finished(db: &Connection, id: &str) -> DbResult<bool> {
    let sql = "DELETE FROM transactions
               WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM outbox WHERE owner = ?1)
                 AND NOT EXISTS (SELECT 1 FROM undos WHERE owner = ?1)";
    Ok(db.prepare_cached(sql)?.execute([id])? > 0)
}

fn undos(db: &Connection, id: &str, damage: &DamagedRows) -> DbResult<Vec<Undo>> {
    let sql = "SELECT number, step, kind, payload FROM undos WHERE owner = ? ORDER BY number";
    let read = |row: &Row<'_>| -> DbResult<_> {
        let number = row.get::<_, u32>(0)?.into();
        Ok(Undo { number, step: row.get(1)?, kind: row.get(2)?, payload: json(text(row, 3)?)? })
    };
    let intact = |row: &Row<'_>| damage.skip_if_damaged(read(row), || undo_name(id, shown(row, 0)));
    db.prepare_cached(sql)?.query_and_then([id], intact)?.filter_map(Result::transpose).collect()
}

fn undo_kinds(db: &Connection, id: &str, damage: &DamagedRows) -> DbResult<Vec<String>> {
    let sql = "SELECT number, kind FROM undos WHERE owner = ? ORDER BY number";
    let intact =
        |row: &Row<'_>| damage.skip_if_damaged(row.get(1).map_err(StoreError::from), || undo_name(id, shown(row, 0)));
    db.prepare_cached(sql)?.query_and_then([id], intact)?.filter_map(Result::transpose).collect()
}

fn lease_until(lease_ms: u64) -> i64 {
    integer(now_ms().saturating_add(lease_ms))
}
