//! Turns an analysis into issues for the model.

use std::collections::HashMap;

use super::{
    Issue, Schema, Segment,
    analysis::{Analysis, Guesses, Level, Note, Problem},
    declared::{DeclaredKeys, meant_by},
    findings::{Finding, Findings},
    issue::{MAX_ISSUES, Place, write_path},
    misplaced::KeyPaths,
    shape::{ObjectShape, Property, Shapes, Union},
    types::Types,
    wording::{explain_unknown, quote, show},
    wrapper::{is_wrapper_key, may_hold_arguments},
};
use crate::{
    json::{Member, Node},
    markup,
};

/// How many of the undeclared keys that a server's tool gets are named.
const MAX_PASSED: usize = 20;
/// How many of those that a preprocess is given are noted. The library is run once more for each.
const MAX_PREPROCESSED: usize = 8;

/// The undeclared keys in a tool's arguments.
#[derive(Default)]
pub(crate) struct UndeclaredKeys {
    pub refused: Findings,
    /// The paths of the first that a server's tool is passed anyway.
    pub passed: Vec<String>,
    /// The first few that a preprocess is given, one of each name, as they would be refused.
    pub preprocessed: Vec<Issue>,
}

impl Schema {
    /// What is wrong, by an analysis. A misspelt key is one issue, not an unknown key and a missing one.
    pub(crate) fn findings(&self, node: &Node<'_>, analysis: &Analysis<'_>, wanted: Wanted) -> Findings {
        Collector::run(self, node, analysis, wanted).refused
    }

    pub(crate) fn undeclared_keys(&self, node: &Node<'_>, analysis: &Analysis<'_>) -> UndeclaredKeys {
        if analysis.undeclared == 0 {
            UndeclaredKeys::default()
        } else {
            Collector::run(self, node, analysis, Wanted::UndeclaredKeys)
        }
    }
}

/// What to report. An undeclared key is a fault only in a tool's arguments.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wanted {
    Faults,
    UndeclaredKeys,
    Both,
}

