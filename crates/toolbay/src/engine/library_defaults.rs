//! Writes a schema library's defaults into the arguments, so that hooks and approvers see all that the tool runs on.
//!
//! No library lists its defaults, and its exported schema would freeze a random one. So the keys that its output gained
//! are put into the input, and kept if the library then gives the same output. That leaves out what a transform adds.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::differences;
use crate::{
    Code, Error, InputJudge, Opaque, Outcome, Text,
    arguments::{self, Rules, Step},
    json::{self, Node},
    limits::MAX_DEPTH,
    schema::{Issue, Schema, Segment, issue::Place},
};

/// Each trial that fails rules out some keys. Few schemas need a second.
const MOST_TRIALS: usize = 6;

/// A path with `None` for each index, as a default is the same field in every item of an array.
type Field = Vec<Option<String>>;

/// What is left to try for a field whose value in the output didn't work as input.
#[derive(Clone, Copy)]
enum Fallback<'a> {
    /// The exported default, which is the value before a transform.
    Exported(&'a Value),
    Omitted,
}

/// One tool's library, for one call.
pub(super) struct Library<'a> {
    pub schema: &'a Schema,
    pub judge: &'a dyn InputJudge,
    pub rules: Rules<'a>,
    pub locals: &'a Opaque,
}

impl Library<'_> {
    /// `input` with its defaults. The library has just made `output` of it, and what is returned is the last text that
    /// the library accepted, so that its tool runs on what it made of that.
    pub async fn fill_defaults(&self, input: Text, output: &Text) -> Result<Text, Outcome> {
        if input == *output {
            return Ok(input);
        }
        let (Ok(written), Ok(parsed)) = (json::parse(&input, MAX_DEPTH), json::parse(output, MAX_DEPTH)) else {
            return Ok(input);
        };
        let (mut fallbacks, mut was_asked) = (HashMap::new(), false);
        for _ in 0..MOST_TRIALS {
            let (mut filled, mut added) = (written.clone(), HashSet::new());
            fill(&mut filled, &parsed, &mut Vec::new(), &fallbacks, &mut added);
            if added.is_empty() {
                break;
            }
            let filled = Text::from(filled.to_json());
            let faults = self.faults(&filled, &parsed, &added, &mut was_asked).await?;
            if faults.is_empty() {
                return Ok(filled);
            }
            for field in to_blame(added, &faults) {
                let exported =
                    exported_default(self.schema.document(), &field).filter(|_| !fallbacks.contains_key(&field));
                fallbacks.insert(field, exported.map_or(Fallback::Omitted, Fallback::Exported));
            }
        }
        if was_asked && self.parse(&input, &mut was_asked).await?.is_err() {
            let message = "The tool's schema accepted the arguments, and then refused the same ones.";
            return Err(Error::new(Code::InvalidInput, message).into());
        }
        Ok(input.clone())
    }

    /// Where the library refuses `filled`, or makes something else of it than `expected`.
    async fn faults(
        &self,
        filled: &Text,
        expected: &Node<'_>,
        added: &HashSet<Field>,
        was_asked: &mut bool,
    ) -> Result<HashSet<Field>, Outcome> {
        let output = match self.parse(filled, was_asked).await? {
            Ok(output) => output,
            Err(refused) => return Ok(refused),
        };
        let mut faults = differing(expected, &output);
        if faults.is_empty() || faults.iter().any(|fault| added.iter().any(|field| fault.starts_with(field))) {
            return Ok(faults);
        }
        // What changes from one run to the next, such as a transform's random id, is not the defaults' doing.
        if let (Ok(again), Ok(output)) = (self.parse(filled, was_asked).await?, json::parse(&output, MAX_DEPTH)) {
            let unsteady = differing(&output, &again);
            faults.retain(|fault| !unsteady.contains(fault));
        }
        Ok(faults)
    }

    /// The JSON of what the library makes of a text, or the fields that are refused.
    async fn parse(&self, text: &Text, was_asked: &mut bool) -> Result<Result<Text, HashSet<Field>>, Outcome> {
        let issues: Vec<Issue> = match arguments::prepare(self.schema, text, &self.rules) {
            Step::Refused(error) if error.code == Code::LimitExceeded => return Err(error.into()),
            Step::Refused(error) => {
                error.details.and_then(|mut it| serde_json::from_value(it["issues"].take()).ok()).unwrap_or_default()
            }
            Step::Judge(candidate) => {
                *was_asked = true;
                match self.judge.judge(&candidate, true, self.locals).await {
                    Ok(Ok(output)) => return Ok(Ok(output.unwrap_or_default())),
                    Ok(Err(issues)) => issues,
                    // A transform may throw for a value that only its own output has.
                    Err(_) => Vec::new(),
                }
            }
            Step::Accepted(_) => Vec::new(),
        };
        let fields = issues.iter().map(|issue| field_of(issue.path.iter().map(Segment::as_place)));
        Ok(Err(fields.chain(issues.is_empty().then(Field::new)).collect()))
    }
}

