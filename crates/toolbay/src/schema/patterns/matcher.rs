//! A backtracking matcher that tries what JavaScript's would, in the same order, and counts its steps.

use super::syntax::{Assertion, Character, Class, Count, Expression, Pattern};

/// A match may take this many steps for each byte of its text, plus a few, without using the budget.
const FREE_STEPS_PER_BYTE: usize = 32;
const FREE_BYTES: usize = 4;
/// What it costs to ask a class about a character outside ASCII.
const SLOW_CLASS_STEPS: usize = 8;
/// How many backtrack points a match may hold, at 16 bytes each.
const MAX_STACK: usize = 12 << 20;

pub(super) struct OutOfSteps;

pub(super) struct Program {
    code: Vec<Instruction>,
    classes: Vec<Class>,
    groups: Vec<String>,
    /// A register for each group's text, one for where it opened, and one for each loop.
    registers: usize,
    is_anchored: bool,
    ignores_case: bool,
    is_multiline: bool,
}

#[derive(Clone, Copy)]
enum Instruction {
    Match,
    Character(Character),
    Assertion(Assertion),
    /// A greedy repetition of one character, which needs only one backtrack point.
    Run(Character, Count),
    /// Goes on to the next instruction, and to this one on backtracking.
    Fork(usize),
    Jump(usize),
    Open(usize),
    Close(usize),
    Backreference(usize),
    /// Its body follows, up to `end`.
    Look {
        is_behind: bool,
        is_negated: bool,
        end: usize,
    },
    StartLoop(usize),
    /// Chooses between another iteration, which follows, and `end`.
    Loop {
        register: usize,
        count: Count,
        end: usize,
    },
    Iterate(usize),
}

impl Program {
    pub fn new(pattern: Pattern) -> Self {
        let is_anchored = pattern.is_anchored();
        let Pattern { expression, classes, groups, ignores_case, is_multiline, .. } = pattern;
        let registers = groups.len() * 2;
        let mut program =
            Self { code: Vec::new(), classes, groups, registers, is_anchored, ignores_case, is_multiline };
        program.emit(&expression, false);
        // A group that nothing refers to needn't be remembered.
        if !program.code.iter().any(|instruction| matches!(instruction, Instruction::Backreference(_))) {
            (program.code, program.groups, program.registers) = (Vec::new(), Vec::new(), 0);
            program.emit(&expression, false);
        }
        program.code.push(Instruction::Match);
        program
    }

    /// Leaves room for an instruction that jumps to one not yet compiled.
    fn reserve(&mut self) -> usize {
        self.code.push(Instruction::Match);
        self.code.len() - 1
    }

    fn emit(&mut self, expression: &Expression, is_backward: bool) {
        match expression {
            Expression::Character(character) => self.code.push(Instruction::Character(*character)),
            Expression::Assertion(assertion) => self.code.push(Instruction::Assertion(*assertion)),
            Expression::Sequence(parts) if is_backward => parts.iter().rev().for_each(|part| self.emit(part, true)),
            Expression::Sequence(parts) => parts.iter().for_each(|part| self.emit(part, false)),
            Expression::Choice(options) => {
                let Some((last, others)) = options.split_last() else { return };
                let mut exits = Vec::new();
                for option in others {
                    let fork = self.reserve();
                    self.emit(option, is_backward);
                    exits.push(self.reserve());
                    self.code[fork] = Instruction::Fork(self.code.len());
                }
                self.emit(last, is_backward);
                exits.into_iter().for_each(|exit| self.code[exit] = Instruction::Jump(self.code.len()));
            }
            Expression::Capture(_, body) if self.groups.is_empty() => self.emit(body, is_backward),
            Expression::Capture(group, body) => {
                self.code.push(Instruction::Open(*group));
                self.emit(body, is_backward);
                self.code.push(Instruction::Close(*group));
            }
            Expression::Backreference(name) => {
                let numbered = name.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
                let group = numbered.or_else(|| self.groups.iter().position(|group| group == name));
                self.code.extend(group.filter(|group| *group < self.groups.len()).map(Instruction::Backreference));
            }
            &Expression::Look { is_behind, is_negated, ref body } => {
                let look = self.reserve();
                self.emit(body, is_behind);
                self.code.push(Instruction::Match);
                self.code[look] = Instruction::Look { is_behind, is_negated, end: self.code.len() };
            }
            Expression::Repeat(count, body) => match **body {
                Expression::Character(character) if count.is_greedy => {
                    self.code.push(Instruction::Run(character, *count));
                }
                _ => {
                    let register = self.registers;
                    self.registers += 1;
                    self.code.push(Instruction::StartLoop(register));
                    let head = self.reserve();
                    self.code.push(Instruction::Iterate(register));
                    self.emit(body, is_backward);
                    self.code.push(Instruction::Jump(head));
                    self.code[head] = Instruction::Loop { register, count: *count, end: self.code.len() };
                }
            },
        }
    }

