//! Requests, through `wasi:http`. No function here blocks, so any number can be under way.

use std::{cell::RefCell, collections::BTreeMap};

use rquickjs::{Ctx, Object, Result, convert::List};
use wasip2::{
    http::{
        outgoing_handler,
        types::{
            ErrorCode, Fields, FutureIncomingResponse, HeaderError, IncomingBody, Method, OutgoingBody,
            OutgoingRequest, Scheme,
        },
    },
    io::{
        poll::Pollable,
        streams::{InputStream, OutputStream, StreamError},
    },
};

use crate::values::{Bytes, define, throw};

const CHUNK_BYTES: u64 = 64 * 1024;

/// Each character of a value is one byte.
type Headers = Vec<List<(String, String)>>;
/// The scheme, the host with its port, and the path with its query.
type Target = List<(String, String, String)>;
type Attempt<T> = std::result::Result<T, ErrorCode>;

/// A stream is declared before its body, as it must be dropped first.
enum Request {
    Sending { upload: Option<Upload>, response: FutureIncomingResponse },
    Receiving { stream: InputStream, _body: IncomingBody },
}

struct Upload {
    stream: OutputStream,
    body: OutgoingBody,
    bytes: Vec<u8>,
    sent: usize,
}

thread_local! {
    static REQUESTS: RefCell<BTreeMap<u32, Request>> = const { RefCell::new(BTreeMap::new()) };
}

pub fn define(native: &Object<'_>) -> Result<()> {
    define!(native, {
        "httpSend": |ctx: Ctx, id: u32, method: String, target: Target, headers: Headers, body: Option<Bytes>| {
            let request = send(method, target, headers, body).map_err(|error| failure(&ctx, &error))?;
            REQUESTS.with_borrow_mut(|requests| requests.insert(id, request));
            Result::Ok(())
        },
        "httpResponse": |ctx: Ctx, id: u32| advance(&ctx, id, response),
        "httpRead": |ctx: Ctx, id: u32| advance(&ctx, id, read),
        "httpClose": |id: u32| drop(REQUESTS.with_borrow_mut(|requests| requests.remove(&id))),
    });
    Ok(())
}

/// What a request is waiting for.
pub fn subscribe(id: u32) -> impl Iterator<Item = Pollable> {
    let pollables = REQUESTS.with_borrow(|requests| match requests.get(&id) {
        Some(Request::Sending { upload, response }) => {
            [Some(response.subscribe()), upload.as_ref().map(|upload| upload.stream.subscribe())]
        }
        Some(Request::Receiving { stream, .. }) => [Some(stream.subscribe()), None],
        None => [None, None],
    });
    pollables.into_iter().flatten()
}

fn advance<T>(ctx: &Ctx<'_>, id: u32, step: fn(&mut Request) -> Attempt<T>) -> Result<T> {
    let stepped = REQUESTS.with_borrow_mut(|requests| step(requests.get_mut(&id).ok_or(OUT_OF_ORDER)?));
    stepped.map_err(|error| failure(ctx, &error))
}

const OUT_OF_ORDER: ErrorCode = ErrorCode::InternalError(None);

/// The error's `code` is WASI's name for it, such as `HttpRequestDenied`.
fn failure(ctx: &Ctx<'_>, error: &ErrorCode) -> rquickjs::Error {
    let debug = format!("{error:?}");
    let name = debug.trim_start_matches("ErrorCode::").split('(').next().unwrap_or_default();
    throw(ctx, name, name)
}

fn send(method: String, List((scheme, host, path)): Target, headers: Headers, body: Option<Bytes>) -> Attempt<Request> {
    let fields = Fields::new();
    for List((name, value)) in headers {
        match fields.append(&name, &value.chars().map(|byte| byte as u8).collect::<Vec<_>>()) {
            // Those such as `connection` are the host's to set.
            Ok(()) | Err(HeaderError::Forbidden) => {}
            Err(_) => return Err(ErrorCode::HttpProtocolError),
        }
    }
    let request = OutgoingRequest::new(fields);
    request.set_method(&Method::Other(method)).map_err(|()| ErrorCode::HttpRequestMethodInvalid)?;
    (request.set_scheme(Some(if scheme == "https:" { &Scheme::Https } else { &Scheme::Http })))
        .and_then(|()| request.set_authority(Some(&host)))
        .and_then(|()| request.set_path_with_query(Some(&path)))
        .map_err(|()| ErrorCode::HttpRequestUriInvalid)?;
    let upload = body.map(|Bytes(bytes)| {
        let body = request.body()?;
        Ok(Upload { stream: body.write()?, body, bytes, sent: 0 })
    });
    let upload = upload.transpose().map_err(|()| OUT_OF_ORDER)?;
    Ok(Request::Sending { upload, response: outgoing_handler::handle(request, None)? })
}

impl Upload {
    /// Sends what the host will take now, and gives back what is left. If the server stops reading, its answer says why.
    fn send(mut self) -> Option<Self> {
        while self.sent < self.bytes.len() {
            let room = self.stream.check_write().ok()? as usize;
            if room == 0 {
                return Some(self);
            }
            let end = self.bytes.len().min(self.sent.saturating_add(room));
            self.stream.write(&self.bytes[self.sent..end]).ok()?;
            self.sent = end;
        }
        drop(self.stream);
        let _ = OutgoingBody::finish(self.body, None);
        None
    }
}

/// The status and headers, once they have come.
fn response(request: &mut Request) -> Attempt<Option<List<(u16, Headers)>>> {
    let Request::Sending { upload, response } = request else { return Err(OUT_OF_ORDER) };
    *upload = upload.take().and_then(Upload::send);
    let Some(response) = response.get() else { return Ok(None) };
    let response = response.map_err(|()| OUT_OF_ORDER)??;
    let headers = response.headers().entries().into_iter();
    let headers = headers.map(|(name, value)| List((name, value.into_iter().map(char::from).collect()))).collect();
    let body = response.consume().map_err(|()| OUT_OF_ORDER)?;
    *request = Request::Receiving { stream: body.stream().map_err(|()| OUT_OF_ORDER)?, _body: body };
    Ok(Some(List((response.status(), headers))))
}

/// What has come of the body since the last read, which may be empty. At its end, nothing.
fn read(request: &mut Request) -> Attempt<Option<Bytes>> {
    let Request::Receiving { stream, .. } = request else { return Err(OUT_OF_ORDER) };
    match stream.read(CHUNK_BYTES) {
        Ok(bytes) => Ok(Some(Bytes(bytes))),
        Err(StreamError::Closed) => Ok(None),
        Err(StreamError::LastOperationFailed(_)) => Err(ErrorCode::HttpResponseIncomplete),
    }
}
