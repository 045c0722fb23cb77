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
use once_cell::sync::OnceCell;
use rustc_hash::FxHashMap;
use tokio::runtime::{self as tokio_runtime, Builder};
use toolbay::{Code, Engine, Error, Run};

use super::{
    inbox::{Inbox, Token, Work},
    task::{Flags, Task},
};
use crate::{
    api::{fast_path::FastCall, scopes::OpenScope},
    wire::{Encoded, Header, Message, error::BUG},
};

pub struct Runtime {
    root: Engine,
    pub inbox: Arc<Inbox>,
    /// Calls on the fast path, which have no task.
    pub fast_calls: RefCell<FxHashMap<Token, FastCall>>,
    /// The scopes of running handlers.
    pub scopes: RefCell<FxHashMap<Token, Rc<OpenScope>>>,
    /// Receives the answers of `undo` and `effects` functions.
    pub handlers: Arc<Task>,
    tasks: RefCell<FxHashMap<Token, Spawned>>,
    keeps_node_alive: Cell<bool>,
}

struct Spawned {
    task: Arc<Task>,
    waker: Waker,
    future: Pin<Box<dyn Future<Output = ()>>>,
}

impl Drop for Spawned {
    fn drop(&mut self) {
        self.task.close();
    }
}

thread_local! {
    static VIEWS: RefCell<FxHashMap<u32, Rc<View>>> = RefCell::default();
    static LAST_VIEW: Cell<u32> = const { Cell::new(0) };
    static IN_TOKIO: Cell<bool> = const { Cell::new(false) };
}

/// An engine with its runtime: the runtime's own engine, or a view of that with other tools.
pub struct View {
    pub engine: Engine,
    runtime: Rc<Runtime>,
}

impl Deref for View {
    type Target = Runtime;

    fn deref(&self) -> &Runtime {
        &self.runtime
    }
}

/// Keeps a view, and so its runtime, alive until JavaScript drops this.
pub struct ViewOwner {
    pub number: u32,
}

impl ViewOwner {
    pub fn new(runtime: Runtime) -> Self {
        Self::keep(View { engine: runtime.root.clone(), runtime: Rc::new(runtime) })
    }

    pub fn of_view(view: &View, engine: Engine) -> Self {
        Self::keep(View { engine, runtime: view.runtime.clone() })
    }

    fn keep(view: View) -> Self {
        VIEWS.with_borrow_mut(|views| {
            let number = std::iter::repeat_with(|| LAST_VIEW.replace(LAST_VIEW.get().wrapping_add(1)))
                .find(|number| !views.contains_key(number))
                .unwrap_or_default();
            views.insert(number, Rc::new(view));
            Self { number }
        })
    }
}

impl Drop for ViewOwner {
    fn drop(&mut self) {
        let _view = VIEWS.try_with(|views| views.borrow_mut().remove(&self.number));
    }
}

/// A view, as an argument. It crosses as its number, since napi's check of an `External` costs more than most calls.
pub struct RuntimeRef(Rc<View>);

impl Deref for RuntimeRef {
    type Target = View;

    fn deref(&self) -> &View {
        &self.0
    }
}

#[allow(unsafe_code, reason = "napi declares the conversion unsafe")]
impl FromNapiValue for RuntimeRef {
    unsafe fn from_napi_value(env: sys::napi_env, value: sys::napi_value) -> napi::Result<Self> {
        // SAFETY: the caller vouches for `env` and `value`, and they are passed on as they are.
        let number = unsafe { u32::from_napi_value(env, value) }?;
        let view = VIEWS.with_borrow(|views| views.get(&number).cloned());
        view.map(Self).ok_or_else(|| napi::Error::from_reason("The runtime is gone."))
    }
}

/// Puts this thread in the context of the process's tokio runtime, permanently.
/// Its threads start on first use, and never keep Node alive.
pub fn enter_tokio() -> Result<(), Error> {
    static TOKIO: OnceCell<tokio_runtime::Runtime> = OnceCell::new();
    if !IN_TOKIO.get() {
        let runtime = TOKIO.get_or_try_init(|| Builder::new_multi_thread().thread_name("toolbay").enable_all().build());
        let runtime = runtime.map_err(|error| Error::new(Code::Internal, format!("Can't start threads: {error}")))?;
        std::mem::forget(runtime.enter());
        IN_TOKIO.set(true);
    }
    Ok(())
}