/// Adds the keys that `output` has and `input` lacks.
fn fill<'a>(
    input: &mut Node<'a>,
    output: &Node<'a>,
    field: &mut Field,
    fallbacks: &HashMap<Field, Fallback<'a>>,
    added: &mut HashSet<Field>,
) {
    match (input, output) {
        (Node::Array(items), Node::Array(parsed)) if items.len() == parsed.len() => {
            field.push(None);
            items.iter_mut().zip(parsed).for_each(|(item, parsed)| fill(item, parsed, field, fallbacks, added));
            field.pop();
        }
        (Node::Object(members), Node::Object(parsed)) => {
            let positions: HashMap<_, _> = members.iter().enumerate().map(|(at, (key, _))| (key.clone(), at)).collect();
            for (key, value) in parsed {
                field.push(Some(key.to_string()));
                let gained = match (positions.get(key), fallbacks.get(field)) {
                    (Some(&at), _) => {
                        fill(&mut members[at].1, value, field, fallbacks, added);
                        None
                    }
                    (None, None) => Some(value.clone()),
                    (None, Some(Fallback::Exported(default))) => Some(Node::from(*default)),
                    (None, Some(Fallback::Omitted)) => None,
                };
                if let Some(value) = gained {
                    members.push((key.clone(), value));
                    added.insert(field.clone());
                }
                field.pop();
            }
        }
        _ => {}
    }
}

/// The added fields that have a fault; failing those, the ones inside a faulty value; failing those, all.
fn to_blame(added: HashSet<Field>, faults: &HashSet<Field>) -> Vec<Field> {
    let those = |is_near: fn(&Field, &Field) -> bool| {
        let near = added.iter().filter(|field| faults.iter().any(|fault| is_near(field, fault)));
        Some(near.cloned().collect::<Vec<_>>()).filter(|near| !near.is_empty())
    };
    those(|field, fault| fault.starts_with(field))
        .or_else(|| those(|field, fault| field.starts_with(fault)))
        .unwrap_or_else(|| added.into_iter().collect())
}

fn differing(expected: &Node<'_>, actual: &str) -> HashSet<Field> {
    let Ok(actual) = json::parse(actual, MAX_DEPTH) else { return HashSet::from([Field::new()]) };
    let mut fields = HashSet::new();
    differences::visit(expected, &actual, &mut |path, _, _| fields.extend([field_of(path.iter().copied())]));
    fields
}

fn field_of<'a>(path: impl Iterator<Item = Place<'a>>) -> Field {
    path.map(|place| if let Place::Key(key) = place { Some(key.to_owned()) } else { None }).collect()
}

fn exported_default<'a>(schema: &'a Value, field: &Field) -> Option<&'a Value> {
    let inner = field.iter().try_fold(schema, |schema, step| match step {
        Some(key) => schema.get("properties")?.get(key),
        None => schema.get("items"),
    });
    inner?.get("default")
}
