//! Mailpit, an SMTP server that keeps what it is sent. Its user is `shop`, and it takes mail only
//! for example.com.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use crate::daemon::{Daemon, from_conda};

pub const PASSWORD: &str = "p0st-h0rn";

#[derive(Clone, Copy)]
pub enum Security {
    StartTls,
    Tls,
    None,
}

pub struct Mailpit {
    daemon: Daemon,
    security: Security,
}

impl Mailpit {
    pub fn start(security: Security) -> Self {
        let program = from_conda("mailpit", include_str!("../mailpit-version"), "mailpit");
        let daemon = Daemon::as_this_user("mailpit");
        daemon.write_certificates();
        daemon.write("users", &format!("shop:{PASSWORD}\n"));
        let tls = match security {
            Security::StartTls => {
                "--smtp-tls-cert server.pem --smtp-tls-key server.key --smtp-require-starttls"
            }
            Security::Tls => {
                "--smtp-tls-cert server.pem --smtp-tls-key server.key --smtp-require-tls"
            }
            Security::None => "--smtp-auth-allow-insecure",
        };
        let api = daemon.folder.join("api");
        let words = |port| {
            format!(
                "--smtp 127.0.0.1:{port} --listen unix:{}:600 --database mail.db --log-file /dev/stderr \
                 --disable-version-check --smtp-disable-rdns --enable-chaos --smtp-auth-file users \
                 --smtp-allowed-recipients @example\\.com$ {tls}",
                api.display()
            )
        };
        let daemon = daemon.serve(&program, words, "[smtpd] starting");
        // It logs each of its two addresses just before it listens there.
        let listens = || {
            UnixStream::connect(&api).is_ok()
                && std::net::TcpStream::connect(("127.0.0.1", daemon.port)).is_ok()
        };
        let has_started = (0..3000).any(|_| {
            listens() || {
                std::thread::sleep(Duration::from_millis(20));
                false
            }
        });
        assert!(
            has_started,
            "mailpit did not start: {:?}",
            fs::read_to_string(daemon.folder.join("log"))
        );
        Self { daemon, security }
    }

    /// With the user and no password.
    pub fn url(&self) -> String {
        let scheme = if matches!(self.security, Security::Tls) { "smtps" } else { "smtp" };
        format!("{scheme}://shop@localhost:{}", self.daemon.port)
    }

    pub fn ca(&self) -> String {
        fs::read_to_string(self.daemon.folder.join("ca.pem")).unwrap()
    }

    /// Calls its API, at a path under `/api/v1`, and gives the answer's body.
    pub fn ask(&self, method: &str, path: &str, body: &str) -> String {
        let (mut socket, mut answer) =
            (UnixStream::connect(self.daemon.folder.join("api")).unwrap(), String::new());
        write!(socket, "{method} /api/v1/{path} HTTP/1.0\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        socket.read_to_string(&mut answer).unwrap();
        answer.split_once("\r\n\r\n").unwrap().1.to_owned()
    }
}
