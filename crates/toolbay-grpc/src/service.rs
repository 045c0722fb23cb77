//! The RPCs. Each hands its work to the engine, and decides nothing.

use tokio::sync::watch;
use tonic::{Request, Response, Status};
use toolbay::{
    Access, CallOptions, CallRequest, Code, DEFAULT_TENANT, Engine, Error, Id, Identity, Result,
    engine::{CancellationToken, OnFailure, References, Transaction},
};

use crate::{
    convert,
    proto::{self, toolbay_server::Toolbay},
};

type Reply<T> = Result<Response<T>, Status>;

pub struct Service {
    pub engine: Engine,
    /// Has a receiver for each request that the engine is working on.
    pub under_way: watch::Sender<()>,
}

impl Service {
    /// Does a request's work on a task of its own. A client that goes away fires the signal in the options, so that
    /// the engine cancels a step cleanly, and interrupts nothing else.
    async fn answer<T, F>(&self, work: impl FnOnce(Engine, CallOptions) -> F) -> Reply<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let (signal, under_way) = (CancellationToken::new(), self.under_way.subscribe());
        let gone = signal.clone().drop_guard();
        let work = work(self.engine.clone(), CallOptions { signal: Some(signal), ..CallOptions::default() });
        let done = tokio::spawn(async move { (work.await, under_way).0 }).await;
        // A step that is parked, or in the background, outlives its request.
        gone.disarm();
        let done = done.unwrap_or_else(|bug| Err(Error::new(Code::Internal, format!("Toolbay hit a bug: {bug}"))));
        done.map(Response::new).map_err(convert::status)
    }
}

/// A client is never an operator: with no tenant, it reaches only the default one.
fn access(tenant: &str) -> Access {
    Access::Tenant(if tenant.is_empty() { DEFAULT_TENANT } else { tenant }.to_owned())
}

fn find(engine: &Engine, id: &str, tenant: &str) -> Result<Transaction> {
    engine.transaction(id.parse()?, &access(tenant))
}

#[tonic::async_trait]
impl Toolbay for Service {
    async fn list_tools(&self, _request: Request<proto::ListToolsRequest>) -> Reply<proto::ListToolsResponse> {
        let tools = self.engine.tools().into_iter().map(convert::tool).collect();
        Ok(Response::new(proto::ListToolsResponse { tools }))
    }

    async fn begin_transaction(&self, request: Request<proto::BeginTransactionRequest>) -> Reply<proto::Transaction> {
        let request = request.into_inner();
        let given = |text: String| Some(text).filter(|text| !text.is_empty());
        let identity = Identity {
            tenant_id: given(request.tenant_id),
            user_id: given(request.user_id),
            session_id: given(request.session_id),
            run_id: given(request.run_id),
        };
        let on_failure = if request.rewind_on_failure { OnFailure::Rewind } else { OnFailure::Step };
        self.answer(|engine, _| async move {
            Ok(convert::transaction(&engine.begin(identity, on_failure, References::Resolve).await?))
        })
        .await
    }

    async fn execute_step(&self, request: Request<proto::ExecuteStepRequest>) -> Reply<proto::ExecuteStepResponse> {
        let request = request.into_inner();
        self.answer(|engine, options| async move {
            let transaction = find(&engine, &request.transaction_id, &request.tenant_id)?;
            let call = CallRequest::new(request.tool, request.arguments_json, request.call_id);
            Ok(convert::step(transaction.call(call, options).await, request.content_only))
        })
        .await
    }

    async fn resume_step(&self, request: Request<proto::ResumeStepRequest>) -> Reply<proto::CallResult> {
        let request = request.into_inner();
        self.answer(|engine, options| async move {
            let transaction = find(&engine, &request.transaction_id, &request.tenant_id)?.id();
            let (id, access): (Id, _) = (request.id.parse()?, access(&request.tenant_id));
            if engine.pipeline.calls.records.get(id, &access).await?.transaction != Some(transaction) {
                return Err(Error::new(Code::NotFound, format!("Call {id} is no step of {transaction}.")));
            }
            Ok(convert::result(&*engine.resume(id, &access, options).await?, request.content_only))
        })
        .await
    }

    async fn commit_transaction(
        &self,
        request: Request<proto::CommitTransactionRequest>,
    ) -> Reply<proto::CommitTransactionResponse> {
        let request = request.into_inner();
        let transaction = find(&self.engine, &request.transaction_id, &request.tenant_id).map_err(convert::status)?;
        // Not on a task of its own: one that is given up while it waits for a step must not commit later. Once it has
        // begun, the engine runs it to its end.
        let _under_way = self.under_way.subscribe();
        let delivery = transaction.commit().await.map_err(convert::status)?;
        let (delivered, undelivered) = (delivery.delivered as u64, delivery.undelivered as u64);
        Ok(Response::new(proto::CommitTransactionResponse { delivered, undelivered }))
    }

    async fn rollback_transaction(
        &self,
        request: Request<proto::RollbackTransactionRequest>,
    ) -> Reply<proto::RollbackTransactionResponse> {
        let request = request.into_inner();
        self.answer(|engine, _| async move {
            let transaction = find(&engine, &request.transaction_id, &request.tenant_id)?;
            let rewound = match request.to_step {
                Some(step) => transaction.rewind(step).await?,
                None => transaction.rollback().await?,
            };
            let undo_errors = convert::undo_errors(rewound.undo_errors);
            Ok(proto::RollbackTransactionResponse { next_step: rewound.next_step, undo_errors })
        })
        .await
    }

    async fn get_transaction(&self, request: Request<proto::GetTransactionRequest>) -> Reply<proto::Transaction> {
        let request = request.into_inner();
        let transaction = find(&self.engine, &request.transaction_id, &request.tenant_id).map_err(convert::status)?;
        Ok(Response::new(convert::transaction(&transaction)))
    }
}
