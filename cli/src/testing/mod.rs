//! `tripline test`: runs cases on the real engine, in memory and in virtual time.

mod case;
mod compare;
mod file;
mod mocks;
mod stage;
mod time;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tripline::files::test_files;

use crate::commands::ValidFile;
use crate::output::{Format, count, note, one_line};
use file::TestFile;

pub fn test(paths: &[PathBuf], format: Format) -> Result<()> {
    let files = test_files(paths)?;
    ensure!(
        !files.is_empty(),
        "there is no test file, with `cases` at its top, in the paths given"
    );
    let (mut verdicts, mut unreadable) = (Vec::new(), 0u64);
    for path in &files {
        match run_file(path, format) {
            Ok(passed) => verdicts.extend(passed),
            Err(error) => {
                note(&format!("error: {error:#}"));
                unreadable += 1;
            }
        }
    }
    let (failed, all) =
        (verdicts.iter().filter(|passed| !**passed).count(), count(verdicts.len() as u64, "case"));
    ensure!(
        unreadable == 0,
        "{} could not be run; {failed} of {all} failed",
        count(unreadable, "file")
    );
    ensure!(failed == 0, "{failed} of {all} failed");
    note(&format!("{all} passed"));
    Ok(())
}

/// Gives whether each case passed.
fn run_file(path: &Path, format: Format) -> Result<Vec<bool>> {
    let shown = one_line(&path.display().to_string());
    let file = TestFile::read(path)?;
    let beside =
        |name: &String| ValidFile::read(&path.parent().unwrap_or(Path::new("")).join(name));
    let workflows = file.workflows().iter().map(beside).collect::<Result<Vec<_>>>();
    let workflows = workflows.with_context(|| format!("{shown} cannot be run"))?;
    let mut verdicts = Vec::new();
    for case in file.cases() {
        let problems =
            case::run(&case, &workflows).unwrap_or_else(|error| vec![format!("{error:#}")]);
        let report = json!({"file": shown, "case": case.name, "passed": problems.is_empty(), "problems": problems});
        format.show(&report, |_| {
            let lines = problems
                .iter()
                .flat_map(|it| it.lines())
                .map(|line| format!("\n      {}", one_line(line)));
            let verdict = if problems.is_empty() { "ok  " } else { "FAIL" };
            format!("{verdict}  {shown}: {}{}", one_line(&case.name), String::from_iter(lines))
        })?;
        verdicts.push(problems.is_empty());
    }
    Ok(verdicts)
}
