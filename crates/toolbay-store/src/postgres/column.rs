//! Values on their way into and out of columns.

use std::str::FromStr;

use tokio_postgres::Row;
use toolbay::Error;

use super::error::{DbResult, StoreError};

/// A length of time, cut so that adding the clock to it can't overflow.
pub fn span(milliseconds: u64) -> i64 {
    crate::columns::integer(milliseconds).min(i64::MAX / 2)
}

/// A `LIMIT`, which is null for none.
pub fn limit(limit: Option<usize>) -> Option<i64> {
    limit.and_then(|limit| limit.try_into().ok())
}

/// A column that holds a count, a version or a time.
pub fn unsigned<T: TryFrom<i64>>(row: &Row, column: &str) -> DbResult<T> {
    row.try_get::<_, i64>(column)?.try_into().map_err(|_| StoreError::Damaged(format!("{column} is out of range")))
}

/// A column that holds an id.
pub fn parsed<T: FromStr<Err = Error>>(row: &Row, column: &str) -> DbResult<T> {
    let id = row.try_get::<_, Option<&str>>(column)?.and_then(|text| text.parse().ok());
    id.ok_or_else(|| StoreError::Damaged(format!("{column} is not an id")))
}

pub fn text<'a>(row: &'a Row, column: &str) -> DbResult<&'a str> {
    optional_text(row, column)?.ok_or_else(|| StoreError::Damaged(format!("{column} is null")))
}

pub fn optional_text<'a>(row: &'a Row, column: &str) -> DbResult<Option<&'a str>> {
    let bytes: Option<&[u8]> = row.try_get(column)?;
    bytes.map(str::from_utf8).transpose().map_err(|_| StoreError::Damaged(format!("{column} is not UTF-8")))
}

/// Whatever a `bytea` column holds, to name a damaged row by.
pub fn shown(row: &Row, column: &str) -> String {
    String::from_utf8_lossy(row.try_get(column).unwrap_or_default()).into_owned()
}

/// The answer of a statement that always gives one row.
pub fn only(rows: Vec<Row>) -> DbResult<Row> {
    rows.into_iter().next().ok_or_else(|| StoreError::Damaged("it is missing".into()))
}

/// One field of many items, for an array parameter.
pub fn each<'a, I, T>(items: &'a [I], field: impl FnMut(&'a I) -> T) -> Vec<T> {
    items.iter().map(field).collect()
}
