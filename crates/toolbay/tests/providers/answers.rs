//! Results in each provider's form.

use std::sync::Arc;

use serde_json::{Value, json};
use toolbay::{
    CallResult, Id, Media, Status, Trust,
    providers::{Definition, Dialect, Origin, Provider, TurnCall},
};

use crate::{definition, object};

fn dialect(provider: Provider) -> Dialect {
    Dialect::new(provider, false, &[definition("kv.get", &Arc::new(object(json!({}))))]).unwrap()
}

fn result(status: Status, content: &str) -> CallResult {
    CallResult::new(Id::random(), "kv.get".into(), status, content.into())
}

/// The header of a PNG of one pixel, and the same in base64.
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01";
const DATA: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAAB";

/// A result with one part. Unless it is a PNG, its bytes start with `JVBE` in base64.
fn showing(media_type: &str) -> CallResult {
    let mut result = result(Status::Ok, "Here.");
    let bytes = if media_type.to_lowercase().contains("png") { PNG } else { b"%PDF" };
    result.media.push(Media { media_type: media_type.into(), bytes: bytes.into() });
    result
}

fn answer(provider: Provider, results: &[CallResult]) -> Value {
    let call = |index| TurnCall {
        name: "kv.get".into(),
        sent_name: "kv_get".into(),
        call_id: Some(format!("c{index}")),
        arguments: "{}".into(),
        decoder: None,
        origin: Origin::default(),
    };
    let calls: Vec<_> = (0..results.len()).map(call).collect();
    serde_json::from_str(&dialect(provider).answer(&calls, results)).unwrap()
}

#[test]
fn only_failures_are_flagged() {
    let results = [result(Status::Ok, "[]"), result(Status::Denied, "No."), result(Status::Pending, "Wait.")];
    assert_eq!(
        answer(Provider::OpenaiChat, &results)[1],
        json!({ "role": "tool", "tool_call_id": "c1", "content": "No." })
    );
    assert_eq!(
        answer(Provider::OpenaiResponses, &results)[0],
        json!({ "type": "function_call_output", "call_id": "c0", "output": "[]" })
    );
    assert_eq!(
        answer(Provider::Anthropic, &results),
        json!([{ "role": "user", "content": [
            { "type": "tool_result", "tool_use_id": "c0", "content": "[]" },
            { "type": "tool_result", "tool_use_id": "c1", "content": "No.", "is_error": true },
            { "type": "tool_result", "tool_use_id": "c2", "content": "Wait." },
        ] }])
    );
    let part =
        |id: &str, response: Value| json!({ "functionResponse": { "id": id, "name": "kv_get", "response": response } });
    let parts = [
        part("c0", json!({ "output": "[]" })),
        part("c1", json!({ "error": "No." })),
        part("c2", json!({ "output": "Wait." })),
    ];
    assert_eq!(answer(Provider::Gemini, &results), json!([{ "role": "user", "parts": parts }]));
    assert_eq!(
        answer(Provider::Mcp, &results)[1],
        json!({ "content": [{ "type": "text", "text": "No." }], "isError": true })
    );
}

#[test]
fn empty_content_is_present_for_openai_and_absent_for_anthropic() {
    let mut picture = showing("image/png");
    picture.content = " ".into();
    let results = [result(Status::Ok, ""), result(Status::Error, "\n"), picture];
    assert_eq!(answer(Provider::OpenaiChat, &results)[0]["content"], "");
    assert_eq!(answer(Provider::OpenaiResponses, &results)[0]["output"], "");
    let blocks = &answer(Provider::Anthropic, &results)[0]["content"];
    assert_eq!((blocks[0].get("content"), &blocks[1]["content"]), (None, &json!("The call failed.")));
    assert_eq!(blocks[2]["content"][0]["type"], "image");
}

#[test]
fn gemini_never_sees_a_ref_key() {
    let text = r##"{"__proto__":2,"$ref":"#/part"}"##;
    let messages = answer(Provider::Gemini, &[result(Status::Ok, text)]);
    assert_eq!(messages[0]["parts"][0]["functionResponse"]["response"], json!({ "output": text }));
}

#[test]
fn an_image_goes_in_each_form() {
    let results = [showing("Image/PNG; x=1"), result(Status::Ok, "2")];
    let url = format!("data:image/png;base64,{DATA}");
    let chat = answer(Provider::OpenaiChat, &results);
    assert_eq!([&chat[0]["role"], &chat[1]["role"], &chat[2]["role"]], ["tool", "tool", "user"]);
    assert!(chat[2]["content"][0]["text"].as_str().unwrap().contains("\"c0\""));
    assert_eq!(chat[2]["content"][1], json!({ "type": "image_url", "image_url": { "url": url } }));
    assert_eq!(answer(Provider::OpenaiResponses, &results)[0]["output"][1]["image_url"], url);
    assert_eq!(
        answer(Provider::Anthropic, &results)[0]["content"][0]["content"][1],
        json!({ "type": "image", "source": { "type": "base64", "media_type": "image/png", "data": DATA } })
    );
    assert_eq!(
        answer(Provider::Gemini, &results)[1]["parts"][1],
        json!({ "inlineData": { "mimeType": "image/png", "data": DATA } })
    );
    assert_eq!(
        answer(Provider::Mcp, &results)[0]["content"][1],
        json!({ "type": "image", "data": DATA, "mimeType": "image/png" })
    );
}

