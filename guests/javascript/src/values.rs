//! What crosses between Rust and JavaScript.

use rquickjs::{Ctx, Error, Exception, FromJs, IntoJs, Result, TypedArray, Value};

/// Sets functions on an object.
macro_rules! define {
    ($object:expr, { $($name:literal: $function:expr,)* }) => {
        $($object.set($name, rquickjs::function::Func::from($function))?;)*
    };
}
pub(crate) use define;

/// A copy of a `Uint8Array`.
pub struct Bytes(pub Vec<u8>);

impl<'js> FromJs<'js> for Bytes {
    fn from_js(ctx: &Ctx<'js>, value: Value<'js>) -> Result<Self> {
        let array = TypedArray::<u8>::from_js(ctx, value)?;
        // SAFETY: no JavaScript runs while the bytes are copied.
        Ok(Self(unsafe { array.as_bytes() }.unwrap_or_default().to_vec()))
    }
}

impl<'js> IntoJs<'js> for Bytes {
    fn into_js(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        TypedArray::<u8>::new_copy(ctx.clone(), self.0).map(TypedArray::into_value)
    }
}

/// Throws an `Error` that has a `code`.
pub fn throw(ctx: &Ctx<'_>, code: &str, message: &str) -> Error {
    let made = Exception::from_message(ctx.clone(), message).and_then(|error| error.set("code", code).map(|()| error));
    made.map_or_else(|error| error, Exception::throw)
}
