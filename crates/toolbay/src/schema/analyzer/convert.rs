//! The conversions that repair tries: a string to the JSON value in it or to a listed value, and a number to a string.

use std::rc::Rc;

use super::{Analyzer, Purpose, address};
use crate::{
    json::{self, Node},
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

/// Whether it is a string that spells `null`, or Python's `None`.
pub(super) fn spells_null(node: &Node<'_>) -> bool {
    node.as_str().is_some_and(|text| text.eq_ignore_ascii_case("null") || text == "None")
}

/// A number as its digits, or the number, boolean or null that a string spells.
pub(crate) fn convert_scalar<'a>(node: &'a Node<'_>) -> Option<Node<'a>> {
    match node {
        Node::Number(digits) => Some(Node::String((&**digits).into())),
        Node::String(text) if text.eq_ignore_ascii_case("true") => Some(Node::Bool(true)),
        Node::String(text) if text.eq_ignore_ascii_case("false") => Some(Node::Bool(false)),
        Node::String(_) if spells_null(node) => Some(Node::Null),
        Node::String(text) if text.starts_with(|c| matches!(c, '0'..='9' | '-')) => {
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
        let listed = self.shapes[id].values.as_ref().and_then(|values| values.in_any_case(node));
        let (edit, mut analysis) = match node {
            _ if let Some(listed) = listed => {
                // "None" may be the listed "none", or null.
                if convert_scalar(node).is_some_and(|scalar| !self.analyze_temporary(id, &scalar).is_mismatch) {
                    return None;
                }
                (Note::Recase(listed), self.analyze_temporary(id, &Node::String(listed.into())))
            }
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
        let parse = || json::parse_leniently(text, max_depth).map(|parsed| Rc::new(parsed.into_owned()));
        self.memo.get_or_insert_default().parsed.entry(address(node)).or_insert_with(parse).clone()
    }
}
