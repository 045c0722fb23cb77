//! The clock, output, waiting and crashing.

use std::io::Write;

use rquickjs::{Object, Result};
use wasip2::{
    cli::{stderr::get_stderr, stdout::get_stdout},
    clocks::monotonic_clock,
    io::poll::poll,
};

use crate::{http, values::define};

const NS_PER_MS: f64 = 1e6;

pub fn define(native: &Object<'_>) -> Result<()> {
    define!(native, {
        "now": || monotonic_clock::now() as f64 / NS_PER_MS,
        "print": |text: String, is_error: bool| print(&text, is_error),
        "wait": wait,
        "crash": |message: String| -> () { crash(message) },
    });
    Ok(())
}

fn print(text: &str, is_error: bool) {
    let _ = if is_error { get_stderr() } else { get_stdout() }.write_all(text.as_bytes());
}

/// Blocks until some of these requests can go on, and says which, or until the time has passed.
fn wait(requests: Vec<u32>, ms: f64) -> Vec<u32> {
    let mut pollables: Vec<_> =
        requests.into_iter().flat_map(|id| http::subscribe(id).map(move |pollable| (Some(id), pollable))).collect();
    pollables.push((None, monotonic_clock::subscribe_duration((ms * NS_PER_MS).ceil() as u64)));
    let ready = poll(&pollables.iter().map(|(_, pollable)| pollable).collect::<Vec<_>>());
    ready.into_iter().filter_map(|index| pollables[index as usize].0).collect()
}

/// Traps. The host reports the end of stderr as the cause.
pub fn crash(message: String) -> ! {
    print(&message, true);
    std::arch::wasm32::unreachable()
}
