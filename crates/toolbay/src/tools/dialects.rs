//! The tools as a provider is sent them. Views come and go with each request, so a list is remembered by what is in it.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Tool, Tools};
use crate::{
    Result,
    capped_map::CappedMap,
    providers::{self, Definition, Dialect, Provider, Report},
};

/// Past this many, a list is put together again from its tools' own exports.
const MOST_KEPT: usize = 16;

/// The dialects that an engine and its views have lately used.
pub(super) struct Dialects(Mutex<CappedMap<Key, Arc<Dialect>>>);

#[derive(PartialEq, Eq, Hash)]
struct Key {
    provider: Provider,
    strict: bool,
    /// Each registration of a tool has its own.
    serials: Vec<u64>,
    script_description: Option<String>,
}

impl Default for Dialects {
    fn default() -> Self {
        Self(Mutex::new(CappedMap::new(MOST_KEPT, usize::MAX)))
    }
}

/// What a provider is sent.
struct Listed {
    tools: Vec<Arc<Tool>>,
    /// It depends on the view's other tools.
    script_description: Option<String>,
}

impl Listed {
    fn definitions(&self) -> Vec<Definition<'_>> {
        let mut definitions: Vec<_> = self.tools.iter().map(|tool| tool.for_dialect()).collect();
        if let Some((at, description)) =
            self.tools.iter().position(|tool| tool.is_script()).zip(self.script_description.as_deref())
        {
            definitions[at].description = description;
        }
        definitions
    }
}

impl Tools {
    /// The tools as they are now, exported for a provider.
    pub fn dialect(&self, provider: Provider, strict: bool) -> Result<Arc<Dialect>> {
        let listed = self.listed();
        let serials = listed.tools.iter().map(|tool| tool.revision.serial).collect();
        let key = Key { provider, strict, serials, script_description: listed.script_description.clone() };
        let mut dialects = self.dialects.0.lock();
        let dialect = match dialects.remove(&key) {
            Some(dialect) => dialect,
            None => Arc::new(Dialect::new(provider, strict, &listed.definitions())?),
        };
        dialects.insert(key, dialect.clone(), 0, drop);
        Ok(dialect)
    }

    /// What a provider would refuse or lose of the tools.
    pub fn check(&self, provider: Provider, strict: bool) -> Report {
        providers::check(provider, strict, &self.listed().definitions())
    }

    fn listed(&self) -> Listed {
        let mut tools = self.exported();
        tools.retain(|tool| self.is_listed(tool));
        let script_description = tools.iter().find(|tool| tool.is_script()).map(|tool| self.describe_script(tool));
        Listed { tools, script_description }
    }
}
