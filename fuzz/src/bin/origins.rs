//! The sandbox's `network` list, beside the `url` crate. The input is an entry on one line, and then a URL.
//!
//! These are pure functions: nothing is looked up or connected to. They are included by path, which spares building wasmtime.
#![no_main]

#[path = "../../../crates/toolbay-wasm/src/sandbox/network/address.rs"]
mod address;
#[path = "../../../crates/toolbay-wasm/src/sandbox/network/origin.rs"]
#[allow(dead_code, reason = "the order of entries is not fuzzed")]
mod origin;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use origin::Origin;
use url::Url;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (entry, url) = input.split_once('\n').unwrap_or((input, input));
    if let Ok(origin) = Origin::parse(entry) {
        check_origin(entry, &origin, url);
        origin.address().into_iter().for_each(check_address);
    }
});

fn check_origin(entry: &str, origin: &Origin, url: &str) {
    let (scheme, rest) = entry.split_once("://").unwrap_or(("https", entry));
    let star = if rest.starts_with("*.") { "*." } else { "" };
    let base = Url::parse(&format!("{scheme}://{}", &rest[star.len()..])).expect("an entry is a URL");
    let printed = base.origin().ascii_serialization();
    let again = Origin::parse(&printed.replacen("://", &format!("://{star}"), 1)).expect("it parses as it prints");
    assert_eq!(format!("{again:?}"), format!("{origin:?}"));
    assert_eq!(Some(origin.port), base.port_or_known_default());

    let near = [printed.replacen("://", "://a.", 1), printed.replacen("://", "://a", 1), format!("{printed}.a")];
    for url in near.iter().map(String::as_str).chain([url, printed.as_str()]).filter_map(|url| Url::parse(url).ok()) {
        let is_plain = url.scheme() == base.scheme() && url.username().is_empty() && url.password().is_none();
        let is_listed = if star.is_empty() { url.origin() == base.origin() } else { is_beneath(&url, &base) };
        assert_eq!(origin.matches(&url), is_plain && is_listed, "{url}");
    }
}

fn is_beneath(url: &Url, base: &Url) -> bool {
    let labels = |url: &Url| url.domain().map(|name| name.rsplit('.').map(str::to_owned).collect::<Vec<_>>());
    let Some((labels, base_labels)) = labels(url).zip(labels(base)) else { return false };
    let more = labels.strip_prefix(base_labels.as_slice()).unwrap_or_default();
    !more.join(".").is_empty() && url.port_or_known_default() == base.port_or_known_default()
}

/// What the standard library knows to be special is refused, in each form that leads to it, unless it is listed.
fn check_address(address: IpAddr) {
    assert!(address::is_allowed(address, &[address]));
    let is_allowed = address::is_allowed(address, &[]);
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            let special =
                [Ipv4Addr::is_private, Ipv4Addr::is_loopback, Ipv4Addr::is_link_local, Ipv4Addr::is_multicast];
            assert!(!(is_allowed && special.iter().any(|is| is(&v4))));
            let bits = u128::from(v4.to_bits());
            for form in [(0xffff << 32) | bits, (0x0064_ff9b << 96) | bits, (0x2002 << 112) | (bits << 80)] {
                assert_eq!(address::is_allowed(Ipv6Addr::from_bits(form).into(), &[]), is_allowed);
            }
        }
        IpAddr::V6(v6) => {
            let is_local = v6.is_loopback() || v6.is_unique_local() || v6.is_unicast_link_local();
            assert!(!(is_allowed && (is_local || v6.is_multicast() || v6.is_unspecified())));
        }
    }
}
