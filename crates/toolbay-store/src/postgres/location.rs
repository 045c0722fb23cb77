//! What a `postgres://` URL asks for. No error quotes the URL, as it may hold a password.

use std::{collections::BTreeMap, env, error::Error as _, path::PathBuf, time::Duration};

use tokio_postgres::{
    Config,
    config::{Host, SslMode, TargetSessionAttrs},
};
use toolbay::Result;

use super::{
    tls::{Roots, Tls},
    url::{keywords, refuse},
};

/// libpq's parameters that the driver lacks, with the values that say what happens anyway.
const IMPLIED: [(&str, &[&str]); 6] = [
    ("client_encoding", &["utf8", "utf-8", "auto"]),
    ("gssencmode", &["disable", "prefer"]),
    ("sslcompression", &["0"]),
    ("sslsni", &["1"]),
    ("ssl_min_protocol_version", &["TLSv1", "TLSv1.1", "TLSv1.2"]),
    // A standby could call a session trusted that no longer is.
    ("target_session_attrs", &["any", "read-write", "primary"]),
];
const DEFAULT_PORT: u16 = 5432;
const DAY_SECONDS: u64 = 24 * 60 * 60;
/// Soon enough that a firewall doesn't forget an idle connection, and that a dead one is noticed before it is used.
const KEEPALIVE_SECONDS: u32 = 15;

pub struct Location {
    pub config: Config,
    pub tls: Tls,
    /// It needs no escapes between quotes.
    pub schema: String,
    /// Whether a store that isn't there is made.
    pub create: bool,
    /// Whether the URL says that it leads to a pooler.
    pub is_pooled: bool,
    pub pool_size: usize,
    pub pool_timeout: Duration,
    /// For all of the hosts together.
    pub connect_timeout: Duration,
    pub statement_timeout: Duration,
}

impl Location {
    pub fn parse(url: &str) -> Result<Self> {
        let mut parameters = Parameters(keywords(url)?);
        // What follows a `&` in a password would be quoted as the name of a parameter.
        let may_quote = !url.contains("password=");
        let (mode, tls) = parameters.tls()?;
        let schema = parameters.schema()?;
        let (create, is_pooled) = (parameters.flag("create", true)?, parameters.flag("pgbouncer", false)?);
        let pool_size = parameters.number("pool_size", 2, 1000, 10)? as usize;
        let pool_timeout = Duration::from_secs(parameters.number("pool_timeout", 1, DAY_SECONDS, 10)?);
        let statement_ms = parameters.number("statement_timeout", 1, DAY_SECONDS * 1000, 10_000)?;
        let connect_timeout = Duration::from_secs(match parameters.number("connect_timeout", 0, DAY_SECONDS, 5)? {
            0 => DAY_SECONDS,
            seconds => seconds,
        });

        let mut config = parameters.into_config(may_quote)?;
        config.ssl_mode(mode).connect_timeout(connect_timeout).target_session_attrs(TargetSessionAttrs::ReadWrite);
        let hosts = config.get_hosts().len();
        Ok(Self {
            config,
            tls,
            schema,
            create,
            is_pooled,
            pool_size,
            pool_timeout,
            connect_timeout: connect_timeout.saturating_mul(hosts.try_into().unwrap_or(u32::MAX)),
            statement_timeout: Duration::from_millis(statement_ms),
        })
    }

    /// Where the store is, for errors.
    pub fn name(&self) -> String {
        let servers: Vec<_> = self.servers().collect();
        format!("postgres://{}/{}", servers.join(","), self.config.get_dbname().unwrap_or_default())
    }

    /// Each host and its port.
    fn servers(&self) -> impl Iterator<Item = String> {
        let ports = self.config.get_ports();
        self.config.get_hosts().iter().enumerate().map(move |(index, host)| {
            let port = ports.get(index).or(ports.first()).unwrap_or(&DEFAULT_PORT);
            match host {
                Host::Tcp(name) => format!("{name}:{port}"),
                #[cfg(unix)]
                Host::Unix(folder) => format!("{}:{port}", folder.display()),
            }
        })
    }
}

/// A URL's keywords. Each is taken out as it is read, and the driver gets those that are left.
struct Parameters(BTreeMap<String, String>);

