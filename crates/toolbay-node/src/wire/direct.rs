//! Exports a function without `#[napi]`, whose tracking of borrowed arguments takes longer than the functions that run
//! on every call. Such a function can't take a reference to an `External` or a class.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    ptr::null_mut,
};

use napi::{JsError, bindgen_prelude::ToNapiValue, check_status, sys};

/// Makes a callback for `Env::create_function`. The function is given the `Env`, and then the named arguments.
macro_rules! direct {
    ($function:ident($($argument:ident),*)) => {{
        #[allow(unsafe_code, reason = "napi declares callbacks and conversions unsafe")]
        unsafe extern "C" fn callback(
            env: napi::sys::napi_env,
            info: napi::sys::napi_callback_info,
        ) -> napi::sys::napi_value {
            use napi::bindgen_prelude::FromNapiValue;
            let wrapped = &napi::Env::from_raw(env);
            // SAFETY: Node passes a live `env` and `info`, and the arguments are of that `env`.
            unsafe {
                $crate::wire::direct::call(env, info, |[$($argument),*]| {
                    $function(wrapped, $(FromNapiValue::from_napi_value(env, $argument)?),*)
                })
            }
        }
        callback
    }};
}
pub(crate) use direct;

/// Calls `function` with a callback's arguments. Its error or panic is thrown.
///
/// # Safety
/// `env` and `info` must be those that Node has passed to the running callback.
#[allow(unsafe_code, reason = "napi has no safe way to read a callback's arguments without allocating")]
#[inline]
pub unsafe fn call<const COUNT: usize, T: ToNapiValue>(
    env: sys::napi_env,
    info: sys::napi_callback_info,
    function: impl FnOnce([sys::napi_value; COUNT]) -> napi::Result<Option<T>>,
) -> sys::napi_value {
    let returned = catch_unwind(AssertUnwindSafe(|| {
        let (mut count, mut arguments) = (COUNT, [null_mut(); COUNT]);
        // SAFETY: Node writes `COUNT` values, with `undefined` for those that weren't passed.
        check_status!(unsafe {
            sys::napi_get_cb_info(env, info, &mut count, arguments.as_mut_ptr(), null_mut(), null_mut())
        })?;
        // SAFETY: the caller vouches for `env`. Node returns `undefined` for a null pointer.
        function(arguments)?.map_or(Ok(null_mut()), |value| unsafe { T::to_napi_value(env, value) })
    }));
    returned.unwrap_or_else(|_| Err(napi::Error::from_reason(super::error::BUG))).unwrap_or_else(|error| {
        // SAFETY: the caller vouches for `env`.
        unsafe { JsError::from(error).throw_into(env) };
        null_mut()
    })
}
