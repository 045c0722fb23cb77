//! The size policy: what the model gets of a result.
//!
//! A small result is inlined, with no I/O ([`present_inline`]). A larger one goes to [`ResultStorage`], and the model
//! gets a summary and an id with which `read_result` pages through the rest.

mod inline;
mod mark;
pub(crate) mod no_value;
mod notice;
mod outline;
mod page;
mod path;
mod policy;
mod storage;
mod summary;
mod sweep;
mod view;

pub use inline::{fit, present_inline};
pub(crate) use mark::{is_marked, unmarked};
pub use no_value::{Notices, recognize, repeat_notice};
pub(crate) use notice::LEAST_NOTICE_BYTES;
pub use page::{Page, READ_RESULT, READ_RESULT_DESCRIPTION, read_result_schema};
pub(crate) use path::{locate, steps as path_steps};
pub use policy::{Overrides, Policy, spills};
pub use storage::{Origin, Presented, ResultStorage};

/// Runs work whose cost grows with `bytes`, on another thread if it would hold up this one.
async fn off_thread<T: Send + 'static>(bytes: usize, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    const QUICK_BYTES: usize = 256 * 1024;
    match tokio::runtime::Handle::try_current() {
        Ok(runtime) if bytes > QUICK_BYTES => runtime.spawn_blocking(work).await.ok(),
        _ => Some(work()),
    }
}
