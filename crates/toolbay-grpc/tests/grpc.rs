//! The server, through a real client.

#[path = "../examples/ticket_desk.rs"]
#[allow(dead_code, reason = "its main is not run")]
mod ticket_desk;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use clap::Parser;
use serde_json::{Value, json};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{Notify, oneshot},
    task::JoinHandle,
};
use tonic::{Code, Request, Status, transport::Channel};
use toolbay::engine::{
    Access, Approval, Channels, Config, Engine, MemoryStore, Tool, ToolContext, ToolError, ToolRegistry, UndoRegistry,
    async_trait, builtin_tools,
};
use toolbay_grpc::proto::{
    BeginTransactionRequest, CallResult, CallStatus, CommitTransactionRequest, CommitTransactionResponse,
    ExecuteStepRequest, ExecuteStepResponse, GetTransactionRequest, ListToolsRequest, ResumeStepRequest,
    RollbackTransactionRequest, RollbackTransactionResponse, Transaction, TransactionStatus,
    toolbay_client::ToolbayClient,
};

/// Writes a key, and waits to be released or cancelled.
#[derive(Default)]
struct Waiting {
    started: Notify,
    go_on: Notify,
    called_off: Notify,
}

#[async_trait]
impl Tool for Waiting {
    fn name(&self) -> &str {
        "wait"
    }

    async fn execute(&self, ctx: &ToolContext, _args: Value) -> Result<Value, ToolError> {
        ctx.store().put("waited", b"true")?;
        self.started.notify_one();
        tokio::select! {
            () = self.go_on.notified() => {}
            () = ctx.cancelled() => self.called_off.notify_one(),
        }
        Ok(json!("done"))
    }
}

fn engine(waiting: &Arc<Waiting>, config: Config) -> Engine {
    let tools = ToolRegistry::new();
    for mut tool in builtin_tools::definitions("unused").unwrap() {
        if tool.name == "kv.delete" {
            tool.approval = Approval::Always;
        }
        tools.register_definition(tool).unwrap();
    }
    tools.register(waiting.clone()).unwrap();
    Engine::new(MemoryStore::default(), tools, UndoRegistry::new(), Channels::none(), config).unwrap()
}

async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

async fn connect(address: SocketAddr) -> ToolbayClient<Channel> {
    ToolbayClient::connect(format!("http://{address}")).await.unwrap().max_decoding_message_size(usize::MAX)
}

struct Served {
    engine: Engine,
    waiting: Arc<Waiting>,
    address: SocketAddr,
    stop: oneshot::Sender<()>,
    server: JoinHandle<toolbay::Result<()>>,
}

async fn serve(config: Config) -> Served {
    let (waiting, (listener, address), (stop, stopped)) = (Arc::default(), listen().await, oneshot::channel());
    let engine = engine(&waiting, config);
    let server = tokio::spawn(toolbay_grpc::serve(Arc::new(engine.clone()), listener, async {
        let _ = stopped.await;
    }));
    Served { engine, waiting, address, stop, server }
}

/// A transaction, as a client holds it.
#[derive(Clone)]
struct Remote {
    client: ToolbayClient<Channel>,
    id: String,
    tenant: String,
}

impl Remote {
    async fn begin(address: SocketAddr, tenant: &str) -> Self {
        let mut client = connect(address).await;
        let request = BeginTransactionRequest { tenant_id: tenant.into(), ..Default::default() };
        let id = client.begin_transaction(request).await.unwrap().into_inner().transaction_id;
        Self { client, id, tenant: tenant.into() }
    }

    fn parts(&self) -> (ToolbayClient<Channel>, String, String) {
        (self.client.clone(), self.id.clone(), self.tenant.clone())
    }

    async fn step(&self, tool: &str, arguments: Value) -> Result<ExecuteStepResponse, Status> {
        let ((mut client, transaction_id, tenant_id), arguments_json) = (self.parts(), arguments.to_string());
        let request =
            ExecuteStepRequest { transaction_id, tenant_id, tool: tool.into(), arguments_json, ..Default::default() };
        Ok(client.execute_step(request).await?.into_inner())
    }

    async fn result(&self, tool: &str, arguments: Value) -> CallResult {
        self.step(tool, arguments).await.unwrap().result.unwrap()
    }

    async fn value(&self, tool: &str, arguments: Value) -> Value {
        let result = self.result(tool, arguments).await;
        serde_json::from_str(&result.value_json.expect(&result.content)).unwrap()
    }

    async fn resume(&self, id: &str) -> Result<CallResult, Status> {
        let (mut client, transaction_id, tenant_id) = self.parts();
        let request = ResumeStepRequest { transaction_id, tenant_id, id: id.into(), content_only: true };
        Ok(client.resume_step(request).await?.into_inner())
    }

    async fn commit(&self) -> Result<CommitTransactionResponse, Status> {
        let (mut client, transaction_id, tenant_id) = self.parts();
        Ok(client.commit_transaction(CommitTransactionRequest { transaction_id, tenant_id }).await?.into_inner())
    }

