//! Building a runtime and its views.

use std::{collections::HashSet, path::PathBuf, sync::Arc};

use napi::bindgen_prelude::{External, Function};
use napi_derive::napi;
use serde::Deserialize;
use serde_json::json;
use toolbay::{Code, Config, Dependencies, Engine, Result, engine::Quota, hooks::Hooks, script::ScriptSettings};
use toolbay_store::Place;
use toolbay_wasm::ScriptGuests;

use super::overrides::ResultHookSpec;
use crate::{
    executor::{Flags, Handlers, Inbox, Js, Runtime, RuntimeRef, Task, ViewOwner, enter_tokio},
    from_json, to_json,
    wire::{Throws, throws},
};

/// The tenant of a call that names none.
#[napi]
pub const DEFAULT_TENANT: &str = toolbay::DEFAULT_TENANT;

/// The token of questions to `undo` and `effects` functions. No task has it.
#[napi]
pub const HANDLERS_TOKEN: u32 = u32::MAX;

/// Where a `store` option points.
#[napi(catch_unwind, namespace = "engine")]
pub fn locate_store(store: String) -> Throws<String> {
    let describe = |place| match place {
        Place::File(path) => json!({ "kind": "file", "path": path.to_string_lossy() }),
        Place::Postgres => json!({ "kind": "postgres" }),
    };
    Throws(toolbay_store::locate(&store).map(|place| describe(place).to_string()))
}

/// A runtime's storage, and which hooks it has. The hooks themselves stay in JavaScript.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Setup {
    store: Option<String>,
    artifacts: Option<String>,
    on_tool_call: bool,
    on_tool_result: Option<ResultHookSpec>,
    on_approval: bool,
    notify: bool,
    link: bool,
    embed: bool,
    quotas: Vec<Quota>,
    /// The places of the quotas whose `amount` is a function.
    amount_functions: HashSet<usize>,
    undo: HashSet<String>,
    effects: HashSet<String>,
    /// With the folder of the JavaScript engine.
    scripts: Option<(ScriptSettings, PathBuf)>,
}

/// Builds a runtime, and gives its number and the object that keeps it.
/// `take_messages` is called whenever there are messages that JavaScript doesn't know of.
#[napi(catch_unwind, namespace = "engine")]
pub fn create(
    config: String,
    setup: String,
    take_messages: Function<'_, (), ()>,
) -> napi::Result<Throws<(u32, External<ViewOwner>)>> {
    let inbox = Arc::new(Inbox::new(&take_messages)?);
    let handlers = Task::new(HANDLERS_TOKEN, &inbox, Flags::default());
    let owner = build(&config, &setup, &handlers).map(|engine| ViewOwner::new(Runtime::new(engine, inbox, handlers)));
    Ok(Throws(owner.map(|owner| (owner.number, External::new(owner)))))
}

fn build(config: &str, setup: &str, handlers: &Arc<Task>) -> Result<Engine> {
    let config: Config = from_json(config, Code::InvalidDefinition)?;
    let setup: Setup = from_json(setup, Code::InvalidDefinition)?;
    let toolbay_store::Storage { store, artifacts } =
        toolbay_store::at(setup.store.as_deref(), setup.artifacts.as_deref())?;
    let hooks = Hooks {
        on_tool_call: setup.on_tool_call.then(|| Arc::new(Js("onToolCall")) as _),
        on_tool_result: setup.on_tool_result.map(|spec| spec.hook(None)).transpose()?,
        on_approval: setup.on_approval.then(|| Arc::new(Js("onApproval")) as _),
        notify: setup.notify.then(|| Arc::new(Js(handlers.clone())) as _),
        link: setup.link.then(|| Arc::new(Js(())) as _),
        model: Some(Arc::new(Js(()))),
    };
    let with_amount = |(place, quota): (usize, Quota)| {
        if setup.amount_functions.contains(&place) { quota.amount_from(Arc::new(Js(place))) } else { quota }
    };
    let quotas = setup.quotas.into_iter().enumerate().map(with_amount).collect();
    let undoer = Arc::new(Handlers { names: setup.undo, task: handlers.clone() });
    let dispatcher = Arc::new(Handlers { names: setup.effects, task: handlers.clone() });
    let embedder = setup.embed.then(|| Arc::new(Js(())) as _);
    let observer = Some(handlers.inbox.clone() as _);
    let scripts = setup.scripts.map(|(it, folder)| (it, Arc::new(ScriptGuests::new(folder, &config.limits)) as _));
    let engine = Engine::with_dependencies(
        config,
        Dependencies {
            store,
            artifacts,
            hooks,
            quotas,
            embedder,
            undoer: Some(undoer),
            dispatcher: Some(dispatcher),
            observer,
            scripts,
        },
    )?;
    if setup.notify {
        enter_tokio()?;
        engine.start_recovery();
    }
    Ok(engine)
}

/// Makes a view with these skills active. Gives its number, the object that keeps it, and the JSON of its guidance.
#[napi(catch_unwind, namespace = "engine")]
pub fn view(runtime: RuntimeRef, skills: Vec<String>, also: Vec<String>) -> Throws<(u32, External<ViewOwner>, String)> {
    throws(|| {
        let engine = runtime.engine.view(&skills, also)?;
        let guidance = to_json(&engine.guidance());
        let owner = ViewOwner::of_view(&runtime, engine);
        Ok((owner.number, External::new(owner), guidance))
    })
}

/// Says whether any listener wants events of this type.
#[napi(catch_unwind, namespace = "engine")]
pub fn listen(runtime: RuntimeRef, event_type: String, listening: bool) -> Throws<()> {
    let event_type = from_json(&to_json(&event_type), Code::InvalidArgument);
    Throws(event_type.map(|event_type| runtime.inbox.listen(event_type, listening)))
}
