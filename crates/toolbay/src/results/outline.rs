//! The first few parts of each level of a JSON value, with counts for the rest.

use crate::{
    json::{Kind, Scanner, escaped},
    schema::wording,
};

/// How much of a value is shown.
#[derive(Clone, Copy)]
struct Detail {
    items: usize,
    keys: usize,
    string_bytes: usize,
    depth: usize,
}

const fn detail(items: usize, keys: usize, string_bytes: usize, depth: usize) -> Detail {
    Detail { items, keys, string_bytes, depth }
}

const FULLEST: Detail = detail(10, 100, 2400, 8);

/// Tried in order. Keys go last, as they are what a model needs to ask for more.
const DETAILS: [Detail; 14] = [
    FULLEST,
    detail(5, 100, 1000, 8),
    detail(5, 100, 300, 8),
    detail(3, 100, 160, 6),
    detail(2, 100, 80, 5),
    detail(1, 100, 60, 4),
    detail(3, 20, 60, 4),
    detail(1, 100, 40, 3),
    detail(1, 100, 32, 2),
    detail(1, 20, 32, 2),
    detail(1, 100, 24, 1),
    detail(1, 30, 24, 1),
    detail(1, 8, 16, 1),
    detail(1, 3, 8, 1),
];

/// Past this many values, arrays and objects are only counted.
const MAX_VALUES: usize = 20_000;
const KEY_BYTES: usize = 100;

pub enum Outline<'a> {
    Scalar(&'a str),
    /// Still escaped.
    String(&'a str),
    Array(Parts<'a>),
    Object(Parts<'a>),
}

pub struct Parts<'a> {
    first: Vec<(Option<&'a str>, Outline<'a>)>,
    pub count: usize,
}

impl<'a> Outline<'a> {
    /// Takes one pass over the text, and a bounded amount of memory.
    pub fn of(json: &'a str) -> Self {
        Self::read(&mut Scanner::new(json), FULLEST.depth, &mut 0)
    }

    fn read(scanner: &mut Scanner<'a>, depth: usize, values: &mut usize) -> Self {
        *values += 1;
        let kind = scanner.kind();
        let wanted = match kind {
            Kind::Scalar => return Self::Scalar(scanner.raw_value()),
            Kind::String => return Self::String(escaped::inside(scanner.raw_value()).unwrap_or_default()),
            _ if depth == 0 || *values > MAX_VALUES => 0,
            Kind::Array => FULLEST.items,
            Kind::Object => FULLEST.keys,
        };
        let mut parts = Parts { first: Vec::new(), count: 0 };
        scanner.advance();
        while scanner.has_next() {
            let key = (kind == Kind::Object).then(|| scanner.raw_key());
            if parts.count < wanted {
                parts.first.push((key, Self::read(scanner, depth - 1, values)));
            } else {
                scanner.raw_value();
            }
            parts.count += 1;
        }
        if kind == Kind::Object { Self::Object(parts) } else { Self::Array(parts) }
    }

    /// The fullest sample that takes at most `room` bytes. It reads like JSON, with `…` where something is left out.
    pub fn sample(&self, room: usize) -> Option<String> {
        DETAILS.iter().find_map(|&detail| {
            let mut sample = Sample { text: String::new(), room, detail };
            sample.value(self, detail.depth).map(|()| sample.text)
        })
    }
}

/// Each method gives `None` as soon as the room is used up.
struct Sample {
    text: String,
    room: usize,
    detail: Detail,
}

impl Sample {
    fn push(&mut self, pieces: &[&str]) -> Option<()> {
        self.text.extend(pieces.iter().copied());
        (self.text.len() <= self.room).then_some(())
    }

    fn value(&mut self, outline: &Outline, depth: usize) -> Option<()> {
        match outline {
            Outline::Scalar(text) if text.len() > KEY_BYTES => self.push(&[escaped::head(text, KEY_BYTES), "…"]),
            Outline::Scalar(text) => self.push(&[text]),
            Outline::String(text) => self.string(text, self.detail.string_bytes),
            Outline::Array(parts) => self.parts(parts, ["[", "]"], "item", self.detail.items, depth),
            Outline::Object(parts) => self.parts(parts, ["{", "}"], "key", self.detail.keys, depth),
        }
    }

    fn string(&mut self, text: &str, bytes: usize) -> Option<()> {
        let size = format!(" ({} bytes)", text.len());
        if text.len() <= bytes + size.len() {
            return self.push(&["\"", text, "\""]);
        }
        let tail = if bytes > KEY_BYTES { escaped::tail(text, bytes / 3) } else { "" };
        self.push(&["\"", escaped::head(text, bytes - tail.len()), "…", tail, "\"", &size])
    }

    fn parts(&mut self, parts: &Parts, [open, close]: [&str; 2], noun: &str, most: usize, depth: usize) -> Option<()> {
        let shown = if depth == 0 { 0 } else { most.min(parts.first.len()) };
        self.push(&[open])?;
        for (index, (key, value)) in parts.first.iter().take(shown).enumerate() {
            if let Some(key) = key {
                self.string(key, KEY_BYTES)?;
                self.push(&[":"])?;
            }
            self.value(value, depth - 1)?;
            if index + 1 < parts.count {
                self.push(&[","])?;
            }
        }
        if shown < parts.count {
            self.push(&["… ", &wording::count(parts.count, noun), if shown == 0 { "" } else { " in all" }])?;
        }
        self.push(&[close])
    }
}
