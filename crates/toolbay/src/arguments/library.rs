//! Arguments that a schema library validates. The host runs the library.
//!
//! A library can hide a fault: `z.coerce.boolean()` reads `"false"` as true, and `z.object` drops a key. It can also
//! take seconds and gigabytes to report a million faults. So the arguments are repaired by the exported schema first,
//! and the library never sees a wrong JSON type, an undeclared key or very many faults. Only what a preprocess is given
//! stays as written, until the library rejects it.

use super::{
    Arguments, REPAIR_PASSES, Revival, Rules, Step,
    draft::{Draft, Extent},
    repair::Scope,
};
use crate::{
    Error, Result, Text,
    json::{self, Node},
    limits::MAX_DEPTH,
    schema::{
        Issue, Schema, Segment, Wanted,
        analysis::Analysis,
        analyzer::Purpose,
        findings::{Finding, Findings},
        issue::SHOWN_MESSAGE,
        revive,
        wording::{clip, count, show},
    },
};

/// Arguments that would make the library build more issues than this are refused without it.
const MAX_LIBRARY_ISSUES: u32 = 10_000;
/// Shorter text has too few values for its broken bounds to matter, so they aren't counted.
const MAX_UNCOUNTED_BYTES: usize = 64 * 1024;

/// How much of what a preprocess is given has been open to repair.
#[derive(Debug, Clone, Copy)]
enum Stage {
    AsWritten,
    /// The places that the library rejected.
    PartlyRepaired,
    /// All of it, as the library turned out not to name every bad place at once.
    Repaired,
}

/// Arguments for a library to validate.
#[derive(Debug, Clone)]
pub struct Candidate {
    arguments: Arguments,
    revivals: Vec<Revival>,
    stage: Stage,
    preprocessed_keys: Vec<Issue>,
}

/// `bytes` is the length of the arguments' text.
pub(super) fn first_candidate(
    mut draft: Draft<'_>,
    bytes: usize,
    schema: &Schema,
    rules: &Rules<'_>,
) -> Result<Candidate> {
    // The library must never see a rounded number, so one that belongs in a string can't wait for a rejection.
    if draft.would_round && rules.repair {
        draft.repair(schema, rules, Extent::Everywhere)?;
    }
    candidate(draft, bytes, Stage::AsWritten, schema, rules)
}

fn candidate(
    mut draft: Draft<'_>,
    bytes: usize,
    stage: Stage,
    schema: &Schema,
    rules: &Rules<'_>,
) -> Result<Candidate> {
    let purpose = Purpose::Precheck { bounds: bytes > MAX_UNCOUNTED_BYTES };
    let mut passes = if rules.repair { REPAIR_PASSES } else { 0 };
    let (analysis, keys) = loop {
        let analysis = schema.analyze(&draft.node, purpose);
        if analysis.is_cut_short() {
            return Err(refuse_without_library(schema, &draft.node, &analysis, rules));
        }
        let keys = schema.undeclared_keys(&draft.node, &analysis);
        let has_repaired = match passes {
            0 => false,
            _ if !keys.refused.is_empty() || (analysis.faults > 0 && draft.has_markup_in_key()) => {
                draft.repair_keys(schema, rules, purpose)?
            }
            _ => analysis.faults > 0 && draft.repair(schema, rules, Extent::OutsidePreprocess)?,
        };
        if !has_repaired {
            break (analysis, keys);
        }
        passes -= 1;
    };
    draft.refuse_rounding(rules)?;
    if !keys.refused.is_empty() || analysis.is_mistyped || analysis.issues > MAX_LIBRARY_ISSUES {
        return Err(refuse_without_library(schema, &draft.node, &analysis, rules));
    }
    let revivals = if analysis.has_work { revive::revivals(&draft.node, &analysis, rules.limits)? } else { Vec::new() };
    Ok(Candidate { arguments: draft.finish(), revivals, stage, preprocessed_keys: keys.preprocessed })
}

/// Refuses arguments by the exported schema alone. `prechecked` is the analysis that ruled them out.
#[cold]
fn refuse_without_library(schema: &Schema, node: &Node<'_>, prechecked: &Analysis<'_>, rules: &Rules<'_>) -> Error {
    let mut findings = schema.findings(node, &schema.analyze(node, Purpose::ExplainWithoutLibrary), Wanted::Both);
    if findings.is_empty() {
        findings = schema.findings(node, prechecked, Wanted::Both);
    }
    if findings.is_empty() {
        let what = "The arguments would make the tool's schema library report too many issues";
        return Error::limit(what, "the issue limit", MAX_LIBRARY_ISSUES);
    }
    rules.refusal(findings, node)
}