    /// Whether it matches anywhere in the text. Steps beyond those that are free are taken from `budget`.
    pub fn is_match(&self, text: &str, budget: &mut usize) -> Result<bool, OutOfSteps> {
        // Positions are kept in 32 bits.
        u32::try_from(text.len()).map_err(|_| OutOfSteps)?;
        let steps = budget.saturating_add((text.len() + FREE_BYTES).saturating_mul(FREE_STEPS_PER_BYTE));
        let registers = vec![(0, 0); self.registers];
        let mut attempt = Attempt { program: self, text, steps, registers, stack: Vec::with_capacity(16) };
        let last_start = if self.is_anchored { 0 } else { text.len() };
        let mut is_match = false;
        for start in (0..=last_start).filter(|start| text.is_char_boundary(*start)) {
            is_match = attempt.run(0, start, false)?;
            if is_match {
                break;
            }
        }
        *budget = attempt.steps.min(*budget);
        Ok(is_match)
    }
}

/// A group's start and end, or a loop's iterations and where the last began.
type Register = (u32, u32);

/// What to do when a match fails.
#[derive(Clone, Copy)]
enum Backtrack {
    Resume {
        next: u32,
        at: u32,
    },
    /// Gives back one character of a run, which can't be shortened past `limit`.
    Shorten {
        next: u32,
        at: u32,
        limit: u32,
    },
    Restore {
        register: u32,
        value: Register,
    },
}

struct Attempt<'a> {
    program: &'a Program,
    text: &'a str,
    steps: usize,
    registers: Vec<Register>,
    stack: Vec<Backtrack>,
}

