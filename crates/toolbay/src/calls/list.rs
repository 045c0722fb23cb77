//! `calls.list`: reading a request, and answering it with a page from the store.

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::Deserialize;

use super::{Calls, Completion, LiveCall};
use crate::{
    Access, Code, Error, Id, Result, Status,
    store::{ApprovalState, CallFilter, Page, PageQuery, Position, Record, SearchText, Stage},
};

const USUAL_LIMIT: usize = 100;
/// A page ends here whatever its limit, as it does at [`PAGE_BYTES`].
const PAGE_CALLS: usize = 10_000;
const PAGE_BYTES: usize = 8 * 1024 * 1024;
const TEXT_CHARS: usize = 1000;
/// Above the number of any stored call.
const FIRST_UNSTORED: i64 = 1 << 62;

/// Which end of a list comes first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// The call that was made last.
    #[default]
    Newest,
    /// The call that was made first.
    Oldest,
}

/// Which calls to list. Each filter that is set must match.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ListRequest {
    /// The script that made them.
    pub parent_id: Option<String>,
    /// The tool.
    pub name: Option<String>,
    /// Their status.
    pub status: Option<Status>,
    /// Only those that have a decision.
    pub decided: bool,
    /// Their decision's `by`.
    pub decided_by: Option<String>,
    /// Made at this time or later, in Unix milliseconds.
    pub since: Option<i64>,
    /// Made before this time.
    pub until: Option<i64>,
    /// Within a key or value of their arguments or their edit, in any letter case.
    pub text: Option<String>,
    /// Which come first.
    pub order: Order,
    /// The most calls on a page. 100 by default.
    pub limit: Option<usize>,
    /// That of the page before.
    pub cursor: Option<String>,
    /// Only those that wait for a decision.
    pub undecided: bool,
    /// Asks for [`CallList::total`].
    pub with_total: bool,
    /// See [`Record::key_id`].
    #[doc(hidden)]
    pub key_id: Option<String>,
    /// Calls to list from memory unless the store has them, each with a number that orders those of one millisecond.
    #[doc(hidden)]
    pub unstored: Vec<(Id, u32)>,
}

/// A page of calls.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct CallList {
    /// Their results have no value or media.
    pub calls: Vec<Record>,
    /// Leads to the next page, if more calls follow.
    pub cursor: Option<String>,
    /// How many stored calls match, on all pages.
    pub total: Option<u64>,
}

impl Calls {
    pub(crate) async fn list(&self, access: Access, request: ListRequest) -> Result<CallList> {
        self.services.shutdown.check_open()?;
        let store = &self.services.store;
        let limit = request.limit.unwrap_or(USUAL_LIMIT).clamp(1, PAGE_CALLS);
        let cursor = request.cursor.as_deref().map(|cursor| read_cursor(cursor, request.order)).transpose()?;
        let Some(filter) = filter_of(access, &request)? else {
            return Ok(CallList { calls: Vec::new(), cursor: None, total: request.with_total.then_some(0) });
        };
        let oldest_first = request.order == Order::Oldest;
        let mut query = PageQuery { filter: filter.clone(), oldest_first, limit, bytes: PAGE_BYTES };
        cursor.into_iter().for_each(|position| query.skip_past(position));

        let mut page = store.page(query.clone()).await?;
        // A store goes by hashes, and a call may change between the index and its record.
        page.calls.retain(|(_, record)| filter.matches_fields(record));
        self.records.warn_of_damaged(std::mem::take(&mut page.damaged));
        if !request.unstored.is_empty() {
            self.add_unstored(&mut page, query, &request.unstored).await?;
        }
        Ok(CallList {
            calls: page.calls.into_iter().map(|(_, record)| record).collect(),
            cursor: page.more_after.map(|position| write_cursor(position, request.order)),
            total: if request.with_total { Some(store.count(filter).await?) } else { None },
        })
    }

