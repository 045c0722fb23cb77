//! The same laws as `arguments`, under any schema. The input is a schema on one line, and then the model's text.
#![no_main]

use toolbay_fuzz::{arguments::Tool, exactly};

libfuzzer_sys::fuzz_target!(|input: &str| {
    if let Some((schema, text)) = input.split_once('\n')
        && let Some(tool) = exactly(schema).as_ref().and_then(Tool::new)
    {
        tool.check(text);
    }
});