impl Attempt<'_> {
    fn spend(&mut self, steps: usize) -> Result<(), OutOfSteps> {
        self.steps = self.steps.checked_sub(steps).filter(|_| self.stack.len() < MAX_STACK).ok_or(OutOfSteps)?;
        Ok(())
    }

    /// Runs from an instruction to a `Match`. A lookbehind runs backward.
    fn run(&mut self, mut next: usize, mut at: usize, is_backward: bool) -> Result<bool, OutOfSteps> {
        let base = self.stack.len();
        loop {
            self.spend(1)?;
            let instruction = self.program.code[next];
            next += 1;
            let goes_on = match instruction {
                Instruction::Match => {
                    self.stack.truncate(base);
                    return Ok(true);
                }
                Instruction::Character(character) => self.take(character, &mut at, is_backward)?,
                Instruction::Assertion(assertion) => self.holds(assertion, at),
                Instruction::Run(character, count) => self.take_run(character, count, next, &mut at, is_backward)?,
                Instruction::Backreference(group) => self.match_backreference(group, &mut at, is_backward)?,
                Instruction::Look { is_behind, is_negated, end } => {
                    self.run(std::mem::replace(&mut next, end), at, is_behind)? != is_negated
                }
                _ => self.control(instruction, &mut next, at),
            };
            if !goes_on {
                let Some(resumed) = self.backtrack(base, is_backward) else { return Ok(false) };
                (next, at) = resumed;
            }
        }
    }

    /// Follows an instruction that reads no text.
    fn control(&mut self, instruction: Instruction, next: &mut usize, at: usize) -> bool {
        let (at, groups) = (at as u32, self.program.groups.len());
        match instruction {
            Instruction::Fork(other) => self.stack.push(Backtrack::Resume { next: other as u32, at }),
            Instruction::Jump(target) => *next = target,
            Instruction::Open(group) => self.set(groups + group, (at, at)),
            Instruction::Close(group) => {
                let (opened, _) = self.registers[groups + group];
                self.set(group, (opened.min(at), opened.max(at)));
            }
            Instruction::StartLoop(register) => self.set(register, (0, 0)),
            Instruction::Iterate(register) => self.set(register, (self.registers[register].0.saturating_add(1), at)),
            Instruction::Loop { register, count, end } => match self.registers[register] {
                // An optional iteration must read something.
                (iterations, began) if iterations > count.min && began == at => return false,
                (iterations, _) if iterations < count.min => {}
                (iterations, _) if iterations >= count.max => *next = end,
                _ => {
                    let other = if count.is_greedy { end } else { std::mem::replace(next, end) };
                    self.stack.push(Backtrack::Resume { next: other as u32, at });
                }
            },
            _ => {}
        }
        true
    }

    fn set(&mut self, register: usize, value: Register) {
        let value = std::mem::replace(&mut self.registers[register], value);
        self.stack.push(Backtrack::Restore { register: register as u32, value });
    }

    /// The instruction and position of the latest alternative that hasn't been tried.
    fn backtrack(&mut self, base: usize, is_backward: bool) -> Option<(usize, usize)> {
        while self.stack.len() > base {
            match self.stack.pop()? {
                Backtrack::Restore { register, value } => self.registers[register as usize] = value,
                Backtrack::Resume { next, at } => return Some((next as usize, at as usize)),
                Backtrack::Shorten { next, at, limit } => {
                    let (_, at) = self.beside(at as usize, !is_backward)?;
                    if at != limit as usize {
                        self.stack.push(Backtrack::Shorten { next, at: at as u32, limit });
                    }
                    return Some((next as usize, at));
                }
            }
        }
        None
    }

    /// The character after a position, or before it, and the position on its far side.
    fn beside(&self, at: usize, is_backward: bool) -> Option<(char, usize)> {
        if is_backward {
            self.text.get(..at)?.chars().next_back().map(|found| (found, at - found.len_utf8()))
        } else {
            self.text.get(at..)?.chars().next().map(|found| (found, at + found.len_utf8()))
        }
    }

    fn take(&mut self, wanted: Character, at: &mut usize, is_backward: bool) -> Result<bool, OutOfSteps> {
        let Some((found, after)) = self.beside(*at, is_backward) else { return Ok(false) };
        if !found.is_ascii() && matches!(wanted, Character::Class(_)) {
            self.spend(SLOW_CLASS_STEPS)?;
        }
        let fits = |found: char| match wanted {
            Character::Literal(literal) => literal == found,
            Character::NotLineBreak => !is_line_break(found),
            Character::Any => true,
            Character::Class(class) => self.program.classes[class].has(found),
        };
        let is_taken =
            fits(found) || (self.program.ignores_case && found.to_lowercase().chain(found.to_uppercase()).any(fits));
        if is_taken {
            *at = after;
        }
        Ok(is_taken)
    }

    fn take_run(
        &mut self,
        wanted: Character,
        count: Count,
        next: usize,
        at: &mut usize,
        is_backward: bool,
    ) -> Result<bool, OutOfSteps> {
        let (mut taken, mut limit) = (0, *at);
        while taken < count.max && self.take(wanted, at, is_backward)? {
            taken += 1;
            if taken == count.min {
                limit = *at;
            }
        }
        self.spend(taken as usize)?;
        if taken > count.min {
            self.stack.push(Backtrack::Shorten { next: next as u32, at: *at as u32, limit: limit as u32 });
        }
        Ok(taken >= count.min)
    }

    /// Matches the text that a group captured.
    fn match_backreference(&mut self, group: usize, at: &mut usize, is_backward: bool) -> Result<bool, OutOfSteps> {
        let (bytes, (start, end)) = (self.text.as_bytes(), self.registers[group]);
        let captured = &bytes[start as usize..end as usize];
        let after = if is_backward { at.checked_sub(captured.len()) } else { Some(*at + captured.len()) };
        let Some(after) = after.filter(|after| self.text.is_char_boundary(*after)) else { return Ok(false) };
        let is_same = |(a, b): &(&u8, &u8)| a == b || (self.program.ignores_case && a.eq_ignore_ascii_case(b));
        let same = captured.iter().zip(&bytes[after.min(*at)..]).take_while(is_same).count();
        self.spend(same)?;
        *at = after;
        Ok(same == captured.len())
    }

    fn holds(&self, assertion: Assertion, at: usize) -> bool {
        let side = |is_backward| self.beside(at, is_backward).map(|(found, _)| found);
        let is_edge = |is_backward| side(is_backward).is_none_or(|c| self.program.is_multiline && is_line_break(c));
        let is_word = |is_backward| side(is_backward).is_some_and(|c| c.is_ascii_alphanumeric() || c == '_');
        match assertion {
            Assertion::Start => is_edge(true),
            Assertion::End => is_edge(false),
            Assertion::WordBoundary(is_wanted) => (is_word(true) != is_word(false)) == is_wanted,
        }
    }
}

