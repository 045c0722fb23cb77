//! A help desk that embeds the engine and serves it over gRPC.
//!
//! ```sh
//! cargo run --release --example ticket_desk -- --data ./desk --step-timeout-ms 5000
//! ```
//!
//! A folder of files stands in for the ticket system, and standard output for the mail server. Kill the program in the
//! middle of a transaction and start it again: the tickets that it had opened are closed once their lease runs out.

use std::{
    error::Error,
    io::ErrorKind,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
    time::Duration,
};

use clap::Parser;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use toolbay::engine::{
    Approval, Channels, Config, Consent, Definition, Engine, Tool, ToolContext, ToolError, ToolRegistry, Trust,
    TypedTool, UndoAction, UndoRegistry, Verdict, async_trait, builtin_tools,
};
use toolbay_store::SqliteStore;
use toolbay_wasm::{Component, Sandbox, Source, WasmTool};

/// A help desk's tools, served over gRPC.
#[derive(Parser)]
pub struct Args {
    /// The address to listen on. Any but a loopback one needs a token.
    #[arg(long, default_value = "127.0.0.1:50051")]
    pub listen: SocketAddr,
    /// The bearer token that clients must send.
    #[arg(long, env = "TOOLBAY_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// The folder for the store, the tickets and the workspace of the fs tools.
    #[arg(long, default_value = "ticket-desk")]
    data: PathBuf,
    /// How long a step, an undo or a delivery may take.
    #[arg(long, default_value_t = 30_000)]
    step_timeout_ms: u64,
    /// A wasm component that describes itself, to offer as one more tool.
    #[arg(long)]
    component: Vec<PathBuf>,
}

/// A tool with state, an undo and a staged effect. With no schema, it accepts any object.
struct OpenTicket {
    tickets: PathBuf,
}

#[async_trait]
impl Tool for OpenTicket {
    fn name(&self) -> &str {
        "tickets.open"
    }

    fn description(&self) -> &str {
        "Open a ticket with a title, and mail the customer about it."
    }

    async fn execute(&self, ctx: &ToolContext, args: Value) -> Result<Value, ToolError> {
        let title = args["title"].as_str().ok_or_else(|| ToolError::failed("missing field `title`"))?;
        let (id, file) = (ctx.id().to_string(), self.tickets.join(ctx.id().to_string()));

        // The undo is on disk before the effect, so no crash can come between them.
        ctx.register_undo(Arc::new(CloseTicket { file: file.clone() }))?;
        tokio::fs::write(file, title).await.map_err(ToolError::internal)?;

        ctx.store().put("tickets/last", &serde_json::to_vec(&id)?)?;
        ctx.stage_effect("email", json!({ "subject": title }), format!("opened-{id}"))?;
        Ok(json!({ "ticket": id }))
    }
}

#[derive(Deserialize)]
struct CloseTicket {
    file: PathBuf,
}

#[async_trait]
impl UndoAction for CloseTicket {
    fn kind(&self) -> &str {
        "tickets.close"
    }

    fn describe(&self) -> String {
        format!("close the ticket {}", self.file.display())
    }

    fn payload(&self) -> Value {
        json!({ "file": self.file.to_string_lossy() })
    }

    async fn undo(&self) -> Result<(), String> {
        match tokio::fs::remove_file(&self.file).await {
            // It has run before, or the ticket was never opened.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            closed => closed.map_err(|error| error.to_string()),
        }
    }
}

/// A typed tool, whose schemas come from its types, and which sometimes needs approval.
struct Refund;

#[derive(Serialize, Deserialize, JsonSchema)]
struct Payment {
    /// The ticket that asks for it.
    ticket: String,
    /// The amount, in cents.
    cents: u32,
}

#[async_trait]
impl TypedTool for Refund {
    type Input = Payment;
    type Output = Payment;

    fn name(&self) -> &str {
        "refund"
    }

    fn description(&self) -> &str {
        "Refund a customer. The money leaves on commit."
    }

    fn approval(&self) -> Approval {
        Approval::when(|args| args["cents"].as_u64().is_none_or(|cents| cents > 10_000))
    }

    async fn execute(&self, ctx: &ToolContext, payment: Payment) -> Result<Payment, ToolError> {
        ctx.stage_effect("bank", &payment, None)?;
        Ok(payment)
    }
}

/// A sandboxed tool that is granted nothing.
async fn wasm_tool(path: &Path, config: &Config) -> toolbay::Result<Definition> {
    let component = Component::new(Source::Path(path.to_owned()), &config.limits)?;
    let described = component.describe().await?;
    let executor = WasmTool::new(component, Sandbox::default(), "{}".into(), &config.limits);
    let mut definition = Definition::new(described.name, described.description, Arc::new(executor));
    definition.input = Some(Value::Object(described.input).into());
    Ok(definition)
}

async fn build(args: &Args) -> Result<Engine, Box<dyn Error + Send + Sync>> {
    let data = std::path::absolute(&args.data)?;
    let config = Config::default().with_step_timeout(Duration::from_millis(args.step_timeout_ms));
    tokio::fs::create_dir_all(data.join("tickets")).await?;

    let tools = ToolRegistry::new();
    builtin_tools::register_builtin_tools(&tools, data.join("workspace"))?;
    tools.register(OpenTicket { tickets: data.join("tickets") })?;
    tools.register(Refund)?;
    for path in &args.component {
        tools.register_definition(wasm_tool(path, &config).await?)?;
    }

    let undo = UndoRegistry::new();
    builtin_tools::register_builtin_undo_factories(&undo);
    undo.register("tickets.close", |payload| Ok(Arc::new(CloseTicket::deserialize(payload)?)))?;

    let channels = ["email", "bank"].into_iter().fold(Channels::none(), |channels, name| {
        channels.with(name, move |effect| async move {
            println!("{name} {:?}: {}", effect.key, effect.payload);
            Ok(())
        })
    });

    let engine = Engine::builder(SqliteStore::at(data.join("desk.db"))?, tools, undo, channels, config)
        .on_tool_call(|call| async move {
            let is_risky = call.trust == Trust::Untrusted && call.annotations.read_only != Some(true);
            if is_risky { Verdict::Defer } else { Verdict::Run }
        })
        .on_approval(|call| async move {
            // `toolbay approvals` can decide it, given the same store. The client then sends ResumeStep.
            println!("{} waits for approval as {}", call.name, call.id);
            Consent::Later
        })
        .on_warning(|code, message| eprintln!("{code}: {message}"))
        .artifacts(toolbay_store::artifacts::at(&data.join("results").to_string_lossy())?)
        .build()?;
    engine.ready().await?;
    Ok(engine)
}

/// Serves the desk until `shutdown` resolves.
pub async fn run(args: Args, listener: TcpListener, shutdown: impl Future) -> Result<(), Box<dyn Error + Send + Sync>> {
    let engine = build(&args).await?;
    println!("Listening on {}", listener.local_addr()?);
    let served = match args.token {
        Some(token) => toolbay_grpc::serve_with_token(&engine, listener, token, shutdown).await,
        None => toolbay_grpc::serve(&engine, listener, shutdown).await,
    };
    engine.close(None).await;
    Ok(served?)
}

#[tokio::main]
async fn main() -> ExitCode {
    let args = Args::parse();
    let ran = match TcpListener::bind(args.listen).await {
        Ok(listener) => run(args, listener, tokio::signal::ctrl_c()).await,
        Err(error) => Err(format!("Can't listen on {}: {error}", args.listen).into()),
    };
    ran.map_or_else(
        |error| {
            eprintln!("{error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
