//! What the machine's owner tells the agent, and what that allows. The server cannot widen it.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;

#[derive(Clone)]
pub struct Settings {
    pub url: String,
    pub key: String,
    /// Holds unsent events, the memory of files and the last verdict. It is created if need be.
    pub state: PathBuf,
    /// Each includes the folders within it.
    pub folders: Allowed,
    /// A command must name its program just as it is named here.
    pub programs: Allowed,
    /// The variables that a command may be given.
    pub variables: Allowed<String>,
    /// The X11 display for hotkeys, in place of `DISPLAY`.
    pub display: Option<String>,
    /// Dates events, and so decides when they are too late to start a run.
    pub clock: Arc<dyn Fn() -> Timestamp + Send + Sync>,
}

#[derive(Clone, Debug)]
pub enum Allowed<T = PathBuf> {
    All,
    Only(Vec<T>),
}

impl Settings {
    /// Settings that allow no folder and no program.
    pub fn new(url: &str, key: &str, state: PathBuf) -> Self {
        Self {
            url: url.trim().to_owned(),
            key: key.trim().to_owned(),
            state,
            folders: Allowed::Only(Vec::new()),
            programs: Allowed::Only(Vec::new()),
            variables: Allowed::Only(Vec::new()),
            display: None,
            clock: Arc::new(Timestamp::now),
        }
    }

    /// Variables such as `PATH` and `LD_PRELOAD` would let a workflow choose what runs.
    pub(crate) fn check_variable(&self, name: &str) -> Result<(), String> {
        match &self.variables {
            Allowed::Only(names) if !names.iter().any(|allowed| allowed == name) => Err(format!(
                "the variable `{name}` is not allowed on this agent; allow it with --env"
            )),
            _ => Ok(()),
        }
    }

    /// Where the folder really is, or will be, if that place is allowed.
    pub(crate) fn folder(&self, folder: &str) -> Result<PathBuf, String> {
        let real = resolve(Path::new(folder))
            .map_err(|error| format!("`{folder}` cannot name a folder: {error}"))?;
        let holds_it = |root: &PathBuf| resolve(root).is_ok_and(|root| real.starts_with(root));
        match &self.folders {
            Allowed::Only(roots) if !roots.iter().any(holds_it) => Err(format!(
                "the folder `{}` is not allowed on this agent; allow it with --folder",
                real.display()
            )),
            _ => Ok(real),
        }
    }

    /// Links are not resolved: one file, such as BusyBox, may be many programs by its name.
    pub(crate) fn check_program(&self, program: &str) -> Result<(), String> {
        match &self.programs {
            Allowed::Only(programs) if !programs.iter().any(|one| one == Path::new(program)) => {
                Err(format!(
                    "the program `{program}` is not allowed on this agent; allow it with --program"
                ))
            }
            _ => Ok(()),
        }
    }
}

/// Follows links and `..` as the system would, also through parts that do not exist yet.
pub(crate) fn resolve(path: &Path) -> std::io::Result<PathBuf> {
    let mut real = PathBuf::new();
    for part in std::path::absolute(path)?.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => _ = real.pop(),
            Component::Prefix(_) => real.push(part),
            Component::RootDir | Component::Normal(_) => {
                real.push(part);
                real = dunce::canonicalize(&real).unwrap_or(real);
            }
        }
    }
    Ok(real)
}
