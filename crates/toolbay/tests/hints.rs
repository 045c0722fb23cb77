//! Wordings, scrubbing and an app's own rules. Errors of real servers are tested through the JavaScript API.

use serde_json::{Value, json};
use toolbay::{
    Code, Result, Thrown,
    hints::{Hint, Hints, scrub},
};

fn with_rules(rules: Value) -> Result<Hints> {
    Hints::new(serde_json::from_value(rules).unwrap())
}

fn explain(thrown: Value) -> Hint {
    Hints::default().explain(&serde_json::from_value(thrown).unwrap())
}

#[test]
fn known_wordings_get_a_category_and_a_key() {
    let cases = [
        ("missing required field: email", "missing_field", Some("email")),
        ("Missing field 'address.zip' in body", "missing_field", Some("address.zip")),
        ("missing field `qty` at line 1 column 2", "missing_field", Some("qty")),
        ("\"sku\" is required", "missing_field", Some("sku")),
        ("data must have required property 'sku'", "missing_field", Some("sku")),
        ("1 validation error for Order\nsku\n  Field required [type=missing]", "missing_field", Some("sku")),
        ("CONSTRAINT `qty_positive` failed for `shop`.`items`", "check_violation", Some("qty_positive")),
        ("duplicate key value violates unique constraint \"a_key\"", "unique_violation", Some("a_key")),
        ("EACCES: permission denied, open '/srv/it's.txt'", "permission_denied", Some("/srv/it's.txt")),
        ("getaddrinfo ENOTFOUND depot.invalid", "host_not_found", Some("depot.invalid")),
        ("billing_api_503", "unavailable", None),
        ("charge failed: billing_api_429 (try later)", "rate_limited", None),
        ("Request failed with status code 404", "not_found", None),
        ("HTTP Error 401: Unauthorized", "unauthorized", None),
        ("502 Bad Gateway", "unavailable", None),
        ("timeout of 5000ms exceeded", "timeout", None),
    ];
    for (message, category, key) in cases {
        let hint = explain(json!({ "message": message }));
        assert_eq!((hint.category.as_deref(), hint.key.as_deref()), (Some(category), key), "{message}");
        assert!(hint.text.contains(key.unwrap_or(message)), "{hint:?}");
    }
}

#[test]
fn a_composite_key_names_each_column() {
    let message = "duplicate key value violates unique constraint \"seats_pkey\"";
    let hint = explain(json!({ "message": message, "properties": { "detail": "Key (a, b)=(1, 2) already exists." } }));
    assert!(hint.text.starts_with("A record with (a, b) = (1, 2) already exists."), "{hint:?}");
    for (message, key) in [
        ("Key (\"showId\", seat, \"rowId\")=(1, x, 2) already exists.", "showId, seat, rowId"),
        ("Key (shop, lower(email::text))=(1, a) already exists.", "shop, lower(email::text)"),
        ("Key (\"showId\", \"rowId\")=(1, 2) is not present in table \"rows\".", "showId, rowId"),
        (
            "Cannot add or update a child row: (CONSTRAINT `f` FOREIGN KEY (`a`, `b`) REFERENCES `rows` (`a`, `b`))",
            "a, b",
        ),
        ("UNIQUE constraint failed: seats.a, seats.b", "seats.a, seats.b"),
        ("Unique constraint failed on the fields: (`a`, `b`)", "a, b"),
        ("Key (name)=(Lee, Ann) already exists.", "name"),
    ] {
        let hint = explain(json!({ "message": message }));
        assert!(hint.key.as_deref() == Some(key) && hint.text.contains(key), "{hint:?}");
    }
}

#[test]
fn a_status_is_found_in_properties() {
    for properties in
        [json!({ "statusCode": 503 }), json!({ "response": { "status": 503 } }), json!({ "code": "x_503" })]
    {
        let hint = explain(json!({ "message": "No luck", "properties": properties }));
        assert!(hint.retryable == Some(true) && hint.text.starts_with("No luck") && hint.text.contains("503"));
    }
    let stated = explain(json!({ "message": "HTTP 503", "properties": { "retryable": false } }));
    assert_eq!(stated.retryable, Some(false));
}

#[test]
fn an_unknown_error_keeps_its_message() {
    let messages = [
        "Order 404 has shipped.",
        "sku_500 is out of stock",
        "timeout must be a positive number",
        "The slot at noon (12:30:00) is taken, as is the one at 13:00:00",
        "The bearer token has expired",
        "See http://localhost:8080/users/a@example.com",
    ];
    for message in messages {
        assert_eq!(explain(json!({ "message": message })), Hint { text: message.into(), ..Hint::default() });
    }
    assert_eq!(explain(json!({ "message": "Too few:\n  at least 2" })).text, "Too few: at least 2");
    assert_eq!(explain(json!({ "message": "No sale.", "cause": { "message": "Shut" } })).text, "No sale: Shut");
    assert_eq!(explain(json!({ "name": "RangeError" })).text, "RangeError");
    assert_ne!(explain(json!({})).text, "");
}

