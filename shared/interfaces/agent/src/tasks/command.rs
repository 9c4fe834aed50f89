//! The `command` step: one allowed program, given its arguments as they are.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use jiff::SignedDuration;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::time::{sleep, timeout};
use tripline_protocol::{Piece, Task, TaskVerdict};

use super::group::ProcessGroup;
use super::output::Output;
use crate::Settings;

/// How long to read on after the exit, since a process left in the background holds the pipes open.
const LAST_OUTPUT: Duration = Duration::from_millis(500);

pub async fn run(
    settings: &Settings,
    task: &Task,
    (argv, env): (&[String], BTreeMap<String, Vec<Piece>>),
    input: String,
    stopped: impl Future<Output = &'static str>,
) -> Result<Value, TaskVerdict> {
    let Some((program, arguments)) = argv.split_first() else {
        return Err(TaskVerdict::Refused("the command names no program".to_owned()));
    };
    settings.check_program(program).map_err(TaskVerdict::Refused)?;
    let mut command = prepare(program, arguments, task, &settings.key);
    let mut private = Vec::new();
    for (name, pieces) in env {
        settings.check_variable(&name).map_err(TaskVerdict::Refused)?;
        let text = |piece| match piece {
            Piece::Text(text) => Ok(text),
            Piece::Secret(name) => {
                Err(TaskVerdict::Refused(format!("the secret `{name}` is not set")))
            }
        };
        let pieces = pieces.into_iter().map(text).collect::<Result<Vec<_>, _>>()?;
        command.env(name, pieces.concat());
        private.extend(pieces);
    }
    let mut group = ProcessGroup::start(command).await.map_err(|error| {
        let reason = format!("cannot start `{program}`: {error}");
        match error.kind() {
            ErrorKind::NotFound | ErrorKind::PermissionDenied | ErrorKind::InvalidInput => {
                TaskVerdict::Refused(reason)
            }
            _ => TaskVerdict::Failed(reason),
        }
    })?;
    let (stdin, stdout, stderr) = group.pipes();
    let feed = async {
        if let Some(mut stdin) = stdin {
            // A program need not read its input.
            _ = stdin.write_all(input.as_bytes()).await;
        }
    };
    let mut output = Output::new(private);
    let ending = {
        let mut talk = std::pin::pin!(async { tokio::join!(feed, output.read(stdout, stderr)) });
        let limit = Duration::from_millis(task.timeout_ms);
        let mut ending = std::pin::pin!(supervise(group, limit, stopped));
        tokio::select! {
            _ = &mut talk => ending.await,
            ending = &mut ending => {
                _ = timeout(LAST_OUTPUT, talk).await;
                ending
            }
        }
    };
    let failure = match ending.map(|status| (status.code(), status)) {
        Ok((Some(0), _)) => {
            return Ok(json!({"code": 0, "stdout": output.stdout(), "stderr": output.stderr()}));
        }
        Ok((Some(code), _)) => format!("exited with code {code}"),
        Ok((None, status)) => format!("was ended by {status}"),
        Err(failure) => failure,
    };
    Err(TaskVerdict::Failed(output.explain(format!("`{program}` {failure}"))))
}

fn prepare(program: &str, arguments: &[String], task: &Task, key: &str) -> Command {
    let mut command = Command::new(program);
    // Under `tripline dev`, tripline's variables hold the server's secrets too.
    for (name, value) in std::env::vars_os() {
        let is_ours = name.to_string_lossy().to_ascii_uppercase().starts_with("TRIPLINE_");
        if is_ours || value.to_string_lossy().contains(key) {
            command.env_remove(name);
        }
    }
    command
        .args(arguments)
        .env("TRIPLINE_RUN", &task.run)
        .env("TRIPLINE_IDEMPOTENCY_KEY", &task.idempotency_key)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

async fn supervise(
    mut group: ProcessGroup,
    limit: Duration,
    stopped: impl Future<Output = &'static str>,
) -> Result<ExitStatus, String> {
    let failure = tokio::select! {
        biased;
        status = group.wait() => return status.map_err(|error| format!("was lost: {error}")),
        reason = stopped => format!("was stopped because {reason}"),
        () = sleep(limit) => {
            format!("timed out after {:#}", SignedDuration::try_from(limit).unwrap_or_default())
        }
    };
    group.stop().await;
    Err(failure)
}