impl Parameters {
    fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }

    fn or_variable(&mut self, name: &str, variable: &str) -> Option<String> {
        self.take(name).or_else(|| env::var(variable).ok()).filter(|value| !value.is_empty())
    }

    fn number(&mut self, name: &str, least: u64, most: u64, default: u64) -> Result<u64> {
        let Some(text) = self.take(name) else { return Ok(default) };
        let number = text.parse().ok().filter(|number| (least..=most).contains(number));
        number.ok_or_else(|| refuse(&format!("{name} must be a whole number from {least} to {most}")))
    }

    fn flag(&mut self, name: &str, default: bool) -> Result<bool> {
        let Some(text) = self.take(name) else { return Ok(default) };
        text.parse().map_err(|_| refuse(&format!("{name} must be true or false")))
    }

    fn into_config(mut self, may_quote: bool) -> Result<Config> {
        for (name, values) in IMPLIED {
            if self.take(name).is_some_and(|given| !values.iter().any(|value| value.eq_ignore_ascii_case(&given))) {
                return Err(refuse(&format!("{name} can only be {}", values.join(" or "))));
            }
        }
        let host = self.take("host").or_else(|| self.0.get("hostaddr").cloned());
        let host = host.ok_or_else(|| refuse("the URL names no host"))?;
        let name = self.take("fallback_application_name").unwrap_or_else(|| "toolbay".into());
        let (password, retries) = (self.or_variable("password", "PGPASSWORD"), self.take("keepalives_count"));
        let defaults = [
            ("host", Some(host)),
            ("application_name", Some(name)),
            ("keepalives_idle", Some(KEEPALIVE_SECONDS.to_string())),
            ("keepalives_retries", retries.filter(|count| count != "0")),
        ];
        for (name, value) in defaults {
            self.0.extend(value.filter(|_| !self.0.contains_key(name)).map(|value| (name.to_owned(), value)));
        }

        let invalid = |cause: Option<String>| match cause.filter(|_| may_quote) {
            Some(cause) => refuse(&format!("the URL is not valid ({cause})")),
            None => refuse("the URL has a parameter that is unknown or not valid. In a password, write & as %26"),
        };
        if !self.0.keys().all(|name| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')) {
            return Err(invalid(None));
        }
        let quoted = |(name, value): (&String, &String)| {
            format!("{name}='{}' ", value.replace('\\', "\\\\").replace('\'', "\\'"))
        };
        let config = self.0.iter().map(quoted).collect::<String>().parse::<Config>();
        let mut config = config.map_err(|error| invalid(error.source().map(ToString::to_string)))?;
        if let Some(password) = password {
            config.password(password);
        }
        Ok(config)
    }

    fn schema(&mut self) -> Result<String> {
        let schema = self.take("schema").unwrap_or_else(|| "toolbay".into());
        let is_plain = schema.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        if is_plain && (1..=63).contains(&schema.len()) && !schema.starts_with("pg_") {
            return Ok(schema);
        }
        Err(refuse("schema must be 1 to 63 letters, digits, _ or -, and not start with pg_"))
    }

    fn tls(&mut self) -> Result<(SslMode, Tls)> {
        let file = |path: String| {
            std::path::absolute(PathBuf::from(path)).map_err(|error| refuse(&format!("a path is unusable: {error}")))
        };
        let roots = self.or_variable("sslrootcert", "PGSSLROOTCERT");
        let is_system = roots.as_deref() == Some("system");
        let mode = self.or_variable("sslmode", "PGSSLMODE");
        let mode = mode.as_deref().unwrap_or(if is_system { "verify-full" } else { "prefer" });
        let ssl_mode = match mode {
            "disable" => SslMode::Disable,
            "allow" | "prefer" => SslMode::Prefer,
            "require" | "verify-ca" | "verify-full" => SslMode::Require,
            _ => return Err(refuse("sslmode must be disable, prefer, require, verify-ca or verify-full")),
        };
        // Anyone can get some certificate from a public authority, so there the name is all that counts.
        let roots = match (mode, roots.filter(|_| !is_system)) {
            ("disable", _) => Roots::Unchecked,
            (_, Some(path)) => Roots::File { path: file(path)?, checks_name: mode == "verify-full" },
            ("verify-full", None) => Roots::System,
            (_, None) if is_system || mode == "verify-ca" => {
                return Err(refuse("give sslrootcert a file of certificates, or use sslmode=verify-full"));
            }
            (_, None) => Roots::Unchecked,
        };
        let identity = match (self.take("sslcert"), self.take("sslkey")) {
            (Some(certificate), Some(key)) => Some((file(certificate)?, file(key)?)),
            (None, None) => None,
            _ => return Err(refuse("sslcert and sslkey go together")),
        };
        Ok((ssl_mode, Tls { roots, identity }))
    }
}
