//! Reading and repairing a model's text, under one schema that has a key for each kind of guidance.
#![no_main]

use std::sync::LazyLock;

use toolbay_fuzz::arguments::Tool;

static TOOL: LazyLock<Tool> = LazyLock::new(|| {
    let document = serde_json::from_str(include_str!("arguments.json")).expect("the schema is JSON");
    Tool::new(&document).expect("the schema compiles")
});

libfuzzer_sys::fuzz_target!(|text: &str| TOOL.check(text));
