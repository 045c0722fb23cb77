//! An echo that gives its value through `finish`, as a tool built for Brain does.

wit_bindgen::generate!({ path: "../../wit", world: "tool" });

struct Finisher;

impl Guest for Finisher {
    fn run(call: Invocation) -> Result<String, ToolError> {
        brain::tool::host::finish(Some(&[r#"{"status":"ok","value":"#, &call.input_json, "}"].concat()))?;
        Ok("null".to_owned())
    }
}

export!(Finisher);
