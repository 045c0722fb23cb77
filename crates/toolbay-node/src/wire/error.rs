//! Errors that exported functions throw. They cross as data, of which `js/native/index.ts` makes a `ToolbayError`.

use napi::{Env, bindgen_prelude::ToNapiValue, sys};
use napi_derive::napi;
use toolbay::{Error, Result};

/// What is said of a panic.
pub const BUG: &str = "Toolbay hit a bug. Please report it, with what is on stderr.";

#[napi(object, object_from_js = false)]
pub struct ErrorData {
    pub code: String,
    pub message: String,
    pub retryable: Option<bool>,
    /// As JSON text.
    pub details: Option<String>,
}

/// The return type of an exported function that can fail. It returns the value, or throws an [`ErrorData`].
pub struct Throws<T>(pub Result<T>);

/// Makes a [`Throws`] of a body that uses `?`.
pub fn throws<T>(body: impl FnOnce() -> Result<T>) -> Throws<T> {
    Throws(body())
}

#[allow(unsafe_code, reason = "napi declares the conversion unsafe")]
impl<T: ToNapiValue> ToNapiValue for Throws<T> {
    unsafe fn to_napi_value(env: sys::napi_env, Self(result): Self) -> napi::Result<sys::napi_value> {
        let Error { code, message, retryable, details, .. } = match result {
            // SAFETY: the caller vouches for `env`.
            Ok(value) => return unsafe { T::to_napi_value(env, value) },
            Err(error) => error,
        };
        let details = details.map(|details| details.to_string());
        Env::from_raw(env).throw(ErrorData { code: code.to_string(), message, retryable, details })?;
        // Node ignores the value of a function that has thrown.
        Ok(std::ptr::null_mut())
    }
}

/// Starts an error's message with what it is about, as in `Tool "add": `.
pub fn about(subject: impl std::fmt::Display) -> impl FnOnce(Error) -> Error {
    move |mut error| {
        error.message = format!("{subject}: {}", error.message);
        error
    }
}
