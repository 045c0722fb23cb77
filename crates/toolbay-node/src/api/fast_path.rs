//! Plain calls, which need no task. See `toolbay::engine::PlainCall`.

use napi::{Env, JsString, bindgen_prelude::Either};
use napi_derive::napi;
use toolbay::{Body, Identity, Output, Text};

use super::calls::deliver;
use crate::{
    executor::{
        runtime::HostRef,
        task::{Extras, Port},
    },
    wire::text::Utf8,
};

/// The id of a call that may take the short cut.
#[napi(catch_unwind)]
#[allow(clippy::too_many_arguments, reason = "separate strings cross faster than an object or its JSON")]
pub fn admit_plain<'env>(
    env: &'env Env,
    host: HostRef,
    token: u32,
    name: Utf8,
    arguments: Utf8,
    parsed: bool,
    call_id: Option<String>,
    tenant_id: Option<String>,
    user_id: Option<String>,
    session_id: Option<String>,
    run_id: Option<String>,
) -> napi::Result<Option<JsString<'env>>> {
    let identity = Identity { tenant_id, user_id, session_id, run_id };
    let Some(call) = host.engine.admit_plain(&name.0, arguments.0.into(), parsed, call_id, identity) else {
        return Ok(None);
    };
    let id = call.id();
    host.plain.borrow_mut().insert(token, call);
    id.with_str(|id| env.create_string_latin1(id.as_bytes())).map(Some)
}

/// Ends a plain call and gives its `content`, or `true` where that is the JSON itself. `false` leaves it open.
#[napi(catch_unwind)]
pub fn finish_plain(host: HostRef, token: u32, json: Option<Utf8>) -> Either<bool, String> {
    let json = json.map(|json| Text::from(json.0));
    let output = Output { body: json.clone().map_or(Body::Absent, Body::Json), ..Output::default() };
    let mut plain = host.plain.borrow_mut();
    let Some(content) = plain.get(&token).and_then(|call| host.engine.finish_plain(call, output)) else {
        return Either::A(false);
    };
    plain.remove(&token);
    if json.is_some_and(|json| json.is(&content)) { Either::A(true) } else { Either::B(content.to_string()) }
}

/// Gives a plain call a task. It can report as soon as this returns.
#[napi(catch_unwind)]
pub fn adopt(host: HostRef, token: u32, extras: u32) {
    let Some(call) = host.plain.borrow_mut().remove(&token) else { return };
    let port = Port::new(token, &host.channel, Extras(extras));
    let options = port.options(Identity::default(), Extras(extras));
    let engine = host.engine.clone();
    host.spawn(port.clone(), async move {
        let result = engine.adopt(call, options).await;
        deliver(&engine, port, result).await;
    });
    host.poll(token);
}
