//! An inverted index of tools, ranked by BM25F: BM25 over several fields, each with a weight.

use std::{array, collections::HashMap, sync::Arc};

use serde_json::Value;

use super::terms::{Analyzer, TermId};
use crate::tools::Tool;

/// BM25's usual values, for how soon repeats of a term stop counting and how much a long field is discounted.
const K1: f32 = 1.2;
const B: f32 = 0.75;
/// A stop word only helps to order the tools that other words have matched, as in "turn on".
const STOP_WORD_WEIGHT: f32 = 0.1;

#[derive(Clone, Copy)]
enum Field {
    Name,
    Description,
    ParameterName,
    ParameterDescription,
    /// A value of an `enum`.
    Choice,
}

const FIELDS: usize = 5;
const WEIGHTS: [f32; FIELDS] = [2.0, 1.0, 1.0, 0.5, 1.0];

/// A tool's terms, with how often each is in each field.
pub(super) struct Document {
    counts: Box<[(TermId, [u8; FIELDS])]>,
    lengths: [f32; FIELDS],
}

impl Document {
    fn new(tool: &Tool, analyzer: &mut Analyzer) -> Self {
        let (mut counts, mut lengths) = (HashMap::<TermId, [u8; FIELDS]>::new(), [0.0; FIELDS]);
        let mut add = |field: Field, text: &str| {
            analyzer.terms(text, |term| {
                let count = &mut counts.entry(term.id).or_default()[field as usize];
                *count = count.saturating_add(1);
                lengths[field as usize] += 1.0;
            });
        };
        add(Field::Name, &tool.name);
        add(Field::Description, &tool.description);
        visit_texts(tool.offered_schema().document(), &mut add);
        Self { counts: counts.into_iter().collect(), lengths }
    }
}

/// Visits what a schema says in words, at any depth.
fn visit_texts(schema: &Value, visit: &mut impl FnMut(Field, &str)) {
    schema.as_array().into_iter().flatten().for_each(|item| visit_texts(item, visit));
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("description" | "title", Value::String(text)) => visit(Field::ParameterDescription, text),
            ("const", Value::String(text)) => visit(Field::Choice, text),
            ("enum", Value::Array(choices)) => {
                choices.iter().filter_map(Value::as_str).for_each(|text| visit(Field::Choice, text));
            }
            ("properties", Value::Object(properties)) => {
                for (name, property) in properties {
                    visit(Field::ParameterName, name);
                    visit_texts(property, visit);
                }
            }
            ("default" | "examples", _) => {}
            _ => visit_texts(value, visit),
        }
    }
}

/// A tool that has a term, and how well it matches that term, from 0 to 1.
struct Posting {
    place: u32,
    strength: f32,
}

/// The tools that were registered with one engine or view. It never changes.
pub(crate) struct Index {
    tools: Vec<Arc<Tool>>,
    postings: HashMap<TermId, Vec<Posting>>,
}

impl Index {
    pub(super) fn new(tools: Vec<Arc<Tool>>) -> Self {
        let mut analyzer = Analyzer::default();
        let documents: Vec<&Document> =
            tools.iter().map(|tool| tool.search.document.get_or_init(|| Document::new(tool, &mut analyzer))).collect();
        let mean_lengths: [f32; FIELDS] = array::from_fn(|field| {
            let lengths = documents.iter().map(|document| document.lengths[field]).filter(|length| *length > 0.0);
            (lengths.clone().sum::<f32>() / lengths.count().max(1) as f32).max(1.0)
        });

        let mut postings = HashMap::<TermId, Vec<Posting>>::new();
        for (place, document) in (0..).zip(documents) {
            let weights: [f32; FIELDS] =
                array::from_fn(|field| WEIGHTS[field] / (1.0 - B + B * document.lengths[field] / mean_lengths[field]));
            for (term, counts) in &document.counts {
                let frequency: f32 = counts.iter().zip(weights).map(|(count, weight)| f32::from(*count) * weight).sum();
                postings.entry(*term).or_default().push(Posting { place, strength: frequency / (frequency + K1) });
            }
        }
        Self { tools, postings }
    }

    pub(super) fn tools(&self) -> &[Arc<Tool>] {
        &self.tools
    }

    fn postings(&self, term: TermId) -> &[Posting] {
        self.postings.get(&term).map_or(&[], Vec::as_slice)
    }
}

/// A score for each tool of these indexes, in order. It is 0 for one that doesn't match.
pub(super) fn scores(indexes: &[Arc<Index>], query: &str) -> Vec<f32> {
    let mut terms = Vec::new();
    Analyzer::default().terms(query, |term| terms.push(term));
    // This puts the stop words last.
    terms.sort_unstable();
    terms.dedup();
    let has_other_words = terms.first().is_some_and(|term| !term.is_stop_word);

    let mut scores = vec![0.0; indexes.iter().map(|index| index.tools.len()).sum()];
    for term in terms {
        let matches = indexes.iter().map(|index| index.postings(term.id).len()).sum::<usize>() as f32;
        let rarity = ((scores.len() as f32 - matches + 0.5) / (matches + 0.5)).ln_1p();
        let only_orders = term.is_stop_word && has_other_words;
        let weight = if only_orders { rarity * STOP_WORD_WEIGHT } else { rarity };
        let mut first = 0;
        for index in indexes {
            for Posting { place, strength } in index.postings(term.id) {
                let score = &mut scores[first + *place as usize];
                if !only_orders || *score > 0.0 {
                    *score += weight * strength;
                }
            }
            first += index.tools.len();
        }
    }
    scores
}
