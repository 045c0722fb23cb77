//! Picks a part of a JSON text: `rows[3].name`, `rows.3.name`, `["odd.key"]` or `/rows/3/name`.

use std::ops::Range;

use crate::{
    Code, Error, Result, Trust,
    json::{Kind, Scanner, escaped, pointer},
    schema::wording,
};

const KEYS_LISTED: usize = 20;

/// Where in `json` the value at `path` lies.
///
/// An error carries no trust label, so it quotes the result's keys only if they are trusted.
pub fn locate(json: &str, path: &str, trust: Trust) -> Result<Range<usize>> {
    let found = match steps(path) {
        Some(steps) => follow(json, &steps, trust),
        None => Err("write it like rows[3].name, or [\"a key\"] for a key with punctuation".to_owned()),
    };
    // A model may well pass a key such as `a.txt` or `/users` as it stands.
    found.or_else(|problem| follow(json, &[path.to_owned()], trust).map_err(|_| problem)).map_err(|problem| {
        Error::new(Code::InvalidInput, format!("Nothing is at the path {}: {problem}.", quoted(path)))
    })
}

/// The keys and indexes that a path is made of.
pub(crate) fn steps(path: &str) -> Option<Vec<String>> {
    if let Some(pointer) = path.strip_prefix('/').or_else(|| path.strip_prefix("#/")) {
        return Some(pointer::steps(pointer).collect());
    }
    let mut rest =
        path.strip_prefix('$').filter(|rest| rest.is_empty() || rest.starts_with(['.', '['])).unwrap_or(path);
    let mut steps = Vec::new();
    loop {
        rest = rest.strip_prefix('.').unwrap_or(rest);
        let (step, after) = match rest.strip_prefix('[') {
            None if rest.is_empty() => return Some(steps),
            None => {
                let (key, after) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
                (key.into(), after)
            }
            Some(inner) if inner.starts_with('"') => {
                let key = Scanner::new(inner).raw_value();
                (escaped::decode(escaped::inside(key)?), inner.get(key.len()..)?.strip_prefix(']')?)
            }
            Some(inner) => {
                let (key, after) =
                    inner.strip_prefix('\'').map_or(inner.split_once(']'), |key| key.split_once("']"))?;
                (key.into(), after)
            }
        };
        steps.push(step.into_owned());
        rest = after;
    }
}

fn follow(json: &str, steps: &[String], trust: Trust) -> Result<Range<usize>, String> {
    let mut scanner = Scanner::new(json);
    for step in steps {
        match scanner.kind() {
            Kind::Array => find_item(&mut scanner, step)?,
            Kind::Object => find_member(&mut scanner, step, trust)?,
            Kind::String | Kind::Scalar => return Err(format!("the value before {} has no parts", quoted(step))),
        }
    }
    let length = scanner.raw_value().len();
    Ok(scanner.position() - length..scanner.position())
}

fn find_item(scanner: &mut Scanner, step: &str) -> Result<(), String> {
    let wanted = step.parse::<usize>().map_err(|_| format!("an array takes one index from 0, not {}", quoted(step)))?;
    let mut count = 0;
    scanner.advance();
    while scanner.has_next() {
        if count == wanted {
            return Ok(());
        }
        scanner.raw_value();
        count += 1;
    }
    Err(format!("the array has {}, counted from 0", wording::count(count, "item")))
}

fn find_member(scanner: &mut Scanner, step: &str, trust: Trust) -> Result<(), String> {
    let (mut listed, mut count) = (Vec::new(), 0);
    scanner.advance();
    while scanner.has_next() {
        let key = escaped::decode(scanner.raw_key());
        if key == step {
            return Ok(());
        }
        if trust == Trust::Trusted && count < KEYS_LISTED {
            listed.push(quoted(&key));
        }
        scanner.raw_value();
        count += 1;
    }
    let more = if count > listed.len() { ", …" } else { "" };
    let keys = if listed.is_empty() { String::new() } else { format!(" ({}{more})", listed.join(", ")) };
    Err(format!("{} is not among the object's {}{keys}", quoted(step), wording::count(count, "key")))
}

fn quoted(text: &str) -> String {
    let shown = &text[..text.floor_char_boundary(80)];
    format!("{shown:?}{}", if shown.len() < text.len() { "…" } else { "" })
}
