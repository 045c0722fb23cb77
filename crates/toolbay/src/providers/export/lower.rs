//! Builds a schema anew from the keywords that a provider knows, and with it the shape by which calls are decoded.

use std::{
    collections::{HashMap, HashSet},
    mem,
};

use serde_json::{Value, json};

use super::{
    Grammar, Keywords,
    changes::{Log, Refusal, Step},
    graph::{self, Edge},
    keywords::{constrains, is_nothing, list},
    merge::{Merged, is_composite, merge},
    root::{NOTHING_FITS, Root},
    source::{MAX_DEPTH, ROOT, Source, too_deep},
};
use crate::providers::{
    decode::Decoder,
    shape::{Shape, Types},
};

/// The number of the top of the schema, where that is not a definition that can be referred to.
const TOP: usize = usize::MAX;

/// A schema as it is sent, and its shape.
pub(super) struct Piece {
    pub sent: Keywords,
    pub shape: Shape,
}

/// `None` where no value can fit.
pub(super) type Lowered = Result<Option<Piece>, Refusal>;

/// The schema as it is sent, its `$defs`, and its decoder if it needs one.
type Document = (Value, Keywords, Option<Decoder>);

/// Where a schema stands within its definition.
#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    pub depth: usize,
    pub in_property: bool,
    pub in_optional: bool,
}

pub(super) struct Lowering<'a> {
    pub source: &'a mut Source,
    pub grammar: Grammar,
    pub aliases: &'a HashMap<String, String>,
    pub log: Log,
    /// Whether calls will differ from what the tool declared.
    pub needs_decoding: bool,
    /// Whether a record went as a list.
    pub has_pair_list: bool,
    /// Set by a reference that closes a forbidden cycle, for the property around it to make itself optional.
    pub closes_cycle: bool,
    root: &'a Root,
    current: usize,
    used: Vec<usize>,
    seen: HashSet<usize>,
    /// The references that the grammar allows no cycle of, and those among them that were found to close one.
    edges: Vec<Edge>,
    cuts: &'a HashSet<Edge>,
    /// The composite schemas that are being merged, as text, and the definitions made for those that hold themselves.
    merging: HashSet<String>,
    hoisted: &'a mut HashMap<String, usize>,
    /// The path of a union that takes both objects and arrays.
    mixed_union: Option<String>,
}

