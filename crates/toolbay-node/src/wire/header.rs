//! The numbers that cross with each `nextMessage`, in memory that both sides read. `Header` in
//! `js/runtime/bridge/short-messages.ts` has the same places.

use std::ptr::null_mut;

use napi::{bindgen_prelude::FromNapiValue, check_status, sys};

use crate::executor::Token;

/// A short message's kind, token, number, tool and bits.
pub type Numbers = [u32; 5];

/// The buffer of a `Uint32Array`, as an argument.
#[repr(C)]
pub struct Header {
    /// Zeros, unless the message is a short one.
    pub message: Numbers,
    /// Set if no other message waits, which saves JavaScript asking.
    pub is_last: u32,
    /// An answer that has no text: [`ACCEPTED`] or [`UNCHANGED`], or else 0. Then its task and its question's number.
    answer: [u32; 3],
}

const ACCEPTED: u32 = 1;
const UNCHANGED: u32 = 2;

impl Header {
    /// Takes the answer that JavaScript has left here, with the JSON that it stands for.
    pub fn take_answer(&mut self) -> Option<(Token, u32, Option<String>)> {
        match std::mem::take(&mut self.answer) {
            [ACCEPTED, token, number] => Some((token, number, None)),
            [UNCHANGED, token, number] => Some((token, number, Some(String::new()))),
            _ => None,
        }
    }
}

/// A [`Header`] for the length of one call from JavaScript.
pub struct HeaderRef<'call>(pub &'call mut Header);

#[allow(unsafe_code, reason = "napi's own conversion of a typed array takes longer than taking a message")]
impl FromNapiValue for HeaderRef<'_> {
    unsafe fn from_napi_value(env: sys::napi_env, value: sys::napi_value) -> napi::Result<Self> {
        let (mut data, mut bytes) = (null_mut(), 0);
        // SAFETY: the caller vouches for `env` and `value`.
        check_status!(unsafe { sys::napi_get_arraybuffer_info(env, value, &mut data, &mut bytes) })?;
        let header = data.cast::<Header>();
        if bytes != size_of::<Header>() || !header.is_aligned() {
            return Err(napi::Error::from_reason("That is not a header."));
        }
        // SAFETY: the size and alignment fit, any bits are a `Header`, and no JavaScript runs until the call returns.
        Ok(Self(unsafe { &mut *header }))
    }
}
