//! Publishes the files in PATH, and again when they change.
//!
//! Invariant: a file that cannot be published changes nothing, so the live version goes on running.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use tripline_engine::wire::Published;
use tripline_engine::{Engine, Error};
use tripline_workflow::Workflow;

use super::console::{print_error, say};
use super::curl;
use crate::server::settings::{SharedArgs, publish_options};

const SCAN_EVERY: Duration = Duration::from_millis(150);
const RETRY_EVERY: Duration = Duration::from_secs(1);

/// A file's modification time and size, if it can be seen.
type Stamp = Option<(SystemTime, u64)>;

#[derive(Default)]
struct Watched {
    /// The file's stamp at the last scan, and at the last attempt to publish it.
    seen: Stamp,
    tried: Option<Stamp>,
    /// Set after a refusal that something outside the file can cure, such as a missing secret.
    retry_at: Option<Instant>,
    error_text: Option<String>,
    /// The workflow that it last published, and how that workflow's hooks were shown.
    workflow: Option<String>,
    hooks: BTreeSet<String>,
}

struct PublishError {
    text: String,
    is_transient: bool,
}

pub struct Watcher<'a> {
    args: &'a SharedArgs,
    engine: &'a Engine,
    files: BTreeMap<PathBuf, Watched>,
    listing_error: Option<String>,
}

impl<'a> Watcher<'a> {
    pub fn new(args: &'a SharedArgs, engine: &'a Engine) -> Self {
        Self { args, engine, files: BTreeMap::new(), listing_error: None }
    }

    pub async fn publish_all(&mut self) {
        self.scan(false).await;
    }

    pub async fn follow(&mut self) -> Infallible {
        loop {
            tokio::time::sleep(SCAN_EVERY).await;
            self.scan(true).await;
        }
    }

    /// With `settle`, a change counts once two scans agree, so that a half-saved file is not taken.
    async fn scan(&mut self, settle: bool) {
        let paths = self.list();
        for path in &paths {
            let stamp = stamp(path);
            let mut file = self.files.remove(path).unwrap_or_default();
            let is_still = std::mem::replace(&mut file.seen, stamp) == stamp || !settle;
            let changed = file.tried != Some(stamp);
            if is_still && (changed || file.retry_at.is_some_and(|at| at <= Instant::now())) {
                file.error_text.take_if(|_| changed);
                file.tried = Some(stamp);
                self.attempt(path, &mut file).await;
            }
            self.files.insert(path.clone(), file);
        }
        self.forget_all_but(&paths.into_iter().collect());
    }

    fn list(&mut self) -> Vec<PathBuf> {
        match self.args.files() {
            Ok(paths) => {
                self.listing_error = None;
                paths
            }
            // One PATH has gone, perhaps only while an editor saves it. The rest are still followed.
            Err(error) => {
                print_once(&mut self.listing_error, format!("{error:#}"));
                self.files.keys().filter(|path| path.exists()).cloned().collect()
            }
        }
    }

    fn forget_all_but(&mut self, present: &BTreeSet<PathBuf>) {
        for (path, file) in self.files.extract_if(.., |path, _| !present.contains(path)) {
            if let Some(name) = file.workflow {
                say(&format!("{} has gone; the workflow {name} stays published.", path.display()));
            }
        }
    }

    async fn attempt(&self, path: &Path, file: &mut Watched) {
        match self.publish(path).await {
            Ok((workflow, published)) => {
                report(&workflow, &published, file);
                (file.retry_at, file.error_text, file.workflow) = (None, None, Some(workflow.name));
            }
            Err(PublishError { text, is_transient }) => {
                file.retry_at = is_transient.then(|| Instant::now() + RETRY_EVERY);
                let (text, path) = (text.trim_end(), path.display());
                let next = if is_transient { "it can be" } else { "it is saved again" };
                let error_text =
                    format!("{text}\nNothing has changed; {path} will be published when {next}.");
                print_once(&mut file.error_text, error_text);
            }
        }
    }

    async fn publish(&self, path: &Path) -> Result<(Workflow, Published), PublishError> {
        let shown = path.display().to_string();
        let transient = |text: String| PublishError { text, is_transient: true };
        let source = crate::files::read_source(path).map_err(|it| transient(format!("{it:#}")))?;
        let workflow = Workflow::parse(&source, &tripline_connectors::checking_catalogue())
            .map_err(|invalid| PublishError {
                text: invalid.render(&shown, &source),
                is_transient: false,
            })?;
        let name = &workflow.name;
        let holder = self.files.iter().find(|(_, file)| file.workflow.as_ref() == Some(name));
        if let Some((other, _)) = holder {
            return Err(transient(format!(
                "{shown}: the name `{name}` is taken by {}",
                other.display()
            )));
        }
        match self.engine.admin.workflows.publish_as_host(name, &source, &publish_options()).await {
            Ok(published) => Ok((workflow, published)),
            Err(Error::File(invalid)) => Err(transient(invalid.render(&shown, &source))),
            Err(error) => Err(transient(format!("{shown}: {error}"))),
        }
    }
}

fn stamp(path: &Path) -> Stamp {
    path.metadata().and_then(|metadata| Ok((metadata.modified()?, metadata.len()))).ok()
}

fn print_once(last: &mut Option<String>, error_text: String) {
    if last.as_ref() != Some(&error_text) {
        print_error(last.insert(error_text));
    }
}

/// Says what is live now, with a way to call each hook that is new or different.
fn report(workflow: &Workflow, published: &Published, file: &mut Watched) {
    let Published { workflow: name, version, changes, warnings, hooks, .. } = published;
    let mut lines = vec![match changes.is_empty() {
        true => format!("{name} is unchanged, at version {version}."),
        false => format!("Published {name}, version {version}."),
    }];
    lines.extend(warnings.iter().map(|warning| format!("  warning: {warning}")));
    let shown_before = std::mem::take(&mut file.hooks);
    for (trigger, hook) in hooks {
        let describe = |token| curl::describe(workflow, trigger, &hook.url, token);
        let without_token = describe(None);
        if hook.token.is_some() || !shown_before.contains(&without_token) {
            lines.push(describe(hook.token.as_deref()));
        }
        file.hooks.insert(without_token);
    }
    say(&lines.join("\n"));
}
