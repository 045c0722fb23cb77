//! A tool on bare wit-bindgen. It reports each step as an event, and ends through `finish`, which lets it
//! give the model a sentence while the app gets the value.

use brain::tool::host;
use serde_json::{Value, json};

wit_bindgen::generate!({ path: "../../../wit", world: "tool" });

struct Countdown;

impl Guest for Countdown {
    fn run(call: Invocation) -> Result<String, ToolError> {
        let from = serde_json::from_str::<Value>(&call.input_json).ok().and_then(|input| input["from"].as_u64());
        let from = from.ok_or_else(|| ToolError {
            code: "invalid_input".into(),
            message: "`from` must be a whole number, 0 or more.".into(),
        })?;
        for left in (1..=from).rev() {
            host::emit("tick", &json!({ "left": left }).to_string())?;
        }
        let outcome = json!({ "status": "ok", "value": { "ticks": from }, "content": "Lift-off." });
        brain::tool::host::finish(Some(&outcome.to_string()))?;
        Ok("null".into())
    }
}

export!(Countdown);
