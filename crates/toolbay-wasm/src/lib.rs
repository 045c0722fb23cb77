//! Runs tools as sandboxed WebAssembly components.
