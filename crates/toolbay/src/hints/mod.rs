//! Turns a thrown error into one line that a model can act on.

mod builtin;
mod evidence;
mod http;
pub(crate) mod pattern;
mod rule;
mod scrub;

pub use rule::HintRule;
pub use scrub::scrub;

use self::{evidence::Evidence, rule::Rule};
use crate::{Code, Error, Result, Thrown};

/// The length of a hint, in UTF-16 code units, so that it holds however characters are counted.
const LONGEST_HINT: usize = 240;

/// How many errors of a `cause` chain are looked at.
const LONGEST_CHAIN: usize = 16;

/// An outer message longer than this is left out, in favour of the cause that a rule matched.
const LONGEST_CONTEXT: usize = 80;

/// What the model is told of a thrown error.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Hint {
    /// One line of at most 240 characters.
    pub text: String,
    /// The kind of failure, such as `unique_violation`.
    pub category: Option<String>,
    /// The field, column, table or path at fault.
    pub key: Option<String>,
    /// Whether the same call may work later.
    pub retryable: Option<bool>,
}

/// An app's rules, which come before the built-in ones.
#[derive(Default)]
pub struct Hints {
    rules: Vec<Rule>,
}

impl Hints {
    pub fn new(rules: Vec<HintRule>) -> Result<Self> {
        let compile = |(index, rule)| {
            Rule::new(rule).map_err(|problem| Error::new(Code::InvalidDefinition, format!("hints[{index}]: {problem}")))
        };
        Ok(Self { rules: rules.into_iter().enumerate().map(compile).collect::<Result<_>>()? })
    }

    /// The first rule that matches any error of the `cause` chain gives the hint. With none, the messages are kept.
    pub fn explain(&self, thrown: &Thrown) -> Hint {
        let causes = std::iter::successors(Some(thrown), |thrown| thrown.cause.as_deref());
        let chain: Vec<Evidence> = causes.take(LONGEST_CHAIN).map(Evidence::of).collect();
        let own = self.rules.iter().find_map(|rule| chain.iter().find_map(|error| rule.apply(error)));
        let mut hint = own.or_else(|| known(&chain)).unwrap_or_else(|| unknown(&chain));
        hint.text = one_line(&hint.text, LONGEST_HINT);
        hint.retryable = thrown.properties.get("retryable").and_then(|stated| stated.as_bool()).or(hint.retryable);
        hint
    }
}

fn known(chain: &[Evidence]) -> Option<Hint> {
    let (mut hint, depth) = builtin::rules()
        .find_map(|rule| chain.iter().zip(0..).find_map(|(error, depth)| Some((rule.apply(error)?, depth))))?;
    let context = chain.first()?.line.trim_end_matches(['.', ':']);
    let fits = context.len() <= LONGEST_CONTEXT && context.len() + 2 + hint.text.len() <= LONGEST_HINT;
    if depth > 0 && fits && !hint.text.contains(context) {
        hint.text = format!("{context}: {}", hint.text);
    }
    Some(hint)
}

fn unknown(chain: &[Evidence]) -> Hint {
    let mut text = String::new();
    for error in chain {
        if text.is_empty() {
            text.clone_from(&error.line);
        } else if !text.contains(&error.line) {
            text = format!("{}: {}", text.trim_end_matches(['.', ':']), error.line);
        }
    }
    if text.is_empty() {
        text.push_str("The tool failed and gave no reason.");
    }
    let category = chain.iter().any(|error| error.is_traceback).then(|| "python_exception".to_owned());
    Hint { text, category, ..Hint::default() }
}

/// The text on one line, without control characters, ending in `…` if it is over `most` UTF-16 code units.
fn one_line(text: &str, most: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let (mut line, mut length, mut cut) = (String::new(), 0, 0);
    for c in words.flat_map(|word| [' '].into_iter().chain(word.chars())).skip(1) {
        length += c.len_utf16();
        if length > most {
            line.truncate(cut);
            return line + "…";
        }
        line.push(c);
        if length < most {
            cut = line.len();
        }
    }
    line
}