struct Collector<'n, 's> {
    schema: &'s Schema,
    root: &'n Node<'n>,
    wanted: Wanted,
    path: Vec<Place<'n>>,
    /// The failed unions around this place: how long the path to each is, and its closest branch.
    unions: Vec<(usize, Option<(&'s Union, usize)>)>,
    /// Whether the app's code rewrites this place before the schema applies.
    is_preprocessed: bool,
    /// For undeclared keys, the paths at which they are declared and absent.
    vacancies: HashMap<&'n str, Vec<&'s [Segment]>>,
    findings: Findings,
    passed: Vec<String>,
    preprocessed: Vec<Issue>,
}

impl<'n, 's> Collector<'n, 's> {
    fn run(schema: &'s Schema, root: &'n Node<'n>, analysis: &Analysis<'s>, wanted: Wanted) -> UndeclaredKeys {
        let mut collector = Self {
            schema,
            root,
            wanted,
            path: Vec::new(),
            unions: Vec::new(),
            is_preprocessed: false,
            vacancies: HashMap::new(),
            findings: Findings::default(),
            passed: Vec::new(),
            preprocessed: Vec::new(),
        };
        collector.visit(root, &Level::new([analysis], Guesses::Follow), false);
        collector.findings.is_cut_short = analysis.is_cut_short();
        UndeclaredKeys { refused: collector.findings, passed: collector.passed, preprocessed: collector.preprocessed }
    }

    fn visit(&mut self, node: &'n Node<'n>, level: &Level<'_, 's>, is_optional: bool) {
        let (outer_unions, was_preprocessed) = (self.unions.len(), self.is_preprocessed);
        self.is_preprocessed |= level.is_preprocessed();
        for note in &level.notes {
            if let Note::Closest(_, branch) = note {
                self.unions.push((self.path.len(), *branch));
            }
        }
        let keys = DeclaredKeys::of(level);
        self.visit_here(node, level, &keys, is_optional);
        for (position, inner) in level.children(Guesses::Follow) {
            let Some((place, child)) = Place::inside(node, position) else { continue };
            let is_optional = matches!(place, Place::Key(key) if is_optional_in(&keys.objects, key));
            self.path.push(place);
            self.visit(child, &inner, is_optional);
            self.path.pop();
        }
        self.unions.truncate(outer_unions);
        self.is_preprocessed = was_preprocessed;
    }

    #[inline(never)]
    fn visit_here(&mut self, node: &'n Node<'n>, level: &Level<'_, 's>, keys: &DeclaredKeys<'s>, is_optional: bool) {
        let told = self.visit_keys(node.as_object().unwrap_or_default(), keys);
        if self.wanted == Wanted::UndeclaredKeys || self.is_preprocessed {
            return;
        }
        let shapes = &self.schema.shapes;
        for note in &level.notes {
            match note {
                Note::Omitted(count) => self.findings.count_omitted(*count),
                Note::Fault(Problem::Missing(property))
                    if told.iter().any(|(_, meant)| *meant == Some(&property.key)) => {}
                Note::Fault(Problem::Unknown(position, _)) if told.iter().any(|(key, _)| key == position) => {}
                Note::Fault(problem) => self.report(|| {
                    let (key, message) = explain(shapes, *problem, node);
                    // An empty value is mostly a model's way to say that it has none.
                    let is_blank = node.is_null() || node.as_str().is_some_and(|text| text.trim_ascii().is_empty());
                    (key, if is_optional && is_blank { message + "; it can be left out" } else { message })
                }),
                _ => {}
            }
        }
    }

    /// Reports the keys that no subschema allows. Returns those that got advice, and what each misspelt one meant.
    fn visit_keys(&mut self, members: &'n [Member<'n>], keys: &DeclaredKeys<'s>) -> Vec<(usize, Option<&'s String>)> {
        let is_closed = !self.is_preprocessed
            && match self.wanted {
                Wanted::Faults => keys.is_sealed,
                Wanted::UndeclaredKeys => keys.is_closed,
                // `additionalProperties: false` has faults of its own.
                Wanted::Both => keys.is_closed && !keys.is_forbidden,
            };
        let advises_forbidden = self.wanted == Wanted::Both && keys.is_forbidden && !self.is_preprocessed;
        let may_pass = self.schema.passes_undeclared && !keys.is_forbidden && !keys.is_sealed;
        let (mut told, mut absent) = (Vec::new(), None);
        for (position, (key, value)) in keys.undeclared(members) {
            let absent = absent.get_or_insert_with(|| keys.absent(members));
            if let Some(meant) = meant_by(key, absent) {
                self.report(|| (Some(key), format!("unknown key; did you mean {}?", quote(&meant.key, 128))));
                told.extend((told.len() < MAX_ISSUES).then_some((position, Some(&meant.key))));
            } else if (is_closed || (advises_forbidden && told.len() < MAX_ISSUES))
                && let Some(misplacement) = self.misplacement(key, value, keys, absent)
            {
                self.report(|| (Some(key), explain_unknown(&keys.objects) + &misplacement.advice()));
                told.extend((!is_closed).then_some((position, None)));
            } else if is_closed && may_pass && !markup::is_in_key(key) {
                self.pass(key);
            } else if is_closed {
                self.report(|| (Some(key), explain_unknown(&keys.objects)));
            } else if self.is_preprocessed && keys.is_closed && !value.is_null() {
                self.note_preprocessed(key, keys);
            }
        }
        told
    }

    fn note_preprocessed(&mut self, key: &'n str, keys: &DeclaredKeys<'s>) {
        let is_noted = |issue: &Issue| issue.path.last().is_some_and(|last| last.as_key() == key);
        let takes_none = keys.objects.iter().all(|object| object.properties.is_empty());
        if self.preprocessed.len() < MAX_PREPROCESSED && !takes_none && !self.preprocessed.iter().any(is_noted) {
            let path = self.path.iter().copied().chain([Place::Key(key)]);
            self.preprocessed.push(Issue::new(path, explain_unknown(&keys.objects)));
        }
    }

    fn pass(&mut self, key: &'n str) {
        if self.passed.len() < MAX_PASSED {
            self.path.push(Place::Key(key));
            self.passed.push(write_path(self.path.iter().copied()));
            self.path.pop();
        }
    }

    /// How an undeclared key is at the wrong depth, if it is. `absent` is what its object lacks.
    fn misplacement(
        &mut self,
        key: &'n str,
        value: &Node<'_>,
        keys: &DeclaredKeys<'s>,
        absent: &[&Property],
    ) -> Option<Misplacement<'s>> {
        let is_absent = |(key, _): &Member<'_>| absent.iter().any(|property| property.key == *key);
        if value.as_object().is_some_and(|inner| !inner.is_empty() && inner.iter().all(is_absent)) {
            return Some(Misplacement::Wrapper);
        }
        let property = |key: &str| keys.objects.iter().find_map(|object| object.property(key));
        if is_wrapper_key(key) && may_hold_arguments(value, &|key| property(key).is_some()) {
            return Some(Misplacement::Wrapper);
        }
        let outer = key.split_once('.').and_then(|(outer, _)| property(outer)?.shape);
        if outer.is_some_and(|id| self.schema.shapes[id].takes.intersects(Types::OBJECT)) {
            return Some(Misplacement::Dotted);
        }
        if !self.vacancies.contains_key(key) {
            let paths = self.schema.key_paths.get_or_init(|| KeyPaths::new(&self.schema.shapes));
            self.vacancies.insert(key, paths.vacant(key, self.root)?);
        }
        let elsewhere = self.vacancies.get(key)?.iter().find(|path| path.len() != self.path.len() + 1);
        elsewhere.map(|path| Misplacement::BelongsAt(path))
    }

