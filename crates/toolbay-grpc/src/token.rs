//! Who may call. A request is checked by its headers, before its message is read.

use std::sync::Arc;

use subtle::ConstantTimeEq;
use tonic::{Request, Status, service::Interceptor};
use toolbay::{Code, Error, Result};

#[derive(Clone)]
pub enum Auth {
    Open,
    Bearer(Arc<str>),
}

impl Auth {
    pub fn bearer(token: String) -> Result<Self> {
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            let message = "The bearer token must be one or more visible ASCII characters, with no space or line break.";
            return Err(Error::new(Code::InvalidArgument, message));
        }
        Ok(Self::Bearer(token.into()))
    }
}

impl Interceptor for Auth {
    fn call(&mut self, request: Request<()>) -> Result<Request<()>, Status> {
        let Self::Bearer(token) = self else { return Ok(request) };
        let header = request.metadata().get("authorization").and_then(|value| value.to_str().ok()?.split_once(' '));
        let given = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, given)| given.trim());
        if given.is_some_and(|given| given.as_bytes().ct_eq(token.as_bytes()).into()) {
            return Ok(request);
        }
        Err(Status::unauthenticated("Send the server's token, as `authorization: Bearer <token>`."))
    }
}
