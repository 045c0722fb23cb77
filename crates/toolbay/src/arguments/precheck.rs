//! Checks for what a schema can't express: a key with two values, and a number that JavaScript would change.

use super::refusal_of;
use crate::{
    Result,
    json::{Member, Node, drop_repeated_keys, number},
    schema::{Issue, findings::Findings, issue::Place, wording::show},
};

/// Up to this many keys, comparing every pair is quicker than hashing.
const PAIRWISE: usize = 24;

#[derive(Default)]
pub(super) struct Prechecked {
    pub would_round: bool,
    pub dropped_repeats: bool,
}

/// Refuses a key that is repeated with different values, and drops repeats of the same value.
pub(super) fn precheck(node: &mut Node<'_>) -> Result<Prechecked> {
    let mut prechecked = Prechecked::default();
    let Err(mut positions) = prechecked.visit(node) else { return Ok(prechecked) };
    let mut at = &*node;
    let path = std::iter::from_fn(|| {
        let (place, child) = Place::inside(at, positions.pop()?)?;
        at = child;
        Some(place)
    });
    Err(refusal_of(Issue::new(path, "this key is repeated with different values. Send it once".to_owned())))
}

impl Prechecked {
    /// Fails with the positions that lead to a key with two values, innermost first.
    fn visit(&mut self, node: &mut Node<'_>) -> Result<(), Vec<usize>> {
        let within = |position: usize| {
            move |mut positions: Vec<usize>| {
                positions.push(position);
                positions
            }
        };
        match node {
            Node::Number(digits) => self.would_round |= number::is_rounded(digits),
            Node::Array(items) => {
                for (position, item) in items.iter_mut().enumerate() {
                    self.visit(item).map_err(within(position))?;
                }
            }
            Node::Object(members) => {
                for (position, (_, value)) in members.iter_mut().enumerate() {
                    self.visit(value).map_err(within(position))?;
                }
                if may_repeat(members) {
                    self.dropped_repeats |= drop_repeated_keys(members).map_err(|position| vec![position])?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

fn may_repeat(members: &[Member<'_>]) -> bool {
    let repeats =
        |(position, (key, _)): (usize, &Member<'_>)| members.iter().take(position).any(|(other, _)| other == key);
    members.len() > PAIRWISE || members.iter().enumerate().any(repeats)
}

/// The numbers that `is_rounded` picks out.
pub(super) fn rounded_numbers(node: &Node<'_>, is_rounded: fn(&str) -> bool) -> Findings {
    fn visit<'n>(node: &'n Node<'n>, is_rounded: fn(&str) -> bool, path: &mut Vec<Place<'n>>, findings: &mut Findings) {
        if matches!(node, Node::Number(digits) if is_rounded(digits)) {
            let message =
                || format!("expected a number within ±9007199254740991, got {}, which would be rounded", show(node));
            findings.add(path.iter().copied(), || Issue::new(path.iter().copied(), message()).into());
        }
        for (place, child) in (0..).map_while(|position| Place::inside(node, position)) {
            path.push(place);
            visit(child, is_rounded, path, findings);
            path.pop();
        }
    }
    let mut findings = Findings::default();
    visit(node, is_rounded, &mut Vec::new(), &mut findings);
    findings
}
