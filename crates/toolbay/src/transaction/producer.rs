//! Which earlier step produced the value that a failure's hint blames.

use super::{live::FinishedStep, reference::Use};
use crate::{
    CallResult,
    json::{self, Node},
    limits::MAX_DEPTH,
};

/// Each blamed value costs a pass over the earlier steps.
const MOST_VALUES: usize = 8;

/// The step that the blamed argument refers to, or else one whose output holds an equal value.
pub(super) fn producer(failure: &CallResult, input: &str, references: &[Use], steps: &[FinishedStep]) -> Option<u32> {
    let blamed = failure.error.as_ref()?.details.as_ref()?.get("key")?.as_str()?;
    // A constraint may name several columns, each with its table.
    let columns = blamed.split(',').map(|column| normalised(column.rsplit('.').next().unwrap_or(column)));
    let names: Vec<String> = columns.filter(|name| !name.is_empty()).collect();
    let is_blamed = |key: &str| names.contains(&normalised(key));

    let input = json::parse(input, MAX_DEPTH).ok()?;
    let (mut keys, mut values) = (Vec::new(), Vec::new());
    // The key of a file's error is its path, which is an argument's value.
    any_value(&input, "", &mut |key, value| {
        if is_blamed(key) || value == blamed {
            keys.push(key.to_owned());
            values.push(value.to_owned());
        }
        values.len() == MOST_VALUES
    });
    let referred_to = references.iter().filter(|used| is_blamed(&used.key) || keys.contains(&used.key));
    referred_to.map(|used| used.step).max().or_else(|| values.iter().filter_map(|value| source(value, steps)).max())
}

/// The latest step that gave a value without having been given it; failing that, the first that gave it.
fn source(value: &str, steps: &[FinishedStep]) -> Option<u32> {
    let holds = |json: &str| {
        json::parse(json, MAX_DEPTH).is_ok_and(|node| any_value(&node, "", &mut |_, found| found == value))
    };
    let numbered = steps.iter().zip(1..).filter(|(step, _)| step.output.as_deref().is_some_and(holds));
    let producers: Vec<(&FinishedStep, u32)> = numbered.collect();
    producers.iter().rfind(|(step, _)| !holds(&step.input)).or(producers.first()).map(|(_, number)| *number)
}

/// Calls `test` on each string and number, with its key, until it returns `true`. Other values, and empty
/// strings, would be equal by chance.
fn any_value(node: &Node<'_>, key: &str, test: &mut impl FnMut(&str, &str) -> bool) -> bool {
    match node {
        Node::String(text) | Node::Number(text) => !text.is_empty() && test(key, text),
        Node::Array(items) => items.iter().any(|item| any_value(item, key, test)),
        Node::Object(members) => members.iter().any(|(key, value)| any_value(value, key, test)),
        Node::Null | Node::Bool(_) => false,
    }
}

/// A column `customer_id` is the argument `customerId`.
fn normalised(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
