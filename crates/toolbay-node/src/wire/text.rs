//! Strings that cross on every call. napi measures a string before it copies it, which takes as long again.

use std::mem::MaybeUninit;

use napi::{
    bindgen_prelude::{FromNapiValue, ToNapiValue},
    sys,
};
use toolbay::{Identity, Text};

/// Arguments and results are mostly shorter than this.
const ROOM: usize = 8 * 1024;
const LONGEST_CHARACTER: usize = 4;

/// A string, as an argument.
pub struct Utf8(pub String);

#[allow(unsafe_code, reason = "napi has no safe way to copy a string without measuring it")]
impl FromNapiValue for Utf8 {
    unsafe fn from_napi_value(env: sys::napi_env, value: sys::napi_value) -> napi::Result<Self> {
        let mut room = MaybeUninit::<[u8; ROOM]>::uninit();
        let mut length = 0;
        // SAFETY: the caller vouches for `env` and `value`, and Node writes at most `ROOM` bytes.
        let status =
            unsafe { sys::napi_get_value_string_utf8(env, value, room.as_mut_ptr().cast(), ROOM, &mut length) };
        // Node ends the text with a zero, and leaves out a character that doesn't fit whole.
        if status != sys::Status::napi_ok || length + LONGEST_CHARACTER >= ROOM {
            // SAFETY: `env` and `value` are passed on as they are.
            return unsafe { String::from_napi_value(env, value) }.map(Self);
        }
        // SAFETY: Node has written `length` bytes of UTF-8, with a replacement for any half of a surrogate pair.
        let text = unsafe { str::from_utf8_unchecked(std::slice::from_raw_parts(room.as_ptr().cast(), length)) };
        Ok(Self(text.to_owned()))
    }
}

/// A call's identity, from the four arguments that it crosses as.
pub fn identity(fields: [Option<Utf8>; 4]) -> Identity {
    let [tenant_id, user_id, session_id, run_id] = fields.map(|field| field.map(|Utf8(text)| text));
    Identity { tenant_id, user_id, session_id, run_id }
}

/// A string, as a return value, without a copy on this side.
pub struct SharedText(pub Text);

#[allow(unsafe_code, reason = "napi declares the conversion unsafe")]
impl ToNapiValue for SharedText {
    unsafe fn to_napi_value(env: sys::napi_env, Self(text): Self) -> napi::Result<sys::napi_value> {
        // SAFETY: the caller vouches for `env`.
        unsafe { <&str>::to_napi_value(env, &text) }
    }
}