    /// Adds a finding for this place, or for a key in it.
    fn report<'k>(&mut self, describe: impl FnOnce() -> (Option<&'k str>, String)) {
        self.findings.add(self.path.iter().copied(), || {
            let (key, mut message) = describe();
            let closest = self.unions.iter().rev().find_map(|(_, branch)| *branch);
            if let Some(name) = closest.and_then(|(union, branch)| self.schema.shapes.branch_name(union, branch)) {
                message += &format!(" (closest option: {name})");
            }
            let issue = Issue::new(self.path.iter().copied().chain(key.map(Place::Key)), message);
            Finding { issue, unions: self.unions.iter().map(|(length, _)| *length).collect() }
        });
    }
}

enum Misplacement<'s> {
    BelongsAt(&'s [Segment]),
    /// The key holds an object whose keys belong in its place.
    Wrapper,
    /// The key is a path, such as `filter.text`.
    Dotted,
}

impl Misplacement<'_> {
    fn advice(self) -> String {
        match self {
            Self::BelongsAt(path) => format!("; it belongs at {}", write_path(path.iter().map(Segment::as_place))),
            Self::Wrapper => "; the keys in it belong one level up".to_owned(),
            Self::Dotted => "; write a path as nested objects".to_owned(),
        }
    }
}

fn is_optional_in(objects: &[&ObjectShape], key: &str) -> bool {
    let mut properties = objects.iter().filter_map(|object| object.property(key)).peekable();
    properties.peek().is_some() && properties.all(|property| !property.is_required)
}

/// The message for a problem with `node`, and the key in it that the problem is about.
fn explain<'a>(shapes: &Shapes, problem: Problem<'a>, node: &'a Node<'a>) -> (Option<&'a str>, String) {
    let key_at =
        |position| node.as_object().and_then(|members| members.get(position)).map(|(key, _): &Member<'_>| &**key);
    let missing = |expected: String| format!("missing; expected {expected}");
    match problem {
        Problem::Mismatch(id) => (None, format!("expected {}, got {}", shapes.expected(id), show(node))),
        Problem::Bound(bound) => (None, bound.explain(node)),
        Problem::Missing(property) => {
            let shape = property.shape.filter(|id| shapes[*id].takes != Types::ALL);
            (
                Some(&property.key),
                shape.map_or_else(|| "missing; it is required".to_owned(), |id| missing(shapes.expected(id))),
            )
        }
        Problem::MissingDependency((key, dependency)) => {
            (Some(dependency), format!("missing; it is required with {}", quote(key, 60)))
        }
        Problem::Unknown(position, object) => (key_at(position), explain_unknown(&[object])),
        Problem::BadKey(position, names) => {
            let key = Node::String(key_at(position).unwrap_or_default().into());
            (key_at(position), format!("bad key; {}", shapes.explain_mismatch(names, &key)))
        }
        Problem::Tag(tag) => match node.get(&tag.key) {
            Some(value) => (Some(&tag.key), format!("expected {}, got {}", shapes.expected_tag(tag), show(value))),
            None => (Some(&tag.key), missing(shapes.expected_tag(tag))),
        },
        Problem::Overlap => (None, format!("expected exactly one option to fit, got {} that fits several", show(node))),
        Problem::Excluded(id) => (None, shapes.exclusion(id, node)),
        Problem::Contains(contains, found) => (None, contains.explain(found)),
        Problem::TooLong(places) => {
            (None, format!("expected at most {places} items, got {}", node.as_array().map_or(0, <[_]>::len)))
        }
    }
}
