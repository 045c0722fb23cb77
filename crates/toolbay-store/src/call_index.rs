//! The table `call_index`, by which both SQL stores look calls up: what its rows hold, and the SQL that reads them.
//!
//! Each filter has a column that holds a hash, with an index in the order of the list. A page walks one of those indexes
//! and checks the other filters row by row. Which to walk is measured first, as no statistics say how rare a value is.

use std::fmt::Write;

use serde_json::Result;
use sha2::{Digest, Sha256};
use toolbay::{
    Access, Status,
    store::{ApprovalState, CallFilter, PageQuery, Position, Record, SearchText},
};

use crate::columns::{integer, status_name};

/// How far along each index a probe looks.
const PROBE_ROWS: usize = 200;
/// The hash of nothing, which is stored as null.
const ABSENT: i64 = 0;

fn hash(text: &str) -> i64 {
    Sha256::digest(text).first_chunk().map_or(ABSENT, |bytes| i64::from_be_bytes(*bytes))
}

fn hash_status(status: Status) -> Result<i64> {
    Ok(hash(&status_name(status)?))
}

fn approval_number(approval: ApprovalState) -> i64 {
    match approval {
        ApprovalState::Undecided => 1,
        ApprovalState::Decided => 2,
    }
}

/// The columns that never change.
pub struct Fixed {
    pub created_at: i64,
    pub tenant: i64,
    pub user_id: Option<i64>,
    pub session_id: Option<i64>,
    pub run_id: Option<i64>,
    pub parent_id: Option<i64>,
    pub name: i64,
    pub input: Vec<u8>,
}

impl Fixed {
    /// The record must have its arguments.
    pub fn of(record: &Record) -> Self {
        let (call, identity) = (&record.call, &record.call.identity);
        Self {
            created_at: integer(record.created_at),
            tenant: hash(identity.tenant()),
            user_id: identity.user_id.as_deref().map(hash),
            session_id: identity.session_id.as_deref().map(hash),
            run_id: identity.run_id.as_deref().map(hash),
            parent_id: call.parent_id.map(|id| id.with_str(hash)),
            name: hash(&call.name),
            input: SearchText::of_json(&call.input).into_bytes(),
        }
    }
}

/// The columns that follow the record. `decided_by` and `edit` change only when `approval` does.
pub struct Changing {
    pub status: i64,
    pub approval: Option<i64>,
    pub key_id: Option<i64>,
    pub decided_by: Option<i64>,
    /// `None` leaves the column as it is, since a record that is saved has only an edit that is new.
    pub edit: Option<Vec<u8>>,
}

impl Changing {
    pub fn of(record: &Record) -> Result<Self> {
        Ok(Self {
            status: hash_status(record.stage.status())?,
            approval: record.approval().map(approval_number),
            key_id: record.key_id.as_deref().map(hash),
            decided_by: record.decided_by().map(hash),
            edit: (record.edit.as_deref().map(|edit| SearchText::of_json(edit).into_bytes()))
                .or(record.edit_refusal.as_ref().map(|_| Vec::new())),
        })
    }
}

/// A filter as SQL. Its statements number their parameters `$1` and up: `text`, and then `numbers`.
pub struct Search {
    pub text: Option<Vec<u8>>,
    /// The two positions, and then the hash for each of `columns`.
    pub numbers: Vec<i64>,
    columns: Vec<&'static str>,
}

impl Search {
    pub fn of(filter: &CallFilter) -> Result<Self> {
        let owner = if let Access::Matching(owner) = &filter.access { owner.clone() } else { Default::default() };
        let owned = |id: Option<String>| id.map(|id| if id.is_empty() { ABSENT } else { hash(&id) });
        // Between indexes that are equally good, the earlier is walked.
        let wanted = [
            ("approval", filter.approval.map(approval_number)),
            ("parent_id", filter.parent_id.map(|id| id.with_str(hash))),
            ("run_id", owned(owner.run_id)),
            ("session_id", owned(owner.session_id)),
            ("user_id", owned(owner.user_id)),
            ("decided_by", filter.decided_by.as_deref().map(hash)),
            ("key_id", filter.key_id.as_deref().map(hash)),
            ("name", filter.name.as_deref().map(hash)),
            ("status", filter.status.map(hash_status).transpose()?),
            ("tenant", filter.access.tenant().map(hash)),
        ];
        let (after, before) = filter.between;
        let mut numbers = vec![after.created_at, after.number, before.created_at, before.number];
        let mut columns = Vec::new();
        for (column, hash) in wanted {
            columns.extend(hash.map(|_| column));
            numbers.extend(hash);
        }
        Ok(Self { text: filter.text.clone().map(SearchText::into_bytes), numbers, columns })
    }

