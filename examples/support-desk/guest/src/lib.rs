//! Masks card numbers and e-mail addresses. It reads customers' text, so it runs with nothing granted.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolbay_guest::{Context, Result};

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// The text to mask.
    text: String,
}

#[derive(Serialize, JsonSchema)]
struct Output {
    /// The text, with `[card]` and `[email]` in place of what was found.
    text: String,
    found: Found,
}

#[derive(Serialize, JsonSchema)]
struct Found {
    cards: usize,
    emails: usize,
}

fn redact(input: Input, _: &Context) -> Result<Output> {
    let emails = find_emails(input.text.as_bytes());
    let text = mask(&input.text, &emails, "[email]");
    let cards = find_cards(text.as_bytes());
    Ok(Output { text: mask(&text, &cards, "[card]"), found: Found { cards: cards.len(), emails: emails.len() } })
}

toolbay_guest::tool!(
    redact,
    name: "redact",
    description: "Masks card numbers and e-mail addresses in a text.",
    read_only: true,
);

fn mask(text: &str, spans: &[Range<usize>], label: &str) -> String {
    let mut masked = String::with_capacity(text.len());
    let mut kept_from = 0;
    for span in spans {
        masked.push_str(&text[kept_from..span.start]);
        masked.push_str(label);
        kept_from = span.end;
    }
    masked + &text[kept_from..]
}

fn find_emails(text: &[u8]) -> Vec<Range<usize>> {
    let in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"._%+-".contains(byte);
    let in_domain = |byte: &&u8| byte.is_ascii_alphanumeric() || b".-".contains(byte);
    let mut found: Vec<Range<usize>> = Vec::new();
    for at in (0..text.len()).filter(|&at| text[at] == b'@') {
        let free_from = found.last().map_or(0, |last| last.end);
        let start = at - text[free_from..at].iter().rev().take_while(in_name).count();
        let mut domain = &text[at + 1..][..text[at + 1..].iter().take_while(in_domain).count()];
        // A full stop after an address ends the sentence.
        while let [rest @ .., b'.' | b'-'] = domain {
            domain = rest;
        }
        let ending = domain.rsplit(|byte| *byte == b'.').next().unwrap_or_default();
        if start < at && ending.len() + 1 < domain.len() && ending.len() >= 2 && ending[0].is_ascii_alphabetic() {
            found.push(start..at + 1 + domain.len());
        }
    }
    found
}

fn find_cards(text: &[u8]) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut at = 0;
    while at < text.len() {
        let starts_number = text[at].is_ascii_digit() && (at == 0 || !text[at - 1].is_ascii_digit());
        match starts_number.then(|| card_length(&text[at..])).flatten() {
            Some(length) => {
                found.push(at..at + length);
                at += length;
            }
            None => at += 1,
        }
    }
    found
}

/// The length of the longest card number that starts the text: 13 to 19 digits, in groups or not.
fn card_length(text: &[u8]) -> Option<usize> {
    let mut digits = Vec::with_capacity(19);
    let mut longest = None;
    for (at, byte) in text.iter().enumerate() {
        let digit_follows = text.get(at + 1).is_some_and(u8::is_ascii_digit);
        match byte {
            b'0'..=b'9' if digits.len() < 19 => digits.push(u32::from(byte - b'0')),
            b' ' | b'-' if digit_follows => continue,
            _ => break,
        }
        if digits.len() >= 13 && !digit_follows && passes_luhn(&digits) {
            longest = Some(at + 1);
        }
    }
    longest
}

fn passes_luhn(digits: &[u32]) -> bool {
    let weigh = |(place, &digit): (usize, &u32)| if place % 2 == 0 { digit } else { digit * 2 % 10 + digit / 5 };
    digits.iter().rev().enumerate().map(weigh).sum::<u32>() % 10 == 0
}
