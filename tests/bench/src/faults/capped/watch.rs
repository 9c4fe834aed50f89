//! Asks `/healthz` and counts the server's open files while a load runs.

use std::fmt;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use crate::server::Server;

const EVERY: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Default)]
pub struct Watch {
    peak_mib: f64,
    peak_files: usize,
    asked: usize,
    unanswered: usize,
    slowest: Duration,
}

impl Watch {
    /// It has a thread of its own, so that the harness's work is not timed with the server's.
    pub async fn during(
        &mut self,
        server: &Server,
        work: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let address: SocketAddr = server.url().trim_start_matches("http://").parse()?;
        let (pid, mut seen, (stop, stopped)) = (server.pid()?, *self, mpsc::channel::<()>());
        let watcher = std::thread::spawn(move || {
            loop {
                seen.look(pid, address);
                if stopped.recv_timeout(EVERY) != Err(RecvTimeoutError::Timeout) {
                    return seen;
                }
            }
        });
        let outcome = work.await;
        drop(stop);
        *self = watcher.join().map_err(|_| anyhow!("the watcher panicked"))?;
        outcome
    }

    pub fn has_always_answered(&self) -> bool {
        self.asked > 0 && self.unanswered == 0
    }

    fn look(&mut self, pid: u32, address: SocketAddr) {
        let files = std::fs::read_dir(format!("/proc/{pid}/fd")).map_or(0, Iterator::count);
        self.peak_files = self.peak_files.max(files);
        self.peak_mib = self.peak_mib.max(crate::server::peak_mib(pid).unwrap_or(0.0));
        let started = Instant::now();
        self.asked += 1;
        self.unanswered += usize::from(!is_healthy(address).unwrap_or(false));
        self.slowest = self.slowest.max(started.elapsed());
    }
}

/// On a new connection each time, as a load balancer asks.
fn is_healthy(address: SocketAddr) -> io::Result<bool> {
    let (mut stream, mut answer) = (TcpStream::connect_timeout(&address, PATIENCE)?, String::new());
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(b"GET /healthz HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n")?;
    stream.read_to_string(&mut answer)?;
    Ok(answer.starts_with("HTTP/1.1 200"))
}

impl fmt::Display for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { peak_mib, peak_files, asked, unanswered, slowest } = self;
        write!(
            f,
            "{peak_mib:.0} MiB and {peak_files} open files at the peak; /healthz answered {} of \
             {asked} times, the slowest in {} ms",
            asked - unanswered,
            slowest.as_millis()
        )
    }
}
