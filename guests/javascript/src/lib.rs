//! QuickJS as a component. It gives `../js` plain synchronous functions, from which that builds the event loop and the
//! web and Node APIs.
//!
//! An instance's memory is saved after `load` and restored for each call, so no handle may outlive an export. Time and
//! randomness come only from WASI, when they are asked for, so a host can make them repeat.

mod bytecode;
mod crypto;
mod files;
mod heap;
mod host;
mod http;
mod interrupt;
mod system;
mod text;
mod values;

use std::cell::{OnceCell, RefCell};

use rquickjs::{Context, Ctx, Error, Function, Object, Persistent, Result, Runtime, Value, function::IntoArgs, qjs};

wit_bindgen::generate!({
    path: ["../../wit", "engine.wit"],
    world: "toolbay:javascript/engine",
    generate_all,
    skip: ["image"],
});

/// QuickJS counts only the stack in linear memory. This much of it runs out before the host's own stack does, so that
/// endless recursion is an error with a line number.
const STACK_BYTES: usize = 320 * 1024;
const OUT_OF_MEMORY: [&str; 2] = ["out of memory", "string too long"];

/// Asks the host to compile this module's code once, for all of its snapshots.
#[unsafe(link_section = "toolbay:shared-code")]
#[used]
static SHARED_CODE: [u8; 1] = [1];

thread_local! {
    static CONTEXT: OnceCell<Context> = const { OnceCell::new() };
    /// `load`, `describe`, `run` and `rejected`, as `../js/main.ts` sets them.
    static ENTRY_POINTS: RefCell<Option<Persistent<Object<'static>>>> = const { RefCell::new(None) };
}

struct Engine;

export!(Engine);

impl Guest for Engine {
    fn compile(Program { globals, bundle }: Program) -> std::result::Result<Program, ToolError> {
        start();
        let bundle = [b"(async function (__toolbay) { 'use strict'; ", &*bundle, b"\n})"].concat();
        enter(|ctx| {
            let globals = bytecode::compile(&ctx, globals, c"globals.js", false)?;
            Ok(Program { globals, bundle: bytecode::compile(&ctx, bundle, c"bundle.js", true)? })
        })
    }

    fn load(Program { globals, bundle }: Program) -> std::result::Result<(), ToolError> {
        let context = start();
        enter(|ctx| {
            ctx.globals().set("__native", native(&ctx)?)?;
            bytecode::evaluate(&ctx, globals)?;
            call(&ctx, "load", (bytecode::evaluate(&ctx, bundle)?,)).map(drop)
        })?;
        crypto::forget_seed();
        heap::prepare(&context);
        Ok(())
    }

    fn run(input: Invocation) -> std::result::Result<String, ToolError> {
        let arguments = (input.input_json, input.configuration_json, input.deadline_at_ms as f64);
        enter(|ctx| call(&ctx, "run", arguments)?.get())
    }
}

impl exports::toolbay::tool::describe::Guest for Engine {
    fn describe() -> String {
        enter(|ctx| call(&ctx, "describe", ())?.get()).unwrap_or_else(|error| system::crash(error.message))
    }
}

/// Written by hand, as no `Vec` can start at address 0.
#[unsafe(export_name = "image")]
extern "C" fn image() -> *const [usize; 2] {
    let list = Box::leak(Box::new([0; 2]));
    list[1] = heap::size();
    list
}

fn start() -> Context {
    let runtime = Runtime::new().expect("a runtime");
    runtime.set_max_stack_size(STACK_BYTES);
    runtime.set_host_promise_rejection_tracker(Some(Box::new(|ctx, promise, reason, is_handled| {
        if call(&ctx, "rejected", (promise, reason, is_handled)).is_err() {
            ctx.catch();
        }
    })));
    CONTEXT.with(|cell| cell.get_or_init(|| Context::full(&runtime).expect("a context")).clone())
}

/// The object that `../js/native.ts` declares.
fn native<'js>(ctx: &Ctx<'js>) -> Result<Object<'js>> {
    let native = Object::new(ctx.clone())?;
    values::define!(native, {
        "setEntryPoints": |ctx: Ctx<'js>, entry_points: Object<'js>| {
            ENTRY_POINTS.set(Some(Persistent::save(&ctx, entry_points)));
        },
        "runJob": run_job,
    });
    for define in
        [crypto::define, files::define, host::define, http::define, interrupt::define, system::define, text::define]
    {
        define(&native)?;
    }
    Ok(native)
}

/// Runs one microtask, if there is one, and throws what it throws.
fn run_job(ctx: Ctx<'_>) -> Result<bool> {
    let mut context = ctx.as_raw().as_ptr();
    // SAFETY: the runtime has this one context, which is entered.
    match unsafe { qjs::JS_ExecutePendingJob(qjs::JS_GetRuntime(context), &mut context) } {
        ..0 => Err(Error::Exception),
        ran => Ok(ran > 0),
    }
}

fn call<'js>(ctx: &Ctx<'js>, name: &str, arguments: impl IntoArgs<'js>) -> Result<Value<'js>> {
    let entry_points = ENTRY_POINTS.with_borrow(Clone::clone).ok_or(Error::Unknown)?.restore(ctx)?;
    entry_points.get::<_, Function>(name)?.call(arguments)
}

/// An entry point fails by throwing `{ code, message }`. Anything else is an error that JavaScript had no chance to catch.
fn enter<T>(work: impl FnOnce(Ctx<'_>) -> Result<T>) -> std::result::Result<T, ToolError> {
    let context = CONTEXT.with(|cell| cell.get().cloned());
    context.unwrap_or_else(|| system::crash("No JavaScript has been loaded.".into())).with(|ctx| {
        work(ctx.clone()).map_err(|error| {
            let thrown = ctx.catch().into_object();
            let field = |name| thrown.as_ref()?.get::<_, String>(name).ok();
            let message = field("message").unwrap_or_else(|| error.to_string());
            match field("code") {
                Some(code) => ToolError { code, message },
                None if OUT_OF_MEMORY.contains(&message.as_str()) => ToolError {
                    code: "limit_exceeded".into(),
                    message: format!("The tool ran out of memory: {message}."),
                },
                None => {
                    let [name, stack] = ["name", "stack"].map(|name| field(name).unwrap_or_default());
                    ToolError { code: "trap".into(), message: format!("{name}: {message}\n{}", stack.trim_end()) }
                }
            }
        })
    })
}
