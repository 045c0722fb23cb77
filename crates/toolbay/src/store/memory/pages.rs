//! Looking calls up. Memory holds few enough that one index, by position, serves every filter.

use std::ops::Bound::Excluded;

use super::calls::Calls;
use crate::store::{CallFilter, Page, PageQuery, Position, Record};

impl Calls {
    pub fn page(&mut self, query: &PageQuery) -> Page {
        let (mut page, mut rest, mut bytes) = (Page::default(), query.clone(), 0);
        while let Some((position, record)) = self.next_match(&mut rest, Record::clone) {
            if page.calls.len() >= query.limit || bytes >= query.bytes {
                page.more_after = page.calls.last().map(|(position, _)| *position);
                break;
            }
            bytes += record.weight();
            page.push(position, record);
        }
        page
    }

    pub fn count(&mut self, filter: CallFilter) -> u64 {
        let mut rest = PageQuery { filter, oldest_first: true, limit: usize::MAX, bytes: usize::MAX };
        std::iter::from_fn(|| self.next_match(&mut rest, |_| ())).count() as u64
    }

    /// Ageing a call may evict others, so the index is asked anew for each.
    fn next_match<T>(&mut self, rest: &mut PageQuery, read: impl Fn(&Record) -> T) -> Option<(Position, T)> {
        loop {
            let (after, before) = Some(rest.filter.between).filter(|(after, before)| after < before)?;
            let mut range = self.by_position.range((Excluded(after), Excluded(before)));
            let (&position, &id) = if rest.oldest_first { range.next() } else { range.next_back() }?;
            let found =
                self.with(id, |entry| rest.filter.matches(position, &entry.record).then(|| read(&entry.record)));
            rest.skip_past(position);
            if let Some(found) = found.flatten() {
                return Some((position, found));
            }
        }
    }
}
