//! From the engine's types to messages and statuses.

use toolbay::{
    CallResult, Code, Error, Status, Text, Trust,
    engine::{Listing, StepResult, Transaction, TransactionStatus, UndoError},
    mask,
};

use crate::proto;

/// A status's message travels in a header, and clients refuse large ones.
const MESSAGE_BYTES: usize = 1024;

pub fn status(error: Error) -> tonic::Status {
    use tonic::Code as Grpc;
    let error = mask::error(error);
    let code = match error.code {
        Code::NotFound | Code::UnknownTool => Grpc::NotFound,
        Code::InvalidArgument | Code::InvalidInput | Code::TenantRequired => Grpc::InvalidArgument,
        // It lost a race, and the whole transaction can be tried again.
        Code::Conflict if error.retryable == Some(true) => Grpc::Aborted,
        Code::Conflict | Code::AlreadyDecided => Grpc::FailedPrecondition,
        Code::LimitExceeded | Code::QuotaExceeded => Grpc::ResourceExhausted,
        Code::StoreUnavailable | Code::Closed => Grpc::Unavailable,
        Code::Denied => Grpc::PermissionDenied,
        Code::Timeout => Grpc::DeadlineExceeded,
        Code::Cancelled => Grpc::Cancelled,
        Code::Unsupported => Grpc::Unimplemented,
        Code::Unknown => Grpc::Unknown,
        _ => Grpc::Internal,
    };
    let mut status = tonic::Status::new(code, &error.message[..error.message.floor_char_boundary(MESSAGE_BYTES)]);
    if let Ok(own_code) = error.code.to_string().parse() {
        status.metadata_mut().insert("toolbay-code", own_code);
    }
    status
}

pub fn tool(listing: Listing) -> proto::Tool {
    proto::Tool {
        name: listing.name.to_string(),
        description: listing.description,
        input_schema_json: listing.input_schema.to_string(),
        output_schema_json: listing.output_schema.map(|schema| schema.to_string()),
        read_only: listing.annotations.read_only,
        destructive: listing.annotations.destructive,
        idempotent: listing.annotations.idempotent,
        open_world: listing.annotations.open_world,
        approval: listing.approval.to_owned(),
        untrusted: listing.result_trust == Trust::Untrusted,
    }
}

pub fn transaction(transaction: &Transaction) -> proto::Transaction {
    let summary = transaction.summary();
    let status = match summary.status {
        TransactionStatus::Open => proto::TransactionStatus::Open,
        TransactionStatus::Committed => proto::TransactionStatus::Committed,
        TransactionStatus::RolledBack => proto::TransactionStatus::RolledBack,
        TransactionStatus::Aborted => proto::TransactionStatus::Aborted,
        _ => proto::TransactionStatus::Unknown,
    };
    proto::Transaction {
        transaction_id: transaction.id().to_string(),
        status: status.into(),
        reason: summary.reason,
        next_step: summary.next_step,
        hints: summary.hints.iter().map(Text::to_string).collect(),
    }
}

pub fn step(step: StepResult, content_only: bool) -> proto::ExecuteStepResponse {
    proto::ExecuteStepResponse {
        result: Some(result(&step.result, content_only)),
        step: step.step,
        next_step: step.next_step,
        hints: step.hints.iter().map(Text::to_string).collect(),
        undo_errors: undo_errors(step.undo_errors),
    }
}

pub fn result(result: &CallResult, content_only: bool) -> proto::CallResult {
    let status = match result.status {
        Status::Ok => proto::CallStatus::Ok,
        Status::Error => proto::CallStatus::Error,
        Status::Denied => proto::CallStatus::Denied,
        Status::Timeout => proto::CallStatus::Timeout,
        Status::Cancelled => proto::CallStatus::Cancelled,
        Status::Unknown => proto::CallStatus::Unknown,
        Status::Pending => proto::CallStatus::Pending,
        Status::Running => proto::CallStatus::Running,
    };
    let (value, media) = if content_only { (None, &[][..]) } else { (result.value.as_ref(), &*result.media) };
    proto::CallResult {
        id: result.id.to_string(),
        call_id: result.call_id.clone(),
        tool: result.name.to_string(),
        status: status.into(),
        content: result.content.to_string(),
        value_json: value.map(Text::to_string),
        error: result.error.clone().map(mask::error).map(|error| proto::Error {
            code: error.code.to_string(),
            message: error.message,
            retryable: error.retryable,
            details_json: error.details.as_ref().map(|details| details.to_string()),
        }),
        media: (media.iter())
            .map(|part| proto::Media { media_type: part.media_type.clone(), data: part.bytes.to_vec() })
            .collect(),
        artifact_url: result.artifact.as_ref().map(|artifact| artifact.url.clone()),
        untrusted: result.trust == Trust::Untrusted,
        repairs: (result.repairs.iter())
            .map(|repair| proto::Repair { path: repair.path.clone(), kind: repair.kind.to_string() })
            .collect(),
    }
}

pub fn undo_errors(errors: Vec<UndoError>) -> Vec<proto::UndoError> {
    let convert = |error: UndoError| proto::UndoError { step: error.step, kind: error.kind, message: error.message };
    errors.into_iter().map(convert).collect()
}
