//! Names the WebAssembly feature for which the engine refused a valid component.

use wasmparser::{Validator, WasmFeatures};

/// In this order, since exceptions and threads can need the types of garbage collection too.
const UNSUPPORTED: [(&str, WasmFeatures); 5] = [
    ("exception handling", WasmFeatures::EXCEPTIONS.union(WasmFeatures::LEGACY_EXCEPTIONS)),
    ("threads or shared memory", WasmFeatures::THREADS.union(WasmFeatures::SHARED_EVERYTHING_THREADS)),
    ("stack switching", WasmFeatures::STACK_SWITCHING),
    ("garbage collection (GC) types", WasmFeatures::GC_TYPES),
    ("the component model's async functions", WasmFeatures::CM_ASYNC),
];

pub(super) fn unsupported(bytes: &[u8]) -> Option<&'static str> {
    let is_valid_without =
        |features| Validator::new_with_features(WasmFeatures::all() - features).validate_all(bytes).is_ok();
    if !is_valid_without(WasmFeatures::empty()) {
        return None;
    }
    UNSUPPORTED.into_iter().find(|(_, features)| !is_valid_without(*features)).map(|(name, _)| name)
}
