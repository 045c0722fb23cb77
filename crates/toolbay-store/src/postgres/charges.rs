//! Quotas' charges. The work is in the functions of `format-2.sql`, and amounts cross as text.

use tokio_postgres::Row;
use toolbay::store::{Amount, Balance, Charge, ChargeOutcome};

use super::{
    column::{each, span, unsigned},
    connection::Connection,
    error::{DbResult, StoreError},
};
use crate::columns::integer;

const CHARGE: &str = "SELECT used::text, wait_ms, made_at
                      FROM charge($1, $2::text[]::numeric[], $3, $4::text[]::numeric[], $5)";

/// A row for each charge. Without `make`, nothing is locked or written.
async fn ask(db: &mut Connection<'_>, charges: &[Charge], make: bool) -> DbResult<Vec<Row>> {
    let (keys, amounts) = (each(charges, |it| &it.key.0[..]), each(charges, |it| it.amount.0.to_string()));
    let windows = each(charges, |it| it.window_ms.map(span));
    let maxes = each(charges, |it| it.max.map(|max| max.0.to_string()));
    let params = params![keys, amounts, windows, maxes, make];
    if make { db.write(CHARGE, params).await } else { db.read(CHARGE, params).await }
}

fn balance(row: &Row) -> DbResult<Balance> {
    let used =
        row.try_get::<_, &str>("used")?.parse().map_err(|_| StoreError::Damaged("total is out of range".into()))?;
    Ok(Balance { used: Amount(used), wait_ms: row.try_get::<_, Option<i64>>("wait_ms")?.map(i64::unsigned_abs) })
}

pub async fn balances(db: &mut Connection<'_>, charges: &[Charge]) -> DbResult<Vec<Balance>> {
    ask(db, charges, false).await?.iter().map(balance).collect()
}

pub async fn charge(db: &mut Connection<'_>, charges: &[Charge]) -> DbResult<ChargeOutcome> {
    let rows = ask(db, charges, true).await?;
    if rows.iter().any(|row| matches!(row.try_get::<_, Option<i64>>("made_at"), Ok(None))) {
        return rows.iter().map(balance).collect::<DbResult<_>>().map(ChargeOutcome::Refused);
    }
    rows.iter().map(|row| unsigned(row, "made_at")).collect::<DbResult<_>>().map(ChargeOutcome::Made)
}

pub async fn refund(db: &mut Connection<'_>, charges: &[Charge], times: &[u64]) -> DbResult<()> {
    let (keys, amounts) = (each(charges, |it| &it.key.0[..]), each(charges, |it| it.amount.0.to_string()));
    let times = each(times, |time| integer(*time));
    db.write("SELECT refund($1, $2::text[]::numeric[], $3)", params![keys, amounts, times]).await.map(drop)
}