impl Lowering<'_> {
    pub fn run(
        source: &mut Source,
        root: &Root,
        grammar: Grammar,
        aliases: &HashMap<String, String>,
        log: &mut Log,
    ) -> Result<Document, Refusal> {
        let (mut cuts, mut hoisted) = (HashSet::new(), HashMap::new());
        // Cycles are known only after a pass. Each further pass cuts more of them, and all draw on the source's fuel.
        loop {
            let mut pass = Lowering {
                source,
                grammar,
                aliases,
                log: Log::default(),
                needs_decoding: false,
                has_pair_list: false,
                closes_cycle: false,
                root,
                current: if root.is_original { ROOT } else { TOP },
                used: Vec::new(),
                seen: HashSet::new(),
                edges: Vec::new(),
                cuts: &cuts,
                merging: HashSet::new(),
                hoisted: &mut hoisted,
                mixed_union: None,
            };
            let document = pass.document()?;
            let closing = graph::search(&pass.edges).closing;
            let Some((from, _)) = closing.first() else {
                log.changes.extend(pass.log.changes);
                return Ok(document);
            };
            if grammar.is_strict() {
                pass.source.begin(*from, &mut pass.log);
                return Err(pass.log.refusal("Strict mode takes no recursive schema."));
            }
            cuts.extend(closing);
        }
    }

    fn document(&mut self) -> Result<Document, Refusal> {
        let top = self.lower(&self.root.schema, Place::default())?.ok_or_else(|| self.log.refusal(NOTHING_FITS))?;
        let mut shapes = HashMap::from([(self.current, top.shape)]);
        let entry = Shape::Ref(self.current);
        let mut definitions = Keywords::new();
        while let Some(&number) = self.used.get(definitions.len()) {
            self.current = number;
            self.source.begin(number, &mut self.log);
            let schema = self.source.schema(number);
            let piece = self.lower(&schema, Place::default())?.ok_or_else(|| self.log.refusal(NOTHING_FITS))?;
            definitions.insert(self.source.name(number).to_owned(), piece.sent.into());
            shapes.insert(number, piece.shape);
        }
        if let Some(path) = self.mixed_union.take().filter(|_| self.has_pair_list) {
            let reason = "A record is sent as a list in strict mode, and here it couldn't be told from an array.";
            return Err(Refusal { path, ..self.log.refusal(reason) });
        }
        let decoder = self.needs_decoding.then_some(Decoder { wrapper: None, root: entry, definitions: shapes });
        Ok((top.sent.into(), definitions, decoder))
    }

    /// Lowers a schema that lies one step further down.
    pub fn child(&mut self, step: Step<'_>, schema: &Value, place: Place) -> Lowered {
        let before = self.log.enter(step);
        let piece = self.lower(schema, Place { depth: place.depth + 1, ..place })?;
        self.log.leave(before);
        Ok(piece)
    }

    fn lower(&mut self, schema: &Value, place: Place) -> Lowered {
        if place.depth > MAX_DEPTH {
            return Err(too_deep(&self.log));
        }
        match schema.as_object() {
            _ if is_nothing(schema) => Ok(None),
            Some(keywords) if is_composite(keywords) => self.composite(schema, keywords, place),
            Some(keywords) => self.simple(keywords, place),
            None => self.simple(&Keywords::new(), place),
        }
    }

    fn simple(&mut self, keywords: &Keywords, place: Place) -> Lowered {
        if let Some(number) = self.source.target(keywords) {
            return self.reference(number, keywords, place);
        }
        match ["anyOf", "oneOf"].into_iter().find(|keyword| keywords.contains_key(*keyword)) {
            Some(keyword) => self.union(keyword, list(keywords, keyword), keywords, place),
            None => self.typed(keywords, place),
        }
    }

    fn composite(&mut self, schema: &Value, keywords: &Keywords, place: Place) -> Lowered {
        // Draft-07 has no other way to describe a reference.
        if let [Value::Object(only)] = list(keywords, "allOf")
            && let Some(number) = self.source.target(only).filter(|_| only.len() == 1)
            && keywords.keys().filter(|keyword| constrains(keyword)).count() == 1
        {
            self.log.reshaped("The allOf around a single $ref is left out.");
            return self.reference(number, keywords, place);
        }
        let Some(merged) = merge(schema, self.source, &mut self.log)? else { return Ok(None) };
        self.log.reshaped("The parts of the schema are merged into one.");
        if !merged.has_inlined {
            return self.merged(merged, place);
        }
        // A schema that comes up again inside itself would be copied in for ever, so it becomes a definition.
        let text = schema.to_string();
        if self.merging.contains(&text) && !self.hoisted.contains_key(&text) {
            self.hoisted.insert(text.clone(), self.source.define("merged", schema.clone()));
        }
        if let Some(&number) = self.hoisted.get(&text).filter(|_| place.depth > 0) {
            return self.reference(number, &Keywords::new(), place);
        }
        self.merging.insert(text.clone());
        let piece = self.merged(merged, place);
        self.merging.remove(&text);
        piece
    }

    /// What stands beside a union goes into each of its branches.
    pub fn merged(&mut self, merged: Merged, place: Place) -> Lowered {
        let mut unions = merged.unions.into_iter();
        let Some(branches) = unions.next() else { return self.typed(&merged.keywords, place) };
        let (mut shared, notes): (Keywords, Keywords) =
            merged.keywords.into_iter().partition(|(keyword, _)| constrains(keyword));
        let other_unions: Vec<Value> = unions.map(|branches| json!({ "anyOf": branches })).collect();
        shared.extend((!other_unions.is_empty()).then(|| ("allOf".to_owned(), other_unions.into())));
        if shared.is_empty() {
            return self.union("anyOf", &branches, &notes, place);
        }
        let shared = Value::from(shared);
        let mut whole = Vec::new();
        for branch in branches {
            self.source.spend(&shared, &self.log)?;
            whole.push(json!({ "allOf": [shared, branch] }));
        }
        self.union("anyOf", &whole, &notes, place)
    }

    fn reference(&mut self, number: usize, beside: &Keywords, place: Place) -> Lowered {
        if is_nothing(&self.source.schema(number)) {
            return Ok(None);
        }
        let edge = (self.current, number);
        let is_restricted =
            self.grammar == Grammar::AnthropicStrict || (self.grammar == Grammar::Gemini && !place.in_optional);
        let mut sent = Keywords::from_iter([("$ref".to_owned(), self.root.pointer(self.source, number).into())]);
        match (is_restricted, self.cuts.contains(&edge)) {
            (false, _) => {}
            (true, false) => self.edges.push(edge),
            (true, true) if place.in_property => self.closes_cycle = true,
            (true, true) => {
                self.log.lost("A cycle must pass through an optional property, so any value is allowed here.");
                let note = format!("Has the shape of {}.", self.root.pointer(self.source, number));
                sent = Keywords::from_iter([("description".to_owned(), note.into())]);
            }
        }
        self.used.extend((!self.root.is(number) && self.seen.insert(number)).then_some(number));
        let notes = self.notes(beside);
        if !notes.is_empty() && self.grammar.needs_bare_refs() && sent.contains_key("$ref") {
            self.log.reshaped("The $ref is put in an anyOf, as it may have nothing beside it.");
            sent = Keywords::from_iter([("anyOf".to_owned(), json!([sent]))]);
        }
        sent.extend(notes);
        Ok(Some(Piece { sent, shape: Shape::Ref(number) }))
    }

    fn union(&mut self, keyword: &str, branches: &[Value], beside: &Keywords, place: Place) -> Lowered {
        let (mut sent_branches, mut shapes, mut types) = (Vec::new(), Vec::new(), Types::NONE);
        for branch in branches {
            if let Some(piece) = self.child(Step::Same, branch, place)? {
                types |= self.source.types(branch);
                sent_branches.push(Value::from(piece.sent));
                shapes.push(piece.shape);
            }
        }
        if shapes.is_empty() {
            return Ok(None);
        }
        if types.contains(Types::OBJECT | Types::ARRAY) {
            self.mixed_union.get_or_insert_with(|| self.log.path.clone());
        }
        let sent_as = if self.grammar.is_strict() { "anyOf" } else { keyword };
        if sent_as != keyword {
            self.log.reshaped("oneOf is sent as anyOf.");
        }
        let mut sent = self.notes(beside);
        sent.insert(sent_as.to_owned(), sent_branches.into());
        Ok(Some(Piece { sent, shape: Shape::Union(shapes) }))
    }

    /// The annotations of a reference or a union.
    fn notes(&mut self, keywords: &Keywords) -> Keywords {
        self.keep_supported(keywords.iter().filter(|(keyword, _)| !constrains(keyword)))
    }

    /// Runs `lower`, and says whether a reference in it closed a cycle that nothing further in has broken.
    pub fn watching_cycles(
        &mut self,
        lower: impl FnOnce(&mut Self) -> Lowered,
    ) -> Result<(Option<Piece>, bool), Refusal> {
        let outer = mem::take(&mut self.closes_cycle);
        let piece = lower(self)?;
        Ok((piece, mem::replace(&mut self.closes_cycle, outer)))
    }
}
