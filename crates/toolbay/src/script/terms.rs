//! What a script began under. Its record keeps this, so that whoever continues it can't widen it.

use serde::{Deserialize, Serialize};

use crate::{CallOptions, call_result::is_default, tools::Tools};

/// Its serialised form is part of the store format.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Terms {
    /// The tools that its skills offered, if any skill was active.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) allowed: Option<Vec<String>>,
    /// The runtime's `scripts.tools`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) patterns: Option<Vec<String>>,
    /// The tools that only its view had, such as an agent's own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) view_tools: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) has_call_hook: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) atomic: bool,
}

impl Terms {
    pub(crate) fn new(tools: &Tools, options: &CallOptions) -> Self {
        let settings = tools.script_settings();
        let names = || tools.all_offered().iter().map(|tool| tool.name.to_string()).collect();
        Self {
            allowed: tools.has_active_skills().then(names),
            patterns: settings.and_then(|settings| settings.tools.clone()),
            view_tools: tools.added_by_views(),
            has_call_hook: options.hook_for_inner_calls().is_some(),
            atomic: settings.is_some_and(|settings| settings.atomic),
        }
    }
}
