//! From the model's argument text to input that a tool may run on.
//!
//! ```text
//! read the text -> decode -> screen -> judge -> (repair -> screen -> judge) -> accept or refuse
//! ```

mod draft;
mod library;
mod parsed;
mod repair;
mod screen;
mod text;

pub use library::Candidate;
pub(crate) use parsed::Parsed;

pub use crate::schema::revive::{Kind as RevivalKind, Revival};
use crate::{
    Code, Error, Limits, Repair, Result, Text,
    json::Node,
    schema::{Judge, Schema, findings::Findings, issue, reader::Purpose},
};
use draft::Draft;

/// How often repair is tried. One repair can reveal the need for another, by meeting the condition of an `if`.
const REPAIR_PASSES: usize = 3;

/// Undoes what a provider's export changed in a tool's schema.
pub trait Decode: Send + Sync {
    /// Runs once the text has been read and before all else, even with repair off.
    fn decode(&self, arguments: &mut Node<'_>) -> Result<()>;
}

/// How one call's arguments are to be handled.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    /// Whether arguments with one possible reading are repaired.
    pub repair: bool,
    pub limits: &'a Limits,
    pub decoder: Option<&'a dyn Decode>,
}

/// Input that a tool may run on.
#[derive(Debug, Clone)]
pub struct Arguments {
    /// The very text that was passed in, if nothing had to change.
    pub json: Text,
    pub repairs: Vec<Repair>,
}

/// Where a call's arguments stand.
#[derive(Debug)]
pub enum Step {
    Accepted(Arguments),
    /// `invalid_input`, whose message is for the model and whose details list `issues`, or `limit_exceeded`.
    Refused(Error),
    /// The tool's schema library must say whether these are valid.
    Judge(Candidate),
}

/// Reads, repairs and judges the arguments of a call.
pub fn prepare(schema: &Schema, raw: &Text, rules: &Rules<'_>) -> Step {
    let step = Draft::read(schema, raw, rules).and_then(|draft| match schema.judge() {
        Judge::Core { .. } => judge(draft, schema, rules).map(Step::Accepted),
        Judge::Library => library::first_offer(draft, schema, rules).map(Step::Judge),
    });
    step.unwrap_or_else(Step::Refused)
}

fn judge<'a>(mut draft: Draft<'a>, schema: &'a Schema, rules: &Rules<'_>) -> Result<Arguments> {
    let mut is_valid = schema.is_valid(&draft.node);
    for _ in 0..REPAIR_PASSES {
        if is_valid || !rules.repair || !draft.repair(schema, rules, None)? {
            break;
        }
        is_valid = schema.is_valid(&draft.node);
    }
    draft.refuse_rounding()?;
    if is_valid && !schema.rewards_reading() {
        return Ok(draft.finish());
    }

    let reading = schema.read(&draft.node, Purpose::Complete);
    // A default can supply a required key. It can also break a rule such as `oneOf`, and then none is filled in.
    let filled = schema.fill(&draft.node, &reading, rules.limits)?;
    let filled_is_valid = filled.as_ref().is_some_and(|filled| schema.is_valid(filled));
    let misspellings = schema.misspellings(&draft.node, &reading);
    if !is_valid && !filled_is_valid {
        // A default would hide that the key which a misspelling meant is absent.
        let shown = filled.as_ref().filter(|_| misspellings.is_empty()).unwrap_or(&draft.node);
        return Err(refusal(schema.explain(shown)));
    }
    refuse_any(misspellings)?;
    if let Some(filled) = filled.filter(|_| filled_is_valid) {
        draft.replace(filled);
    }
    Ok(draft.finish())
}

fn refuse_any(findings: Findings) -> Result<()> {
    if findings.is_empty() { Ok(()) } else { Err(refusal(findings)) }
}

#[cold]
fn refusal(findings: Findings) -> Error {
    let total = findings.total();
    let issues = findings.to_issues();
    let separator = if total > 1 { "\n" } else { " " };
    let message = format!("Invalid arguments:{separator}{}", issue::describe(&issues, total, ""));
    Error::new(Code::InvalidInput, message).with_details(serde_json::json!({ "issues": issues }))
}

/// The refusal of arguments that have one issue.
#[cold]
fn refusal_of(issue: issue::Issue) -> Error {
    refusal(issue.into())
}

#[cold]
fn too_deep(max_depth: usize) -> Error {
    Error::limit("The arguments nest too deeply", "limits.depth", max_depth)
}
