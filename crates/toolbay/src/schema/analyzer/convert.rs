//! The one other way in which a value can be read: a string as the JSON that it spells, a number as its digits.

use std::rc::Rc;

use super::{Purpose, Reader, address};
use crate::{
    json::{self, Node, Scanner},
    schema::{
        analysis::{Note, Reading},
        shape::ShapeId,
        types::Types,
    },
};

/// How often JSON text may be found within JSON text. Each layer is parsed again.
pub(crate) const MAX_LAYERS: usize = 4;

pub(crate) fn looks_like_container(text: &str) -> bool {
    text.trim_ascii_start().starts_with(['{', '['])
}

/// A number as its digits, or the number or boolean that a string spells exactly.
pub(crate) fn convert_scalar<'a>(node: &'a Node<'_>) -> Option<Node<'a>> {
    match node {
        Node::Number(digits) => Some(Node::String((&**digits).into())),
        Node::String(text) if text.starts_with(|c| matches!(c, '0'..='9' | '-' | 't' | 'f')) => {
            json::parse(text, 0).ok().filter(|_| text.trim_ascii_end().len() == text.len())
        }
        _ => None,
    }
}

impl<'s> Reader<'s> {
    /// Reads a value that the shape rules out in its other form, if that is of the right kind.
    #[cold]
    #[inline(never)]
    pub(super) fn read_converted(&mut self, id: ShapeId, node: &Node<'_>) -> Option<Reading<'s>> {
        let Purpose::Repair { max_depth, .. } = self.purpose else { return None };
        let takes = self.shapes[id].takes;
        let (edit, mut reading) = match node {
            // Where numbers are welcome, a wrong one doesn't get in as a string.
            Node::Number(_) if takes.meets(Types::NUMBER) => return None,
            Node::String(text) if looks_like_container(text) => {
                if !takes.meets(Types::ARRAY | Types::OBJECT) || self.layers == MAX_LAYERS {
                    return None;
                }
                let parsed = self.parse_once(node, text, max_depth.saturating_sub(self.depth))?;
                self.layers += 1;
                let reading = self.read(id, &parsed);
                self.layers -= 1;
                (Note::Unquote(parsed), reading)
            }
            _ => (Note::Convert, self.read_passing(id, &convert_scalar(node)?)),
        };
        if reading.is_mismatch {
            return None;
        }
        reading.edit(node, edit);
        reading.add_issues(self.is_for_library.into());
        Some(reading)
    }

    fn parse_once(&mut self, node: &Node<'_>, text: &str, max_depth: usize) -> Option<Rc<Node<'static>>> {
        let parse = || {
            let mut scanner = Scanner::new(text).allowing_controls(true);
            let parsed = scanner.parse_value(max_depth).ok()?;
            scanner.rest().is_empty().then(|| Rc::new(parsed.into_owned()))
        };
        self.memory.get_or_insert_default().parsed.entry(address(node)).or_insert_with(parse).clone()
    }
}
