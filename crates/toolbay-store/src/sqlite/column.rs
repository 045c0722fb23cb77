//! Values on their way into and out of columns.

use std::str::FromStr;

use rusqlite::{
    Row,
    types::{Type, ValueRef},
};
use toolbay::Error;

pub use crate::columns::integer;

/// A column that holds a count, a version or a time.
pub fn unsigned(row: &Row<'_>, column: usize) -> Result<u64, rusqlite::Error> {
    row.get(column).map(i64::unsigned_abs)
}

/// A column that holds an id.
pub fn parsed<T: FromStr<Err = Error>>(row: &Row<'_>, column: usize) -> Result<T, rusqlite::Error> {
    text(row, column)?
        .parse()
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(column, Type::Text, Box::new(error)))
}

pub fn text<'a>(row: &'a Row<'_>, column: usize) -> Result<&'a str, rusqlite::Error> {
    Ok(row.get_ref(column)?.as_str()?)
}

/// Whatever a column holds, to name a damaged row by.
pub fn shown(row: &Row<'_>, column: usize) -> String {
    match row.get_ref(column) {
        Ok(ValueRef::Text(bytes) | ValueRef::Blob(bytes)) => String::from_utf8_lossy(bytes).into_owned(),
        Ok(ValueRef::Integer(number)) => number.to_string(),
        _ => "?".to_owned(),
    }
}
