//! The engine's methods for finding tools. The work is in `tools/search/`.

use super::{Engine, Listing};
use crate::{
    Opaque,
    tools::search::{DEFAULT_LIMIT, Query},
};

impl Engine {
    /// The offered tools that match a query, best first: five at most, without a `limit`.
    pub async fn search_tools(&self, query: &str, limit: Option<usize>) -> Vec<Listing> {
        self.search_tools_for(query, limit, &Opaque::default()).await
    }

    /// The same, with the `locals` that `embed` is handed.
    #[doc(hidden)]
    pub async fn search_tools_for(&self, text: &str, limit: Option<usize>, locals: &Opaque) -> Vec<Listing> {
        let (limit, listeners) = (limit.unwrap_or(DEFAULT_LIMIT), &self.pipeline.services.listeners);
        let query = Query { text, limit, is_for_scripts: false, time_limit: None, locals, listeners };
        self.pipeline.tools.search(&query).await.iter().map(|tool| tool.listing()).collect()
    }

    /// Warns of each name in `search.always` that no tool has. It may be meant for a later one.
    #[doc(hidden)]
    pub fn check_search(&self) {
        for name in self.pipeline.tools.missing_from_always() {
            let message = format!("search.always: no tool is named {name:?} yet.");
            self.pipeline.services.listeners.warn("TOOLBAY_SEARCH", message);
        }
    }
}
