//! Stops JavaScript where no `catch` can go on, with the stack of where it was.

use std::{
    cell::Cell,
    ffi::{c_int, c_void},
    hint::black_box,
    ptr::null_mut,
    time::UNIX_EPOCH,
};

use rquickjs::{Ctx, Function, Object, Result, Value, qjs};

use crate::{STACK_BYTES, values::define};

const NEARLY_FULL_BYTES: usize = STACK_BYTES / 20 * 19;
/// Code that is found this often with a nearly full stack is catching its overflows.
const MOST_TIMES_NEARLY_FULL: u32 = 8;

thread_local! {
    static TIMES_NEARLY_FULL: Cell<u32> = const { Cell::new(0) };
}

struct Watch {
    stack_top: usize,
    /// In Unix milliseconds. 0 is none.
    deadline: u128,
    reason: Cell<Option<&'static str>>,
}

pub fn define(native: &Object<'_>) -> Result<()> {
    define!(native, { "interruptibly": interruptibly, });
    Ok(())
}

/// Calls `work`. If that is interrupted, it gives the reason and what was thrown.
fn interruptibly<'js>(ctx: Ctx<'js>, work: Function<'js>, deadline_at_ms: f64) -> Result<Option<Object<'js>>> {
    let watch = Watch { stack_top: stack_pointer(), deadline: deadline_at_ms as u128, reason: Cell::new(None) };
    // SAFETY: the context is entered, and the handler is removed before `watch` is dropped.
    let worked = unsafe {
        let runtime = qjs::JS_GetRuntime(ctx.as_raw().as_ptr());
        qjs::JS_SetInterruptHandler(runtime, Some(must_stop), (&raw const watch).cast_mut().cast());
        let worked = work.call::<_, Value>(());
        qjs::JS_SetInterruptHandler(runtime, None, null_mut());
        worked
    };
    let Some(reason) = watch.reason.get() else { return worked.map(|_| None) };
    let interruption = Object::new(ctx.clone())?;
    if worked.is_err() {
        interruption.set("thrown", ctx.catch())?;
    }
    interruption.set("reason", reason)?;
    Ok(Some(interruption))
}

/// QuickJS asks once in 10,000 calls and loops.
extern "C" fn must_stop(_: *mut qjs::JSContext, watch: *mut c_void) -> c_int {
    // SAFETY: `interruptibly` passed it, and has yet to return.
    let Watch { stack_top, deadline, reason } = unsafe { &*watch.cast() };
    let is_nearly_full = stack_top.saturating_sub(stack_pointer()) > NEARLY_FULL_BYTES;
    TIMES_NEARLY_FULL.set(TIMES_NEARLY_FULL.get() + u32::from(is_nearly_full));
    if TIMES_NEARLY_FULL.get() >= MOST_TIMES_NEARLY_FULL {
        reason.set(Some("stack"));
    } else if *deadline > 0 && UNIX_EPOCH.elapsed().is_ok_and(|now| now.as_millis() >= *deadline) {
        reason.set(Some("deadline"));
    }
    reason.get().is_some().into()
}

#[inline(never)]
fn stack_pointer() -> usize {
    let local = 0_u8;
    black_box(&raw const local).addr()
}
