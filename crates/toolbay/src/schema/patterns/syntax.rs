//! The structure of an ECMAScript regular expression. What a class matches is left to the validator's own engine.

use std::sync::OnceLock;

use crate::schema::validator::TextRule;

const MAX_NESTING: usize = 250;
/// A repetition whose counts differ by no more than this only multiplies the steps by a small factor.
const FEW_REPEATS: u32 = 16;

pub(super) struct Pattern {
    pub expression: Expression,
    pub classes: Vec<Class>,
    /// The name of each capturing group, or nothing.
    pub groups: Vec<String>,
    /// Whether it has a backreference or a lookaround.
    pub needs_backtracking: bool,
    pub ignores_case: bool,
    pub is_multiline: bool,
}

pub(super) enum Expression {
    Character(Character),
    Assertion(Assertion),
    Sequence(Vec<Self>),
    Choice(Vec<Self>),
    Capture(usize, Box<Self>),
    Repeat(Count, Box<Self>),
    Look {
        is_behind: bool,
        is_negated: bool,
        body: Box<Self>,
    },
    /// By a group's number or name.
    Backreference(String),
}

#[derive(Clone, Copy)]
pub(super) enum Character {
    Literal(char),
    NotLineBreak,
    Any,
    Class(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Assertion {
    Start,
    End,
    WordBoundary(bool),
}

#[derive(Clone, Copy)]
pub(super) struct Count {
    pub min: u32,
    pub max: u32,
    pub is_greedy: bool,
}

/// A class in brackets, or an escape such as `\d`.
pub(super) struct Class {
    rule: TextRule,
    ascii: OnceLock<u128>,
}

impl Class {
    pub fn has(&self, character: char) -> bool {
        let ask = |character: char| self.rule.allows(character.encode_utf8(&mut [0; 4]));
        if !character.is_ascii() {
            return ask(character);
        }
        let ascii = self.ascii.get_or_init(|| (0..128u8).map(|code| u128::from(ask(code.into())) << code).sum());
        (ascii >> u32::from(character)) & 1 == 1
    }
}

impl Pattern {
    /// Whether a match can only begin where the text does.
    pub fn is_anchored(&self) -> bool {
        !self.is_multiline && self.expression.is_anchored()
    }

    /// Whether even a backtracking matcher is sure to take time in proportion to the text.
    pub fn is_linear(&self) -> bool {
        self.expression.degree().is_some_and(|degree| degree + u32::from(!self.is_anchored()) <= 1)
    }
}

impl Expression {
    fn is_anchored(&self) -> bool {
        match self {
            Self::Assertion(assertion) => *assertion == Assertion::Start,
            Self::Sequence(parts) => parts.first().is_some_and(Self::is_anchored),
            Self::Choice(options) => options.iter().all(Self::is_anchored),
            Self::Capture(_, body) => body.is_anchored(),
            _ => false,
        }
    }

    /// The power of the text's length that bounds its steps. `None` if they may be exponential.
    fn degree(&self) -> Option<u32> {
        match self {
            Self::Character(_) | Self::Assertion(_) => Some(0),
            Self::Sequence(parts) => parts.iter().map(Self::degree).sum(),
            Self::Choice(options) => options.iter().try_fold(0, |most, option| Some(option.degree()?.max(most))),
            Self::Capture(_, body) => body.degree(),
            Self::Repeat(count, body) if count.max <= 1 => body.degree(),
            Self::Repeat(count, body) => body.is_fixed().then_some(u32::from(count.max - count.min > FEW_REPEATS)),
            Self::Look { .. } | Self::Backreference(_) => None,
        }
    }

    /// Whether it can match in only one way.
    fn is_fixed(&self) -> bool {
        match self {
            Self::Character(_) | Self::Assertion(_) => true,
            Self::Sequence(parts) => parts.iter().all(Self::is_fixed),
            Self::Capture(_, body) => body.is_fixed(),
            Self::Repeat(count, body) => count.min == count.max && body.is_fixed(),
            Self::Choice(_) | Self::Look { .. } | Self::Backreference(_) => false,
        }
    }
}

/// `None` for a pattern that no engine would compile.
pub(super) fn parse(source: &str, flags: &str) -> Option<Pattern> {
    let mut parser = Parser { rest: source, flags: flags.to_owned(), ..Parser::default() };
    let expression = parser.choice(MAX_NESTING)?;
    let Parser { rest, flags, classes, groups, needs_backtracking } = parser;
    let (ignores_case, is_multiline) = (flags.contains('i'), flags.contains('m'));
    rest.is_empty().then_some(Pattern { expression, classes, groups, needs_backtracking, ignores_case, is_multiline })
}

#[derive(Default)]
struct Parser<'a> {
    rest: &'a str,
    flags: String,
    classes: Vec<Class>,
    groups: Vec<String>,
    needs_backtracking: bool,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Option<char> {
        let mut characters = self.rest.chars();
        let next = characters.next();
        self.rest = characters.as_str();
        next
    }

    fn until(&mut self, end: char) -> Option<&'a str> {
        let (text, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(text)
    }

    fn take_while(&mut self, most: usize, is_wanted: fn(&u8) -> bool) -> &'a str {
        let (text, rest) = self.rest.split_at(self.rest.bytes().take(most).take_while(is_wanted).count());
        self.rest = rest;
        text
    }

