//! Finds the HTTP status of an error, wherever its library put it.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::pattern;
use crate::Thrown;

/// The statuses that are common enough to be recognised with little around them.
const USUAL: &str = "(40[0-689]|41[0235]|42[2359]|451|50[0-4]|52[0-9])";

/// A bare number in a sentence is not a status: "order 404 has shipped".
static IN_MESSAGE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let forms = [
        r#"\b(?:https?(?:/[\d.]+)?|status|status_?code|response code|error code|responded|api returned)(?: (?:error|status|code|with|of))*["':=!(\s]*([45]\d\d)\b"#,
        r"\b([45]\d\d)[ :(-]+(?:client error|server error|bad request|unauthorized|payment required|forbidden|method not allowed|request time-?out|unprocessable|too many requests|internal server error|not implemented|bad gateway|service (?:temporarily )?unavailable|gateway time-?out)",
        r"(?:^|[:(] ?)(40[49]|410)[ :(-]+(?:not found|conflict|gone)",
        &format!(r"(?:\b|_)(?:api|http|status|error|err|upstream|service|server|gateway)[_-]{USUAL}(?:\b|_)"),
        &format!(r"^[a-z][\w.-]*_{USUAL}(?:$|:)"),
    ];
    pattern::compile(&forms.join("|"), "i").ok()
});

static IN_CODE: LazyLock<Option<Regex>> =
    LazyLock::new(|| pattern::compile(&format!(r"(?:^|[_.:-]|http){USUAL}(?:$|[_.:-])"), "i").ok());

pub fn status(thrown: &Thrown, message: &str) -> Option<u64> {
    let properties = &thrown.properties;
    let names = ["status", "statusCode", "status_code", "httpStatus", "httpStatusCode"];
    let nested = ["response", "$metadata", "details"].into_iter().filter_map(|name| properties.get(name)?.as_object());
    let stated = [properties].into_iter().chain(nested).flat_map(|holder| names.map(|name| holder.get(name))).flatten();
    let code = properties.get("code");
    stated
        .filter_map(|value| value.as_u64().or_else(|| value.as_str()?.parse().ok()))
        .chain(code.and_then(Value::as_u64))
        .find(|status| (400..600).contains(status))
        .or_else(|| captured(&IN_CODE, code?.as_str()?))
        .or_else(|| captured(&IN_MESSAGE, message))
}

fn captured(regex: &LazyLock<Option<Regex>>, text: &str) -> Option<u64> {
    regex.as_ref()?.captures(text)?.iter().skip(1).flatten().next()?.as_str().parse().ok()
}
