//! Skills: named sets of tools, each with a prompt and a model tier.

use std::{collections::HashSet, sync::Arc};

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Tool, definition::check_name};
use crate::{Code, Error, Result, nearest::nearest};

/// A named set of tools. A tool can be in many.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Skill {
    /// Letters, digits and `_ . : -`, 128 at most.
    pub name: String,
    /// What it is for.
    #[serde(default)]
    pub description: String,
    /// Added to the system prompt while it is active.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub system_prompt: Option<String>,
    /// The tools that it offers.
    #[serde(default)]
    pub tool_names: Vec<String>,
    /// The tier of model that suits it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preferred_tier: Option<String>,
}

impl Skill {
    /// A skill that offers these tools, with no prompt or tier.
    pub fn new(name: impl Into<String>, tool_names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { name: name.into(), tool_names: tool_names.into_iter().map(Into::into).collect(), ..Self::default() }
    }
}

/// What the active skills say, besides which tools there are.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Guidance {
    /// Their prompts, in order.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system_prompt: Option<String>,
    /// The tier of the first that prefers one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preferred_tier: Option<String>,
}

#[derive(Default)]
pub(crate) struct Skills(RwLock<Vec<Skill>>);

impl Skills {
    /// The tools that these skills offer between them, and their guidance.
    pub fn activate(&self, names: &[String]) -> Result<(HashSet<String>, Guidance)> {
        let skills = self.0.read();
        let mut active: Vec<&Skill> = Vec::new();
        for name in names {
            let unknown = || misspelt(Code::NotFound, "skill", name, skills.iter().map(|skill| &*skill.name));
            let skill = skills.iter().find(|skill| skill.name == *name).ok_or_else(unknown)?;
            if active.iter().all(|other| other.name != *name) {
                active.push(skill);
            }
        }
        let prompts: Vec<&str> = active.iter().filter_map(|skill| skill.system_prompt.as_deref()).collect();
        let guidance = Guidance {
            system_prompt: Some(prompts.join("\n\n")).filter(|prompt| !prompt.is_empty()),
            preferred_tier: active.iter().find_map(|skill| skill.preferred_tier.clone()),
        };
        Ok((active.iter().flat_map(|skill| skill.tool_names.iter().cloned()).collect(), guidance))
    }

    /// Adds a skill, whose tools must be among `tools`.
    pub fn register(&self, skill: Skill, tools: &[Arc<Tool>]) -> Result<()> {
        let blame = |field: &str, error: Error| {
            let message = format!("Skill {:?}: {field}: {}", skill.name, error.message);
            Error { code: Code::InvalidDefinition, message, ..error }
        };
        check_name(&skill.name).map_err(|error| blame("name", error))?;
        let names: HashSet<&str> = tools.iter().map(|tool| &*tool.name).collect();
        if let Some(name) = skill.tool_names.iter().find(|name| !names.contains(name.as_str())) {
            let known = tools.iter().map(|tool| &*tool.name);
            return Err(blame("toolNames", misspelt(Code::InvalidDefinition, "tool", name, known)));
        }
        let mut skills = self.0.write();
        if skills.iter().any(|other| other.name == skill.name) {
            let taken = Error::new(Code::InvalidDefinition, "duplicate name: another skill already has it.");
            return Err(blame("name", taken));
        }
        skills.push(skill);
        Ok(())
    }

    pub fn list(&self) -> Vec<Skill> {
        self.0.read().clone()
    }
}

fn misspelt<'a>(code: Code, thing: &str, name: &str, known: impl Iterator<Item = &'a str>) -> Error {
    let (message, nearest) = nearest(thing, name, known, 1);
    Error::new(code, message).with_details(json!({ "nearest": nearest }))
}
