//! Chooses which issues to report, when there are too many.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
};

use super::{
    Issue, Segment,
    issue::{MAX_ISSUES, Place},
};

/// How many items of an array may show a fault at the same place before other places come first.
const EXAMPLES: usize = 3;
/// How many bytes of a key tell places apart.
const KEY_PREFIX: usize = 64;

/// An issue, and the unions that it was found in.
#[derive(Clone)]
pub(crate) struct Finding {
    pub issue: Issue,
    /// The lengths of the paths to the failed unions that it lies in.
    pub unions: Vec<usize>,
}

impl From<Issue> for Finding {
    fn from(issue: Issue) -> Self {
        Self { issue, unions: Vec::new() }
    }
}

/// Some findings, and a count of all. A thousand bad rows don't crowd out the one bad field that follows them.
#[derive(Default)]
pub(crate) struct Findings {
    leading: Vec<Finding>,
    repeats: Vec<Finding>,
    /// How many of `leading` are at each place, by a hash of its path without the indexes.
    examples: Option<HashMap<u64, usize>>,
    pub total: usize,
    /// Whether there may be more, in a part of the value that wasn't read.
    pub is_cut_short: bool,
}

impl From<Issue> for Findings {
    fn from(issue: Issue) -> Self {
        Self { leading: vec![issue.into()], total: 1, ..Self::default() }
    }
}

impl Findings {
    pub(crate) fn is_empty(&self) -> bool {
        self.total == 0
    }

    pub(crate) fn count_omitted(&mut self, count: usize) {
        self.total = self.total.saturating_add(count);
    }

    /// Counts a finding at or in `place`, and builds its message only if there is room. The same one twice counts once.
    pub(crate) fn add<'a>(&mut self, place: impl Iterator<Item = Place<'a>>, build: impl FnOnce() -> Finding) {
        if self.leading.len() == MAX_ISSUES {
            return self.count_omitted(1);
        }
        let examples = self.examples.get_or_insert_default().entry(family(place)).or_default();
        let is_repeat = *examples >= EXAMPLES;
        if is_repeat && self.repeats.len() == MAX_ISSUES {
            return self.count_omitted(1);
        }
        let finding = build();
        if self.leading.iter().chain(&self.repeats).all(|earlier| earlier.issue != finding.issue) {
            *examples += usize::from(finding.issue.path.iter().any(|segment| matches!(segment, Segment::Index(_))));
            if is_repeat { &mut self.repeats } else { &mut self.leading }.push(finding);
            self.count_omitted(1);
        }
    }

    /// Adds a finding that already has its message.
    pub(crate) fn push(&mut self, finding: &Finding) {
        self.add(finding.issue.path.iter().map(Segment::as_place), || finding.clone());
    }

    /// Those that were kept, the most useful first.
    pub(crate) fn kept(&self) -> impl Iterator<Item = &Finding> {
        self.leading.iter().chain(&self.repeats).take(MAX_ISSUES)
    }

    pub(crate) fn to_issues(&self) -> Vec<Issue> {
        self.kept().map(|finding| finding.issue.clone()).collect()
    }
}

fn family<'a>(path: impl Iterator<Item = Place<'a>>) -> u64 {
    let mut hasher = DefaultHasher::new();
    for place in path {
        if let Place::Key(key) = place {
            key.as_bytes().get(..KEY_PREFIX).unwrap_or(key.as_bytes()).hash(&mut hasher);
        }
    }
    hasher.finish()
}
