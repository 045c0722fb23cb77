//! The engine in a Rust program, through `toolbay::engine` alone.

mod builtins;
mod context;
mod files;
mod overrides;
mod quotas;
mod tools;

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};
use toolbay::engine::{
    Access, Channels, Config, Engine, Identity, OnFailure, Recovery, References, Tool, ToolContext, ToolError,
    Transaction, UndoAction, UndoRegistry, async_trait,
};

/// What has happened outside the engine, in order.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    fn note(&self, line: impl Into<String>) {
        self.0.lock().push(line.into());
    }

    fn lines(&self) -> Vec<String> {
        self.0.lock().clone()
    }

    fn release(&self, seat: &str) -> Arc<Release> {
        Arc::new(Release { kind: "release", seat: Mutex::new(seat.to_owned()), origin: "live", log: self.clone() })
    }

    fn undo_registry(&self) -> UndoRegistry {
        let (undo, log) = (UndoRegistry::new(), self.clone());
        undo.register("release", move |payload| {
            let seat = Mutex::new(serde_json::from_value(payload["seat"].clone())?);
            Ok(Arc::new(Release { kind: "release", seat, origin: "rebuilt", log: log.clone() }) as Arc<dyn UndoAction>)
        })
        .unwrap();
        undo
    }

    fn channels(&self) -> Channels {
        let log = self.clone();
        Channels::none().with("email", move |mail| {
            log.note(format!("{} {}", mail.key, mail.payload));
            async { Ok(()) }
        })
    }
}

struct Release {
    kind: &'static str,
    seat: Mutex<String>,
    origin: &'static str,
    log: Log,
}

#[async_trait]
impl UndoAction for Release {
    fn kind(&self) -> &str {
        self.kind
    }

    fn describe(&self) -> String {
        format!("release {}", self.seat.lock())
    }

    fn payload(&self) -> Value {
        json!({ "seat": *self.seat.lock() })
    }

    async fn undo(&self) -> Result<(), String> {
        self.log.note(format!("{} {}", self.origin, self.describe()));
        Ok(())
    }
}

type Work = dyn Fn(ToolContext, Value) -> BoxFuture<'static, Result<Value, ToolError>> + Send + Sync;

/// A tool with only the two required methods.
struct Plain(&'static str, Box<Work>);

fn tool<F>(name: &'static str, work: impl Fn(ToolContext, Value) -> F + Send + Sync + 'static) -> Plain
where
    F: Future<Output = Result<Value, ToolError>> + Send + 'static,
{
    Plain(name, Box::new(move |ctx, args| Box::pin(work(ctx, args))))
}

#[async_trait]
impl Tool for Plain {
    fn name(&self) -> &str {
        self.0
    }

    async fn execute(&self, ctx: &ToolContext, args: Value) -> Result<Value, ToolError> {
        self.1(ctx.clone(), args).await
    }
}

async fn begin(engine: &Engine) -> Transaction {
    engine.begin(Identity::default(), OnFailure::Step, References::Resolve).await.unwrap()
}

/// For an engine that is going to be halted.
fn short_lease() -> Config {
    let mut config = Config::default();
    config.limits.lease_ms = 1000;
    config
}

async fn eventually<T>(mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let looking = async {
        loop {
            if let Some(found) = look().await {
                return found;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), looking).await.expect("it never happened")
}

async fn recover(engine: &Engine) -> Recovery {
    eventually(async || Some(engine.recover(&Access::Operator).await.unwrap()).filter(|it| it.rolled_back > 0)).await
}
