//! From a reading to the issues that a model is told.

use super::{
    Issue, Schema,
    findings::{Finding, Findings},
    issue::{MAX_ISSUES, Place},
    reading::{Guesses, Level, Note, Problem, Reading},
    shape::{ObjectShape, Others, Property, Shapes, Union},
    spelling::Spelling,
    types::Types,
    wording::{quote, show},
};
use crate::json::{Member, Node};

impl Schema {
    /// Every fault in a reading. A misspelt key is told as such, not as one key unknown and another missing.
    pub(crate) fn findings(&self, node: &Node<'_>, reading: &Reading<'_>) -> Findings {
        Collector::run(&self.shapes, node, reading, Wanted::Faults)
    }

    /// The undeclared keys that are near misses of absent declared ones.
    pub(crate) fn misspellings(&self, node: &Node<'_>, reading: &Reading<'_>) -> Findings {
        if reading.strays == 0 {
            Findings::default()
        } else {
            Collector::run(&self.shapes, node, reading, Wanted::Misspellings)
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    Faults,
    Misspellings,
}

struct Collector<'n, 's> {
    shapes: &'s Shapes,
    wanted: Wanted,
    path: Vec<Place<'n>>,
    /// The failed unions around this place: how long the path to each is, and its closest branch.
    unions: Vec<(usize, Option<(&'s Union, usize)>)>,
    findings: Findings,
}

impl<'n, 's> Collector<'n, 's> {
    fn run(shapes: &'s Shapes, node: &'n Node<'n>, reading: &Reading<'s>, wanted: Wanted) -> Findings {
        let mut collector =
            Self { shapes, wanted, path: Vec::new(), unions: Vec::new(), findings: Findings::default() };
        collector.visit(node, &Level::new([reading], Guesses::Follow), false);
        collector.findings
    }

    fn visit(&mut self, node: &'n Node<'n>, level: &Level<'_, 's>, is_optional: bool) {
        let outer_unions = self.unions.len();
        let mut objects = Vec::new();
        for note in &level.notes {
            match note {
                Note::Closest(_, branch) => self.unions.push((self.path.len(), *branch)),
                Note::Keys(object) => objects.push(*object),
                _ => {}
            }
        }
        self.visit_here(node, level, &objects, is_optional);
        for (position, inner) in level.children(Guesses::Follow) {
            let Some((place, child)) = Place::inside(node, position) else { continue };
            let is_optional = matches!(place, Place::Key(key) if is_optional_in(&objects, key));
            self.path.push(place);
            self.visit(child, &inner, is_optional);
            self.path.pop();
        }
        self.unions.truncate(outer_unions);
    }

    #[inline(never)]
    fn visit_here(
        &mut self,
        node: &'n Node<'n>,
        level: &Level<'_, 's>,
        objects: &[&'s ObjectShape],
        is_optional: bool,
    ) {
        let slips = self.visit_keys(node.as_object().unwrap_or_default(), objects);
        if self.wanted == Wanted::Misspellings {
            return;
        }
        let shapes = self.shapes;
        for note in &level.notes {
            match note {
                Note::Omitted(count) => self.findings.count_omitted(*count),
                Note::Fault(Problem::Missing(property)) if slips.iter().any(|(_, meant)| meant.key == property.key) => {
                }
                Note::Fault(Problem::Unknown(position, _)) if slips.iter().any(|(slip, _)| slip == position) => {}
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

    /// Reports the keys that none of `objects` provides for. Returns those that are misspelt, and what each meant.
    fn visit_keys(&mut self, members: &'n [Member<'n>], objects: &[&'s ObjectShape]) -> Vec<(usize, &'s Property)> {
        let mut slips = Vec::new();
        if objects.is_empty() || objects.iter().any(|object| matches!(object.others, Others::Allowed(_))) {
            return slips;
        }
        let is_declared = |key: &str| {
            let declares = |object: &&ObjectShape| {
                object.property(key).is_some() || object.patterns.iter().any(|(pattern, _)| pattern.allows(key))
            };
            objects.iter().any(declares)
        };
        let is_sealed =
            self.wanted == Wanted::Faults && objects.iter().any(|object| object.others == Others::Unevaluated);
        let mut absent: Option<Vec<(&Property, Spelling)>> = None;
        for (position, (key, _)) in members.iter().enumerate().filter(|(_, (key, _))| !is_declared(key)) {
            let absent = absent.get_or_insert_with(|| {
                let properties = objects.iter().flat_map(|object| object.absent(members));
                properties.filter_map(|property| Some((property, Spelling::new(&property.key)?))).collect()
            });
            let nearest = Spelling::new(key).and_then(|written| {
                let near = absent.iter().filter_map(|(property, meant)| Some((written.slip_for(meant)?, *property)));
                near.min_by_key(|(slip, _)| *slip)
            });
            if let Some((_, meant)) = nearest {
                self.report(|| (Some(key), format!("unknown key; did you mean {}?", quote(&meant.key, 128))));
                slips.extend((slips.len() < MAX_ISSUES).then_some((position, meant)));
            } else if is_sealed {
                self.report(|| (Some(key), "unknown key".to_owned()));
            }
        }
        slips
    }

    /// Adds a finding for this place, or for a key in it.
    fn report<'k>(&mut self, describe: impl FnOnce() -> (Option<&'k str>, String)) {
        self.findings.add(self.path.iter().copied(), || {
            let (key, mut message) = describe();
            let closest = self.unions.iter().rev().find_map(|(_, branch)| *branch);
            if let Some(name) = closest.and_then(|(union, branch)| self.shapes.branch_name(union, branch)) {
                message += &format!(" (closest option: {name})");
            }
            let issue = Issue::new(self.path.iter().copied().chain(key.map(Place::Key)), message);
            Finding { issue, unions: self.unions.iter().map(|(length, _)| *length).collect() }
        });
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
        Problem::Unaccompanied((key, companion)) => {
            (Some(companion), format!("missing; it is required with {}", quote(key, 60)))
        }
        Problem::Unknown(position, object) => (key_at(position), object.explain_unknown()),
        Problem::BadKey(position, names) => {
            let key = Node::String(key_at(position).unwrap_or_default().into());
            (key_at(position), format!("bad key; {}", shapes.objection(names, &key)))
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
