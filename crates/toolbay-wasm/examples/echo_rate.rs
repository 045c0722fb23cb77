//! Calls an echo component on one thread, for `bench/wasm.mjs` to time: `echo_rate FILE.wasm ARGUMENTS`.
//!
//! Each line of input is a number of calls to make. Each line of output is the content that all of those gave.

use std::{env, error::Error, io, sync::Arc};

use serde_json::json;
use toolbay::{CallOptions, CallRequest, Config, Definition, Dependencies, Engine};
use toolbay_wasm::{Component, Sandbox, Source, WasmTool};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let (path, arguments) = env::args().nth(1).zip(env::args().nth(2)).ok_or("Usage: echo_rate FILE.wasm ARGUMENTS")?;
    let engine = Engine::with_dependencies(Config::default(), Dependencies::default())?;
    let component = Component::new(Source::Path(path.into()), engine.limits())?;
    let tool = WasmTool::new(component, Sandbox::default(), "{}".into(), engine.limits());
    let mut definition = Definition::new("echo", "Gives back its arguments.", Arc::new(tool));
    definition.input = Some(json!({ "type": "object" }).into());
    engine.pipeline.tools.register(definition)?;
    engine.ready().await?;

    for line in io::stdin().lines() {
        for _ in 0..line?.parse::<u32>()? {
            let result = engine.call(CallRequest::new("echo", arguments.as_str(), None), CallOptions::default()).await;
            if *result.content != *arguments {
                return Err(format!("The guest answered {}", &*result.content).into());
            }
        }
        println!("{arguments}");
    }
    Ok(())
}