    async fn roll_back(&self, to_step: Option<u32>) -> Result<RollbackTransactionResponse, Status> {
        let (mut client, transaction_id, tenant_id) = self.parts();
        let request = RollbackTransactionRequest { transaction_id, tenant_id, to_step };
        Ok(client.rollback_transaction(request).await?.into_inner())
    }

    async fn get(&self) -> Result<Transaction, Status> {
        let (mut client, transaction_id, tenant_id) = self.parts();
        Ok(client.get_transaction(GetTransactionRequest { transaction_id, tenant_id }).await?.into_inner())
    }
}

fn put(key: &str, value: impl Into<Value>) -> Value {
    json!({ "key": key, "value": value.into() })
}

#[tokio::test]
async fn text_stays_text_and_a_stale_read_aborts_the_commit() {
    let served = serve(Config::default()).await;
    let (tx, source) = (Remote::begin(served.address, "").await, "`$${price}` ${steps.length}");
    tx.result("kv.get", json!({ "key": "a" })).await;
    assert_eq!(tx.value("kv.put", put("b", source)).await, put("b", source));
    served.engine.invoke("kv.put", put("a", 1)).await.unwrap();
    assert_eq!(tx.commit().await.unwrap_err().code(), Code::Aborted);
}

#[tokio::test]
async fn steps_are_run_rewound_and_committed_and_errors_have_statuses() {
    let served = serve(Config::default()).await;
    let (tx, rival) = (Remote::begin(served.address, "").await, Remote::begin(served.address, "").await);
    rival.value("kv.put", put("a", 0)).await;
    tx.value("kv.put", put("a", 1)).await;
    assert_eq!(tx.value("kv.put", put("b", "${steps.1.value}")).await, put("b", 1));
    let failed = tx.step("kv.pot", json!({})).await.unwrap();
    assert_eq!((failed.step, failed.next_step, failed.hints.len()), (3, 3, 1));
    assert_eq!(failed.result.unwrap().error.unwrap().code, "unknown_tool");

    assert_eq!(tx.roll_back(Some(0)).await.unwrap_err().code(), Code::InvalidArgument);
    assert_eq!(tx.roll_back(Some(2)).await.unwrap().next_step, 2);
    tx.commit().await.unwrap();
    assert_eq!(tx.get().await.unwrap().status(), TransactionStatus::Committed);
    assert_eq!(served.engine.invoke("kv.get", json!({ "key": "a" })).await.unwrap(), put("a", 1));
    let rewound = served.engine.invoke("kv.get", json!({ "key": "b" })).await.unwrap_err();
    assert!(rewound.message.contains("No value is stored"), "{rewound}");

    assert_eq!(tx.roll_back(None).await.unwrap_err().code(), Code::FailedPrecondition);
    let lost = rival.commit().await.unwrap_err();
    assert_eq!(lost.code(), Code::Aborted);
    assert_eq!(lost.metadata().get("toolbay-code").unwrap(), "conflict");
    assert_eq!(Remote { id: "nonsense".into(), ..tx }.get().await.unwrap_err().code(), Code::NotFound);
}

#[tokio::test]
async fn another_tenant_or_none_reaches_nothing() {
    let served = serve(Config::default()).await;
    let tx = Remote::begin(served.address, "acme").await;
    let parked = tx.result("kv.delete", json!({ "key": "a" })).await;
    for tenant in ["other", ""] {
        let stranger = Remote { tenant: tenant.into(), ..tx.clone() };
        let refusals = [
            stranger.get().await.err(),
            stranger.step("kv.put", put("a", 1)).await.err(),
            stranger.resume(&parked.id).await.err(),
            stranger.commit().await.err(),
            stranger.roll_back(None).await.err(),
            Remote::begin(served.address, tenant).await.resume(&parked.id).await.err(),
        ];
        assert_eq!(refusals.map(|refusal| refusal.map(|status| status.code())), [Some(Code::NotFound); 6]);
    }
    assert_eq!(tx.get().await.unwrap().status(), TransactionStatus::Open);
}

#[tokio::test]
async fn a_gated_step_runs_only_once_the_app_has_approved_it() {
    let served = serve(Config::default()).await;
    let tx = Remote::begin(served.address, "").await;
    let parked = tx.result("kv.delete", json!({ "key": "a" })).await;
    assert_eq!(tx.resume(&parked.id).await.unwrap().status(), CallStatus::Pending);
    served
        .engine
        .approve(parked.id.parse().unwrap(), &Access::Operator, None, None, &Default::default())
        .await
        .unwrap();
    let resumed = tx.resume(&parked.id).await.unwrap();
    assert_eq!((resumed.status(), resumed.value_json), (CallStatus::Ok, None));
    assert_eq!(tx.step("kv.put", put("a", 1)).await.unwrap().step, 2);
}