    /// Merges calls from memory into a store's page, and cuts it to size again.
    async fn add_unstored(&self, page: &mut Page, mut query: PageQuery, unstored: &[(Id, u32)]) -> Result<()> {
        let is_for_key = query.filter.key_id.take().is_some();
        let order = |a: &Position, b: &Position| if query.oldest_first { a.cmp(b) } else { b.cmp(a) };
        let place = |&(id, number): &(Id, u32)| {
            let call = self.registry.get(id).filter(|call| is_for_key || !call.is_recorded())?;
            let created_at = call.state().created_at().cast_signed();
            Some((Position { created_at, number: FIRST_UNSTORED + i64::from(number) }, call))
        };
        let mut calls: Vec<_> = unstored.iter().filter_map(place).collect();
        // What lies past the store's page belongs to a later one.
        calls.retain(|(position, _)| page.more_after.is_none_or(|end| order(position, &end).is_lt()));
        calls.sort_unstable_by(|a, b| order(&a.0, &b.0));

        let mut room = query.limit + 1;
        for (position, call) in calls {
            let Some(record) = self.record_in_memory(&call).await else { continue };
            if !query.filter.matches(position, &record) || (call.is_recorded() && self.has_key(&record).await?) {
                continue;
            }
            page.push(position, record);
            room -= 1;
            if room == 0 {
                break;
            }
        }
        page.calls.sort_unstable_by(|a, b| order(&a.0, &b.0));
        let length = query.page_length(page.calls.iter().map(|(_, record)| record.weight()));
        if length < page.calls.len() {
            page.calls.truncate(length);
            page.more_after = page.calls.last().map(|(position, _)| *position);
        }
        Ok(())
    }

    /// Whether the store lists this call for a key already.
    async fn has_key(&self, call: &Record) -> Result<bool> {
        let may_have = call.call.is_script || !call.call.held_for.is_empty();
        Ok(may_have && self.records.find(call.id()).await?.is_some_and(|stored| stored.key_id.is_some()))
    }

    /// The record that a call would have. `None` before it is announced, and once it has gone to the store.
    async fn record_in_memory(&self, call: &LiveCall) -> Option<Record> {
        let details = {
            let state = call.state();
            let is_here = state.input.is_some() && !matches!(state.completion(), Some(Completion::Stored));
            is_here.then(|| call.details(&state))?
        };
        let result = self.results.for_live_call(call).await;
        let (repairs, decision) = (result.repairs.clone(), result.decision.as_deref().cloned());
        let mut record = Record::new(details.call, call.call_id.clone(), repairs, Stage::Done { result }, 0);
        (record.decision, record.edit, record.created_at) = (decision, details.edit, details.created_at);
        record.updated_at = details.created_at + details.duration_ms.unwrap_or_default();
        Some(record)
    }

    /// One call as lists show it, whether or not it is stored.
    pub async fn item(&self, id: Id, access: &Access) -> Result<Record> {
        if let Some(call) = self.registry.get(id).filter(|call| !call.is_recorded() && access.reaches(&call.identity))
            && let Some(record) = self.record_in_memory(&call).await
        {
            return Ok(record);
        }
        self.records.get(id, access).await
    }
}

/// `None` if no call can match.
fn filter_of(access: Access, request: &ListRequest) -> Result<Option<CallFilter>> {
    let text = request.text.as_deref().filter(|text| !text.is_empty());
    if text.is_some_and(|text| text.chars().nth(TEXT_CHARS).is_some()) {
        return Err(Error::new(Code::InvalidArgument, format!("text may have at most {TEXT_CHARS} characters.")));
    }
    let Ok(parent_id) = request.parent_id.as_deref().map(str::parse).transpose() else { return Ok(None) };
    let approval = match (request.undecided, request.decided) {
        (true, true) => return Ok(None),
        (true, false) => Some(ApprovalState::Undecided),
        (false, decided) => decided.then_some(ApprovalState::Decided),
    };
    Ok(Some(CallFilter {
        access,
        parent_id,
        name: request.name.clone(),
        status: request.status,
        approval,
        decided_by: request.decided_by.clone(),
        key_id: request.key_id.clone(),
        text: text.map(SearchText::new),
        between: (
            Position::start_of(request.since.unwrap_or(0)),
            Position::start_of(request.until.unwrap_or(i64::MAX)),
        ),
    }))
}

fn write_cursor(Position { created_at, number }: Position, order: Order) -> String {
    URL_SAFE_NO_PAD.encode([&[order as u8][..], &created_at.to_be_bytes(), &number.to_be_bytes()].concat())
}

fn read_cursor(cursor: &str, order: Order) -> Result<Position> {
    let read = || {
        let bytes = URL_SAFE_NO_PAD.decode(cursor).ok()?;
        let (created_at, number) = bytes.strip_prefix(&[order as u8])?.split_first_chunk()?;
        let number = i64::from_be_bytes(number.try_into().ok()?);
        Some(Position { created_at: i64::from_be_bytes(*created_at), number })
    };
    read().ok_or_else(|| Error::new(Code::InvalidArgument, "cursor must come from an earlier page in the same order."))
}
