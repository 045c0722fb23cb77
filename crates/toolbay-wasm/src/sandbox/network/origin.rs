//! One entry of the `network` list.

use std::net::IpAddr;

use url::{Host, Url};

const STRAY_STAR: &str = "has a * that is not the whole first part of a name";

#[derive(Debug)]
pub(super) struct Origin {
    scheme: String,
    hosts: Hosts,
    pub(super) port: u16,
}

#[derive(Debug)]
enum Hosts {
    Exactly(Host),
    /// Names that end in this suffix, which starts with a dot.
    Beneath(String),
}

impl Origin {
    /// The error says what is wrong with the entry. With no scheme, it is `https`.
    pub(super) fn parse(entry: &str) -> Result<Self, &'static str> {
        let (scheme, rest) = entry.split_once("://").unwrap_or(("https", entry));
        let (wildcard, rest) = rest.strip_prefix("*.").map_or((false, rest), |rest| (true, rest));
        if rest.contains('*') {
            return Err(STRAY_STAR);
        }
        if !["http", "https"].iter().any(|known| scheme.eq_ignore_ascii_case(known)) {
            return Err("is not http or https");
        }
        let url = Url::parse(&format!("{scheme}://{rest}")).map_err(|_| "is not an origin")?;
        if has_credentials(&url) {
            return Err("has a user name or password, which belong in its headers");
        }
        if url.path() != "/" || url.query().is_some() || url.fragment().is_some() {
            return Err("has a path or query, but only whole origins can be granted");
        }
        let (host, port) = url.host().zip(url.port_or_known_default()).ok_or("has no host")?;
        let hosts = match host {
            // Parsing decodes `%2A` and a full-width star.
            Host::Domain(name) if name.contains('*') => return Err(STRAY_STAR),
            _ if !wildcard => Hosts::Exactly(host.to_owned()),
            Host::Domain(name) => Hosts::Beneath(format!(".{name}")),
            Host::Ipv4(_) | Host::Ipv6(_) => return Err("has a * before an address"),
        };
        Ok(Self { scheme: url.scheme().to_owned(), hosts, port })
    }

    pub(super) fn matches(&self, url: &Url) -> bool {
        let host_matches = match (&self.hosts, url.host()) {
            (Hosts::Exactly(listed), Some(host)) => *listed == host,
            (Hosts::Beneath(suffix), Some(Host::Domain(name))) => name.len() > suffix.len() && name.ends_with(suffix),
            _ => false,
        };
        host_matches
            && url.scheme() == self.scheme
            && url.port_or_known_default() == Some(self.port)
            && !has_credentials(url)
    }

    /// Of two entries that match a URL, the one that matches fewer has more of it.
    pub(super) fn narrowness(&self) -> usize {
        match &self.hosts {
            Hosts::Exactly(_) => usize::MAX,
            Hosts::Beneath(suffix) => suffix.len(),
        }
    }

    /// The address, where the entry is one rather than a name.
    pub(super) fn address(&self) -> Option<IpAddr> {
        match self.hosts {
            Hosts::Exactly(Host::Ipv4(address)) => Some(address.into()),
            Hosts::Exactly(Host::Ipv6(address)) => Some(address.into()),
            _ => None,
        }
    }
}

fn has_credentials(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(entry: &str, url: &str) -> bool {
        Origin::parse(entry).unwrap().matches(&url.parse().unwrap())
    }

    #[test]
    fn scheme_host_and_port_must_all_match() {
        assert!(allows("https://api.example.com", "https://API.example.com:443/v1?q=1"));
        assert!(allows("HTTPS://Bücher.example/", "https://xn--bcher-kva.example"));
        assert!(allows("api.example.com:8443", "https://api.example.com:8443"));
        assert!(allows("http://[::1]:81", "http://[0:0::1]:81/"));
        for url in [
            "http://api.example.com",
            "http://api.example.com:443",
            "https://api.example.com:8443",
            "https://example.com",
            "https://v2.api.example.com",
            "https://api.example.com.evil.test",
            "https://api.example.com@evil.test",
            "https://user@api.example.com",
            "https://evil.test/api.example.com",
        ] {
            assert!(!allows("https://api.example.com", url), "{url}");
        }
    }

    #[test]
    fn a_star_in_disguise_is_refused() {
        for entry in ["%2A.example.com", "https://a%2a.example.com", "*.\u{ff0a}.example.com"] {
            assert_eq!(Origin::parse(entry).unwrap_err(), STRAY_STAR, "{entry}");
        }
    }

    #[test]
    fn a_wildcard_covers_only_names_beneath_it() {
        for entry in ["https://*.example.com", "*.example.com"] {
            assert!(allows(entry, "https://a.example.com") && allows(entry, "https://a.b.example.com"));
            for url in ["https://example.com", "https://.example.com", "https://badexample.com", "http://a.example.com"]
            {
                assert!(!allows(entry, url), "{url}");
            }
        }
    }
}
