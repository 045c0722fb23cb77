//! The smallest tool: it returns its input.

wit_bindgen::generate!({ path: "../../wit", world: "tool" });

struct Echo;

impl Guest for Echo {
    fn run(call: Invocation) -> Result<String, ToolError> {
        Ok(call.input_json)
    }
}

export!(Echo);
