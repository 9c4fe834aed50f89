//! A program and all that it starts, as a process group that cannot outlive the agent.
//!
//! A killed agent can do nothing, so a small guard process holds a pipe from it and kills the group
//! when that closes. The guard's script is fixed, and reads only a number and a signal's name.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

const GUARD: &str = r#"read -r group || exit
while read -r signal; do kill -s "$signal" -- "-$group"; done
kill -s KILL -- "-$group""#;

/// How long a program has to clean up before it is killed.
const GRACE: Duration = Duration::from_secs(2);

pub struct ProcessGroup {
    leader: Child,
    guard: Child,
}

impl ProcessGroup {
    pub async fn start(mut command: Command) -> io::Result<Self> {
        let guard = Command::new("/bin/sh")
            .args(["-c", GUARD])
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .map_err(|error| io::Error::other(format!("its guard needs /bin/sh: {error}")))?;
        let leader = command.process_group(0).kill_on_drop(true).spawn()?;
        let id = leader.id().ok_or_else(|| io::Error::other("it has no process id"))?;
        let mut group = Self { leader, guard };
        group.tell_guard(&id.to_string()).await?;
        Ok(group)
    }

    pub fn pipes(&mut self) -> (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>) {
        (self.leader.stdin.take(), self.leader.stdout.take(), self.leader.stderr.take())
    }

    /// What a program leaves running when it ends by itself, such as an app it opened, stays.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.leader.wait().await?;
        _ = self.guard.start_kill();
        Ok(status)
    }

    pub async fn stop(mut self) {
        if self.tell_guard("TERM").await.is_ok() {
            _ = tokio::time::timeout(GRACE, self.leader.wait()).await;
        }
        // Waiting closes the guard's pipe.
        _ = self.guard.wait().await;
        _ = self.leader.kill().await;
    }

    async fn tell_guard(&mut self, line: &str) -> io::Result<()> {
        let pipe = self.guard.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        pipe.write_all(format!("{line}\n").as_bytes()).await
    }
}
