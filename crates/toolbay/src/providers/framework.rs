//! A framework's tools keep their names whichever model is asked, as its histories and stored pauses hold those.
//! Only their schemas follow the model's provider.

use std::sync::Arc;

use super::{Definition, Dialect, Provider, catalog::Catalog};
use crate::Annotations;

impl Dialect {
    /// This dialect, which must be Chat's, with the schemas that `provider` takes and the decoding that undoes them.
    /// A tool that can't be exported for that provider stays as it is.
    pub fn with_schemas_for(&self, provider: Provider, strict: bool) -> Arc<Self> {
        let mut variants = self.variants.lock();
        variants.entry((provider, strict)).or_insert_with(|| Arc::new(self.variant(provider, strict))).clone()
    }

    fn variant(&self, provider: Provider, strict: bool) -> Self {
        let mut entries = self.entries.clone();
        let mut catalog = Catalog::new(provider, strict, &[]);
        for (name, entry) in entries.iter_mut().filter_map(|entry| Some((self.own_names.get(&entry.name)?, entry))) {
            let Some(tool) = self.by_own_name.get(name) else { continue };
            let definition = Definition {
                name,
                description: "",
                input: &tool.input,
                output: None,
                exports: &tool.exports,
                is_foreign: tool.is_foreign,
                is_built_in: false,
                annotations: Annotations::default(),
            };
            let Ok((theirs, _)) = catalog.add(&definition) else { continue };
            entry.export = theirs.export;
            if catalog.is_strict() {
                entry.strict = theirs.strict;
            }
        }
        Self::of_entries(self.provider, entries, Vec::new(), self.by_own_name.clone(), self.own_names.clone())
    }
}
