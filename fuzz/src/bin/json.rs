//! Our JSON reader and writer, beside serde_json. The input is the text.
#![no_main]

use serde_json::Value;
use toolbay::json::{Fault, parse};

const DEPTH: usize = 100;

libfuzzer_sys::fuzz_target!(|text: &str| check(text));

fn check(text: &str) {
    let ours = parse(text, DEPTH);
    match &ours {
        Ok(node) => {
            assert!(!node.is_deeper_than(DEPTH));
            assert_eq!(parse(&node.to_json(), DEPTH).as_ref(), Ok(node));
            for (end, _) in text.char_indices().step_by(text.len() / 8 + 1) {
                let fault = parse(&text[..end], DEPTH).err().map(|error| error.fault);
                assert!(matches!(fault, None | Some(Fault::Truncated)), "cut at {end}: {fault:?}");
            }
        }
        Err(error) => assert!(text.is_char_boundary(error.offset)),
    }
    if toolbay_fuzz::is_special_to_serde(text) {
        return;
    }
    match (ours, serde_json::from_str::<Value>(text)) {
        (Ok(ours), Ok(theirs)) => assert_eq!(ours.to_value(), theirs),
        // We keep a number's digits, and leave its range to the screen.
        (_, Err(theirs)) if theirs.to_string().contains("out of range") => {}
        (Err(ours), _) if ours.fault == Fault::TooDeep => assert!(text.matches(['[', '{']).count() > DEPTH),
        (Err(ours), Err(theirs)) => assert!(ours.fault != Fault::Truncated || theirs.is_eof(), "{theirs}"),
        (ours, theirs) => panic!("we read {ours:?}, and serde_json {theirs:?}"),
    }
}
