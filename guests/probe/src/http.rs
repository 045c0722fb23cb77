//! One request through `wasi:http`, with each part exactly as the test gave it.

use std::{collections::BTreeMap, error::Error, io::Write};

use serde::Deserialize;
use serde_json::{Value, json};
use wasip2::http::{
    outgoing_handler,
    types::{Fields, Method, OutgoingBody, OutgoingRequest, RequestOptions, Scheme},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    url: String,
    method: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    body: Option<String>,
    timeout_ms: Option<u64>,
}

pub fn send(request: Request) -> Result<Value, Box<dyn Error>> {
    let (scheme, rest) = request.url.split_once("://").ok_or("no scheme")?;
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let headers: Vec<_> = request.headers.into_iter().map(|(name, value)| (name, value.into_bytes())).collect();
    let outgoing = OutgoingRequest::new(Fields::from_list(&headers)?);
    let scheme = if scheme == "https" { Scheme::Https } else { Scheme::Http };
    outgoing.set_scheme(Some(&scheme)).map_err(|()| "bad scheme")?;
    outgoing.set_authority(Some(authority)).map_err(|()| "bad authority")?;
    outgoing.set_path_with_query(Some(path)).map_err(|()| "bad path")?;
    outgoing.set_method(&request.method.map_or(Method::Get, Method::Other)).map_err(|()| "bad method")?;
    let options = RequestOptions::new();
    let timeout = request.timeout_ms.map(|ms| ms * 1_000_000);
    options.set_first_byte_timeout(timeout).and(options.set_between_bytes_timeout(timeout)).map_err(|()| "timeout")?;

    let body = request.body.map(|text| (text, outgoing.body()));
    let pending = outgoing_handler::handle(outgoing, Some(options))?;
    if let Some((text, Ok(body))) = body {
        let mut stream = body.write().map_err(|()| "no stream")?;
        stream.write_all(text.as_bytes())?;
        Write::flush(&mut stream)?;
        drop(stream);
        OutgoingBody::finish(body, None)?;
    }
    pending.subscribe().block();
    let response = pending.get().ok_or("not ready")?.map_err(|()| "taken")??;
    let body = response.consume().map_err(|()| "consumed")?;
    let text = std::io::read_to_string(body.stream().map_err(|()| "no stream")?)?;
    Ok(json!({ "status": response.status(), "body": text }))
}
