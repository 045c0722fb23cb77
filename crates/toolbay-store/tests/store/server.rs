//! A PostgreSQL server of the tests' own, on loopback.

use std::{
    env, fs,
    io::Write,
    net::TcpListener,
    os::unix::{fs::chown, prelude::*},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex, Weak},
    thread::sleep,
    time::{Duration, Instant},
};

use toolbay::Id;
use toolbay_store::PostgresStore;

const NOBODY: u32 = 65534;
/// The server ends, and its folder goes, when this script's input closes: on a drop, and also if the tests are killed.
const SCRIPT: &str = r#"
    "$1/initdb" -D data -U postgres -A trust -E UTF8 --no-locale --no-sync >log 2>&1
    "$1/postgres" -D data -h 127.0.0.1 -p "$2" -k "" -F -N 400 >>log 2>&1 &
    read -r _; kill -QUIT $!; wait; rm -rf "$3"
"#;

pub struct Server {
    keeper: Child,
    bin: PathBuf,
    port: u16,
}

impl Server {
    /// The server of the tests that are running now. `None`, said loudly, if PostgreSQL isn't installed.
    pub fn shared() -> Option<Arc<Self>> {
        static SHARED: Mutex<Weak<Server>> = Mutex::new(Weak::new());
        let Some(bin) = programs() else {
            let absence = "initdb (postgresql) is not installed. See .ci/install-servers.";
            assert!(env::var_os("TOOLBAY_NO_SKIP").is_none_or(|set| set.is_empty()), "{absence}");
            // Unlike `eprintln!`, this isn't captured.
            std::io::stderr().write_all(format!("\nSKIPPING A TEST: {absence}\n").as_bytes()).unwrap();
            return None;
        };
        let mut shared = SHARED.lock().unwrap();
        let server = shared.upgrade().unwrap_or_else(|| Arc::new(Self::start(bin)));
        *shared = Arc::downgrade(&server);
        Some(server)
    }

    fn start(bin: PathBuf) -> Self {
        let folder = tempfile::Builder::new().prefix("toolbay-").tempdir().unwrap().keep();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut command = Command::new("sh");
        // PostgreSQL refuses to run as root. No other user can reach root's cache, so a copy there gets a namespace.
        if fs::metadata(&folder).unwrap().uid() == 0 {
            if bin.starts_with(cache()) {
                command = Command::new("unshare");
                command.args([&format!("--map-user={NOBODY}"), "sh"]);
            } else {
                chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
                command.uid(NOBODY).gid(NOBODY);
            }
        }
        command.args(["-c", SCRIPT, "sh"]).arg(&bin).arg(port.to_string()).arg(&folder);
        let keeper = command.current_dir(&folder).process_group(0).stdin(Stdio::piped()).spawn().unwrap();
        let server = Self { keeper, bin, port };
        let began = Instant::now();
        while !server.client("pg_isready").output().unwrap().status.success() {
            let log = || fs::read_to_string(folder.join("log")).unwrap_or_default();
            assert!(began.elapsed() < Duration::from_secs(60), "PostgreSQL did not start:\n{}", log());
            sleep(Duration::from_millis(50));
        }
        server
    }

    /// One of PostgreSQL's own programs, pointed at this server.
    pub fn client(&self, program: &str) -> Command {
        let mut command = Command::new(self.bin.join(program));
        command.args(["-h", "127.0.0.1", "-p", &self.port.to_string(), "-U", "postgres"]);
        command
    }

    pub fn url(&self, schema: &str) -> String {
        format!("postgres://postgres@127.0.0.1:{}/postgres?schema={schema}", self.port)
    }

    /// Opens the same new, empty store each time that it is called.
    pub fn new_store(&self) -> impl Fn() -> PostgresStore + use<> {
        let url = self.url(&Id::random().to_string());
        move || PostgresStore::at(&url).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.keeper.wait().unwrap();
    }
}

fn cache() -> PathBuf {
    let home = || env::home_dir().unwrap_or_default().join(".cache");
    env::var_os("XDG_CACHE_HOME").filter(|set| !set.is_empty()).map_or_else(home, PathBuf::from).join("toolbay")
}

fn programs() -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let debian = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten().map(|it| it.path().join("bin"));
    let mut folders = [cache().join("postgresql/bin")].into_iter().chain(env::split_paths(&path)).chain(debian);
    folders.find_map(|folder| folder.join("initdb").canonicalize().ok())?.parent().map(Path::to_owned)
}
