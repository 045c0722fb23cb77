//! What stands for media parts in a script's values. Parts of one type and size are numbered from the second on, as in
//! `js/values/placeholders.ts`: within one value, within a script, and within the script's result.

use std::{collections::HashMap, sync::LazyLock};

use regex::{Captures, Regex};

use crate::Media;

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\[[^\[\]]*, [0-9]+ bytes, attached(?: #[0-9]+)?\]").expect("it is a valid pattern"));

#[derive(Default)]
pub(super) struct Placeholders {
    /// In the order that they were added.
    pub parts: Vec<Media>,
    places: HashMap<String, usize>,
    of_part: HashMap<Media, String>,
    counts: HashMap<(String, usize), usize>,
}

impl Placeholders {
    /// Those of one value's parts.
    pub fn of(parts: &[Media]) -> Self {
        let mut placeholders = Self::default();
        parts.iter().for_each(|part| drop(placeholders.add(part)));
        placeholders
    }

    /// Adds the parts that a text names by the placeholders of `from`, and gives the text with its own for them.
    pub fn take_from(&mut self, from: &Self, text: &str) -> String {
        let replace = |found: &Captures<'_>| match from.places.get(&found[0]).map(|place| &from.parts[*place]) {
            Some(part) => self.of_part.get(part).cloned().unwrap_or_else(|| self.add(part)),
            None => found[0].to_owned(),
        };
        PLACEHOLDER.replace_all(text, replace).into_owned()
    }

    fn add(&mut self, part: &Media) -> String {
        let count = self.counts.entry((part.media_type.clone(), part.bytes.len())).or_default();
        *count += 1;
        let number = if *count > 1 { format!(" #{count}") } else { String::new() };
        let placeholder = format!("[{}, {} bytes, attached{number}]", part.media_type, part.bytes.len());
        self.places.insert(placeholder.clone(), self.parts.len());
        self.of_part.insert(part.clone(), placeholder.clone());
        self.parts.push(part.clone());
        placeholder
    }
}