#[tokio::test]
async fn a_client_that_goes_away_has_its_step_cancelled_and_undone() {
    let served = serve(Config::default().with_step_timeout(Duration::from_secs(3600))).await;
    let tx = Remote::begin(served.address, "").await;
    tokio::select! {
        _ = tx.step("wait", json!({})) => panic!("it didn't wait"),
        () = served.waiting.started.notified() => {}
    }
    tokio::time::timeout(Duration::from_secs(30), served.waiting.called_off.notified()).await.unwrap();
    let next = tx.step("kv.get", json!({ "key": "waited" })).await.unwrap();
    assert_eq!((next.step, next.result.unwrap().status()), (1, CallStatus::Error));
}

#[tokio::test]
async fn requests_may_be_as_large_as_the_limit_on_arguments() {
    const MIB: usize = 1024 * 1024;
    let mut config = Config::default();
    config.limits.argument_bytes = 5 * MIB;
    let served = serve(config).await;
    let tx = Remote::begin(served.address, "").await;
    assert_eq!(tx.result("kv.put", put("a", "x".repeat(5 * MIB - 100))).await.status(), CallStatus::Ok);
    assert!(tx.result("kv.put", put("a", "x".repeat(5 * MIB))).await.content.contains("limits.argumentBytes"));
    assert_eq!(tx.step("kv.put", put("a", "x".repeat(6 * MIB))).await.unwrap_err().code(), Code::OutOfRange);
}

#[tokio::test]
async fn shutdown_waits_for_a_step_but_not_for_a_silent_connection() {
    let Served { waiting, address, stop, server, .. } = serve(Config::default()).await;
    let _silent = TcpStream::connect(address).await.unwrap();
    let tx = Remote::begin(address, "").await;
    let step = tokio::spawn(async move { tx.value("wait", json!({})).await });
    waiting.started.notified().await;
    drop(stop);
    tokio::time::sleep(Duration::from_millis(200)).await;
    assert!(!server.is_finished());
    waiting.go_on.notify_one();
    assert_eq!(step.await.unwrap(), "done");
    tokio::time::timeout(Duration::from_secs(30), server).await.unwrap().unwrap().unwrap();
}

#[tokio::test]
async fn off_loopback_it_takes_a_token_and_a_token_is_checked() {
    let engine = engine(&Arc::default(), Config::default());
    let everywhere = TcpListener::bind("0.0.0.0:0").await.unwrap();
    let refused = toolbay_grpc::serve(&engine, everywhere, async {}).await.unwrap_err();
    assert!(refused.message.contains("serve_with_token"), "{refused}");
    for unusable in ["", "token\n"] {
        let refused = toolbay_grpc::serve_with_token(&engine, listen().await.0, unusable, async {}).await.unwrap_err();
        assert!(refused.message.contains("token"), "{refused}");
    }

    let (listener, address) = listen().await;
    tokio::spawn(toolbay_grpc::serve_with_token(engine, listener, "sesame", std::future::pending::<()>()));
    let mut client = connect(address).await;
    let mut list = async |header: Option<&str>| {
        let mut request = Request::new(ListToolsRequest {});
        header.map(|header| request.metadata_mut().insert("authorization", header.parse().unwrap()));
        client.list_tools(request).await.map(|listed| listed.into_inner().tools.len()).map_err(|status| status.code())
    };
    for wrong in [None, Some("sesame"), Some("Bearer "), Some("Bearer sesam"), Some("Basic sesame")] {
        assert_eq!(list(wrong).await, Err(Code::Unauthenticated), "{wrong:?}");
    }
    assert_eq!(list(Some("Bearer sesame")).await, Ok(9));
}

#[tokio::test]
async fn the_example_serves_rust_built_in_and_wasm_tools() {
    let data = tempfile::tempdir().unwrap();
    let component = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/support-desk/guest/redact.wasm");
    let flags = ["--data", data.path().to_str().unwrap(), "--step-timeout-ms", "20000", "--component", component];
    let args = ticket_desk::Args::parse_from(["ticket_desk"].into_iter().chain(flags));
    let ((listener, address), (stop, stopped)) = (listen().await, oneshot::channel::<()>());
    let tickets = || std::fs::read_dir(data.path().join("tickets")).unwrap().count();

    let client = async {
        let tx = Remote::begin(address, "acme").await;
        let tools = tx.client.clone().list_tools(ListToolsRequest {}).await.unwrap().into_inner().tools;
        let redacted = tx.value(&tools.last().unwrap().name, json!({ "text": "From ana@example.com" })).await;
        assert_eq!(redacted["text"], "From [email]");
        tx.value("tickets.open", json!({ "title": "${steps.1.text}" })).await;
        tx.value("refund", json!({ "ticket": "${steps.2.ticket}", "cents": 500 })).await;
        assert_eq!(tx.commit().await.unwrap().delivered, 2);

        let left_open = Remote::begin(address, "acme").await;
        left_open.value("tickets.open", json!({ "title": "Another" })).await;
        let large = left_open.result("refund", json!({ "ticket": "t", "cents": 50_000 })).await;
        assert_eq!((large.status(), tickets()), (CallStatus::Pending, 2));
        drop(stop);
    };
    tokio::join!(ticket_desk::run(args, listener, stopped), client).0.unwrap();
    assert_eq!(tickets(), 1);
}
