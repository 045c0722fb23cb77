//! What a `postgres://` URL asks for. No error quotes the URL, as it may hold a password.

use std::{env, error::Error as _, path::PathBuf, time::Duration};

use tokio_postgres::{
    Config,
    config::{Host, SslMode, TargetSessionAttrs},
};
use toolbay::{Code, Error, Result};

use super::tls::{Roots, Tls};

/// The parameters that are read here. The driver gets the others.
const OWN: [&str; 11] = [
    "schema",
    "create",
    "pool_size",
    "pool_timeout",
    "connect_timeout",
    "statement_timeout",
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "target_session_attrs",
];
const DAY_SECONDS: u64 = 24 * 60 * 60;
/// Soon enough that a firewall doesn't forget an idle connection, and that a dead one is noticed before it is used.
const KEEPALIVE: Duration = Duration::from_secs(15);

pub struct Location {
    pub config: Config,
    pub tls: Tls,
    /// The `sslmode` that applies, by the URL, the environment or default.
    pub ssl_mode: String,
    /// It needs no escapes between quotes.
    pub schema: String,
    /// Whether a store that isn't there is made.
    pub create: bool,
    pub pool_size: usize,
    pub pool_timeout: Duration,
    /// For all of the hosts together.
    pub connect_timeout: Duration,
    pub statement_timeout: Duration,
}

pub fn is_url(location: &str) -> bool {
    let scheme = location.trim().split_once(':').map_or("", |(scheme, _)| scheme);
    ["postgres", "postgresql"].iter().any(|known| scheme.eq_ignore_ascii_case(known))
}

impl Location {
    pub fn parse(url: &str) -> Result<Self> {
        let rest = url.trim().split_once(':').filter(|_| is_url(url)).and_then(|(_, rest)| rest.strip_prefix("//"));
        let rest = rest.ok_or_else(|| refuse("write the URL as postgres://user:password@host:port/database"))?;
        // Otherwise a part of the password could be taken for the host or the database, which errors name.
        if rest.rsplit_once('@').is_some_and(|(credentials, _)| credentials.contains(['@', '/', '?'])) {
            return Err(refuse("in a user name, password or parameter, write @ as %40, / as %2F and ? as %3F"));
        }
        let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
        let parameters = Parameters(query.split('&').filter(|pair| !pair.is_empty()).collect());
        let mut config = parameters.driver_config(address)?;

        let hosts = config.get_hosts().len().max(config.get_hostaddrs().len());
        if hosts == 0 {
            return Err(refuse("the URL names no host"));
        }
        let (ssl_mode, mode, tls) = parameters.tls()?;
        let schema = parameters.schema()?;
        let connect_timeout = Duration::from_secs(parameters.number("connect_timeout", 1, DAY_SECONDS, 5)?);
        let statement_ms = parameters.number("statement_timeout", 1, DAY_SECONDS * 1000, 10_000)?;
        // Ours come last, and so prevail. The SQL relies on that isolation, and has an index for all that it looks up.
        let options = format!(
            "{} -c search_path=\"{schema}\" -c default_transaction_isolation=read\\ committed \
             -c statement_timeout={statement_ms} -c idle_in_transaction_session_timeout={statement_ms} \
             -c enable_seqscan=off -c jit=off",
            config.get_options().unwrap_or_default()
        );
        config.options(options).ssl_mode(mode).connect_timeout(connect_timeout);
        // A standby could call a session trusted that no longer is.
        if parameters.get("target_session_attrs").is_some_and(|attrs| !matches!(&*attrs, "read-write" | "primary")) {
            return Err(refuse("target_session_attrs can only be read-write, as a store needs the primary"));
        }
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        if config.get_application_name().is_none() {
            config.application_name("toolbay");
        }
        if parameters.get("keepalives_idle").is_none() {
            config.keepalives_idle(KEEPALIVE);
        }
        if let (None, Ok(password)) = (config.get_password(), env::var("PGPASSWORD")) {
            config.password(password);
        }
        Ok(Self {
            config,
            tls,
            ssl_mode,
            schema,
            create: match parameters.get("create").as_deref() {
                None | Some("true") => true,
                Some("false") => false,
                Some(_) => return Err(refuse("create must be true or false")),
            },
            pool_size: parameters.number("pool_size", 2, 1000, 10)? as usize,
            pool_timeout: Duration::from_secs(parameters.number("pool_timeout", 1, DAY_SECONDS, 10)?),
            connect_timeout: connect_timeout.saturating_mul(hosts.try_into().unwrap_or(u32::MAX)),
            statement_timeout: Duration::from_millis(statement_ms),
        })
    }

