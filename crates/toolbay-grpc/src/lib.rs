//! Serves an embedded Toolbay engine over gRPC, so that an agent in any language can run its tools in transactions.
//!
//! The service is defined in `proto/toolbay/v1/toolbay.proto`, and [`proto`] has its messages and a client.
//!
//! ```
//! use tokio::{net::TcpListener, sync::oneshot};
//! use toolbay::engine::{Channels, Config, Engine, MemoryStore, ToolRegistry, UndoRegistry, builtin_tools};
//! use toolbay_grpc::proto::{BeginTransactionRequest, ExecuteStepRequest, toolbay_client::ToolbayClient};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let tools = ToolRegistry::new();
//! builtin_tools::register_builtin_tools(&tools, "workspace")?;
//! let engine = Engine::new(MemoryStore::default(), tools, UndoRegistry::new(), Channels::none(), Config::default())?;
//!
//! let listener = TcpListener::bind("127.0.0.1:0").await?;
//! let address = format!("http://{}", listener.local_addr()?);
//! let (stop, stopped) = oneshot::channel::<()>();
//! let server = tokio::spawn(toolbay_grpc::serve(engine.clone(), listener, stopped));
//!
//! let mut client = ToolbayClient::connect(address).await?;
//! let transaction = client.begin_transaction(BeginTransactionRequest::default()).await?.into_inner();
//! let step = ExecuteStepRequest {
//!     transaction_id: transaction.transaction_id,
//!     tool: "kv.put".into(),
//!     arguments_json: r#"{ "key": "plan", "value": "pro" }"#.into(),
//!     ..Default::default()
//! };
//! assert_eq!(client.execute_step(step).await?.into_inner().next_step, 2);
//!
//! drop(stop);
//! server.await??;
//! engine.close(None).await;
//! # Ok(())
//! # }
//! ```

mod convert;
mod service;
mod token;

/// The messages, the client and the server trait, as generated from the `.proto` file.
#[allow(missing_docs, reason = "the .proto file comments on what a name doesn't say")]
pub mod proto {
    tonic::include_proto!("toolbay.v1");
}

use std::{borrow::Borrow, pin::pin, time::Duration};

use tokio::{
    net::TcpListener,
    sync::watch,
    time::{sleep, timeout},
};
use tonic::{
    service::interceptor::InterceptedService,
    transport::{Server, server::TcpIncoming},
};
use toolbay::{Code, Engine, Error, Result, engine::CancellationToken};

use crate::{proto::toolbay_server::ToolbayServer, service::Service, token::Auth};

/// Room in a request for all but its arguments.
const ENVELOPE_BYTES: usize = 64 * 1024;
/// How often a client is pinged, so that one which vanished silently has its step cancelled.
const PING_EVERY: Duration = Duration::from_secs(20);
/// How long clients get to hang up once every request has been answered.
const LINGER: Duration = Duration::from_secs(2);

/// Serves `engine` on a loopback address, to any local process, until `shutdown` resolves.
///
/// It then takes no new requests, and returns once those under way have been answered, or after about twice
/// `limits.step_timeout_ms`. The engine stays open: [`Engine::close`] rolls back the transactions that clients left.
///
/// # Errors
/// `invalid_argument` if `listener` is on any other address, which takes [`serve_with_token`].
pub async fn serve(engine: impl Borrow<Engine>, listener: TcpListener, shutdown: impl Future) -> Result<()> {
    let address = listener.local_addr().map_err(failed)?;
    if !address.ip().to_canonical().is_loopback() {
        let message = format!(
            "Other machines could reach {address}, so it needs a bearer token. \
             Use serve_with_token, or listen on 127.0.0.1."
        );
        return Err(Error::new(Code::InvalidArgument, message));
    }
    let engine = engine.borrow().clone();
    run(engine, listener, Auth::Open, shutdown).await
}

/// As [`serve`], on any address, for clients that send `authorization: Bearer <token>`.
///
/// Whoever has the token can act for any tenant. The connection is not encrypted: put a TLS proxy in front of it.
///
/// # Errors
/// `invalid_argument` if `token` is empty, or has anything but visible ASCII characters.
pub async fn serve_with_token(
    engine: impl Borrow<Engine>,
    listener: TcpListener,
    token: impl Into<String>,
    shutdown: impl Future,
) -> Result<()> {
    let engine = engine.borrow().clone();
    run(engine, listener, Auth::bearer(token.into())?, shutdown).await
}

async fn run(engine: Engine, listener: TcpListener, auth: Auth, shutdown: impl Future) -> Result<()> {
    let request_bytes = engine.limits().argument_bytes.saturating_add(ENVELOPE_BYTES);
    let grace = Duration::from_millis(engine.limits().step_timeout_ms).saturating_mul(2).saturating_add(LINGER);
    let (under_way, stopping) = (watch::Sender::new(()), CancellationToken::new());
    let service = Service { engine, under_way: under_way.clone() };
    let service = ToolbayServer::new(service).max_decoding_message_size(request_bytes);
    let serving = Server::builder().http2_keepalive_interval(Some(PING_EVERY)).serve_with_incoming_shutdown(
        InterceptedService::new(service, auth),
        TcpIncoming::from(listener).with_nodelay(Some(true)),
        stopping.cancelled(),
    );
    let mut serving = pin!(serving);
    tokio::select! {
        served = &mut serving => return served.map_err(failed),
        _ = shutdown => stopping.cancel(),
    }
    let answered = async {
        under_way.closed().await;
        sleep(LINGER).await;
        under_way.closed().await;
    };
    // The server alone would wait for ever on a connection that never sends anything.
    let drained = async {
        tokio::select! {
            served = serving => served.map_err(failed),
            () = answered => Ok(()),
        }
    };
    // A request may be queued behind a step that waits days for approval.
    timeout(grace, drained).await.unwrap_or(Ok(()))
}

fn failed(error: impl std::error::Error) -> Error {
    Error::new(Code::Internal, format!("The gRPC server failed: {error}."))
}
