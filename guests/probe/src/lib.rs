//! A tool that does what its input says, well behaved or not, so that tests can see what the host allows.
//!
//! The input is `{ steps: [{ op, ... }] }`. The result has one entry per step: `{ ok: value }` or `{ err: text }`.

mod http;

use std::{
    error::Error,
    fs,
    hint::black_box,
    io::{self, Write},
    net::{TcpStream, ToSocketAddrs, UdpSocket},
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};

use brain::tool::host;
use serde::Deserialize;
use serde_json::{Value, json};

wit_bindgen::generate!({ path: "../../wit", world: "tool" });

#[derive(Deserialize)]
struct Script {
    steps: Vec<Step>,
}

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "camelCase")]
enum Step {
    Invocation,
    Return { text: String },
    Fail { code: String, message: String },
    Emit { kind: String, json: String },
    EmitResult { json: String },
    Returned { json: Option<String> },
    Finish { json: Option<String> },
    Model,
    Environments,
    Telemetry { json: String },

    Spin,
    Sleep { ms: u64 },
    Recurse,
    Allocate { mib: usize },
    Flood { bytes: usize },
    Panic { message: String },
    Exit,
    Print { text: String, times: Option<usize>, stderr: Option<bool> },
    Surroundings,
    Mark,

    Read { path: String },
    Write { path: String, text: String },
    List { path: String },
    Remove { path: String },
    Rename { from: String, to: String },
    Link { from: String, to: String },
    Symlink { target: String, name: String },
    Nest { path: String, depth: usize },
    Hoard { path: String },
    Heartbeat { path: String },

    Tcp { address: String },
    Udp { address: String },
    Lookup { name: String },
    Http(http::Request),
}

struct Probe;

impl Guest for Probe {
    fn run(call: Invocation) -> Result<String, ToolError> {
        let script: Script = serde_json::from_str(&call.input_json)
            .map_err(|error| ToolError { code: "invalid_input".into(), message: error.to_string() })?;
        let mut results = Vec::new();
        for step in script.steps {
            results.push(match step {
                Step::Return { text } => return Ok(text),
                Step::Fail { code, message } => return Err(ToolError { code, message }),
                step => match take(step, &call) {
                    Ok(value) => json!({ "ok": value }),
                    Err(error) => json!({ "err": error.to_string() }),
                },
            });
        }
        Ok(Value::from(results).to_string())
    }
}

export!(Probe);

