//! Filling in `default`s.

use super::{
    Schema,
    analysis::{Analysis, Guesses, Level, Note},
    analyzer::Purpose,
    issue::Place,
    shape::{Property, ShapeId},
};
use crate::{Error, Limits, Result, json::Node};

impl Schema {
    /// A copy of the value with the defaults that an analysis found, or `None` if it needs none.
    ///
    /// A default that doesn't fit its own schema is left out: `"default": null` on a string is a common way to say
    /// that there is none.
    pub(crate) fn fill<'a>(
        &'a self,
        node: &Node<'a>,
        analysis: &Analysis<'a>,
        limits: &Limits,
    ) -> Result<Option<Node<'a>>> {
        if !analysis.has_work || !self.shapes.has_defaults {
            return Ok(None);
        }
        let mut filler = Filler { schema: self, limits, bytes: 0, open: Vec::new() };
        let mut filled = node.clone();
        filler.visit(&mut filled, &Level::new([analysis], Guesses::Ignore), 1)?;
        Ok((filler.bytes > 0).then_some(filled))
    }
}

struct Filler<'a, 'l> {
    schema: &'a Schema,
    limits: &'l Limits,
    /// How much has been added.
    bytes: usize,
    /// The defaults whose own defaults are being filled in, so that a recursive one is filled in only once.
    open: Vec<ShapeId>,
}

impl<'a> Filler<'a, '_> {
    fn visit(&mut self, node: &mut Node<'a>, level: &Level<'_, 'a>, depth: usize) -> Result<()> {
        for (position, inner) in level.children(Guesses::Ignore) {
            if let Some((_, child)) = Place::inside_mut(node, position) {
                self.visit(child, &inner, depth + 1)?;
            }
        }
        let Node::Object(members) = node else { return Ok(()) };
        let written = members.len();
        for note in &level.notes {
            // Two subschemas may have a default for one key. The first counts.
            if let Note::Default(property) = note
                && !members.iter().skip(written).any(|(key, _)| *key == property.key)
                && let Some(value) = self.default(property, depth)?
            {
                members.push((property.key.as_str().into(), value));
            }
        }
        Ok(())
    }

    fn default(&mut self, property: &Property, depth: usize) -> Result<Option<Node<'a>>> {
        let (Some(shape), Some(holder)) = (property.shape, property.default) else { return Ok(None) };
        let Some(value) = self.schema.shapes[holder].default.as_ref().filter(|_| !self.open.contains(&holder)) else {
            return Ok(None);
        };
        let mut value = Node::from(value);
        let max_depth = self.schema.max_depth(self.limits.depth);
        if value.is_deeper_than(max_depth.saturating_sub(depth)) {
            return Err(Error::limit("With their defaults, the arguments nest too deeply", "limits.depth", max_depth));
        }
        if !self.schema.analyze_as(shape, &value, Purpose::Explain).fits() {
            return Ok(None);
        }
        self.bytes += property.key.len() + value.to_json().len();
        if self.bytes > self.limits.argument_bytes {
            let what = "The arguments' defaults are too large";
            return Err(Error::limit(what, "limits.argumentBytes", self.limits.argument_bytes));
        }
        if matches!(value, Node::Array(_) | Node::Object(_)) {
            let analysis = self.schema.analyze_as(shape, &value, Purpose::Complete);
            self.open.push(holder);
            self.visit(&mut value, &Level::new([&analysis], Guesses::Ignore), depth + 1)?;
            self.open.pop();
        }
        Ok(Some(value))
    }
}
