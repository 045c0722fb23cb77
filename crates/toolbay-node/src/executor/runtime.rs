//! One runtime's engine, and the executor that polls its futures on the JavaScript thread.

use std::{
    cell::{Cell, RefCell},
    future::Future,
    ops::Deref,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::Pin,
    rc::Rc,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use napi::{Env, bindgen_prelude::FromNapiValue, sys};
use napi_derive::napi;
use once_cell::sync::OnceCell;
use rustc_hash::FxHashMap;
use tokio::runtime::{Builder, Runtime};
use toolbay::{Code, Engine, Error, Run, engine::PlainCall};

use super::{
    inbox::{Channel, Token, Work},
    task::{Extras, Port},
};
use crate::{
    api::scopes::Held,
    thrown,
    wire::outgoing::{Encoded, Message},
};

pub struct Host {
    root: Engine,
    pub channel: Arc<Channel>,
    /// Calls on the short cut, which have no task.
    pub plain: RefCell<FxHashMap<Token, PlainCall>>,
    /// The scopes of handlers that are at work.
    pub scopes: RefCell<FxHashMap<Token, Rc<Held>>>,
    /// Where the answers of `undo` and `effects` functions go.
    pub handlers: Arc<Port>,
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

thread_local! {
    static HOSTS: RefCell<FxHashMap<u32, Rc<Door>>> = RefCell::default();
    static LAST_HOST: Cell<u32> = const { Cell::new(0) };
    static IN_TOKIO: Cell<bool> = const { Cell::new(false) };
}

/// A host, as its runtime or one view of that sees it.
pub struct Door {
    pub engine: Engine,
    host: Rc<Host>,
}

impl Deref for Door {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.host
    }
}

/// Keeps a door, and so its host, for as long as JavaScript keeps this.
pub struct HostOwner {
    pub number: u32,
}

impl HostOwner {
    pub fn new(host: Host) -> Self {
        Self::keep(Door { engine: host.root.clone(), host: Rc::new(host) })
    }

    pub fn of_view(door: &Door, engine: Engine) -> Self {
        Self::keep(Door { engine, host: door.host.clone() })
    }

    fn keep(door: Door) -> Self {
        HOSTS.with_borrow_mut(|hosts| {
            let number = std::iter::repeat_with(|| LAST_HOST.replace(LAST_HOST.get().wrapping_add(1)))
                .find(|number| !hosts.contains_key(number))
                .unwrap_or_default();
            hosts.insert(number, Rc::new(door));
            Self { number }
        })
    }
}

impl Drop for HostOwner {
    fn drop(&mut self) {
        let _host = HOSTS.try_with(|hosts| hosts.borrow_mut().remove(&self.number));
    }
}

/// A host, as an argument. It crosses as its number, since napi's check of an `External` costs more than most calls.
pub struct HostRef(Rc<Door>);

impl Deref for HostRef {
    type Target = Door;

    fn deref(&self) -> &Door {
        &self.0
    }
}

#[allow(unsafe_code, reason = "napi declares the conversion unsafe")]
impl FromNapiValue for HostRef {
    unsafe fn from_napi_value(env: sys::napi_env, value: sys::napi_value) -> napi::Result<Self> {
        // SAFETY: the caller vouches for `env` and `value`, and they are passed on as they are.
        let number = unsafe { u32::from_napi_value(env, value) }?;
        let host = HOSTS.with_borrow(|hosts| hosts.get(&number).cloned());
        host.map(Self).ok_or_else(|| thrown(Error::new(Code::Closed, "The runtime is gone.")))
    }
}

/// Puts this thread in the context of the process's tokio runtime, for good.
/// Its threads start on first use, and never keep Node alive.
pub fn enter_tokio() -> Result<(), Error> {
    static TOKIO: OnceCell<Runtime> = OnceCell::new();
    if !IN_TOKIO.get() {
        let runtime = TOKIO.get_or_try_init(|| Builder::new_multi_thread().thread_name("toolbay").enable_all().build());
        let runtime = runtime.map_err(|error| Error::new(Code::Internal, format!("Can't start threads: {error}")))?;
        std::mem::forget(runtime.enter());
        IN_TOKIO.set(true);
    }
    Ok(())
}

impl Host {
    pub fn new(engine: Engine, channel: Arc<Channel>, handlers: Arc<Port>) -> Self {
        Self {
            root: engine,
            channel,
            plain: RefCell::default(),
            scopes: RefCell::default(),
            handlers,
            tasks: RefCell::default(),
            keeps_node_alive: Cell::new(false),
        }
    }

    /// Adds a task, which is first polled when JavaScript next takes messages.
    pub fn spawn(&self, port: Arc<Port>, future: impl Future<Output = ()> + 'static) {
        let token = port.token;
        let task = Task { waker: Waker::from(port.clone()), port, future: Box::pin(future) };
        self.tasks.borrow_mut().insert(token, task);
        self.channel.attend();
        self.channel.wake(token);
    }

    /// Adds a task that asks nothing of JavaScript, and answers with JSON text.
    pub fn operate(&self, token: Token, work: impl Future<Output = Result<String, Error>> + 'static) {
        self.answer_with(token, async move { Ok(Message::Value(token, work.await?)) });
    }

    /// As [`Host::operate`], for an answer of any kind.
    pub fn answer_with(&self, token: Token, work: impl Future<Output = Result<Message, Error>> + 'static) {
        let channel = self.channel.clone();
        self.spawn(Port::new(token, &channel, Extras::default()), async move {
            channel.post(work.await.unwrap_or_else(|error| Message::Failed(token, error)));
        });
    }

    /// The run of a task whose handler has been started.
    pub fn run_of(&self, token: Token) -> Option<Run> {
        self.tasks.borrow().get(&token)?.port.state().run.clone()
    }

    /// Works on a task's port, for JavaScript, which takes messages next. `None` if the task has ended.
    pub fn with_port<T>(&self, token: Token, work: impl FnOnce(&Port) -> T) -> Option<T> {
        self.channel.attend();
        let tasks = self.tasks.borrow();
        let port = tasks.get(&token).map(|task| &task.port);
        port.or((token == self.handlers.token).then_some(&self.handlers)).map(|port| work(port))
    }

    pub fn poll(&self, token: Token) {
        let mut tasks = self.tasks.borrow_mut();
        let Some(task) = tasks.get_mut(&token) else { return };
        let polled = enter_tokio().and_then(|()| {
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
        self.root.halt();
        self.tasks.get_mut().clear();
        self.channel.clear();
    }
}

/// Polls woken tasks until one has something for JavaScript. Node stays alive for as long as any task does.
#[napi(catch_unwind)]
pub fn next_message(env: &Env, host: HostRef) -> napi::Result<Option<Encoded>> {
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
pub fn abandon(host: HostRef, token: u32) {
    host.channel.attend();
    host.tasks.borrow_mut().remove(&token);
}

/// Says whether any listener wants events of this type.
#[napi(catch_unwind)]
pub fn listen(host: HostRef, event_type: String, listening: bool) -> napi::Result<()> {
    let event_type = crate::from_json(&crate::to_json(&event_type), Code::InvalidArgument).map_err(thrown)?;
    host.channel.listen(event_type, listening);
    Ok(())
}