#[allow(clippy::unit_arg, reason = "a step that gives nothing becomes null")]
fn take(step: Step, call: &Invocation) -> Result<Value, Box<dyn Error>> {
    let code = |error: ToolError| error.code;
    Ok(match step {
        Step::Return { .. } | Step::Fail { .. } => unreachable!("these end the script"),
        Step::Invocation => json!({ "options": call.configuration_json, "deadline": call.deadline_at_ms }),
        Step::Emit { kind, json } => host::emit(&kind, &json).map_err(code)?.into(),
        Step::EmitResult { json } => host::emit_result(&json).map_err(code)?.into(),
        Step::Returned { json } => host::returned(json.as_deref()).map_err(code)?.into(),
        Step::Finish { json } => host::finish(json.as_deref()).map_err(code)?.into(),
        Step::Model => host::model(r#"{"messages":[{"role":"user","content":"Hello"}]}"#).map_err(code)?.into(),
        Step::Environments => host::environments("{}").map_err(code)?.into(),
        Step::Telemetry { json } => host::telemetry(&json).into(),

        Step::Spin => loop {
            black_box(());
        },
        Step::Sleep { ms } => std::thread::sleep(Duration::from_millis(ms)).into(),
        Step::Recurse => recurse(0).into(),
        Step::Allocate { mib } => (0..mib).map(|_| black_box(vec![1_u8; 1 << 20]).leak().len()).sum::<usize>().into(),
        Step::Flood { bytes } => {
            let payload = json!("x".repeat(bytes)).to_string();
            loop {
                let _ = host::emit("flood", &payload);
            }
        }
        Step::Panic { message } => panic!("{message}"),
        Step::Exit => std::process::exit(1),
        Step::Print { text, times, stderr } => {
            let mut stream: Box<dyn Write> =
                if stderr == Some(true) { Box::new(io::stderr()) } else { Box::new(io::stdout()) };
            (0..times.unwrap_or(1)).try_for_each(|_| stream.write_all(text.as_bytes()))?;
            stream.flush()?.into()
        }
        Step::Surroundings => json!({
            "env": std::env::vars().collect::<Vec<_>>(),
            "args": std::env::args().collect::<Vec<_>>(),
            "stdin": io::read_to_string(io::stdin())?,
            "folders": wasip2::filesystem::preopens::get_directories().into_iter().map(|(_, path)| path).collect::<Vec<_>>(),
        }),
        Step::Mark => mark(),

        Step::Read { path } => fs::read_to_string(path)?.into(),
        Step::Write { path, text } => fs::write(path, text)?.into(),
        Step::List { path } => {
            let names = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
            names.collect::<io::Result<Vec<_>>>()?.into()
        }
        Step::Remove { path } => fs::remove_file(path)?.into(),
        Step::Rename { from, to } => fs::rename(from, to)?.into(),
        Step::Link { from, to } => fs::hard_link(from, to)?.into(),
        Step::Symlink { target, name } => {
            let (folder, _) = wasip2::filesystem::preopens::get_directories().into_iter().next().ok_or("no folder")?;
            folder.symlink_at(&target, &name).map_err(|error| error.name())?.into()
        }
        Step::Nest { path, depth } => nest(&path, depth)?.into(),
        Step::Hoard { path } => loop {
            std::mem::forget(fs::File::open(&path)?);
        },
        Step::Heartbeat { path } => {
            let mut file = fs::File::create(path)?;
            loop {
                file.write_all(b".")?;
                (0..1_000_000).for_each(|turn| _ = black_box(turn));
            }
        }

        Step::Tcp { address } => TcpStream::connect(address).map(drop)?.into(),
        Step::Udp { address } => UdpSocket::bind("127.0.0.1:0")?.send_to(b"hello", address)?.into(),
        Step::Lookup { name } => (name, 80).to_socket_addrs()?.count().into(),
        Step::Http(request) => http::send(request)?,
    })
}

fn recurse(depth: u64) -> u64 {
    static AGAIN: fn(u64) -> u64 = recurse;
    // SAFETY: a static is always readable. The volatile read keeps the call from being optimised into a loop.
    let again = unsafe { std::ptr::read_volatile(&raw const AGAIN) };
    again(depth + 1) + depth
}

/// Says what earlier calls left in a static and in newly grown memory, then leaves its own mark in both.
fn mark() -> Value {
    const PAGE: usize = 65536;
    const PAGES: usize = 64;
    static CALLS: AtomicU32 = AtomicU32::new(0);
    let start = core::arch::wasm32::memory_grow(0, PAGES) * PAGE;
    // SAFETY: these pages were just added, and the allocator doesn't know of them.
    let fresh = black_box(unsafe { std::slice::from_raw_parts_mut(start as *mut u8, PAGES * PAGE) });
    let dirty = fresh.iter().filter(|byte| **byte != 0).count();
    fresh.fill(0xAB);
    json!({ "calls": CALLS.fetch_add(1, Ordering::Relaxed), "dirty": dirty })
}

/// Builds folders deeper than any path can name, by wrapping the tree in one new folder after another.
fn nest(path: &str, depth: usize) -> io::Result<()> {
    let (tree, wrapper) = (format!("{path}/tree"), format!("{path}/wrapper"));
    fs::create_dir(&tree)?;
    (0..depth).try_for_each(|_| {
        fs::create_dir(&wrapper)?;
        fs::rename(&tree, format!("{wrapper}/tree"))?;
        fs::rename(&wrapper, &tree)
    })
}
