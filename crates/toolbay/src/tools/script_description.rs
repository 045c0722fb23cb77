//! The description of `run_script`, which declares the tools that a script of this view may call.

use super::{Listing, Tool, Tools};
use crate::declarations::declare_tools;

const MAX_DECLARATION_BYTES: usize = 8 * 1024;
const ATOMIC: &str = " Its calls run one at a time, and are undone if it fails.";
const ELSEWHERE: &str = "Use find_tools to get the declarations of the tools that you need.";

impl Tools {
    /// `None` if the model is to ask `find_tools` for them, as it always is with `search`, whose list never changes.
    pub(crate) fn script_declarations(&self) -> Option<String> {
        if self.search.is_on() {
            return None;
        }
        declare_tools(self.callable_by_scripts().iter().map(|tool| tool.listing()), MAX_DECLARATION_BYTES)
    }

    pub(super) fn listing_of(&self, tool: &Tool) -> Listing {
        let listing = tool.listing();
        if tool.is_script() { Listing { description: self.describe_script(tool), ..listing } } else { listing }
    }

    pub(super) fn describe_script(&self, tool: &Tool) -> String {
        let atomic = if self.script_settings().is_some_and(|settings| settings.atomic) { ATOMIC } else { "" };
        format!("{}{atomic}\n\n{}", tool.description, self.script_declarations().as_deref().unwrap_or(ELSEWHERE))
    }
}