    /// Where the store is, for errors.
    pub fn name(&self) -> String {
        let ports = self.config.get_ports();
        let place = |(index, host): (usize, &Host)| match host {
            Host::Tcp(host) => format!("{host}:{}", ports.get(index).or(ports.first()).unwrap_or(&5432)),
            #[cfg(unix)]
            Host::Unix(folder) => folder.display().to_string(),
        };
        let hosts: Vec<_> = self.config.get_hosts().iter().enumerate().map(place).collect();
        format!("postgres://{}/{}", hosts.join(","), self.config.get_dbname().unwrap_or_default())
    }
}

/// The `name=value` pairs of a query, still encoded.
struct Parameters<'a>(Vec<&'a str>);

impl Parameters<'_> {
    /// The last one of a name counts. As in libpq, a `+` is no space.
    fn get(&self, name: &str) -> Option<String> {
        let pair = self.0.iter().rfind(|pair| name_of(pair) == name)?.replace('+', "%2B");
        url::form_urlencoded::parse(pair.as_bytes()).next().map(|(_, value)| value.into_owned())
    }

    fn or_variable(&self, name: &str, variable: &str) -> Option<String> {
        self.get(name).or_else(|| env::var(variable).ok()).filter(|value| !value.is_empty())
    }

    fn number(&self, name: &str, least: u64, most: u64, default: u64) -> Result<u64> {
        let Some(text) = self.get(name) else { return Ok(default) };
        let number = text.parse().ok().filter(|number| (least..=most).contains(number));
        number.ok_or_else(|| refuse(&format!("{name} must be a whole number from {least} to {most}")))
    }

    fn driver_config(&self, address: &str) -> Result<Config> {
        let others: Vec<_> = self.0.iter().copied().filter(|pair| !OWN.contains(&name_of(pair))).collect();
        format!("postgres://{address}?{}", others.join("&")).parse().map_err(|error: tokio_postgres::Error| {
            // What follows a `&` in a password would be quoted as the name of a parameter.
            match error.source().filter(|_| self.get("password").is_none()) {
                Some(cause) => refuse(&format!("the URL is not valid ({cause})")),
                None => refuse("the URL is not valid. In a password, write & as %26"),
            }
        })
    }

    fn schema(&self) -> Result<String> {
        let schema = self.get("schema").unwrap_or_else(|| "toolbay".into());
        let is_plain = schema.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        if is_plain && (1..=63).contains(&schema.len()) && !schema.starts_with("pg_") {
            return Ok(schema);
        }
        Err(refuse("schema must be 1 to 63 letters, digits, _ or -, and not start with pg_"))
    }

    fn tls(&self) -> Result<(String, SslMode, Tls)> {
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
        let identity = match (self.get("sslcert"), self.get("sslkey")) {
            (Some(certificate), Some(key)) => Some((file(certificate)?, file(key)?)),
            (None, None) => None,
            _ => return Err(refuse("sslcert and sslkey go together")),
        };
        Ok((mode.to_owned(), ssl_mode, Tls { roots, identity }))
    }
}

fn name_of(pair: &str) -> &str {
    pair.split_once('=').map_or(pair, |(name, _)| name)
}

fn refuse(problem: &str) -> Error {
    Error::new(Code::InvalidDefinition, format!("store: {problem}."))
}
