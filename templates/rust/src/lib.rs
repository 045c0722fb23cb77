use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolbay_guest::{Context, Result};

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// The text to count the words of.
    text: String,
}

#[derive(Serialize, JsonSchema)]
struct Output {
    words: usize,
}

fn run(input: Input, _: &Context) -> Result<Output> {
    Ok(Output { words: input.text.split_whitespace().count() })
}

toolbay_guest::tool!(run, name: "my_tool", description: "Counts the words in a text.");
