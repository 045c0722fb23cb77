//! Finds the one JSON value in what a model wrote. Nothing is ever added to the text: what was cut off stays refused.

use super::{Rules, refusal_of, too_deep};
use crate::{
    Error, Repair, Result,
    json::{Fault, Node, Scanner, SyntaxError},
    schema::{Issue, Schema, wording::quote},
};

const FENCE: &str = "```";
/// How many extra layers of encoding are taken off.
const MAX_LAYERS: usize = 3;
/// How many characters are quoted from where the text goes wrong.
const EXCERPT: usize = 24;

/// Reads `text`, and adds to `repairs` each fault that it tolerated.
pub(super) fn read<'a>(
    text: &'a str,
    schema: &Schema,
    rules: &Rules<'_>,
    repairs: &mut Vec<Repair>,
) -> Result<Node<'a>> {
    let mut reader = Reader { repair: rules.repair, max_depth: schema.max_depth(rules.limits.depth), repairs };
    let mut node = reader.document(text)?;
    for layer in 0.. {
        if !rules.repair || schema.takes_type_of(&node) {
            break;
        }
        match &node {
            Node::String(inner) if layer < MAX_LAYERS && looks_encoded(inner) => {
                reader.note("double_encoding");
                node = reader.document(inner)?.into_owned();
            }
            Node::Null if schema.takes_type_of(&Node::Object(Vec::new())) => {
                reader.note("null_arguments");
                node = Node::Object(Vec::new());
            }
            _ => break,
        }
    }
    Ok(node)
}

fn looks_encoded(text: &str) -> bool {
    let text = text.trim_ascii();
    text.starts_with('{') || text.starts_with("\"{") || text.starts_with(FENCE) || matches!(text, "" | "null")
}

struct Reader<'r> {
    repair: bool,
    max_depth: usize,
    repairs: &'r mut Vec<Repair>,
}

impl Reader<'_> {
    fn note(&mut self, kind: &'static str) {
        self.repairs.push(Repair { path: String::new(), kind: kind.into() });
    }

    /// Notes a repair, or refuses with `complaint` if repair is off.
    fn tolerate(&mut self, kind: &'static str, complaint: &str) -> Result<()> {
        if !self.repair {
            return Err(refuse(complaint));
        }
        self.note(kind);
        Ok(())
    }

    fn document<'a>(&mut self, mut text: &'a str) -> Result<Node<'a>> {
        if let Some(fenced) = text.trim_ascii_start().strip_prefix(FENCE) {
            self.tolerate("code_fence", "not valid JSON: send it without a code fence")?;
            text = unfence(fenced)?;
        }
        if text.trim_start().is_empty() {
            self.tolerate("blank_text", "not valid JSON: the text is empty. Send {} for no arguments")?;
            return Ok(Node::Object(Vec::new()));
        }
        let mut scanner = Scanner::new(text).allowing_controls(self.repair);
        let node = scanner.parse_value(self.max_depth).map_err(|error| self.explain(error, text))?;
        if !scanner.rest().is_empty() {
            self.read_surplus(&mut scanner, &node, text)?;
        }
        if scanner.saw_controls() {
            self.note("control_characters");
        }
        Ok(node)
    }

    /// After a whole object there may only be copies of it, and one closing brace.
    #[cold]
    fn read_surplus(&mut self, scanner: &mut Scanner<'_>, node: &Node<'_>, text: &str) -> Result<()> {
        if matches!(node, Node::Object(_)) {
            if scanner.rest().starts_with('{') {
                while scanner.rest().starts_with('{') {
                    if !scanner.parse_value(self.max_depth).map_err(|error| self.explain(error, text))?.is_same(node) {
                        return Err(refuse("several different JSON objects came together. Make one call for each"));
                    }
                }
                self.tolerate("repeated_object", "not valid JSON: the object is repeated. Send it once")?;
            }
            match scanner.rest().trim_ascii_end() {
                "" => return Ok(()),
                "}" => return self.tolerate("extra_brace", "not valid JSON: there is one closing brace too many"),
                _ => {}
            }
        }
        Err(self.explain(SyntaxError { fault: Fault::Trailing, offset: text.len() - scanner.rest().len() }, text))
    }

    #[cold]
    fn explain(&self, error: SyntaxError, text: &str) -> Error {
        let rest = text.get(error.offset..).unwrap_or_default();
        match error.fault {
            Fault::TooDeep => too_deep(self.max_depth),
            Fault::Truncated => truncated(),
            Fault::LoneSurrogate => refuse(&format!(
                "a string has a lone surrogate, {}, which is half of a character. Send the whole character",
                rest.get(..6).unwrap_or_default()
            )),
            _ => refuse(&format!("not valid JSON: {error}, near {}", quote(rest, EXCERPT))),
        }
    }
}

/// What a code fence encloses, given all that follows its opening.
#[cold]
fn unfence(fenced: &str) -> Result<&str> {
    let fenced = fenced.trim_start_matches('`');
    let Some(body) = fenced.trim_ascii_end().strip_suffix(FENCE) else {
        let is_closed = fenced.contains("\n```");
        return Err(if is_closed {
            refuse("not valid JSON: text follows the code fence. Send only JSON")
        } else {
            truncated()
        });
    };
    let body = body.trim_end_matches('`');
    let after_language = body.trim_start_matches(' ').trim_start_matches(|c: char| c.is_ascii_alphanumeric());
    Ok(if after_language.starts_with(['\n', '\r', ' ', '{', '[']) { after_language } else { body })
}

fn truncated() -> Error {
    refuse("the JSON is truncated, so nothing ran. Send the whole call again, with less content if it was too long")
}

fn refuse(complaint: &str) -> Error {
    refusal_of(Issue::at_root(complaint))
}