    /// The columns whose indexes could be walked.
    fn indexed(&self) -> impl Iterator<Item = &'static str> {
        self.columns.iter().zip(&self.numbers[4..]).filter(|(_, hash)| **hash != ABSENT).map(|(column, _)| *column)
    }

    /// Gives a column for each index, with how far in time its next rows reach. `None` if there is no choice to make.
    pub fn probe(&self, dialect: &Dialect, query: &PageQuery) -> Option<String> {
        let order = order_of(query);
        let reach = |column| {
            let rows = self.rows(dialect, Some(column), false);
            format!("(SELECT created_at {rows} {order} LIMIT 1 OFFSET {PROBE_ROWS})")
        };
        self.indexed().nth(1).map(|_| format!("SELECT {}", self.indexed().map(reach).collect::<Vec<_>>().join(", ")))
    }

    /// Gives positions, up to a limit that is the last parameter. `reaches` is the answer of the probe.
    pub fn page(&self, dialect: &Dialect, query: &PageQuery, reaches: &[Option<i64>]) -> String {
        // The index whose rows lie furthest apart has the fewest to check, and one that ran out is best of all.
        let density = |(place, _): &(usize, _)| {
            reaches.get(*place).copied().flatten().map(|reach| if query.oldest_first { -reach } else { reach })
        };
        let walked = self.indexed().enumerate().min_by_key(density).map(|(_, column)| column);
        let limit = self.numbers.len() + 2;
        format!("SELECT created_at, call {} {} LIMIT ${limit}", self.rows(dialect, walked, true), order_of(query))
    }

    pub fn count(&self, dialect: &Dialect) -> String {
        format!("SELECT count(*) {}", self.rows(dialect, self.indexed().next(), true))
    }

    /// The rows of one index that lie between the positions, and with `all_filters` only those that match.
    fn rows(&self, dialect: &Dialect, walked: Option<&str>, all_filters: bool) -> String {
        let mut sql = String::from("FROM call_index");
        if dialect.names_index {
            let _ = write!(sql, " INDEXED BY call_index_by_{}", walked.unwrap_or("time"));
        }
        sql += " WHERE (created_at, call) > ($2, $3) AND (created_at, call) < ($4, $5)";
        for (&column, place) in self.columns.iter().zip(6..) {
            // `coalesce` also keeps a planner from choosing this column's index.
            let _ = match walked == Some(column) {
                true => write!(sql, " AND {column} = ${place}"),
                false if all_filters => write!(sql, " AND coalesce({column}, {ABSENT}) = ${place}"),
                false => Ok(()),
            };
        }
        if all_filters && self.text.is_some() {
            sql += dialect.has_text;
        }
        sql
    }
}

/// Where the two stores' SQL differs.
pub struct Dialect {
    pub names_index: bool,
    /// The condition that `input` or `edit` contains `$1`.
    pub has_text: &'static str,
}

fn order_of(query: &PageQuery) -> &'static str {
    if query.oldest_first { "ORDER BY created_at, call" } else { "ORDER BY created_at DESC, call DESC" }
}

/// Cuts the calls that were found, with their sizes, to a page. Gives where it ends, if more follow.
pub fn cut_to_page(query: &PageQuery, found: &mut Vec<(Position, usize)>) -> Option<Position> {
    let length = query.page_length(found.iter().map(|(_, bytes)| *bytes));
    let has_more = length < found.len();
    found.truncate(length);
    found.last().filter(|_| has_more).map(|(position, _)| *position)
}
