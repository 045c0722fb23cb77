//! One runtime's engine, and the executor that polls its futures on the JavaScript thread.

use std::{
    cell::{Cell, RefCell},
    future::Future,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use napi::{Env, bindgen_prelude::External};
use napi_derive::napi;
use once_cell::sync::OnceCell;
use rustc_hash::FxHashMap;
use tokio::runtime::{Builder, EnterGuard, Runtime};
use toolbay::{Code, Engine, Error};

use crate::{
    channel::{Channel, Token, Work},
    message::{Encoded, Message},
    port::Port,
    thrown,
};

pub struct Host {
    pub engine: Engine,
    pub channel: Arc<Channel>,
    tasks: RefCell<FxHashMap<Token, Task>>,
    keeps_node_alive: Cell<bool>,
}

struct Task {
    port: Arc<Port>,
    waker: Waker,
    future: Pin<Box<dyn Future<Output = ()>>>,
}

impl Drop for Task {
    fn drop(&mut self) {
        self.port.close();
    }
}

/// Enters the process's tokio runtime, whose threads start on first use and never keep Node alive.
fn enter_tokio() -> Result<EnterGuard<'static>, Error> {
    static TOKIO: OnceCell<Runtime> = OnceCell::new();
    let runtime = TOKIO.get_or_try_init(|| Builder::new_multi_thread().thread_name("toolbay").enable_all().build());
    runtime.map(Runtime::enter).map_err(|error| Error::new(Code::Internal, format!("Can't start threads: {error}")))
}

impl Host {
    pub fn new(engine: Engine, channel: Arc<Channel>) -> Self {
        Self { engine, channel, tasks: RefCell::default(), keeps_node_alive: Cell::new(false) }
    }

    /// Adds a task, which is first polled when JavaScript next takes messages.
    pub fn spawn(&self, port: Arc<Port>, future: impl Future<Output = ()> + 'static) {
        let token = port.token;
        let task = Task { waker: Waker::from(port.clone()), port, future: Box::pin(future) };
        self.tasks.borrow_mut().insert(token, task);
        self.channel.attend();
        self.channel.wake(token);
    }

    /// Works on a task's port, for JavaScript, which takes messages next. `None` if the task has ended.
    pub fn with_port<T>(&self, token: Token, work: impl FnOnce(&Port) -> T) -> Option<T> {
        self.channel.attend();
        self.tasks.borrow().get(&token).map(|task| work(&task.port))
    }

    fn poll(&self, token: Token) {
        let mut tasks = self.tasks.borrow_mut();
        let Some(task) = tasks.get_mut(&token) else { return };
        let polled = enter_tokio().and_then(|_entered| {
            catch_unwind(AssertUnwindSafe(|| task.future.as_mut().poll(&mut Context::from_waker(&task.waker))))
                .map_err(|_| Error::new(Code::Internal, "Toolbay hit a bug. Please report it, with what is on stderr."))
        });
        match polled {
            Ok(Poll::Pending) => return,
            Ok(Poll::Ready(())) => {}
            Err(error) => self.channel.post(Message::Failed(token, error)),
        }
        tasks.remove(&token);
    }
}

impl Drop for Host {
    /// Runs when an idle runtime is collected, and when a Worker is torn down with calls in flight.
    fn drop(&mut self) {
        self.engine.halt();
        self.tasks.get_mut().clear();
        self.channel.clear();
    }
}

/// Polls woken tasks until one has something for JavaScript. Node stays alive for as long as any task does.
#[napi(catch_unwind)]
pub fn next_message(env: &Env, host: &External<Host>) -> napi::Result<Option<Encoded>> {
    while let Some(work) = host.channel.take() {
        match work {
            Work::Deliver(message) => return Ok(Some(message.encode())),
            Work::Poll(token) => host.poll(token),
        }
    }
    let busy = !host.tasks.borrow().is_empty();
    if host.keeps_node_alive.replace(busy) != busy {
        host.channel.keep_node_alive(env, busy)?;
    }
    Ok(None)
}

/// Ends a task that JavaScript no longer wants.
#[napi(catch_unwind)]
pub fn abandon(host: &External<Host>, token: u32) {
    host.channel.attend();
    host.tasks.borrow_mut().remove(&token);
}

/// Says whether any listener wants events of this type.
#[napi(catch_unwind)]
pub fn listen(host: &External<Host>, event_type: String, listening: bool) -> napi::Result<()> {
    let event_type = crate::from_json(&crate::to_json(&event_type), Code::InvalidArgument).map_err(thrown)?;
    host.channel.listen(event_type, listening);
    Ok(())
}
