//! From text to the terms that are matched: words, split where a name joins them, and stemmed.

use std::{
    borrow::Cow,
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::LazyLock,
};

use heck::ToSnakeCase;
use regex::Regex;
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

/// The scripts that put no space between words, and Korean, which attaches its particles.
const UNSPACED: &str = r"[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]";

/// A run of such a script, or else a word or a name, such as `getUser` or `kv.get`.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let (letter, word) = (r"[\p{L}\p{M}\p{N}]", format!(r"[[\p{{L}}\p{{M}}\p{{N}}]--{UNSPACED}]+"));
    Regex::new(&format!(r"[{letter}&&{UNSPACED}]+|{word}(?:[_.:-]+{word})*")).expect("the pattern is valid")
});
static STARTS_UNSPACED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!("^{UNSPACED}")).expect("the pattern is valid"));

/// Longer words are no language's, and aren't stemmed.
const LONGEST_WORD: usize = 64;

const STOP_WORDS: &str = "a about am an and any are as at be been but by can could did do does for from had has have he \
    her his how i if in into is it its just like ll m me my need of on or our please re s she should so some t than that \
    the their them then there these they this those to us ve want was we were what when where which who will with would \
    you your";

/// The hash of a stem.
pub(super) type TermId = u64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Term {
    /// Whether it says little of what a query is after.
    pub is_stop_word: bool,
    pub id: TermId,
}

/// Remembers each token's terms, as a list of tools repeats few words many times.
#[derive(Default)]
pub(super) struct Analyzer(HashMap<String, Vec<Term>>);

impl Analyzer {
    pub fn terms(&mut self, text: &str, mut visit: impl FnMut(Term)) {
        for token in TOKEN.find_iter(&normalize(text)).map(|found| found.as_str()) {
            let terms = match self.0.get(token) {
                Some(terms) => terms,
                None => self.0.entry(token.to_owned()).or_insert_with(|| terms_of(token)),
            };
            terms.iter().copied().for_each(&mut visit);
        }
    }
}

/// A name as the words that it joins, in lower case.
pub(super) fn words_of(name: &str) -> String {
    // heck would also split at the vowel signs of Indic scripts.
    let joined = if name.is_ascii() { name.to_snake_case() } else { name.to_lowercase() };
    joined.replace(['_', '.', ':', '-'], " ")
}

/// Makes full-width and composed forms alike, and takes the accents off Latin letters.
fn normalize(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let mut is_latin = false;
    let keeps = |c: &char| {
        if !is_combining_mark(*c) {
            is_latin = c.is_ascii();
            return true;
        }
        !is_latin
    };
    text.nfkd().filter(keeps).nfc().collect()
}

fn terms_of(token: &str) -> Vec<Term> {
    if !token.is_ascii() && STARTS_UNSPACED.is_match(token) {
        // With no dictionary to find the words, each character and each pair of neighbours stands for one.
        let characters: Vec<char> = token.chars().collect();
        let term = |piece: &[char]| Term { id: hash(piece), is_stop_word: piece.len() == 1 && !is_han(piece[0]) };
        return characters.windows(1).chain(characters.windows(2)).map(term).collect();
    }
    let words = words_of(token);
    let words: Vec<&str> = words.split_whitespace().collect();
    // The whole counts too, so that `GitHub` matches `github`.
    let whole = (words.len() > 1).then(|| words.concat());
    let term = |word: &str| Term { id: hash(&*stem(word)), is_stop_word: STOP_WORDS.split(' ').any(|it| it == word) };
    words.iter().copied().chain(whole.as_deref()).map(term).collect()
}

fn is_han(c: char) -> bool {
    matches!(c, '\u{3400}'..='\u{9fff}' | '\u{20000}'..)
}

/// The script stands for the language.
fn stem(word: &str) -> Cow<'_, str> {
    let language = match word.chars().next() {
        _ if word.len() > LONGEST_WORD => return word.into(),
        // Snowball makes "ad" of these, and few verbs are in more tools' names.
        _ if matches!(word, "added" | "adding") => return "add".into(),
        Some('\u{370}'..='\u{3ff}') => Algorithm::Greek,
        Some('\u{400}'..='\u{4ff}') => Algorithm::Russian,
        Some('\u{600}'..='\u{6ff}') => Algorithm::Arabic,
        _ => Algorithm::English,
    };
    Stemmer::create(language).stem(word)
}

fn hash(term: &(impl Hash + ?Sized)) -> TermId {
    let mut hasher = DefaultHasher::new();
    term.hash(&mut hasher);
    hasher.finish()
}
