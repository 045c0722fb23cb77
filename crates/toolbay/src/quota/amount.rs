//! What a quota counts, in exact decimals, so that three charges of 0.1 fit a `max` of 0.3.

const DECIMALS: usize = 9;
const ONE: u128 = 10_u128.pow(DECIMALS as u32);

/// A number of 0 or more, in billionths.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Amount(pub u128);

impl Amount {
    /// Nothing.
    pub const ZERO: Self = Self(0);
    /// What a call costs by default.
    pub const ONE: Self = Self(ONE);
    /// The greatest `max`.
    pub(super) const MOST: f64 = 1e18;

    /// The nearest amount, which is 0 only for 0. `None` for a number that is negative or not finite.
    ///
    /// One that is far above any `max` is cut, so that sums don't overflow.
    pub fn new(number: f64) -> Option<Self> {
        if !number.is_finite() || number < 0.0 {
            return None;
        }
        let number = number.min(10.0 * Self::MOST);
        let whole = u128::from(number as u64) * ONE;
        if number.fract() == 0.0 {
            return Some(Self(whole));
        }
        // The shortest digits that read back as this number are those that its author wrote.
        let text = number.to_string();
        let digits = text.split_once('.')?.1.bytes().chain(std::iter::repeat(b'0')).take(DECIMALS + 1);
        let fraction = digits.fold(0, |sum, digit| sum * 10 + u128::from(digit - b'0'));
        Some(Self((whole + (fraction + 5) / 10).max(1)))
    }

    /// The nearest float.
    pub fn to_f64(self) -> f64 {
        format!("{}e-{DECIMALS}", self.0).parse().unwrap_or(f64::MAX)
    }

    /// The sum.
    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    /// The difference, or 0 if `other` is greater.
    #[must_use]
    pub fn minus(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}
