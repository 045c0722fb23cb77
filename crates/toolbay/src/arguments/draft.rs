//! Parsed arguments, while they are being repaired.

use super::{
    Arguments, Rules, precheck,
    repair::{self, Scope},
    text, too_deep,
};
use crate::{
    Error, Repair, Result, Text,
    json::Node,
    markup,
    schema::{Schema, Validator, analyzer::Purpose},
};

/// How many wrappers are taken off.
const MAX_WRAPPERS: usize = 3;

/// How much of the arguments is open to repair.
#[derive(Clone, Copy)]
pub(super) enum Extent<'a> {
    Everywhere,
    /// All but what a library's preprocess may accept as it is.
    OutsidePreprocess,
    Rejected(&'a Scope),
}

/// The arguments as a tree, which has always passed the precheck.
pub(super) struct Draft<'a> {
    pub node: Node<'a>,
    /// The text that the tree was read from, for as long as it is that tree's JSON.
    source: Option<&'a Text>,
    repairs: Vec<Repair>,
    /// Whether JavaScript would round one of its numbers.
    pub would_round: bool,
}

pub(super) fn check_size(raw: &str, rules: &Rules<'_>) -> Result<()> {
    if raw.len() > rules.limits.argument_bytes {
        let what = format!("The arguments are {} bytes", raw.len());
        return Err(Error::limit(what, "limits.argumentBytes", rules.limits.argument_bytes));
    }
    Ok(())
}

impl<'a> Draft<'a> {
    /// Reads what the model wrote.
    pub fn read(schema: &Schema, raw: &'a Text, rules: &Rules<'_>) -> Result<Self> {
        check_size(raw, rules)?;
        let unmarked = raw.strip_prefix('\u{feff}');
        let mut repairs = Vec::new();
        let node = text::read(unmarked.unwrap_or(raw), schema, rules, &mut repairs)?;
        let source = (unmarked.is_none() && repairs.is_empty()).then_some(raw);
        let mut draft = Self { node, source, repairs, would_round: false };
        draft.precheck()?;
        if rules.repair {
            draft.unwrap(schema, rules)?;
        }
        if let Some(decoder) = rules.decoder {
            let mut decoded = draft.node.clone();
            decoder.decode(&mut decoded)?;
            let max_depth = schema.max_depth(rules.limits.depth);
            if decoded.is_deeper_than(max_depth) {
                return Err(too_deep(max_depth));
            }
            if decoded != draft.node {
                draft.replace(decoded);
                draft.precheck()?;
            }
        }
        schema.limit_backtracking(&draft.node)?;
        Ok(draft)
    }

    /// Parses again what [`Draft::finish`] gave.
    pub fn resume(schema: &Schema, json: &'a Text, repairs: Vec<Repair>, rules: &Rules<'_>) -> Result<Self> {
        let node = text::read(json, schema, &Rules { repair: false, ..*rules }, &mut Vec::new())?;
        Ok(Self { node, source: Some(json), repairs, would_round: false })
    }

    fn unwrap(&mut self, schema: &Schema, rules: &Rules<'_>) -> Result<()> {
        let is_alias = |key: &str| rules.decoder.is_some_and(|decoder| decoder.is_alias(key));
        for _ in 0..MAX_WRAPPERS {
            let max_depth = schema.max_depth(rules.limits.depth);
            let Some(inner) = schema.unwrapped(&self.node, rules.tool, is_alias, max_depth)? else { break };
            self.repairs.push(Repair { path: String::new(), kind: "wrapper".into() });
            self.replace(inner);
            self.precheck()?;
        }
        Ok(())
    }

    fn precheck(&mut self) -> Result<()> {
        let prechecked = precheck::precheck(&mut self.node)?;
        self.would_round = prechecked.would_round;
        // Some parsers refuse a repeated key, however harmless.
        self.source = self.source.filter(|_| !prechecked.dropped_repeats);
        Ok(())
    }

    pub fn replace(&mut self, node: Node<'a>) {
        self.node = node;
        self.source = None;
    }

    /// Makes the repairs that are unambiguous. Returns whether there were any.
    pub fn repair(&mut self, schema: &Schema, rules: &Rules<'_>, extent: Extent<'_>) -> Result<bool> {
        let max_depth = schema.max_depth(rules.limits.depth);
        let spares_preprocessed = matches!(extent, Extent::OutsidePreprocess);
        let analysis = schema.analyze(&self.node, Purpose::Repair { max_depth, spares_preprocessed });
        let scope = if let Extent::Rejected(scope) = extent { Some(scope) } else { None };
        if !repair::apply(&mut self.node, &analysis, scope, &mut self.repairs) {
            return Ok(false);
        }
        // An item that has become an array lies one level deeper.
        if self.node.is_deeper_than(max_depth) {
            return Err(too_deep(max_depth));
        }
        self.source = None;
        self.precheck().map(|()| true)
    }

    /// Makes the repairs that leave fewer keys undeclared, as an analysis for `purpose` finds them. Returns whether
    /// there were any.
    pub fn repair_keys(&mut self, schema: &Schema, rules: &Rules<'_>, purpose: Purpose) -> Result<bool> {
        // A repair may make the value fit a branch of a union that declares them.
        let extent =
            if schema.validator() == Validator::Library { Extent::OutsidePreprocess } else { Extent::Everywhere };
        let has_converted = self.repair(schema, rules, extent)?;
        let analysis = schema.analyze(&self.node, purpose);
        if !repair::apply_to_keys(&mut self.node, schema, &analysis, &mut self.repairs) {
            return Ok(has_converted);
        }
        self.source = None;
        // A value whose key has lost its markup meets its patterns only now.
        schema.limit_backtracking(&self.node)?;
        self.precheck().map(|()| true)
    }

    pub fn has_markup_in_key(&self) -> bool {
        fn visit(node: &Node<'_>) -> bool {
            match node {
                Node::Array(items) => items.iter().any(visit),
                Node::Object(members) => members.iter().any(|(key, value)| markup::is_in_key(key) || visit(value)),
                _ => false,
            }
        }
        visit(&self.node)
    }

    pub fn refuse_rounding(&self, rules: &Rules<'_>) -> Result<()> {
        if self.would_round {
            rules.refuse_any(precheck::rounded_numbers(&self.node, crate::json::number::is_rounded), &self.node)
        } else {
            Ok(())
        }
    }

    pub fn finish(self) -> Arguments {
        let json = self.source.map_or_else(|| self.node.to_json().into(), Text::clone);
        Arguments { json, repairs: self.repairs, undeclared: Vec::new() }
    }
}
