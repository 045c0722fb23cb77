//! The headers that the host adds to a guest's requests. No error quotes a value, as it may be a key.

use std::collections::BTreeMap;

use http::{HeaderMap, HeaderName, HeaderValue};

/// They say where a request goes or where it ends, which is for the HTTP client to say.
const RESERVED: [&str; 7] = ["host", "content-length", "transfer-encoding", "connection", "upgrade", "te", "trailer"];

/// The error says what is wrong, after the entry's name.
pub(super) fn parse(given: &BTreeMap<String, String>) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    for (name, value) in given {
        let name: HeaderName = name.parse().map_err(|_| "has a header whose name isn't valid")?;
        let mut value = HeaderValue::from_str(value.trim())
            .map_err(|_| format!("has a line break or another control character in its {name} header"))?;
        value.set_sensitive(true);
        if RESERVED.contains(&name.as_str()) {
            return Err(format!("can't set the {name} header"));
        }
        if headers.try_insert(&name, value).map_err(|_| "has too many headers")?.is_some() {
            return Err(format!("has the {name} header twice"));
        }
    }
    Ok(headers)
}
