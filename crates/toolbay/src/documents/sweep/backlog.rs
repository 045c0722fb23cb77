//! How much each tenant has waiting.

use std::{
    collections::{BTreeMap, HashMap},
    mem::take,
};

use serde::Serialize;

use crate::store::CallSummary;

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Backlog {
    /// Calls that haven't started, decided or not.
    calls: u64,
    /// The size of their arguments.
    input_bytes: u64,
    /// Runs that are queued or running.
    runs: u64,
}

#[derive(Default)]
pub struct Backlogs {
    by_tenant: HashMap<String, Backlog>,
    changed: BTreeMap<String, Backlog>,
}

impl Backlogs {
    pub fn replace_call(&mut self, before: Option<&CallSummary>, call: &CallSummary) {
        if let Some(before) = before.filter(|before| before.state.is_waiting()) {
            self.change(&before.tenant, |it| {
                (it.calls, it.input_bytes) = (it.calls - 1, it.input_bytes - before.input_bytes)
            });
        }
        if call.state.is_waiting() {
            self.change(&call.tenant, |it| {
                (it.calls, it.input_bytes) = (it.calls + 1, it.input_bytes + call.input_bytes)
            });
        }
    }

    pub fn replace_run(&mut self, tenant: &str, counted: bool, counts: bool) {
        if counted != counts {
            self.change(tenant, |it| it.runs = if counts { it.runs + 1 } else { it.runs - 1 });
        }
    }

    pub fn take_changes(&mut self) -> BTreeMap<String, Backlog> {
        take(&mut self.changed)
    }

    fn change(&mut self, tenant: &str, change: impl FnOnce(&mut Backlog)) {
        let (tenant, mut backlog) =
            self.by_tenant.remove_entry(tenant).unwrap_or_else(|| (tenant.into(), Backlog::default()));
        change(&mut backlog);
        self.changed.insert(tenant.clone(), backlog);
        if backlog != Backlog::default() {
            self.by_tenant.insert(tenant, backlog);
        }
    }
}
