//! From the model's argument text to input that a tool may run on.
//!
//! ```text
//! read the text -> unwrap -> decode -> precheck -> validate -> (repair -> precheck -> validate) -> undeclared keys -> accept
//! ```

mod draft;
mod library;
mod parsed;
mod precheck;
mod repair;
mod text;

pub use library::Candidate;
pub(crate) use parsed::Parsed;

pub use crate::schema::revive::{Kind as RevivalKind, Revival};
use crate::{
    Code, Error, Limits, Repair, Result, Text,
    json::Node,
    schema::{Issue, Schema, Validator, Wanted, analyzer::Purpose, findings::Findings, issue},
};
use draft::{Draft, Extent};

/// How often repair is tried. One repair can reveal the need for another, by meeting the condition of an `if`.
const REPAIR_PASSES: usize = 3;

/// Undoes what a provider's export changed in a tool's schema.
pub trait Decode: Send + Sync {
    /// Runs once the text has been read and unwrapped, before all else, even with repair off.
    fn decode(&self, arguments: &mut Node<'_>) -> Result<()>;

    /// Whether the export gave the arguments a key of this name, which the tool's own schema doesn't have there.
    fn is_alias(&self, _key: &str) -> bool {
        false
    }

    /// Rewrites the paths and messages of issues to fit the exported schema, which is all that the model has seen.
    fn translate_issues(&self, _decoded: &Node<'_>, _issues: &mut [Issue]) {}
}

/// How one call's arguments are to be handled.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    /// Whether arguments with one possible reading are repaired.
    pub repair: bool,
    /// The tool's name, which a model may wrap the arguments in.
    pub tool: &'a str,
    pub limits: &'a Limits,
    pub decoder: Option<&'a dyn Decode>,
}

/// Input that a tool may run on.
#[derive(Debug, Clone)]
pub struct Arguments {
    /// The same text that was passed in, if nothing had to change.
    pub json: Text,
    pub repairs: Vec<Repair>,
    /// The paths of the first few keys that a server's tool gets although its schema doesn't declare them.
    pub undeclared: Vec<String>,
}

/// The next step for a call's arguments.
#[derive(Debug)]
pub enum Step {
    Accepted(Arguments),
    /// `invalid_input`, whose message is for the model and whose details list `issues`, or `limit_exceeded`.
    Refused(Error),
    /// The tool's schema library must say whether these are valid.
    Validate(Candidate),
}

/// Reads, repairs and validates the arguments of a call.
pub fn prepare(schema: &Schema, raw: &Text, rules: &Rules<'_>) -> Step {
    let step = Draft::read(schema, raw, rules).and_then(|draft| match schema.validator() {
        Validator::Core { .. } => validate(draft, schema, rules).map(Step::Accepted),
        Validator::Library => library::first_candidate(draft, raw.len(), schema, rules).map(Step::Validate),
    });
    step.unwrap_or_else(Step::Refused)
}

/// Only reads them, for a call that passes them on to another tool.
pub(crate) fn read<'a>(schema: &Schema, raw: &'a Text, rules: &Rules<'_>) -> Result<Node<'a>> {
    draft::check_size(raw, rules)?;
    text::read(raw, schema, rules, &mut Vec::new())
}

/// Repairs the values until they are valid, and says whether they are.
fn repair_values(draft: &mut Draft<'_>, schema: &Schema, rules: &Rules<'_>) -> Result<bool> {
    let mut is_valid = schema.is_valid(&draft.node);
    for _ in 0..REPAIR_PASSES {
        if is_valid || !rules.repair || !draft.repair(schema, rules, Extent::Everywhere)? {
            break;
        }
        is_valid = schema.is_valid(&draft.node);
    }
    Ok(is_valid)
}

fn validate<'a>(mut draft: Draft<'a>, schema: &'a Schema, rules: &Rules<'_>) -> Result<Arguments> {
    let mut is_valid = repair_values(&mut draft, schema, rules)?;
    if is_valid && !schema.needs_analysis() {
        return draft.refuse_rounding(rules).map(|()| draft.finish());
    }

    let mut analysis = schema.analyze(&draft.node, Purpose::Complete);
    let mut keys = schema.undeclared_keys(&draft.node, &analysis);
    for _ in 0..REPAIR_PASSES {
        let has_bad_key = !keys.refused.is_empty() || (!is_valid && draft.has_markup_in_key());
        if !has_bad_key || !rules.repair || !draft.repair_keys(schema, rules, Purpose::Complete)? {
            break;
        }
        is_valid = repair_values(&mut draft, schema, rules)?;
        analysis = schema.analyze(&draft.node, Purpose::Complete);
        keys = schema.undeclared_keys(&draft.node, &analysis);
    }
    draft.refuse_rounding(rules)?;
    // A default can supply a required key. It can also break a rule such as `oneOf`, and then none is filled in.
    let filled = schema.fill(&draft.node, &analysis, rules.limits)?;
    let filled_is_valid = filled.as_ref().is_some_and(|filled| schema.is_valid(filled));
    if !is_valid && !filled_is_valid {
        // A default would hide that the key which a misspelling meant is absent.
        let shown = filled.as_ref().filter(|_| keys.refused.is_empty()).unwrap_or(&draft.node);
        return Err(rules.refusal(schema.explain(shown, Wanted::Both), shown));
    }
    rules.refuse_any(keys.refused, &draft.node)?;
    if let Some(filled) = filled.filter(|_| filled_is_valid) {
        draft.replace(filled);
    }
    Ok(Arguments { undeclared: keys.passed, ..draft.finish() })
}

impl Rules<'_> {
    fn refuse_any(&self, findings: Findings, decoded: &Node<'_>) -> Result<()> {
        if findings.is_empty() { Ok(()) } else { Err(self.refusal(findings, decoded)) }
    }

    /// The message uses the exported schema's paths, and the details use the tool's own.
    #[cold]
    fn refusal(&self, findings: Findings, decoded: &Node<'_>) -> Error {
        refusal(findings, |shown| self.decoder.iter().for_each(|decoder| decoder.translate_issues(decoded, shown)))
    }
}

#[cold]
fn refusal(findings: Findings, translate_issues: impl FnOnce(&mut [Issue])) -> Error {
    let total = findings.total;
    let issues = findings.to_issues();
    let mut shown: Vec<Issue> = issues.iter().take(issue::MAX_LINES).cloned().collect();
    translate_issues(&mut shown);
    let separator = if total > 1 { "\n" } else { " " };
    let qualifier = if findings.is_cut_short { "at least " } else { "" };
    let message = format!("Invalid arguments:{separator}{}", issue::describe(&shown, total, qualifier));
    Error::new(Code::InvalidInput, message).with_details(serde_json::json!({ "issues": issues }))
}

/// The refusal of arguments that have one issue.
#[cold]
pub(crate) fn refusal_of(issue: Issue) -> Error {
    refusal(issue.into(), |_| {})
}

#[cold]
fn too_deep(max_depth: usize) -> Error {
    Error::limit("The arguments nest too deeply", "limits.depth", max_depth)
}
