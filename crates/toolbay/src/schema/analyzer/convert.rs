//! The conversions that repair tries: a string to the JSON value in it, and a number to a string.

use std::rc::Rc;

use super::{Analyzer, Purpose, address};
use crate::{
    json::{self, Node, Scanner},
    schema::{
        analysis::{Analysis, Note},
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

impl<'s> Analyzer<'s> {
    /// Analyzes the conversion of a value that doesn't match the shape. `None` if that doesn't match either.
    #[cold]
    #[inline(never)]
    pub(super) fn analyze_converted(&mut self, id: ShapeId, node: &Node<'_>) -> Option<Analysis<'s>> {
        let Purpose::Repair { max_depth, .. } = self.purpose else { return None };
        let takes = self.shapes[id].takes;
        let (edit, mut analysis) = match node {
            // Where numbers are allowed, an invalid one must not be accepted as a string.
            Node::Number(_) if takes.intersects(Types::NUMBER) => return None,
            Node::String(text) if looks_like_container(text) => {
                if !takes.intersects(Types::ARRAY | Types::OBJECT) || self.layers == MAX_LAYERS {
                    return None;
                }
                let parsed = self.parse_once(node, text, max_depth.saturating_sub(self.depth))?;
                self.layers += 1;
                let analysis = self.analyze(id, &parsed);
                self.layers -= 1;
                (Note::Unquote(parsed), analysis)
            }
            _ => (Note::Convert, self.analyze_temporary(id, &convert_scalar(node)?)),
        };
        if analysis.is_mismatch {
            return None;
        }
        analysis.edit(node, edit);
        analysis.add_issues(self.is_for_library.into());
        Some(analysis)
    }

    fn parse_once(&mut self, node: &Node<'_>, text: &str, max_depth: usize) -> Option<Rc<Node<'static>>> {
        let parse = || {
            let mut scanner = Scanner::new(text).allowing_controls(true);
            let parsed = scanner.parse_value(max_depth).ok()?;
            scanner.rest().is_empty().then(|| Rc::new(parsed.into_owned()))
        };
        self.memo.get_or_insert_default().parsed.entry(address(node)).or_insert_with(parse).clone()
    }
}