fn is_line_break(character: char) -> bool {
    matches!(character, '\n' | '\r' | '\u{2028}' | '\u{2029}')
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::{super::syntax::parse, Program};
    use crate::schema::validator::TextRule;

    fn pattern(random: &mut StdRng, depth: usize) -> String {
        const ATOMS: [&str; 8] = ["a", "b", "é", ".", "[ab]", "[^a]", "\\w", "\\-"];
        const COUNTS: [&str; 8] = ["", "", "*", "+", "?", "{2}", "{1,2}", "+?"];
        let piece = |random: &mut StdRng| {
            let count = COUNTS[random.random_range(0..COUNTS.len())];
            match random.random_range(0..if depth == 0 { 4 } else { 9 }) {
                4 => format!("(?:a?{}){count}", pattern(random, depth - 1)),
                5 => format!("(?:{}|{}){count}", pattern(random, depth - 1), pattern(random, depth - 1)),
                6 => format!("(?={})", pattern(random, depth - 1)),
                7 => format!("(?!{})", pattern(random, depth - 1)),
                8 => format!("(?<{}a[ab])", ["=", "!"][random.random_range(0..2)]),
                _ => format!("{}{count}", ATOMS[random.random_range(0..ATOMS.len())]),
            }
        };
        (0..random.random_range(1..4)).map(|_| piece(random)).collect()
    }

    #[test]
    fn it_matches_what_the_validator_does() {
        let mut matches = 0;
        for seed in 0..400 {
            let random = &mut StdRng::seed_from_u64(seed);
            let source = match (seed % 3, pattern(random, 2)) {
                (0, inner) => inner,
                (1, inner) => format!("^{inner}$"),
                (_, inner) => format!("^([ab]+){inner}\\1"),
            };
            let (ours, theirs) = (Program::new(parse(&source, "").unwrap()), TextRule::new("pattern", &source));
            for _ in 0..20 {
                let length = random.random_range(0..7);
                let text: String = (0..length).map(|_| ['a', 'a', 'b', 'é', '-'][random.random_range(0..5)]).collect();
                let is_match = ours.is_match(&text, &mut 1_000_000).ok();
                assert_eq!(is_match, Some(theirs.allows(&text)), "{source} on {text:?}");
                matches += usize::from(is_match == Some(true));
            }
        }
        assert!((1000..7000).contains(&matches), "{matches}");
    }
}
