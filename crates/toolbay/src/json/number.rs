//! Questions about a JSON number that only its digits can answer.

/// From here on, JavaScript's numbers skip integers.
const FIRST_GAP: f64 = (1u64 << 53) as f64;
/// No number that JavaScript holds exactly ends in more zeros. Writing out all of a large one's digits is slow.
const MAX_EXACT_ZEROS: i64 = 22;

/// A number's exact value, `digits × 10^exponent`, with no zero at either end of the digits.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Decimal {
    negative: bool,
    digits: String,
    exponent: i64,
}

impl Decimal {
    #[inline(never)]
    fn is_whole(number: &str) -> bool {
        Self::new(number).exponent >= 0
    }

    pub(super) fn new(number: &str) -> Self {
        let (mantissa, power) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = [whole.trim_start_matches('-'), fraction].concat();
        let kept = all.trim_end_matches('0');
        if kept.is_empty() {
            return Self::default();
        }
        let power: i64 = power.parse().unwrap_or(if power.starts_with('-') { i64::MIN } else { i64::MAX });
        Self {
            negative: whole.starts_with('-'),
            digits: kept.trim_start_matches('0').to_owned(),
            exponent: power.saturating_add((all.len() - kept.len()) as i64 - fraction.len() as i64),
        }
    }
}

/// Whether the value is whole, however it is written: `3`, `3.0` and `3e2` are.
#[inline]
pub(crate) fn is_integer(number: &str) -> bool {
    match number.bytes().rfind(|byte| matches!(byte, b'.' | b'e' | b'E')) {
        None => true,
        Some(b'.') if !number.ends_with('0') => false,
        Some(_) => Decimal::is_whole(number),
    }
}

/// Whether JavaScript would hold another number: a neighbouring integer, or infinity.
#[inline]
pub(crate) fn is_rounded(number: &str) -> bool {
    (number.len() > 15 || number.bytes().any(|byte| matches!(byte, b'e' | b'E'))) && is_rounded_when_parsed(number)
}

#[inline(never)]
fn is_rounded_when_parsed(number: &str) -> bool {
    match number.parse::<f64>() {
        Ok(value) if value.abs() < FIRST_GAP => false,
        Ok(value) if value.is_finite() => {
            let written = Decimal::new(number);
            let is_exact = || written.exponent <= MAX_EXACT_ZEROS && written == Decimal::new(&format!("{value:.0}"));
            written != Decimal::new(&format!("{value:e}")) && !is_exact()
        }
        _ => true,
    }
}