impl Runtime {
    pub fn new(engine: Engine, inbox: Arc<Inbox>, handlers: Arc<Task>) -> Self {
        Self {
            root: engine,
            inbox,
            fast_calls: RefCell::default(),
            scopes: RefCell::default(),
            handlers,
            tasks: RefCell::default(),
            keeps_node_alive: Cell::new(false),
        }
    }

    /// Adds a task, which is first polled when JavaScript next takes messages.
    pub fn spawn(&self, task: Arc<Task>, future: impl Future<Output = ()> + 'static) {
        let token = task.token;
        let spawned = Spawned { waker: Waker::from(task.clone()), task, future: Box::pin(future) };
        self.tasks.borrow_mut().insert(token, spawned);
        self.inbox.will_drain();
        self.inbox.wake(token);
    }

    /// Adds a task that asks nothing of JavaScript, and answers with JSON text.
    pub fn operate(&self, token: Token, work: impl Future<Output = Result<String, Error>> + 'static) {
        self.answer_with(token, async move { Ok(Message::Value(token, work.await?)) });
    }

    /// As [`Runtime::operate`], for an answer of any kind.
    pub fn answer_with(&self, token: Token, work: impl Future<Output = Result<Message, Error>> + 'static) {
        let inbox = self.inbox.clone();
        self.spawn(Task::new(token, &inbox, Flags::default()), async move {
            inbox.post(work.await.unwrap_or_else(|error| Message::Failed(token, error.into())));
        });
    }

    /// The run of a task whose handler has been started.
    pub fn run_of(&self, token: Token) -> Option<Run> {
        self.task(token)?.state().run.clone()
    }

    fn task(&self, token: Token) -> Option<Arc<Task>> {
        let spawned = self.tasks.borrow().get(&token).map(|spawned| spawned.task.clone());
        spawned.or_else(|| self.inbox.children.lock().open.get(&token).cloned())
    }

    /// Runs `work` on a task. JavaScript must take messages afterwards. `None` if the task has ended.
    pub fn with_task<T>(&self, token: Token, work: impl FnOnce(&Task) -> T) -> Option<T> {
        self.inbox.will_drain();
        self.task(token).as_ref().or((token == self.handlers.token).then_some(&self.handlers)).map(|task| work(task))
    }

    pub fn remove(&self, token: Token) {
        self.tasks.borrow_mut().remove(&token);
    }

    pub fn next_message(&self, env: &Env, header: &mut Header) -> napi::Result<Option<Encoded>> {
        (header.message, header.is_last) = Default::default();
        let encoded = loop {
            match self.inbox.take() {
                Some(Work::Poll(token)) => self.poll(token),
                Some(Work::Deliver(message)) => {
                    let is_answer = message.is_answer();
                    let encoded = message.encode(&mut header.message);
                    if is_answer && self.inbox.end_drain_if_empty() {
                        break encoded;
                    }
                    return Ok(encoded);
                }
                None => break None,
            }
        };
        header.is_last = 1;
        let busy = !self.tasks.borrow().is_empty() || self.inbox.is_kept_alive();
        if self.keeps_node_alive.replace(busy) != busy {
            self.inbox.keep_node_alive(env, busy)?;
        }
        Ok(encoded)
    }

    pub fn poll(&self, token: Token) {
        let mut tasks = self.tasks.borrow_mut();
        let Some(spawned) = tasks.get_mut(&token) else { return };
        let polled = enter_tokio().and_then(|()| {
            catch_unwind(AssertUnwindSafe(|| spawned.future.as_mut().poll(&mut Context::from_waker(&spawned.waker))))
                .map_err(|_| Error::new(Code::Internal, BUG))
        });
        match polled {
            Ok(Poll::Pending) => return,
            Ok(Poll::Ready(())) => {}
            Err(error) => self.inbox.post(Message::Failed(token, error.into())),
        }
        tasks.remove(&token);
    }
}

impl Drop for Runtime {
    /// Runs when an idle runtime is collected, and when a Worker is torn down with calls in flight.
    fn drop(&mut self) {
        self.root.halt();
        self.tasks.get_mut().clear();
        self.inbox.clear();
    }
}
