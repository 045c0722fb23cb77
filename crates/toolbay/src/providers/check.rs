//! What an author should know about a list of tools before any request is made.

use serde::Serialize;

use super::{
    Definition, Provider,
    catalog::{self, Catalog},
    export,
};

/// What exporting a list of tools for one provider gives.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub provider: Provider,
    /// Whether strict mode was asked for, and the provider has one.
    pub strict: bool,
    /// Whether nothing would be refused.
    pub ok: bool,
    /// The size of the request's `tools` as JSON, without the refused ones.
    pub bytes: usize,
    /// Why the request as a whole would be refused.
    pub refused: Vec<String>,
    pub tools: Vec<ToolReport>,
}

/// What exporting one tool gives.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolReport {
    /// The tool's own name.
    pub name: String,
    /// The name that the model sees.
    pub exported_name: String,
    pub strict: bool,
    /// The size of its definition as JSON.
    pub bytes: usize,
    /// Why it can't be exported.
    pub refused: Vec<Finding>,
    /// What the provider no longer enforces or can't express. Toolbay still validates all of it.
    pub lost: Vec<Finding>,
    /// What is sent in another form that means the same.
    pub changed: Vec<Finding>,
    /// The paths that have no description. An empty path is the tool itself.
    pub missing_descriptions: Vec<String>,
}

/// One remark about one place in a tool's arguments.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// Where, as in `rows[].qty`. Empty for the tool as a whole.
    pub path: String,
    pub message: String,
}

/// Exports the tools as [`Dialect::new`](super::Dialect::new) would, but goes on past those that can't be exported.
pub fn check(provider: Provider, strict: bool, tools: &[Definition<'_>]) -> Report {
    let mut catalog = Catalog::new(provider, strict, tools);
    let (mut entries, mut reports) = (Vec::new(), Vec::new());
    for tool in tools {
        let name = tool.name.to_owned();
        let mut report = ToolReport { exported_name: name.clone(), name, ..ToolReport::default() };
        if !tool.is_built_in {
            report.missing_descriptions.extend(tool.description.trim().is_empty().then(String::new));
            report.missing_descriptions.extend(export::undescribed(tool.input));
        }
        match catalog.add(tool) {
            Ok((entry, changes)) => {
                (report.exported_name, report.strict) = (entry.name.clone(), entry.strict == Some(true));
                report.bytes = serde_json::to_string(&entry).map_or(0, |json| json.len());
                entries.push(entry);
                for change in changes {
                    let list = if change.is_lost { &mut report.lost } else { &mut report.changed };
                    list.push(Finding { path: change.path, message: change.message });
                }
            }
            Err(refusal) => report.refused.push(Finding { path: refusal.path, message: refusal.reason }),
        }
        reports.push(report);
    }
    let refused = Vec::from_iter(provider.too_many(tools.len()));
    Report {
        provider,
        strict: catalog.is_strict(),
        ok: refused.is_empty() && reports.iter().all(|tool| tool.refused.is_empty()),
        bytes: catalog::request_tools(provider, &entries).len(),
        refused,
        tools: reports,
    }
}
