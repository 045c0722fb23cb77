//! Aliases for names that a provider would refuse.

use std::collections::{BTreeSet, HashMap, HashSet};

use sha2::{Digest, Sha256};

/// What a name may look like: ASCII letters, digits and some punctuation.
#[derive(Debug, Clone, Copy)]
pub(super) struct NameRule {
    pub length: usize,
    pub marks: &'static str,
    /// Whether it must start with a letter or `_`.
    pub letter_first: bool,
}

impl NameRule {
    pub fn allows(self, name: &str) -> bool {
        name.len() <= self.length && self.clean(name) == name
    }

    /// The name with `_` for each character that is not allowed. It may still be too long.
    pub fn clean(self, name: &str) -> String {
        let allowed = |c: char| c.is_ascii_alphanumeric() || self.marks.contains(c);
        let mut clean: String = name.chars().map(|c| if allowed(c) { c } else { '_' }).collect();
        if !clean.starts_with(|c: char| !self.letter_first || c.is_ascii_alphabetic() || c == '_') {
            clean.insert(0, '_');
        }
        clean
    }

    /// A distinct alias for each name that breaks the rule, whatever their order. A valid name is never taken.
    pub fn aliases<'a>(self, names: impl IntoIterator<Item = &'a str>) -> HashMap<String, String> {
        let (good, bad): (Vec<_>, Vec<_>) = names.into_iter().partition(|name| self.allows(name));
        let bad = BTreeSet::from_iter(bad);
        let mut claims: HashMap<String, usize> = HashMap::new();
        for name in &bad {
            *claims.entry(self.clean(name)).or_default() += 1;
        }
        let mut taken: HashSet<String> = good.into_iter().map(str::to_owned).collect();
        let choose = |name: &str| {
            let clean = self.clean(name);
            let uncontested = clean.len() <= self.length && claims.get(&clean) == Some(&1);
            let mut attempt = 0;
            let mut choice = if uncontested { clean.clone() } else { self.tagged(&clean, name, attempt) };
            while !taken.insert(choice.clone()) {
                choice = self.tagged(&clean, name, attempt);
                attempt += 1;
            }
            (name.to_owned(), choice)
        };
        bad.into_iter().map(choose).collect()
    }

    /// The clean name, ending in a hash of the original.
    fn tagged(self, clean: &str, original: &str, attempt: u32) -> String {
        let hash = Sha256::new().chain_update(original).chain_update(attempt.to_be_bytes()).finalize();
        let tag = format!("{hash:.8x}");
        format!("{clean:.room$}_{tag}", room = self.length - tag.len() - 1)
    }
}
