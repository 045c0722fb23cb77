//! Arguments whose judge is a schema library, which the host runs.
//!
//! The library sees them as written first. Only what it rejects is repaired, since it may accept more than its
//! exported schema says, as `z.coerce` does.

use super::{Arguments, Revival, Rules, Step, draft::Draft, repair::Scope};
use crate::{
    Result, Text,
    json::Node,
    schema::{
        Issue, Schema, Segment,
        findings::{Finding, Findings},
        issue::SHOWN_MESSAGE,
        reader::Purpose,
        revive,
        wording::{clip, count, show},
    },
};

/// How much of the arguments has been open to repair.
#[derive(Debug, Clone, Copy)]
enum Stage {
    AsWritten,
    /// The places that the library rejected.
    PartlyRepaired,
    /// All of it, as the library turned out not to name every bad place at once.
    Repaired,
}

/// Arguments for a library to judge.
#[derive(Debug, Clone)]
pub struct Candidate {
    arguments: Arguments,
    revivals: Vec<Revival>,
    stage: Stage,
}

pub(super) fn first_offer(mut draft: Draft<'_>, schema: &Schema, rules: &Rules<'_>) -> Result<Candidate> {
    // The library must never see a rounded number, so one that belongs in a string can't wait for a rejection.
    if draft.would_round && rules.repair {
        draft.repair(schema, rules, None)?;
    }
    offer(draft, Stage::AsWritten, schema, rules)
}

fn offer(draft: Draft<'_>, stage: Stage, schema: &Schema, rules: &Rules<'_>) -> Result<Candidate> {
    draft.refuse_rounding(rules)?;
    let mut revivals = Vec::new();
    if schema.rewards_reading() {
        let reading = schema.read(&draft.node, Purpose::Complete);
        if reading.has_work {
            rules.refuse_any(schema.misspellings(&draft.node, &reading), &draft.node)?;
            revivals = revive::revivals(&draft.node, &reading, rules.limits)?;
        }
    }
    Ok(Candidate { arguments: draft.finish(), revivals, stage })
}

impl Candidate {
    /// The JSON text to judge.
    pub fn json(&self) -> &Text {
        &self.arguments.json
    }

    /// The strings to turn into dates and big integers first.
    pub fn revivals(&self) -> &[Revival] {
        &self.revivals
    }

    /// The library found them valid.
    pub fn accepted(self) -> Arguments {
        self.arguments
    }

    /// The library found issues. Offers a repaired candidate if there is one, at most twice, or else refuses.
    pub fn rejected(self, schema: &Schema, issues: Vec<Issue>, rules: &Rules<'_>) -> Step {
        self.next(schema, &issues, rules).map_or_else(Step::Refused, Step::Judge)
    }

    fn next(self, schema: &Schema, issues: &[Issue], rules: &Rules<'_>) -> Result<Self> {
        let Arguments { json, repairs, .. } = self.arguments;
        let mut draft = Draft::resume(schema, &json, repairs, rules)?;
        let repair_rejected =
            |draft: &mut Draft<'_>| draft.repair(schema, rules, Some(&Scope::of(issues, rules.limits.depth)));
        match self.stage {
            Stage::AsWritten if rules.repair && repair_rejected(&mut draft)? => {
                offer(draft, Stage::PartlyRepaired, schema, rules)
            }
            Stage::PartlyRepaired if repair_rejected(&mut draft)? => {
                draft.repair(schema, rules, None)?;
                offer(draft, Stage::Repaired, schema, rules)
            }
            _ => Err(rules.refusal(reword(schema, &draft.node, issues), &draft.node)),
        }
    }
}

/// Tells a library's issues in our words where we see the same fault, and otherwise in its own, with what came.
fn reword(schema: &Schema, node: &Node<'_>, issues: &[Issue]) -> Findings {
    if issues.is_empty() {
        return Issue::at_root("rejected by the tool's schema, which gave no reason").into();
    }
    let mut theirs = Findings::default();
    for issue in issues {
        theirs.add(issue.path.iter().map(Segment::as_place), || with_value(issue, node).into());
    }
    let ours = schema.findings(node, &schema.read(node, Purpose::Explain));
    let mut findings = Findings::default();
    for rejection in theirs.kept() {
        let mut same = ours.kept().filter(|finding| explains(finding, &rejection.issue)).peekable();
        if same.peek().is_none() {
            findings.push(rejection);
        }
        same.for_each(|finding| findings.push(finding));
    }
    findings.count_omitted(theirs.total() - theirs.kept().count());
    findings
}

/// Whether a finding is at an issue's place, or inside a union there: libraries only say that a union failed.
fn explains(finding: &Finding, issue: &Issue) -> bool {
    let path = &finding.issue.path;
    (path.len() == issue.path.len() || finding.unions.contains(&issue.path.len()))
        && path.iter().zip(&issue.path).all(|(ours, theirs)| ours.as_key() == theirs.as_key())
}

fn with_value(issue: &Issue, root: &Node<'_>) -> Issue {
    let value = issue.path.iter().try_fold(root, |node, segment| match (node, segment) {
        (Node::Array(items), Segment::Index(index)) => items.get(*index),
        _ => node.get(&segment.as_key()),
    });
    // Room is left for the value, so that it isn't what gets cut off.
    let mut message = clip(&issue.message, SHOWN_MESSAGE - 40).into_owned();
    let came = value.and_then(|value| match value {
        Node::Object(_) => None,
        Node::Array(items) => Some(count(items.len() as f64, "item")),
        scalar => Some(show(scalar)),
    });
    if let Some(value) = came {
        let verbs = ["received ", "Received ", "was ", "got "];
        let is_told = verbs.iter().any(|verb| message.contains(&format!("{verb}{value}")));
        if !is_told {
            message += &format!(" (got {value})");
        }
    }
    Issue::new(issue.path.iter().map(Segment::as_place), message)
}