#[test]
fn what_a_provider_cannot_take_becomes_a_note() {
    // Chat, Responses, Anthropic, Gemini, MCP.
    for (media_type, taken) in [
        ("application/pdf", [true; 5]),
        ("audio/wav", [true, false, false, true, true]),
        ("image/svg+xml", [false, false, false, false, true]),
        ("application/octet-stream", [false, false, false, false, true]),
    ] {
        for (provider, taken) in Provider::ALL.into_iter().zip(taken) {
            let text = answer(provider, &[showing(media_type)]).to_string();
            let noted = text.contains(&format!("{media_type}, 4 bytes"));
            assert_eq!((text.contains("JVBE"), noted), (taken, !taken), "{provider}: {text}");
        }
    }
}

#[test]
fn an_image_that_would_get_the_request_refused_does_not() {
    let mut result = showing("image/png");
    result.media[0].bytes = b"\xff\xd8\xff\xc0\0\x0b\x08\0\x01\0\x01\x01\x01\x11\0"[..].into();
    result
        .media
        .push(Media { media_type: "image/png".into(), bytes: [PNG, &vec![0; (4 << 20) - PNG.len()]].concat().into() });
    let content = &answer(Provider::Anthropic, &[result])[0]["content"][0]["content"];
    assert!(content[0]["text"].as_str().unwrap().contains("4194304 bytes (too large)"));
    assert_eq!((&content[1]["source"]["media_type"], content.get(2)), (&json!("image/jpeg"), None));
}

#[test]
fn late_results_come_as_one_user_message_that_names_each_call() {
    let mut late = [result(Status::Denied, "Too much."), showing("image/png")];
    late[0].call_id = Some("c9".into());
    late[1].trust = Trust::Untrusted;
    for provider in [Provider::OpenaiChat, Provider::OpenaiResponses, Provider::Anthropic, Provider::Gemini] {
        let dialect = dialect(provider);
        let text = dialect.follow_up(&late);
        let messages: Vec<Value> = serde_json::from_str(&text).unwrap();
        assert_eq!((messages.len(), &messages[0]["role"]), (1, &json!("user")));
        for words in ["c9", dialect.exported_name("kv.get"), "denied", "Too much.", "untrusted", DATA] {
            assert!(text.contains(words), "{words} in {text}");
        }
        assert_eq!(dialect.follow_up(&[]), "[]");
    }
}

#[test]
fn mcp_gives_a_value_as_structured_content_only_where_the_model_may_see_it() {
    let mut output = object(json!({ "n": { "type": "integer" } }));
    output["additionalProperties"] = false.into();
    let (input, output) = (Arc::new(object(json!({}))), Arc::new(output));
    let tool = Definition { output: Some(&output), ..definition("kv.get", &input) };
    let dialect = Dialect::new(Provider::Mcp, false, &[tool]).unwrap();
    let schema = &dialect.tools()[0]["outputSchema"];
    assert!(!jsonschema::is_valid(schema, &json!({})) && !jsonschema::is_valid(schema, &json!({ "n": "x" })));

    let structured = |status, content: &str, trust| {
        let mut result = result(status, content);
        (result.value, result.trust) = (Some(r#"{"n":1}"#.into()), trust);
        let structured =
            serde_json::from_str::<Value>(&dialect.follow_up(&[result])).unwrap()[0]["structuredContent"].take();
        assert!(jsonschema::is_valid(schema, &structured), "{structured}");
        structured
    };
    assert_eq!(structured(Status::Ok, r#"{"n":1}"#, Trust::Trusted), json!({ "n": 1 }));
    assert_eq!(structured(Status::Ok, "A summary.", Trust::Trusted), json!({ "toolbay_text": "A summary." }));
    assert_eq!(structured(Status::Ok, "Marked.", Trust::Untrusted), json!({ "toolbay_text": "Marked." }));
    assert_eq!(structured(Status::Pending, "Wait.", Trust::Trusted), json!({ "toolbay_text": "Wait." }));
}

#[test]
fn mcp_is_not_sent_an_output_schema_that_older_clients_refuse() {
    let (input, output) = (Arc::new(object(json!({}))), Arc::new(json!({ "type": "array" })));
    let dialect =
        Dialect::new(Provider::Mcp, false, &[Definition { output: Some(&output), ..definition("t", &input) }]).unwrap();
    assert!(dialect.tools()[0].get("outputSchema").is_none());
    assert!(dialect.warnings()[0].message.contains("output schema"));
}
