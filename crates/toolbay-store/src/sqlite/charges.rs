//! Quotas' charges. An amount is 16 bytes, big-endian, which sort as the numbers do.

use rusqlite::{Connection, OptionalExtension, Row, params};
use toolbay::{
    clock::now_ms,
    store::{Amount, Balance, Charge, ChargeOutcome},
};

use super::{
    column::{integer, unsigned},
    error::DbResult,
};

/// The charges that were made to an allowance in one millisecond.
#[derive(Clone, Copy, Default)]
struct Entry {
    at: u64,
    amount: Amount,
    total: Amount,
}

fn entry(row: &Row<'_>) -> rusqlite::Result<Entry> {
    let amount = |column| row.get(column).map(|bytes| Amount(u128::from_be_bytes(bytes)));
    Ok(Entry { at: unsigned(row, 0)?, amount: amount(1)?, total: amount(2)? })
}

fn blob(amount: Amount) -> [u8; 16] {
    amount.0.to_be_bytes()
}

fn latest(db: &Connection, charge: &Charge) -> DbResult<Entry> {
    let sql = "SELECT at, amount, total FROM charges WHERE key = ? ORDER BY at DESC LIMIT 1";
    Ok(db.prepare_cached(sql)?.query_row([charge.key.0], entry).optional()?.unwrap_or_default())
}

fn balance(db: &Connection, charge: &Charge, total: Amount, now: u64) -> DbResult<Balance> {
    let mut used = total;
    if charge.window_ms.is_some() {
        let sql = "SELECT at, amount, total FROM charges WHERE key = ? AND at >= ? ORDER BY at LIMIT 1";
        let since = params![charge.key.0, integer(charge.window_start(now))];
        let first = db.prepare_cached(sql)?.query_row(since, entry).optional()?;
        used = first.map_or(Amount::ZERO, |first| total.minus(first.total).plus(first.amount));
    }
    charge.balance((total, used), now, |total| {
        let sql = "SELECT at FROM charges WHERE key = ? AND total >= ? ORDER BY total, at LIMIT 1";
        Ok(db.prepare_cached(sql)?.query_row([charge.key.0, blob(total)], |row| unsigned(row, 0)).optional()?)
    })
}

pub fn balances(db: &Connection, charges: &[Charge]) -> DbResult<Vec<Balance>> {
    let now = now_ms();
    charges.iter().map(|charge| balance(db, charge, latest(db, charge)?.total, now)).collect()
}

pub fn charge(db: &Connection, charges: &[Charge]) -> DbResult<ChargeOutcome> {
    let balances = balances(db, charges)?;
    if !charges.iter().zip(&balances).all(|(charge, balance)| charge.fits(balance.used)) {
        return Ok(ChargeOutcome::Refused(balances));
    }
    let now = now_ms();
    charges.iter().map(|charge| add(db, charge, now)).collect::<DbResult<_>>().map(ChargeOutcome::Made)
}

fn add(db: &Connection, charge: &Charge, now: u64) -> DbResult<u64> {
    let (key, latest) = (charge.key.0, latest(db, charge)?);
    let at = now.max(latest.at);
    if charge.window_ms.is_none() {
        // Only the latest total has to last.
        let sql = "UPDATE charges SET expires_at = at WHERE key = ? AND at = ? AND at < ? AND expires_at IS NULL";
        db.prepare_cached(sql)?.execute(params![key, integer(latest.at), integer(at)])?;
    }
    let amount = if at == latest.at { latest.amount.plus(charge.amount) } else { charge.amount };
    let expires_at = charge.window_ms.map(|window_ms| integer(at.saturating_add(window_ms)));
    // SQLite's `max` is null if either value is.
    let sql = "INSERT INTO charges (key, at, amount, total, expires_at) VALUES (?1, ?2, ?3, ?4, ?5)
               ON CONFLICT DO UPDATE SET amount = ?3, total = ?4, expires_at = max(expires_at, ?5)";
    let total = latest.total.plus(charge.amount);
    db.prepare_cached(sql)?.execute(params![key, integer(at), blob(amount), blob(total), expires_at])?;
    Ok(at)
}

pub fn refund(db: &Connection, charges: &[Charge], times: &[u64]) -> DbResult<()> {
    for (charge, time) in charges.iter().zip(times) {
        let sql = "SELECT at, amount, total FROM charges WHERE key = ? AND at >= ? ORDER BY at";
        let since: Vec<Entry> = db
            .prepare_cached(sql)?
            .query_map(params![charge.key.0, integer(*time)], entry)?
            .collect::<Result<_, _>>()?;
        if since.first().is_none_or(|own| own.at != *time) {
            continue;
        }
        for Entry { at, amount, total } in since {
            let (amount, total) =
                (if at == *time { amount.minus(charge.amount) } else { amount }, total.minus(charge.amount));
            let sql = "UPDATE charges SET amount = ?, total = ? WHERE key = ? AND at = ?";
            db.prepare_cached(sql)?.execute(params![blob(amount), blob(total), charge.key.0, integer(at)])?;
        }
    }
    Ok(())
}

pub fn prune_one(db: &Connection, cutoff: u64) -> DbResult<bool> {
    let sql = "DELETE FROM charges WHERE (key, at) = (SELECT key, at FROM charges WHERE expires_at <= ? LIMIT 1)";
    Ok(db.prepare_cached(sql)?.execute([integer(cutoff)])? > 0)
}
