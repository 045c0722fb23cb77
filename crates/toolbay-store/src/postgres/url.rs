//! Reads a `postgres://` URL into keywords and values, as libpq does. No error quotes the URL, as it may hold a password.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use toolbay::{Code, Error, Result};

pub fn is_url(location: &str) -> bool {
    let scheme = location.trim().split_once(':').map_or("", |(scheme, _)| scheme);
    ["postgres", "postgresql"].iter().any(|known| scheme.eq_ignore_ascii_case(known))
}

/// A parameter replaces the part of the address, or the earlier parameter, that has its name. An empty value is none.
pub fn keywords(url: &str) -> Result<BTreeMap<String, String>> {
    let rest = url.trim().split_once(':').filter(|_| is_url(url)).and_then(|(_, rest)| rest.strip_prefix("//"));
    let rest = rest.ok_or_else(|| refuse("write the URL as postgres://user:password@host:port/database"))?;
    let (credentials, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
    // Otherwise a part of the password could be taken for the host or the database, which errors name.
    if credentials.contains(['@', '/', '?']) {
        return Err(refuse("in a user name, password or parameter, write @ as %40, / as %2F and ? as %3F"));
    }
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (servers, database) = address.split_once('/').unwrap_or((address, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(host_and_port).unzip();
    let (hosts, ports) = (hosts.join(","), ports.join(","));

    let mut pairs =
        vec![("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)];
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        let unpaired = || refuse("a parameter has no value. In a password, write & as %26");
        pairs.push(match parameter.split_once('=').ok_or_else(unpaired)? {
            ("ssl", "true") => ("sslmode", "require"),
            pair => pair,
        });
    }
    let mut keywords = BTreeMap::new();
    for (name, value) in pairs {
        keywords.insert(decode(name)?, decode(value)?);
    }
    keywords.retain(|_, value| !value.is_empty());
    Ok(keywords)
}

fn host_and_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, port)) => (address, port.strip_prefix(':').unwrap_or(port)),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}

/// A `+` is no space.
fn decode(text: &str) -> Result<String> {
    Ok(percent_decode_str(text).decode_utf8().map_err(|_| refuse("the URL's escapes are not UTF-8"))?.into_owned())
}

pub fn refuse(problem: &str) -> Error {
    Error::new(Code::InvalidDefinition, format!("store: {problem}."))
}
