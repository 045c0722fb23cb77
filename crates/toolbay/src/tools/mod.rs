//! The tools and skills that an engine knows, and which of them it offers to a model.

pub(crate) mod claims;
pub(crate) mod definition;
mod dialects;
pub(crate) mod fixed;
pub(crate) mod overrides;
mod revision;
mod script_description;
mod scripts;
pub(crate) mod search;
pub(crate) mod skills;
mod tool;

use std::{
    collections::HashSet,
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::RwLock;
use rustc_hash::FxHashMap;
use serde_json::json;

pub use self::tool::Listing;
pub(crate) use self::tool::{Tool, Work};
use self::{
    dialects::Dialects,
    search::{Index, Search},
    skills::{Guidance, Skill, Skills},
};
use crate::{
    Code, Definition, Error, Limits, Result, Trust,
    nearest::nearest,
    providers::Dialect,
    quota::Quotas,
    results::Policy,
    script::{ScriptEngine, ScriptSettings, run_script},
};

/// An engine's tools, or those of a view: the same engine with more tools, or fewer.
pub struct Tools {
    own: RwLock<Registered>,
    kind: Kind,
    /// What a tool gets where its definition is silent.
    defaults: (Policy, Limits),
    /// A tool must have the amounts that they charge.
    quotas: Arc<Quotas>,
    search: Arc<Search>,
    dialects: Arc<Dialects>,
    /// Present if `run_script` is on.
    scripts: Option<Arc<ScriptSettings>>,
}

#[derive(Default)]
struct Registered {
    by_name: FxHashMap<String, Arc<Tool>>,
    ordered: Vec<Arc<Tool>>,
    /// Is dropped whenever they change.
    index: OnceLock<Arc<Index>>,
}

impl Registered {
    /// Where the tool of this name is in `ordered`, unless it is the engine's own.
    fn place_of(&self, name: &str) -> Option<usize> {
        let tool = self.by_name.get(name).filter(|tool| matches!(tool.work, Work::Executor(_)))?;
        self.ordered.iter().position(|other| Arc::ptr_eq(other, tool))
    }
}

enum Kind {
    Engine(Skills),
    View {
        parent: Arc<Tools>,
        /// Which of the parent's tools the active skills offer. `None` if no skill is active.
        allowed: Option<HashSet<String>>,
        guidance: Guidance,
    },
    /// What one script may call, whatever skills its parent has active.
    Script {
        parent: Arc<Tools>,
        filter: scripts::Filter,
    },
}

impl Tools {
    /// No tool but the built-in ones.
    pub(crate) fn new(
        policy: Policy,
        limits: Limits,
        quotas: Arc<Quotas>,
        search: Arc<Search>,
        scripts: Option<(ScriptSettings, Arc<dyn ScriptEngine>)>,
    ) -> Result<Arc<Self>> {
        let (scripts, engine) = scripts.map(|(settings, engine)| (Arc::new(settings), engine)).unzip();
        let tools = Self {
            own: RwLock::default(),
            kind: Kind::Engine(Skills::default()),
            defaults: (policy, limits),
            quotas,
            search,
            dialects: Arc::default(),
            scripts,
        };
        tools.add(Tool::read_result(policy, &limits)?)?;
        if let Some(engine) = engine {
            tools.add(run_script(engine, policy, &limits)?)?;
        }
        tools.add_search_tools()?;
        Ok(Arc::new(tools))
    }

    /// See [`Engine::view`](crate::Engine::view).
    pub(crate) fn view(self: &Arc<Self>, skills: &[String], also: Vec<String>) -> Result<Arc<Self>> {
        let (mut allowed, mut guidance) = (None, self.guidance());
        if !skills.is_empty() {
            let (mut names, of_skills) = self.root().1.activate(skills)?;
            names.extend(also);
            (allowed, guidance) = (Some(names), of_skills);
        }
        Ok(self.derive(Kind::View { parent: self.clone(), allowed, guidance }))
    }

    fn derive(&self, kind: Kind) -> Arc<Self> {
        let (quotas, search, scripts) = (self.quotas.clone(), self.search.clone(), self.scripts.clone());
        let (defaults, dialects) = (self.defaults, self.dialects.clone());
        Arc::new(Self { own: RwLock::default(), kind, defaults, quotas, search, dialects, scripts })
    }

    fn root(&self) -> (&Self, &Skills) {
        match &self.kind {
            Kind::Engine(skills) => (self, skills),
            Kind::View { parent, .. } | Kind::Script { parent, .. } => parent.root(),
        }
    }

    fn parent(&self) -> Option<&Self> {
        if let Kind::View { parent, .. } | Kind::Script { parent, .. } = &self.kind { Some(parent) } else { None }
    }

    /// Whether this offers a tool that its parent does.
    fn allows(&self, tool: &Tool) -> bool {
        let Kind::View { allowed: Some(names), .. } = &self.kind else { return true };
        tool.is_built_in() || names.contains(&*tool.name)
    }

    /// Adds a tool, and gives the time limit that its calls will have. A bad definition or a taken name is an error that
    /// names the tool and the field.
    pub fn register(&self, definition: Definition) -> Result<Option<Duration>> {
        let tool = Tool::new(definition, self.defaults.0, &self.defaults.1)?;
        let timeout = tool.timeout;
        self.add(tool).map(|()| timeout)
    }

    /// As [`Tools::register`], but a tool that has the name gives up its place in the list. Its calls that have started
    /// finish. The others end in `conflict`, except that one which waits for approval may run if the description, input
    /// schema and annotations are the same.
    pub fn replace(&self, definition: Definition) -> Result<Option<Duration>> {
        let mut tool = Tool::new(definition, self.defaults.0, &self.defaults.1)?;
        tool.revision.is_replacement = true;
        let timeout = tool.timeout;
        self.add(tool).map(|()| timeout)
    }

    /// Removes a tool, and says whether there was one. Its calls that have started finish, and the others end in
    /// `unknown_tool`. A built-in tool stays.
    pub fn unregister(&self, name: &str) -> bool {
        let own = &mut *self.own.write();
        let Some(place) = own.place_of(name) else { return false };
        own.index.take();
        own.by_name.remove(name);
        own.ordered.remove(place).revision.mark_removed();
        true
    }

    fn add(&self, tool: Tool) -> Result<()> {
        self.quotas.check_tool(&tool)?;
        let own = &mut *self.own.write();
        let place = tool.revision.is_replacement.then(|| own.place_of(&tool.name)).flatten();
        let taken = own.by_name.get(&*tool.name).cloned().or_else(|| self.parent()?.get(&tool.name));
        if let Some(taken) = taken.filter(|_| place.is_none()) {
            return Err(taken.name_is_taken());
        }
        let tool = Arc::new(tool);
        own.index.take();
        own.by_name.insert(tool.name.to_string(), tool.clone());
        match place {
            Some(place) => std::mem::replace(&mut own.ordered[place], tool).revision.mark_removed(),
            None => own.ordered.push(tool),
        }
        Ok(())
    }

    /// The tool of this name, whatever skills are active.
    pub(crate) fn get(&self, name: &str) -> Option<Arc<Tool>> {
        let own = self.own.read().by_name.get(name).cloned();
        own.or_else(|| self.parent()?.get(name))
    }

    /// The tool that a model may call by this name.
    pub(crate) fn offered(&self, name: &str) -> Option<Arc<Tool>> {
        if let Kind::Script { parent, filter } = &self.kind {
            return parent.get(name).filter(|tool| filter.allows(tool));
        }
        let own = self.own.read().by_name.get(name).cloned();
        own.or_else(|| self.parent()?.offered(name).filter(|tool| self.allows(tool)))
    }

    /// In the order of registration, with the built-in ones after the app's and `read_result` last.
    pub(crate) fn all_offered(&self) -> Vec<Arc<Tool>> {
        if let Kind::Script { parent, filter } = &self.kind {
            return parent.all().into_iter().filter(|tool| filter.allows(tool)).collect();
        }
        let mut tools = self.parent().map(Self::all_offered).unwrap_or_default();
        tools.retain(|tool| self.allows(tool));
        tools.extend_from_slice(&self.own.read().ordered);
        tools.sort_by_key(|tool| (tool.is_built_in(), tool.is_read_result()));
        tools
    }

    pub(crate) fn list(&self) -> Vec<Listing> {
        let tools = self.all_offered();
        tools.iter().filter(|tool| !tool.is_built_in() || tool.is_script()).map(|tool| self.listing_of(tool)).collect()
    }

    /// The error for a name that no tool has. It offers the nearest names, as the model knows them.
    pub(crate) fn unknown(&self, name: &str, dialect: Option<&Dialect>) -> Error {
        if let Some(error) = self.only_in_scripts(name) {
            return error;
        }
        let tools = if dialect.is_some() { self.exported() } else { self.all_offered() };
        let may_mean_read_result = name[..name.floor_char_boundary(128)].to_lowercase().contains("result");
        let known = tools
            .iter()
            .filter(|tool| !tool.is_read_result() || may_mean_read_result)
            .map(|tool| dialect.map_or(&*tool.name, |dialect| dialect.exported_name(&tool.name)));
        let (message, nearest) = nearest("tool", name, known, 3);
        Error::new(Code::UnknownTool, message + self.search_advice()).with_details(json!({ "nearest": nearest }))
    }

    /// The trust of what the tool of this name gives, if there is one.
    pub(crate) fn result_trust(&self, name: &str) -> Trust {
        self.get(name).map_or(Trust::Trusted, |tool| tool.result_trust)
    }

    /// The size policy of the tool of this name, or else the engine's.
    pub(crate) fn policy(&self, name: &str) -> Policy {
        self.get(name).map_or(self.defaults.0, |tool| tool.policy)
    }

    /// Whether this tool's calls run beside their neighbours in a turn.
    pub fn is_parallel(&self, name: &str) -> bool {
        self.get(name).is_some_and(|tool| tool.parallel)
    }

    pub(crate) fn register_skill(&self, skill: Skill) -> Result<()> {
        let (root, skills) = self.root();
        skills.register(skill, &root.own.read().ordered)
    }

    pub(crate) fn skills(&self) -> Vec<Skill> {
        self.root().1.list()
    }

    pub(crate) fn guidance(&self) -> Guidance {
        if let Kind::View { guidance, .. } = &self.kind { guidance.clone() } else { Guidance::default() }
    }
}
