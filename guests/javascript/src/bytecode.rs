//! From source to bytecode, and from bytecode to a value.

use std::{ffi::CStr, hint::black_box};

use rquickjs::{Ctx, Error, Result, Value, qjs};

/// With `keeps_source`, a function's `toString` gives its text.
pub fn compile(ctx: &Ctx<'_>, mut source: Vec<u8>, name: &CStr, keeps_source: bool) -> Result<Vec<u8>> {
    let (context, length) = (ctx.as_raw().as_ptr(), source.len() as _);
    source.push(0);
    let kind = qjs::JS_EVAL_TYPE_GLOBAL | qjs::JS_EVAL_FLAG_COMPILE_ONLY;
    let form = qjs::JS_WRITE_OBJ_BYTECODE | if keeps_source { 0 } else { qjs::JS_WRITE_OBJ_STRIP_SOURCE };
    // SAFETY: both strings end in a NUL, and the buffer is read at the size that QuickJS gave. Nothing is freed, as
    // the instance is thrown away.
    unsafe {
        let script = checked(qjs::JS_Eval(context, source.as_ptr().cast(), length, name.as_ptr(), kind as _))?;
        let mut size = 0;
        let written = qjs::JS_WriteObject(context, &mut size, script, form as _);
        if written.is_null() {
            return Err(Error::Exception);
        }
        Ok(std::slice::from_raw_parts(written, size as usize).to_vec())
    }
}

/// Runs what [`compile`] gave.
pub fn evaluate<'js>(ctx: &Ctx<'js>, mut bytecode: Vec<u8>) -> Result<Value<'js>> {
    let (context, form) = (ctx.as_raw().as_ptr(), qjs::JS_READ_OBJ_BYTECODE as _);
    // SAFETY: the bytes are `compile`'s, and QuickJS copies what it needs of them.
    let script = checked(unsafe { qjs::JS_ReadObject(context, bytecode.as_ptr(), bytecode.len() as _, form) })?;
    // Zeros take no room in a snapshot.
    bytecode.fill(0);
    drop(black_box(bytecode));
    // SAFETY: this takes the script, and the value that comes back is ours to free.
    unsafe { Ok(Value::from_raw(ctx.clone(), checked(qjs::JS_EvalFunction(context, script))?)) }
}

fn checked(value: qjs::JSValue) -> Result<qjs::JSValue> {
    // SAFETY: this only reads the value's tag.
    if unsafe { qjs::JS_IsException(value) } { Err(Error::Exception) } else { Ok(value) }
}
