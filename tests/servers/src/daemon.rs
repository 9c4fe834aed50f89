//! Runs a server for as long as this process lives, however it ends.

use std::env;
use std::fs::{self, File, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::certificates::Certificate;

const PATIENCE: Duration = Duration::from_secs(120);

/// Another process may take a free port before the server does.
const ATTEMPTS: usize = 3;

/// The user and group that servers run as under root, which they refuse to be.
const NOBODY: u32 = 65534;

/// A static is never dropped, so a shell waits for this process's end of a pipe to close. Its
/// arguments are the folder and the server's command. SIGQUIT stops each server, children and all.
const KEEPER: &str = r#"folder=$1; shift
"$@" </dev/null & server=$!
read -r retrying
kill -QUIT $server; wait $server
[ -n "$retrying" ] || rm -rf "$folder""#;

pub(crate) struct Daemon {
    pub folder: PathBuf,
    pub port: u16,
    as_nobody: bool,
    keeper: Option<Child>,
}

impl Daemon {
    /// Makes its folder, with `server.pem` and `server.key` for `localhost`, signed by `ca.pem`.
    pub fn prepare(name: &str) -> Self {
        let mut daemon = Self::as_this_user(name);
        daemon.as_nobody = fs::metadata(&daemon.folder).unwrap().uid() == 0;
        daemon.hand_over(&daemon.folder);
        daemon.write_certificates();
        daemon
    }

    pub fn write_certificates(&self) {
        let authority = Certificate::self_signed("authority", None);
        let server = authority.sign_for_localhost();
        self.write("ca.pem", &authority.pem);
        self.write("server.pem", &server.pem);
        self.write("server.key", &server.key);
    }

    /// Makes an empty folder, for a server that may run as root.
    pub fn as_this_user(name: &str) -> Self {
        let folder = tempfile::Builder::new().prefix(name).tempdir().unwrap().keep();
        Self { folder, port: 0, as_nobody: false, keeper: None }
    }

    /// Writes a file that only the server's user may read.
    pub fn write(&self, name: &str, text: &str) {
        let path = self.folder.join(name);
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
        self.hand_over(&path);
    }

    fn hand_over(&self, path: &Path) {
        if self.as_nobody {
            chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
    }

    /// Runs a program to its end, in the folder and as the server's user.
    pub fn run(&self, program: &Path, words: &str) {
        let output = self.command(program).args(words.split_whitespace()).output().unwrap();
        let said = [output.stdout, output.stderr].concat();
        assert!(output.status.success(), "{program:?}: {}", String::from_utf8_lossy(&said));
    }

    /// Starts `program` with the `words` for a free port, and waits until its log has `ready`.
    pub fn serve(mut self, program: &Path, words: impl Fn(u16) -> String, ready: &str) -> Self {
        let log = self.folder.join("log");
        let said = || fs::read_to_string(&log).unwrap_or_default();
        for _ in 0..ATTEMPTS {
            self.port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            let mut command = self.command(Path::new("/bin/sh"));
            command.args(["-c", KEEPER, "keeper"]).arg(&self.folder).arg(program);
            command.args(words(self.port).split_whitespace());
            command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(File::create(&log).unwrap());
            // In a group of its own, so that it outlives a Ctrl-C for long enough to clean up.
            let keeper = self.keeper.insert(command.process_group(0).spawn().unwrap());
            let started = Instant::now();
            let is_over = |log: String| {
                [ready, "Aborting", "system is shut down", "FATAL failed", "level=error"]
                    .iter()
                    .any(|sign| log.contains(sign))
            };
            while !is_over(said()) && started.elapsed() < PATIENCE {
                std::thread::sleep(Duration::from_millis(20));
            }
            if said().contains(ready) {
                return self;
            }
            if !said().contains("already in use") {
                break;
            }
            std::io::Write::write_all(keeper.stdin.as_mut().unwrap(), b"retrying\n").unwrap();
            keeper.wait().unwrap();
        }
        panic!("{program:?} did not start:\n{}", said());
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        // A zone other than UTC shows up code that takes UTC for granted.
        command.current_dir(&self.folder).env_clear().env("TZ", "America/New_York");
        command.env("PATH", "/usr/bin:/bin:/usr/sbin").env("TMPDIR", &self.folder);
        if self.as_nobody {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

pub(crate) fn installed(program: impl Into<PathBuf>, package: &str) -> PathBuf {
    let program = program.into();
    assert!(program.exists(), "{program:?} is missing: install the package {package}");
    program
}

/// Debian lacks some servers, so `tests/run --install` puts conda-forge's in the cache.
pub(crate) fn from_conda(name: &str, version: &str, program: &str) -> PathBuf {
    let cache = env::var_os("XDG_CACHE_HOME").filter(|cache| !cache.is_empty()).map(PathBuf::from);
    let cache = cache.unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".cache"));
    let program = cache.join(format!("tripline/{name}-{}/bin/{program}", version.trim()));
    assert!(program.exists(), "{program:?} is missing: install it with tests/run --install");
    program
}

/// Keeps the reason why a server did not start, so that every test that needs it can give it.
pub(crate) fn attempt(start: fn() -> Daemon) -> Result<Daemon, String> {
    std::panic::catch_unwind(start)
        .map_err(|panic| panic.downcast_ref::<String>().cloned().unwrap_or_default())
}
