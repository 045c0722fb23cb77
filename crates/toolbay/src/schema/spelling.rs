//! Whether a key is a typo of another. A false positive refuses a good call, so the rules are stricter for short keys.

/// Longer keys are data, not names.
const MAX_BYTES: usize = 128;

/// How far one key is from another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Typo {
    /// Only case or separators differ: `userID` and `user_id` for `userId`.
    Style,
    /// One letter is added, dropped, changed or out of order.
    Letter,
}

/// A key without its case and separators.
pub(super) struct Spelling(Vec<char>);

impl Spelling {
    pub fn new(key: &str) -> Option<Self> {
        let letters = || key.chars().filter(|c| !matches!(c, '_' | '-' | ' ')).flat_map(char::to_lowercase).collect();
        (key.len() <= MAX_BYTES).then(|| Self(letters())).filter(|spelling| !spelling.0.is_empty())
    }

    pub fn typo_of(&self, other: &Self) -> Option<Typo> {
        let (short, long) = if self.0.len() <= other.0.len() { (&self.0, &other.0) } else { (&other.0, &self.0) };
        let length = long.len();
        if length - short.len() > 1 {
            return None;
        }
        let start = short.iter().zip(long).take_while(|(a, b)| a == b).count();
        let (short, long) = (short.get(start..)?, long.get(start..)?);
        let end = short.iter().rev().zip(long.iter().rev()).take_while(|(a, b)| a == b).count();
        let (short, long) = (short.get(..short.len() - end)?, long.get(..long.len() - end)?);
        // `line1` and `line2` are siblings, and `$schema` is not `schema`.
        if !short.iter().chain(long).all(|c| c.is_alphabetic() && (c.is_lowercase() || c.is_ascii())) {
            return None;
        }
        let is_typo = match (short, long) {
            ([], []) => return Some(Typo::Style),
            ([], ['s']) if end == 0 => length >= 3,
            ([], [_]) => length >= 4,
            ([a, b], [c, d]) => a == d && b == c && length >= 4,
            // `date` and `data` are different words, as are `pointX` and `pointY`.
            ([a], [b]) => length >= 5 && !(end == 0 && "xyz".contains(*a) && "xyz".contains(*b)),
            _ => false,
        };
        is_typo.then_some(Typo::Letter)
    }
}
