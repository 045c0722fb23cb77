//! Readies the heap for a snapshot. A call pays for each page of the snapshot that it touches.

use std::{arch::wasm32::memory_size, hint::black_box};

use rquickjs::{Context, qjs};

const PAGE_BYTES: usize = 64 * 1024;
/// QuickJS keeps blocks of up to this size in arenas of its own.
const LARGEST_SMALL_BLOCK: usize = 504;
/// Most calls need no more, and so never wait for the memory to grow.
const SPARE_BYTES: usize = 256 * 1024;
/// Collecting cycles writes to every object. A call that allocates less never does.
const BYTES_BEFORE_COLLECTING: usize = 4 * 1024 * 1024;

pub fn size() -> usize {
    memory_size::<0>() * PAGE_BYTES
}

pub fn prepare(context: &Context) {
    let runtime = context.runtime();
    runtime.run_gc();
    fill_holes(context);
    drop(black_box(Vec::<u8>::with_capacity(SPARE_BYTES)));
    runtime.set_gc_threshold(runtime.memory_usage().malloc_size as usize + BYTES_BEFORE_COLLECTING);
}

/// Takes all the free blocks for good, so that what a call allocates lies together, and not all over the snapshot.
fn fill_holes(context: &Context) {
    let end = size();
    for size in [PAGE_BYTES, 4096, LARGEST_SMALL_BLOCK] {
        while black_box(Vec::<u8>::with_capacity(size).leak().as_ptr()).addr() < end {}
    }
    for size in (8..=LARGEST_SMALL_BLOCK).step_by(8) {
        // SAFETY: the runtime is alive, and the blocks are never used.
        while unsafe { qjs::js_malloc_rt(context.get_runtime_ptr(), size as _) }.addr() < end {}
    }
}
