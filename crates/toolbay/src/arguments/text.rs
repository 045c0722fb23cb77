//! Finds the one JSON value in what a model wrote. Nothing is ever added to the text: what was cut off stays refused.

use super::{Rules, refusal_of, too_deep};
use crate::{
    Error, Repair, Result,
    json::{Fault, Node, Scanner, Slips, SyntaxError},
    markup,
    schema::{Issue, Schema, wording::quote},
};

const FENCE: &str = "```";
/// How many extra layers of encoding are taken off.
const MAX_LAYERS: usize = 3;
/// How many characters are quoted from where the text goes wrong.
const EXCERPT: usize = 24;
/// The repair that each slip is listed as.
const SLIP_KINDS: [(Slips, &str); 4] = [
    (Slips::CONTROL, "control_characters"),
    (Slips::PYTHON, "python_literal"),
    (Slips::BARE_KEY, "unquoted_key"),
    (Slips::TRAILING_COMMA, "trailing_comma"),
];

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
        if self.repair && !(text.starts_with('{') && text.ends_with('}')) {
            text = self.without_tokens(text);
        }
        if let Some(fenced) = text.trim_ascii_start().strip_prefix(FENCE) {
            self.tolerate("code_fence", "not valid JSON: send it without a code fence")?;
            text = unfence(fenced)?;
        }
        if text.trim_start().is_empty() {
            self.tolerate("blank_text", "not valid JSON: the text is empty. Send {} for no arguments")?;
            return Ok(Node::Object(Vec::new()));
        }
        let mut scanner = Scanner::new(text).allowing(if self.repair { Slips::all() } else { Slips::empty() });
        let mut node = scanner.parse_value(self.max_depth).map_err(|error| self.explain(error, text))?;
        if !scanner.rest().is_empty() {
            node = self.read_surplus(&mut scanner, node, text)?;
        }
        SLIP_KINDS.iter().filter(|(slip, _)| scanner.slips().contains(*slip)).for_each(|(_, kind)| self.note(kind));
        Ok(node)
    }

    /// The text without a model's tokens around it. A whole value never ends in one, so none is taken from a string.
    fn without_tokens<'a>(&mut self, text: &'a str) -> &'a str {
        let bare = markup::trim_start(markup::trim_end(text));
        // A token proves nothing of a scalar, or of no text at all: it may be where the model was stopped.
        if bare.len() == text.trim_ascii().len() || !bare.ends_with(['}', ']', '"', '`']) {
            return text;
        }
        self.note("stray_token");
        bare
    }

    /// Some providers stream an empty object before the real one. After that there may only be copies of it, and one
    /// closing brace or fence.
    #[cold]
    fn read_surplus<'a>(&mut self, scanner: &mut Scanner<'a>, mut node: Node<'a>, text: &str) -> Result<Node<'a>> {
        if matches!(node, Node::Object(_)) {
            let mut is_repeated = false;
            while scanner.rest().starts_with('{') {
                let next = scanner.parse_value(self.max_depth).map_err(|error| self.explain(error, text))?;
                if next.is_same(&node) {
                    is_repeated = true;
                } else if node.as_object().is_some_and(<[_]>::is_empty) {
                    self.tolerate("empty_object", "not valid JSON: an empty object comes first. Send one object")?;
                    (node, is_repeated) = (next, false);
                } else {
                    return Err(refuse("several different JSON objects came together. Make one call for each"));
                }
            }
            if is_repeated {
                self.tolerate("repeated_object", "not valid JSON: the object is repeated. Send it once")?;
            }
            let (kind, complaint) = match scanner.rest().trim_ascii_end() {
                "" => return Ok(node),
                "}" => ("extra_brace", "not valid JSON: there is one closing brace too many"),
                FENCE => ("code_fence", "not valid JSON: send it without a code fence"),
                _ => return Err(self.trailing(scanner, text)),
            };
            return self.tolerate(kind, complaint).map(|()| node);
        }
        Err(self.trailing(scanner, text))
    }

    fn trailing(&self, scanner: &Scanner<'_>, text: &str) -> Error {
        self.explain(SyntaxError { fault: Fault::Trailing, offset: scanner.position() }, text)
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
