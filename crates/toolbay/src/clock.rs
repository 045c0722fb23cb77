//! Wall-clock time, as records and the component ABI carry it, and time limits.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

pub(crate) const DAY_MS: u64 = 24 * 60 * 60 * 1000;

/// Milliseconds since the Unix epoch.
pub fn now_ms() -> u64 {
    since_epoch(SystemTime::now())
}

/// The wall-clock time of a moment that hasn't passed.
pub(crate) fn unix_ms(at: Instant) -> u64 {
    since_epoch(SystemTime::now() + at.saturating_duration_since(Instant::now()))
}

fn since_epoch(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_millis() as u64)
}

/// A time limit, unless it is too far off to matter: timers can't hold every number.
pub(crate) fn duration(ms: u64) -> Option<Duration> {
    const CENTURY_MS: u64 = 100 * 365 * DAY_MS;
    (ms < CENTURY_MS).then(|| Duration::from_millis(ms))
}

/// With no time, it never ends.
pub(crate) async fn sleep_or_never(time: Option<Duration>) {
    match time {
        Some(time) => tokio::time::sleep(time).await,
        None => std::future::pending().await,
    }
}
