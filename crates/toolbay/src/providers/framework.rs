//! A framework's tools keep their names whichever model is asked, as its histories and stored pauses hold those.
//! Only their schemas follow the model's provider.

use std::sync::Arc;

use super::{
    Definition, Dialect, Provider,
    catalog::{Catalog, schema_key},
};
use crate::{Annotations, arguments::Decode};

impl Dialect {
    /// This dialect, which must be Chat's, with the schemas that `provider` takes and the decoding that undoes them.
    /// A tool that can't be exported for that provider stays as it is.
    #[must_use]
    pub fn with_schemas_for(&self, provider: Provider, strict: bool) -> Self {
        let (mut tools, mut by_own_name) = (self.tools.clone(), self.by_own_name.clone());
        let mut catalog = Catalog::new(provider, strict, &[]);
        for function in tools.as_array_mut().into_iter().flatten().filter_map(|tool| tool.get_mut("function")) {
            let Some(name) = function["name"].as_str().and_then(|sent| self.own_names.get(sent)) else { continue };
            let Some(tool) = by_own_name.get_mut(name) else { continue };
            let definition = Definition {
                name,
                description: "",
                input: &tool.input,
                output: None,
                is_foreign: tool.is_foreign,
                is_built_in: false,
                annotations: Annotations::default(),
            };
            let Ok(mut entry) = catalog.add(&definition) else { continue };
            let fields = if provider == Provider::OpenaiChat {
                &mut entry.definition["function"]
            } else {
                &mut entry.definition
            };
            function["parameters"] = fields[schema_key(provider)].take();
            if catalog.is_strict() {
                function["strict"] = entry.strict.into();
            }
            tool.decoder = entry.decoder.map(|decoder| Arc::new(decoder) as Arc<dyn Decode>);
        }
        Self { provider: self.provider, tools, warnings: Vec::new(), by_own_name, own_names: self.own_names.clone() }
    }
}
