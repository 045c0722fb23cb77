//! Arguments that an SDK has parsed into doubles, and that were then written out again.

use std::sync::Arc;

use super::{Decode, precheck::rounded_numbers, refusal};
use crate::{Result, json::Node, schema::Issue};

const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;
const MAX_SAFE_DIGITS: usize = 16;
/// A large number with no more digits than this before its zeros was meant as it is, like 2e18.
const ROUND_DIGITS: usize = 10;

/// Refuses integers that parsing may have rounded, since what is left looks exact and would be a different id.
/// Then it decodes as the inner decoder does.
pub(crate) struct Parsed(pub Option<Arc<dyn Decode>>);

impl Parsed {
    /// A quick test that spares most calls the walk.
    pub fn may_matter(text: &str) -> bool {
        text.as_bytes().split(|byte| !byte.is_ascii_digit()).any(|digits| digits.len() >= MAX_SAFE_DIGITS)
    }
}

impl Decode for Parsed {
    fn decode(&self, arguments: &mut Node<'_>) -> Result<()> {
        let rounded = rounded_numbers(arguments, may_have_been_rounded);
        if !rounded.is_empty() {
            return Err(refusal(rounded, |_| {}));
        }
        self.0.as_ref().map_or(Ok(()), |decoder| decoder.decode(arguments))
    }

    fn is_alias(&self, key: &str) -> bool {
        self.0.as_ref().is_some_and(|decoder| decoder.is_alias(key))
    }

    fn translate_issues(&self, decoded: &Node<'_>, issues: &mut [Issue]) {
        if let Some(decoder) = &self.0 {
            decoder.translate_issues(decoded, issues);
        }
    }
}

fn may_have_been_rounded(number: &str) -> bool {
    let digits = number.trim_start_matches('-');
    digits.bytes().all(|byte| byte.is_ascii_digit())
        && digits.trim_end_matches('0').len() > ROUND_DIGITS
        && digits.parse::<f64>().is_ok_and(|value| value > MAX_SAFE_INTEGER)
}
