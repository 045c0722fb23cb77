//! What has been exported already. An app may ask for its tools on every request, and rewriting a schema is slow.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde_json::Value;

use super::export::{self, Export, Grammar, Refusal};

/// One tool's schemas, as each provider has taken them. Its clones share them.
#[derive(Clone, Default)]
pub struct ExportCache(Arc<Exports>);

#[derive(Default)]
struct Exports {
    input: Mutex<Vec<(Grammar, Exported)>>,
    output: OnceLock<Option<Value>>,
}

type Exported = Result<Arc<Export>, Refusal>;

impl ExportCache {
    pub(super) fn input(&self, grammar: Grammar, schema: &Value) -> Exported {
        let mut exports = self.0.input.lock();
        if let Some((_, export)) = exports.iter().find(|(known, _)| *known == grammar) {
            return export.clone();
        }
        let export = export::export(grammar, schema).map(Arc::new);
        exports.push((grammar, export.clone()));
        export
    }

    pub(super) fn output(&self, export: impl FnOnce() -> Option<Value>) -> Option<Value> {
        self.0.output.get_or_init(export).clone()
    }
}

impl std::fmt::Debug for ExportCache {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ExportCache").finish_non_exhaustive()
    }
}