impl Candidate {
    /// Arguments that the core has accepted.
    pub(crate) fn of_valid(arguments: Arguments) -> Self {
        Self { arguments, revivals: Vec::new(), stage: Stage::Repaired, preprocessed_keys: Vec::new() }
    }

    /// The JSON text to validate.
    pub fn json(&self) -> &Text {
        &self.arguments.json
    }

    /// The strings to turn into dates and big integers first.
    pub fn revivals(&self) -> &[Revival] {
        &self.revivals
    }

    /// Undeclared keys that a preprocess is given, and may or may not read.
    pub(crate) fn preprocessed_keys(&self) -> &[Issue] {
        &self.preprocessed_keys
    }

    /// The JSON text without one of those keys.
    pub(crate) fn without(&self, key: &Issue) -> Text {
        let mut root = self.tree();
        if let Some((last, outer)) = key.path.split_last()
            && let Some(Node::Object(members)) = outer.iter().try_fold(&mut root, member_mut)
        {
            members.retain(|(name, _)| *name != last.as_key());
        }
        root.to_json().into()
    }

    pub(crate) fn refusal_of_key(&self, key: &Issue, rules: &Rules<'_>) -> Error {
        rules.refusal(key.clone().into(), &self.tree())
    }

    fn tree(&self) -> Node<'_> {
        json::parse(self.json(), MAX_DEPTH).unwrap_or(Node::Null)
    }

    /// The library found them valid.
    pub fn accepted(self) -> Arguments {
        self.arguments
    }

    /// The library found issues. Gives a repaired candidate if there is one, at most twice, or else refuses.
    pub fn rejected(self, schema: &Schema, issues: Vec<Issue>, rules: &Rules<'_>) -> Step {
        self.next(schema, &issues, rules).map_or_else(Step::Refused, Step::Validate)
    }

    fn next(self, schema: &Schema, issues: &[Issue], rules: &Rules<'_>) -> Result<Self> {
        let Arguments { json, repairs, .. } = self.arguments;
        let mut draft = Draft::resume(schema, &json, repairs, rules)?;
        let rejected = Scope::of(issues, rules.limits.depth);
        let repair_rejected = |draft: &mut Draft<'_>| draft.repair(schema, rules, Extent::Rejected(&rejected));
        match self.stage {
            Stage::AsWritten if rules.repair && repair_rejected(&mut draft)? => {
                candidate(draft, json.len(), Stage::PartlyRepaired, schema, rules)
            }
            Stage::PartlyRepaired if repair_rejected(&mut draft)? => {
                draft.repair(schema, rules, Extent::Everywhere)?;
                candidate(draft, json.len(), Stage::Repaired, schema, rules)
            }
            _ => Err(rules.refusal(reword(schema, &draft.node, issues), &draft.node)),
        }
    }
}

fn member_mut<'n, 'a>(node: &'n mut Node<'a>, segment: &Segment) -> Option<&'n mut Node<'a>> {
    match (node, segment) {
        (Node::Array(items), Segment::Index(index)) => items.get_mut(*index),
        (Node::Object(members), Segment::Key(key)) => {
            members.iter_mut().find(|(name, _)| name == key).map(|(_, value)| value)
        }
        _ => None,
    }
}

/// Uses the core's message where it finds the same fault, and otherwise the library's, with the value added.
fn reword(schema: &Schema, node: &Node<'_>, issues: &[Issue]) -> Findings {
    if issues.is_empty() {
        return Issue::at_root("rejected by the tool's schema, which gave no reason").into();
    }
    let mut theirs = Findings::default();
    for issue in issues {
        theirs.add(issue.path.iter().map(Segment::as_place), || with_value(issue, node).into());
    }
    let ours = schema.findings(node, &schema.analyze(node, Purpose::Explain), Wanted::Faults);
    let mut findings = Findings::default();
    for rejection in theirs.kept() {
        let mut same = ours.kept().filter(|finding| explains(finding, &rejection.issue)).peekable();
        if same.peek().is_none() {
            findings.push(rejection);
        }
        same.for_each(|finding| findings.push(finding));
    }
    findings.count_omitted(theirs.total - theirs.kept().count());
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
    let actual = value.and_then(|value| match value {
        Node::Object(_) => None,
        Node::Array(items) => Some(count(items.len(), "item")),
        scalar => Some(show(scalar)),
    });
    if let Some(value) = actual {
        let verbs = ["received ", "Received ", "was ", "got "];
        let is_told = verbs.iter().any(|verb| message.contains(&format!("{verb}{value}")));
        if !is_told {
            message += &format!(" (got {value})");
        }
    }
    Issue::new(issue.path.iter().map(Segment::as_place), message)
}
