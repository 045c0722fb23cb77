//! A quota as an app writes it, and as an engine keeps it once it has been checked.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::Amount;
use crate::{
    Code, Error, Failure, Identity, Opaque, Result,
    clock::duration,
    glob::{any_glob_matches, glob_matches},
    hooks::Proposal,
    nearest::nearest,
    results::{READ_RESULT, path_steps},
    schema::Types,
    tools::{Tool, definition::check_name},
};

/// Who shares an allowance. Each but `All` is within one tenant.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Per {
    /// Every tenant.
    All,
    /// One tenant.
    Tenant,
    /// One user.
    User,
    /// One session.
    Session,
    /// One run, or the session of a call that has no run.
    Run,
}

impl Per {
    /// The kind of id that tells allowances apart, and the id. `None` if the caller lacks it.
    pub(super) fn owner(self, identity: &Identity) -> Option<(&'static str, &str)> {
        match self {
            Self::All => Some(("all", "")),
            Self::Tenant => Some(("tenant", "")),
            Self::User => Some(("user", identity.user_id.as_deref()?)),
            Self::Session => Some(("session", identity.session_id.as_deref()?)),
            Self::Run => identity.run_id.as_deref().map(|id| ("run", id)).or_else(|| Self::Session.owner(identity)),
        }
    }
}

/// What happens to a call that would pass a quota.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Over {
    /// It is denied, with `quota_exceeded`.
    #[default]
    Deny,
    /// It is parked for a person.
    Defer,
}

/// Works out what a call costs.
#[async_trait]
pub trait AmountFunction: Send + Sync {
    /// A failure is `policy_error`, and the call doesn't run. So is a number that is negative or not finite.
    async fn amount(&self, call: &Proposal, locals: &Opaque) -> Result<f64, Failure>;
}

/// A bound on how many calls may start, or on the sum of their amounts. See [`EngineBuilder::quota`].
///
/// [`EngineBuilder::quota`]: crate::engine::EngineBuilder::quota
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[must_use]
pub struct Quota {
    pub(super) name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<Vec<String>>,
    pub(super) per: Per,
    max: f64,
    #[serde(rename = "amount", skip_serializing_if = "Option::is_none")]
    pub(super) amount_path: Option<String>,
    #[serde(skip)]
    pub(super) amount_function: Option<Arc<dyn AmountFunction>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) window_ms: Option<u64>,
    #[serde(default)]
    pub(super) same_input: bool,
    #[serde(default)]
    pub(super) over: Over,
}

impl Quota {
    /// Lets `max` calls start, of any tool and for all time. A store keeps its charges under its `name`.
    pub fn new(name: impl Into<String>, per: Per, max: impl Into<f64>) -> Self {
        Self {
            name: name.into(),
            tools: None,
            per,
            max: max.into(),
            amount_path: None,
            amount_function: None,
            window_ms: None,
            same_input: false,
            over: Over::Deny,
        }
    }

