//! A tool that is short until its input names a way to misbehave. Unlike `probe`, it may start on its caller's thread.

use std::hint::black_box;

wit_bindgen::generate!({ path: "../../wit", world: "tool" });

struct Fickle;

impl Guest for Fickle {
    fn run(call: Invocation) -> Result<String, ToolError> {
        let is_told = |what| call.input_json.contains(what);
        while black_box(is_told("spin")) {}
        while black_box(is_told("allocate")) {
            black_box(vec![1_u8; 1 << 20]).leak();
        }
        if is_told("reserve") {
            black_box(Vec::<u8>::with_capacity(8 << 20));
        }
        if is_told("recurse") {
            recurse(0);
        }
        assert!(!is_told("panic"), "it was told to");
        Ok(call.input_json)
    }
}

fn recurse(depth: u64) -> u64 {
    black_box(recurse as fn(u64) -> u64)(depth + 1) + depth
}

export!(Fickle);
