//! Looking calls up, a page at a time.

use super::{Record, SearchText, Stage};
use crate::{Access, Id, Status};

/// A call's place in a list. It never changes, so paging by it neither skips nor repeats a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// When the call was recorded.
    pub created_at: i64,
    /// Its order of arrival, for calls of the same millisecond.
    pub number: i64,
}

/// Whether a call that was held for approval has had its answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ApprovalState {
    /// It waits for a decision.
    Undecided,
    /// It has one.
    Decided,
}

/// Which calls to find. Each field that is set must match.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CallFilter {
    /// Whose.
    pub access: Access,
    /// The script that made them.
    pub parent_id: Option<Id>,
    /// The tool.
    pub name: Option<String>,
    /// Their status.
    pub status: Option<Status>,
    /// How their approval stands.
    pub approval: Option<ApprovalState>,
    /// Their decision's `by`.
    pub decided_by: Option<String>,
    /// See [`Record::key_id`].
    pub key_id: Option<String>,
    /// Within their arguments, or an approver's edit.
    pub text: Option<SearchText>,
    /// Only those after the first position and before the second.
    pub between: (Position, Position),
}

/// A request for one page.
#[derive(Debug, Clone)]
pub struct PageQuery {
    /// Which calls.
    pub filter: CallFilter,
    /// Otherwise the newest come first.
    pub oldest_first: bool,
    /// The most calls.
    pub limit: usize,
    /// The page ends with the call that brings what a store has read to this size.
    pub bytes: usize,
}

/// The answer to a [`PageQuery`].
#[derive(Debug, Clone, Default)]
pub struct Page {
    /// Their results have no value or media.
    pub calls: Vec<(Position, Record)>,
    /// Where the page ends, if more calls follow.
    pub more_after: Option<Position>,
    /// As [`Listed::damaged`](super::Listed::damaged).
    pub damaged: Vec<String>,
}

impl Position {
    /// Before every call of this millisecond, and after every earlier one.
    pub fn start_of(created_at: i64) -> Self {
        Self { created_at, number: -1 }
    }
}

impl Record {
    /// How its approval stands.
    pub fn approval(&self) -> Option<ApprovalState> {
        match self.stage {
            Stage::Pending => Some(ApprovalState::Undecided),
            _ => self.decision.as_ref().map(|_| ApprovalState::Decided),
        }
    }

    /// Who decided it.
    pub fn decided_by(&self) -> Option<&str> {
        self.decision.as_ref()?.by.as_deref()
    }
}

impl CallFilter {
    /// All the calls within reach.
    pub fn new(access: Access) -> Self {
        Self {
            access,
            parent_id: None,
            name: None,
            status: None,
            approval: None,
            decided_by: None,
            key_id: None,
            text: None,
            between: (Position::start_of(0), Position::start_of(i64::MAX)),
        }
    }

    /// The tenant, if this asks for all of one tenant's undecided calls, which a store may keep a count of.
    pub fn all_undecided_of(&self) -> Option<&str> {
        let Access::Tenant(tenant) = &self.access else { return None };
        (*self == Self { approval: Some(ApprovalState::Undecided), ..Self::new(self.access.clone()) }).then_some(tenant)
    }

    /// Whether an aged record is asked for.
    pub fn matches(&self, position: Position, record: &Record) -> bool {
        let has_text =
            |text: &SearchText| record.edit.iter().chain([&record.call.input]).any(|json| text.is_in_json(json));
        self.between.0 < position
            && position < self.between.1
            && self.matches_fields(record)
            && self.text.as_ref().is_none_or(has_text)
    }

    /// The same, but for its position and text.
    pub fn matches_fields(&self, record: &Record) -> bool {
        fn is<T: PartialEq>(wanted: Option<T>, actual: Option<T>) -> bool {
            wanted.is_none() || wanted == actual
        }

        self.access.reaches(&record.call.identity)
            && is(self.parent_id, record.call.parent_id)
            && is(self.name.as_deref(), Some(&*record.call.name))
            && is(self.status, Some(record.stage.status()))
            && is(self.approval, record.approval())
            && is(self.decided_by.as_deref(), record.decided_by())
            && is(self.key_id.as_deref(), record.key_id.as_deref())
    }
}

impl PageQuery {
    /// How many of these calls make a page, given their sizes in order.
    pub fn page_length(&self, sizes: impl IntoIterator<Item = usize>) -> usize {
        let mut bytes = 0_usize;
        let has_room = |size: &usize| {
            let before = bytes;
            bytes = bytes.saturating_add(*size);
            before < self.bytes
        };
        sizes.into_iter().take(self.limit).take_while(has_room).count()
    }

    /// Moves the query on to the calls that follow this position.
    pub fn skip_past(&mut self, position: Position) {
        let (after, before) = &mut self.filter.between;
        if self.oldest_first {
            *after = position.max(*after);
        } else {
            *before = position.min(*before);
        }
    }
}

impl Page {
    /// Adds a call, without the parts that no list shows.
    pub fn push(&mut self, position: Position, record: Record) {
        self.calls.push((position, super::Query { brief: true, ..super::Query::default() }.cut(record)));
    }
}