#[test]
fn a_hint_is_one_short_line_that_keeps_its_advice() {
    for filler in ["😀", "a\n", "x", "://a:", "at "] {
        let message = format!("HTTP 503 {}", filler.repeat(500_000));
        let text = explain(json!({ "message": message })).text;
        assert!(text.encode_utf16().count() <= 240 && !text.contains('\n') && text.ends_with("later."), "{text}");
    }
}

#[test]
fn secrets_are_masked() {
    let texts = [
        "postgres://app:hunter2@db/shop",
        "redis://:hunter2@cache:6379",
        "mysql://me@corp:p@ss/hunter2#@db",
        "amqp://app:12hunter2@mq",
        r#"{"url":"https:\/\/app:hunter2@host"}"#,
        "http://proxy:80/?to=postgres://app:hunter2@db",
        "Authorization: Bearer hunter2",
        r#"{"authorization":"bearer a.hunter2-c=="}"#,
        "bad bearer token hunter2",
        "Bearer token: hunter2",
        "Authorization: Basic hunter2==",
        "GET /v1?api_key=hunter2&x=1",
        "host=db password='a hunter2'",
        r#"{"password": "hunter2"}"#,
    ];
    for text in texts {
        assert!(!scrub(text).contains("hunter2") && scrub(text).contains("***"), "{}", scrub(text));
    }
    assert_eq!(scrub("to postgres://app:pw@db:5432/shop failed"), "to postgres://app:***@db:5432/shop failed");
}

#[test]
fn stack_frames_are_dropped() {
    let traces = [
        "\n    at run (/app/a b.js:1:2)\n    at async Promise.all (index 0)\n    at /app/run2:3:4\n    at Array.map (<anonymous>)",
        r"\n    at new Till (file:///app/a.js:1:2)\n    at node:internal/main:3:4",
        " at Object.run [as go] (C:\\app\\a.js:1:2) at /app/b.js:3:4",
        "\r\n    at run (/app/a.js:1:2)\r\n    at go (/app/a.js:3:4)",
        "\n\tat com.shop.Till.open(Till.java:12)\n\t... 3 more",
        "\n   at Shop.Till.Open() in C:\\Till.cs:line 12",
        "\ngoroutine 1 [running]:\nmain.open()\n\t/app/main.go:12 +0x1d",
        "\nstack backtrace:\n   0: shop::open\n             at ./src/main.rs:2:5",
        "\nrun@https://example.com/a.js:1:2",
        "\nTraceback (most recent call last):\n  File \"/app/a.py\", line 2, in f\n    g()\n    ^^^\n  [Previous line repeated 9 more times]",
    ];
    for trace in traces {
        assert_eq!(scrub(&format!("It broke{trace}")), "It broke");
    }
}

#[test]
fn an_apps_rules_come_first_and_fill_their_templates() {
    let hints = with_rules(json!([
        { "match": r"^quota (?<plan>\w+)\/(\d+) {spent}", "flags": "gi", "hint": "$plan: $2x $<plan> over $500, $$1", "key": "$1" },
        { "match": "^E_SHUT$", "hint": "$message. Come back at 9.", "category": "shut", "retryable": true },
        { "match": "HTTP 503", "hint": "Ours." },
    ]))
    .unwrap();
    let hint = hints.explain(&Thrown::message("QUOTA gold/12 {spent}"));
    assert_eq!((&*hint.text, hint.key.as_deref()), ("gold: 12x gold over $500, $1", Some("gold")));
    assert_eq!(hints.explain(&Thrown::message("billing_api_503")).text, "Ours.");

    let nested = json!({ "message": "No sale", "cause": { "message": "Shut", "properties": { "code": "E_SHUT" } } });
    let hint = hints.explain(&serde_json::from_value(nested).unwrap());
    assert_eq!((&*hint.text, hint.retryable), ("Shut. Come back at 9.", Some(true)));
}

#[test]
fn a_bad_rule_is_refused_by_its_index() {
    for rule in [json!({ "match": "a(?=b)", "hint": "x" }), json!({ "match": "a", "hint": "" })] {
        let error = with_rules(json!([{ "match": "a", "hint": "x" }, rule])).err().unwrap();
        assert!(error.code == Code::InvalidDefinition && error.message.starts_with("hints[1]: "), "{error}");
    }
}

#[test]
fn an_error_that_leaves_the_process_has_its_message_and_details_masked() {
    let error =
        |message, token| toolbay::Error::new(Code::ToolError, message).with_details(json!({ "token": token, "n": 1 }));
    assert_eq!(toolbay::mask::error(error("Bad password: hunter2", "x")), error("Bad password: ***", "***"));
}
