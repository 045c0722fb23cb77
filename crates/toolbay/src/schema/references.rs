//! Resolves `$ref`s with the `referencing` crate, which `jsonschema` exports. Nothing is ever fetched.

use std::sync::Arc;

use jsonschema::{Draft, Registry, Retrieve, Uri, uri};
use serde_json::Value;

use super::document::Survey;
use crate::json::pointer;

/// The URI of a document that has no `$id`.
const DEFAULT_BASE: &str = "json-schema:///";

/// The URI that references are relative to. `None` where there is no registry.
pub(crate) type Base = Option<Arc<Uri<String>>>;

/// The references of one document.
pub(crate) struct References<'d> {
    document: &'d Value,
    draft: Draft,
    /// `None` if the document has no references, or has a malformed URI.
    registry: Option<Registry<'d>>,
}

impl<'d> References<'d> {
    pub fn new(document: &'d Value, survey: &Survey<'_>) -> Self {
        let index = || Registry::new().retriever(Absent).draft(survey.draft).add(DEFAULT_BASE, document)?.prepare();
        let registry = survey.has_references.then(index).and_then(Result::ok);
        Self { document, draft: survey.draft, registry }
    }

    /// The base outside the document.
    pub fn outer_base(&self) -> Base {
        self.registry.as_ref().and_then(|_| uri::from_str(DEFAULT_BASE).ok()).map(Arc::new)
    }

    /// The base inside a subschema, which its `$id` may change.
    pub fn base_of(&self, schema: &Value, outer: &Base) -> Base {
        let own = || {
            let (registry, outer) = (self.registry.as_ref()?, outer.as_ref()?);
            let resource = self.draft.create_resource_ref(schema);
            let id = resource.id().filter(|id| !id.starts_with('#'))?;
            registry.resolve_uri(&Uri::borrow(outer), id).ok()
        };
        own().or_else(|| outer.clone())
    }

    /// The schema that a reference leads to, and the base inside it.
    pub fn resolve(&self, reference: &str, base: &Base) -> Option<(&Value, Base)> {
        let (target, base) = match (&self.registry, base) {
            (Some(registry), Some(base)) => {
                let found = registry.resolver(Uri::clone(base)).lookup(reference).ok()?;
                (found.contents(), Some(found.resolver().base_uri()))
            }
            // A library's export may have an `$id` that is no URI, and its JSON pointers must still work.
            _ => (self.document.pointer(&pointer::in_reference(reference)?)?, None),
        };
        (target.is_object() || target.is_boolean()).then_some((target, base))
    }
}

/// Gives `null` for every other document, so that a reference to one fails by itself and spares the rest.
struct Absent;

impl Retrieve for Absent {
    fn retrieve(&self, _: &Uri<String>) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        Ok(Value::Null)
    }
}
