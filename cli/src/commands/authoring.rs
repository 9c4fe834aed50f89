//! The commands for writing workflow files, which need no server.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::CommandFactory;
use serde_json::json;
use tripline::files::{read_source, workflow_files};
use tripline_workflow::Workflow;

use crate::output::{Format, count, note, one_line, say, warn};

const EXAMPLE: &str = include_str!("hello.yaml");
const EXAMPLE_TEST: &str = include_str!("hello.test.yaml");

/// A file that has passed every check that needs no server.
pub struct ValidFile {
    /// Its path, fit for a message.
    pub file: String,
    pub source: String,
    pub workflow: Workflow,
}

impl ValidFile {
    pub fn read(path: &Path) -> Result<Self> {
        let (file, source) = (one_line(&path.display().to_string()), read_source(path)?);
        match Workflow::parse(&source, &tripline_connectors::checking_catalogue()) {
            Ok(workflow) => Ok(Self { file, source, workflow }),
            Err(invalid) => {
                bail!("{file} is not valid\n{}", invalid.render(&file, &source).trim_end())
            }
        }
    }

    /// Reports every bad file before it fails. There is at least one file in the answer.
    pub fn read_all(paths: &[PathBuf]) -> Result<Vec<Self>> {
        let files = workflow_files(paths)?;
        ensure!(
            !files.is_empty(),
            "there is no .yaml, .yml or .json file in the paths given, other than tests"
        );
        let mut file_of = HashMap::new();
        let mut claim =
            |read: Self| match file_of.insert(read.workflow.name.clone(), read.file.clone()) {
                Some(other) => Err(anyhow!(
                    "{other} and {} are both named `{}`; rename one",
                    read.file,
                    read.workflow.name
                )),
                None => Ok(read),
            };
        all_or_report(files.iter().map(|file| Self::read(file).and_then(&mut claim)).collect())
    }
}

/// One result a file. Prints each error, and fails if there was any.
pub fn all_or_report<T>(results: Vec<Result<T>>) -> Result<Vec<T>> {
    let total = results.len();
    let report =
        |result: Result<T>| result.map_err(|error| note(&format!("error: {error:#}"))).ok();
    let passed: Vec<T> = results.into_iter().filter_map(report).collect();
    let failed = total - passed.len();
    ensure!(failed == 0, "{failed} of {} did not pass", count(total as u64, "file"));
    Ok(passed)
}

pub fn check(paths: &[PathBuf], format: Format) -> Result<()> {
    for ValidFile { file, workflow, .. } in ValidFile::read_all(paths)? {
        let report =
            json!({"file": file, "workflow": workflow.name, "warnings": workflow.warnings});
        format.show(&report, |_| format!("{file}: ok"))?;
        warn(&file, &workflow.warnings);
    }
    Ok(())
}

pub fn init(mut path: PathBuf) -> Result<()> {
    if path == Path::new(".") {
        path = "hello.yaml".into();
    } else if path.is_dir() || path.extension().is_none() {
        path.push("hello.yaml");
    }
    let test = path.with_extension("test.yaml");
    if let Some(taken) = [&path, &test].into_iter().find(|it| it.symlink_metadata().is_ok()) {
        bail!(
            "{} exists already; name another file, as in `tripline init other.yaml`",
            taken.display()
        );
    }
    let name = json!(path.file_name().unwrap_or_default().to_string_lossy()).to_string();
    for (path, text) in [(&path, EXAMPLE), (&test, &EXAMPLE_TEST.replace("hello.yaml", &name))] {
        let write = || {
            path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            std::fs::File::create_new(path)?.write_all(text.as_bytes())
        };
        write().with_context(|| format!("could not write {}", path.display()))?;
    }
    let (path, test) = (path.display(), test.display());
    say(&format!(
        "Wrote {path} and its test. Start it, or test it, with:\n\n  tripline dev {path}\n  tripline test {test}"
    ))
}

pub fn schema() -> Result<()> {
    say(&serde_json::to_string_pretty(tripline_connectors::catalogue().schema())?)
}

pub fn completions(shell: clap_complete::Shell) -> Result<()> {
    // Written to memory first, because the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut super::Cli::command(), "tripline", &mut script);
    say(str::from_utf8(&script)?.trim_end())
}
