//! The settings that the store's SQL relies on, and how a connection gets them.
//!
//! A pooler such as PgBouncer may run each transaction on another of its server connections. It keeps no setting or
//! prepared statement between them, and refuses or drops settings in the startup message. So nothing is set at startup.

use super::location::Location;

/// The `application_name` in the startup message that the server received. It is ours only if no pooler is between us,
/// as a pooler opens its server connections with a message of its own.
pub const STARTUP_NAME: &str = "SELECT reset_val FROM pg_settings WHERE name = 'application_name'";

/// For how long settings are made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// The connection leads straight to a server, and so keeps settings and prepared statements.
    Session,
    /// It may lead to a pooler, so each statement is sent in a transaction that has the settings.
    Transaction,
}

pub struct Settings {
    pub for_session: String,
    /// Begins a transaction that has them.
    pub begin: String,
}

impl Settings {
    pub fn of(Location { schema, statement_timeout, .. }: &Location) -> Self {
        let limit_ms = statement_timeout.as_millis();
        // The SQL has an index for all that it looks up. A write must be on disk before it is answered, whatever the
        // server's default; a stricter setting is kept.
        let set = |scope: &str, is_local: bool| {
            format!(
                "SET {scope} search_path = \"{schema}\"; SET {scope} statement_timeout = {limit_ms};
                 SET {scope} idle_in_transaction_session_timeout = {limit_ms};
                 SET {scope} enable_seqscan = off; SET {scope} jit = off;
                 SELECT set_config('synchronous_commit', 'on', {is_local})
                   WHERE current_setting('synchronous_commit') = 'off'"
            )
        };
        Self {
            for_session: format!("SET default_transaction_isolation = 'read committed'; {}", set("SESSION", false)),
            begin: format!("BEGIN ISOLATION LEVEL READ COMMITTED; {}", set("LOCAL", true)),
        }
    }
}
