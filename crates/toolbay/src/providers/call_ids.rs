//! Which of a model's call ids prove nothing, because a later turn or another conversation may have them too.

const MOST_DIGITS: usize = 6;

/// The words that a fixed id is made of, beside its tool's name. One that begins with another comes before it.
const FIXED_WORDS: [&str; 17] = [
    "call",
    "toolu",
    "tool",
    "function",
    "func",
    "fn",
    "fc",
    "use",
    "id",
    "default",
    "unknown",
    "none",
    "null",
    "undefined",
    "dummy",
    "placeholder",
    "request",
];

/// Whether the id of a call to `tool` is a counter or a constant.
pub fn may_repeat(id: &str, tool: &str) -> bool {
    is_counter(id) || is_constant(id, tool)
}

/// Whether an id only numbers a call within its turn, as `0`, `call_0`, `toolCall0` and `functions.refund:0` do.
fn is_counter(id: &str) -> bool {
    let stem = id.trim_end_matches(|c: char| c.is_ascii_digit());
    if stem.len() == id.len() || !is_small_number(&id[stem.len()..]) {
        return false;
    }
    let is_word = |word: &str| word.bytes().all(|byte| byte.is_ascii_alphabetic());
    match stem.strip_suffix(|c: char| c.is_ascii_punctuation()) {
        // What comes before a colon is a tool's name, which may hold anything.
        Some(_) if stem.ends_with(':') => true,
        Some(words) => {
            words.split(|c: char| c.is_ascii_punctuation()).all(|word| is_word(word) || is_small_number(word))
        }
        // A random id may end in a digit too, but its capitals are closer together than those of words.
        None => is_word(stem) && stem.split(|c: char| c.is_ascii_uppercase()).skip(1).all(|hump| hump.len() >= 3),
    }
}

/// Whether an id has nothing but its tool's name, fixed words and small numbers, as `tool_call` and `call_0_refund` do.
fn is_constant(id: &str, tool: &str) -> bool {
    let plain = |text: &str| text.to_ascii_lowercase().replace(|c: char| c.is_ascii_punctuation(), " ");
    let rest = plain(id).replacen(&plain(tool), " ", 1);
    let is_fixed = |mut letters: &str| {
        while let Some(after) = FIXED_WORDS.iter().find_map(|word| letters.strip_prefix(word)) {
            letters = after;
        }
        letters.is_empty()
    };
    let is_made_of_fixed_parts = |text: &str| {
        text.split(|c: char| c == ' ' || c.is_ascii_digit()).all(is_fixed)
            && text.split(|c: char| !c.is_ascii_digit()).all(is_small_number)
    };
    // A short name may be part of a fixed word.
    is_made_of_fixed_parts(&rest) || is_made_of_fixed_parts(&plain(id))
}

fn is_small_number(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_digit()) && word.trim_start_matches('0').len() <= MOST_DIGITS
}