    fn choice(&mut self, room: usize) -> Option<Expression> {
        let mut options = vec![self.sequence(room)?];
        while self.eat("|") {
            options.push(self.sequence(room)?);
        }
        if options.len() == 1 { options.pop() } else { Some(Expression::Choice(options)) }
    }

    fn sequence(&mut self, room: usize) -> Option<Expression> {
        let mut parts = Vec::new();
        while !self.rest.is_empty() && !self.rest.starts_with(['|', ')']) {
            let atom = self.atom(room)?;
            parts.push(match self.count() {
                Some(count) => Expression::Repeat(count, atom.into()),
                None => atom,
            });
        }
        if parts.len() == 1 { parts.pop() } else { Some(Expression::Sequence(parts)) }
    }

    fn count(&mut self) -> Option<Count> {
        let mut ahead = self.rest.chars();
        let (min, max, rest) = match ahead.next()? {
            '*' => (0, u32::MAX, ahead.as_str()),
            '+' => (1, u32::MAX, ahead.as_str()),
            '?' => (0, 1, ahead.as_str()),
            '{' => {
                let (numbers, rest) = ahead.as_str().split_once('}')?;
                let (min, max) = numbers.split_once(',').unwrap_or((numbers, numbers));
                (min.parse().ok()?, if max.is_empty() { u32::MAX } else { max.parse().ok()? }, rest)
            }
            _ => return None,
        };
        // A possessive repetition takes no more steps than a plain one.
        self.rest = rest.strip_prefix('+').unwrap_or(rest);
        Some(Count { min, max: max.max(min), is_greedy: !self.eat("?") })
    }

    fn atom(&mut self, room: usize) -> Option<Expression> {
        let start = self.rest;
        Some(match self.next()? {
            '^' => Expression::Assertion(Assertion::Start),
            '$' => Expression::Assertion(Assertion::End),
            '.' if self.flags.contains('s') => Expression::Character(Character::Any),
            '.' => Expression::Character(Character::NotLineBreak),
            '(' => self.group(room.checked_sub(1)?)?,
            '\\' => self.escape(start)?,
            '[' => loop {
                match self.next()? {
                    ']' => break self.class(start),
                    '\\' => _ = self.next(),
                    _ => {}
                }
            },
            literal => Expression::Character(Character::Literal(literal)),
        })
    }

    fn group(&mut self, room: usize) -> Option<Expression> {
        let looks = [("?=", false, false), ("?!", false, true), ("?<=", true, false), ("?<!", true, true)];
        let group = if let Some((_, is_behind, is_negated)) = looks.into_iter().find(|(opening, ..)| self.eat(opening))
        {
            self.needs_backtracking = true;
            Expression::Look { is_behind, is_negated, body: self.choice(room)?.into() }
        } else if self.eat("?<") || self.eat("?P<") {
            let name = self.until('>')?;
            self.capture(name, room)?
        } else if self.eat("?") {
            let flags = self.take_while(usize::MAX, |byte| byte.is_ascii_alphabetic() || *byte == b'-');
            self.flags.extend(flags.split('-').next());
            _ = self.eat(":") || self.eat(">");
            self.choice(room)?
        } else {
            self.capture("", room)?
        };
        self.eat(")").then_some(group)
    }

    fn capture(&mut self, name: &str, room: usize) -> Option<Expression> {
        self.groups.push(name.to_owned());
        Some(Expression::Capture(self.groups.len() - 1, self.choice(room)?.into()))
    }

    /// `start` is the pattern from the backslash on.
    fn escape(&mut self, start: &'a str) -> Option<Expression> {
        let reference = match self.rest.bytes().next()? {
            b'1'..=b'9' => Some(self.take_while(usize::MAX, u8::is_ascii_digit)),
            b'k' if self.eat("k<") => Some(self.until('>')?),
            _ => None,
        };
        if let Some(group) = reference {
            self.needs_backtracking = true;
            return Some(Expression::Backreference(group.to_owned()));
        }
        match self.next()? {
            letter @ ('b' | 'B') => return Some(Expression::Assertion(Assertion::WordBoundary(letter == 'b'))),
            'p' | 'P' | 'u' | 'x' if self.eat("{") => _ = self.until('}')?,
            'u' => _ = self.take_while(4, u8::is_ascii_hexdigit),
            'x' => _ = self.take_while(2, u8::is_ascii_hexdigit),
            'c' => _ = self.next(),
            letter if letter.is_ascii_alphanumeric() => {}
            literal => return Some(Expression::Character(Character::Literal(literal))),
        }
        Some(self.class(start))
    }

    /// The class that has been read since `start`.
    fn class(&mut self, start: &str) -> Expression {
        let source = format!("^{}$", &start[..start.len() - self.rest.len()]);
        let position = self.classes.iter().position(|class| class.rule.source == source).unwrap_or_else(|| {
            self.classes.push(Class { rule: TextRule::new("pattern", &source), ascii: OnceLock::new() });
            self.classes.len() - 1
        });
        Expression::Character(Character::Class(position))
    }
}
