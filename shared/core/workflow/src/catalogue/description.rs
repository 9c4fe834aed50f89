//! Reads what one connector says about itself: a `connector.yaml`, and Rust for what data cannot say.
//!
//! Invariant: stored workflow files are checked again at each load, so a released description may
//! only come to accept more.

use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use serde_json::Value;

use super::push::{EventId, Select};
use super::{App, Argument, ConnectionKind, Operation};
use crate::check::CheckHook;
use crate::problem::line_at;
use crate::yaml::{as_written, read};

static USUAL_FIELDS: LazyLock<Value> =
    LazyLock::new(|| as_written(include_str!("usual_fields.yaml")).unwrap_or_default());

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Description {
    pub connections: Vec<ConnectionKind>,
    /// What steps can do.
    pub actions: Vec<Operation>,
    /// What a `poll` can read.
    pub sources: Vec<Operation>,
    /// What an `app` trigger can listen to, through the first of `connections`.
    pub app: Option<App>,
}

/// The pure functions that complete a description.
#[derive(Default)]
pub struct Hooks<'a> {
    /// Each replaces the checker of `OPERATION` or of `OPERATION.ARGUMENT`.
    pub checks: &'a [(&'a str, CheckHook)],
    /// Needed by an app that pushes its events.
    pub select: Option<Select>,
    pub event_id: Option<EventId>,
}

impl Description {
    /// `yaml` may have a key `anchors`, which only holds values for its aliases.
    pub fn read(yaml: &str, hooks: Hooks<'_>) -> Result<Arc<Self>, String> {
        let root = read(yaml, &mut Vec::new())
            .map_err(|flaw| format!("line {}: {}", line_at(yaml, flaw.offset), flaw.message))?;
        let Value::Object(mut data) = root.to_json() else {
            return Err("a description must be a YAML map".into());
        };
        data.shift_remove("anchors");
        let kinds = data.get_mut("connections").and_then(Value::as_array_mut).into_iter().flatten();
        for field in kinds.filter_map(|kind| kind.get_mut("fields")?.as_array_mut()).flatten() {
            if let Some(usual) = field.as_str().and_then(|name| USUAL_FIELDS.get(name)) {
                let name = std::mem::replace(field, usual.clone());
                field["name"] = name;
            }
        }
        let mut read: Self =
            serde_path_to_error::deserialize(Value::Object(data)).map_err(|it| it.to_string())?;
        read.check_names()?;
        for (path, check) in hooks.checks {
            *read.check_of(path).ok_or_else(|| format!("`{path}` is not described"))? =
                Some(*check);
        }
        if let Some(app) = &mut read.app {
            let kind = read.connections.first().ok_or("an app needs a kind of connection")?;
            (app.name, app.title) = (kind.name.clone(), kind.title.clone());
            match (&mut app.push, &app.poll) {
                (Some(push), None) => push.complete(&hooks)?,
                (None, Some(_)) => {}
                _ => return Err("an app has either `push` or `poll`".into()),
            }
        }
        Ok(Arc::new(read))
    }

    fn check_names(&self) -> Result<(), String> {
        for kind in &self.connections {
            let mut named =
                kind.sign_ins.values().flatten().chain(&kind.address).chain(&kind.extras);
            if let Some(name) = named.find(|name| kind.fields.iter().all(|it| it.name != **name)) {
                return Err(format!("the connection `{}` has no field `{name}`", kind.name));
            }
        }
        let mut lists: Vec<_> =
            self.actions.iter().chain(&self.sources).map(|it| &it.arguments).collect();
        if let Some(app) = &self.app {
            lists.extend(app.events.iter().map(|it| &it.filters).chain([&app.arguments]));
        }
        lists.into_iter().try_for_each(|arguments| Argument::check_all(arguments))
    }

    fn check_of(&mut self, path: &str) -> Option<&mut Option<CheckHook>> {
        let (name, argument) = path.split_once('.').unwrap_or((path, ""));
        let mut operations = self.actions.iter_mut().chain(&mut self.sources);
        let operation = operations.find(|it| it.definition() == name)?;
        let mut arguments = operation.arguments.iter_mut().chain(&mut operation.beside);
        match argument {
            "" => Some(&mut operation.check),
            _ => Some(&mut arguments.find(|it| it.name == argument)?.check),
        }
    }
}