    /// Counts only these tools. In a name, `*` stands for any text.
    pub fn tools(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { tools: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Charges the number at this path in the input, such as `cents` or `order.total`.
    pub fn amount_at(self, path: impl Into<String>) -> Self {
        Self { amount_path: Some(path.into()), amount_function: None, ..self }
    }

    /// As [`Quota::amount_with`], for a host whose function answers later.
    #[doc(hidden)]
    pub fn amount_from(self, function: Arc<dyn AmountFunction>) -> Self {
        Self { amount_path: None, amount_function: Some(function), ..self }
    }

    /// Counts only the charges of this long a time, up to now.
    pub fn window(self, length: Duration) -> Self {
        Self { window_ms: Some(length.as_millis().try_into().unwrap_or(u64::MAX)), ..self }
    }

    /// Gives each tool and input an allowance of its own, which stops a model that loops.
    pub fn same_input(self) -> Self {
        Self { same_input: true, ..self }
    }

    /// Says what happens to a call that would pass it.
    pub fn over(self, over: Over) -> Self {
        Self { over, ..self }
    }
}

/// A quota whose settings have been checked.
pub(super) struct CheckedQuota {
    pub settings: Quota,
    pub max: Amount,
    /// The steps of the amount's path.
    pub path: Option<Vec<String>>,
    search_tools: &'static [&'static str],
}

impl CheckedQuota {
    pub fn new(mut settings: Quota, search_tools: &'static [&'static str]) -> Result<Self> {
        let Quota { name, tools, max, amount_path, window_ms, .. } = &settings;
        check_name(name).map_err(|error| invalid(name, "name", &error.message))?;
        if tools.as_ref().is_some_and(Vec::is_empty) {
            return Err(invalid(name, "tools", "name at least one, or leave it out to count every tool."));
        }
        for pattern in tools.iter().flatten() {
            let problem = || format!("{pattern:?} can't be a tool's name. The only wildcard is *.");
            check_name(&pattern.replace('*', "_")).map_err(|_| invalid(name, "tools", &problem()))?;
        }
        let max = Amount::new(*max).filter(|_| *max <= Amount::MOST);
        let max = max.ok_or_else(|| invalid(name, "max", "must be a number from 0 to 1e18."))?;
        if *window_ms == Some(0) {
            return Err(invalid(name, "windowMs", "must be above 0. Leave it out to count for all time."));
        }
        let steps = |path| {
            let steps = path_steps(path).filter(|steps| !steps.is_empty());
            steps.ok_or_else(|| invalid(name, "amount", "write a path in the input, such as cents or order.total."))
        };
        let path = amount_path.as_deref().map(steps).transpose()?;
        settings.window_ms = settings.window_ms.filter(|ms| duration(*ms).is_some());
        Ok(Self { settings, max, path, search_tools })
    }

    /// `read_result` and `find_tools` do none of the app's work, so they count only where they are named.
    pub fn covers(&self, tool: &str) -> bool {
        let must_be_named = tool == READ_RESULT || self.search_tools.contains(&tool);
        match &self.settings.tools {
            None => !must_be_named,
            Some(patterns) if must_be_named => patterns.iter().any(|pattern| pattern == tool),
            Some(patterns) => any_glob_matches(patterns, tool),
        }
    }

    /// Fails if it covers the tool, and the tool's input has no number where the amount should be.
    pub fn check_tool(&self, tool: &Tool) -> Result<()> {
        let (Some(path), Some(written)) = (&self.path, &self.settings.amount_path) else { return Ok(()) };
        if !self.covers(&tool.name) {
            return Ok(());
        }
        let problem = match tool.input.schema.types_at(path) {
            Ok(types) if types.intersects(Types::NUMBER) => return Ok(()),
            Ok(_) => format!("{written:?} is not a number in the input of the tool {:?}. Use a function.", &*tool.name),
            Err((key, declared)) => {
                let advice = nearest("key", key, declared.into_iter(), 3).0;
                format!("the input of the tool {:?} has no {written:?}. {advice}", &*tool.name)
            }
        };
        Err(invalid(&self.settings.name, "amount", &problem))
    }

    /// Fails if it names a tool that isn't among these. Gives the globs that match none of them.
    pub fn check_names(&self, tools: &[Arc<Tool>]) -> Result<Vec<&str>> {
        // No call is ever charged as `call_tool`.
        let names = || tools.iter().filter(|tool| !tool.is_call_tool()).map(|tool| &*tool.name);
        let patterns = self.settings.tools.iter().flatten().map(String::as_str);
        let unmatched: Vec<_> = patterns.filter(|pattern| !names().any(|name| glob_matches(pattern, name))).collect();
        match unmatched.iter().find(|pattern| !pattern.contains('*')) {
            Some(name) => Err(invalid(&self.settings.name, "tools", &nearest("tool", name, names(), 1).0)),
            None => Ok(unmatched),
        }
    }
}

pub(super) fn invalid(quota: &str, field: &str, problem: &str) -> Error {
    Error::new(Code::InvalidDefinition, format!("Quota {quota:?}: {field}: {problem}"))
}
