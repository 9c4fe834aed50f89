//! The parts of the schema that come from the connectors' descriptions.

use indexmap::IndexSet;
use serde_json::{Map, Value, json};

use super::{merge, of, one_of, or_empty, section, text};
use crate::catalogue::{AppEvent, Argument, ArgumentType, Catalogue, Operation, Polling};
use crate::{OnResume, Start, format_duration};

/// The keys of a step or a poll: `before`, one for each operation, and `after`.
pub(super) fn keys_between<'c>(
    mut before: Value,
    operations: impl Iterator<Item = &'c Operation>,
    after: Value,
) -> Result<Value, String> {
    for operation @ Operation { name, description, schema, .. } in operations {
        if before.get(name).or(after.get(name)).is_some() {
            return Err(format!("the key `{name}` is taken"));
        }
        before[name] = schema.clone().unwrap_or_else(|| of(operation.definition(), ""));
        before[name]["description"] = json!(description);
    }
    merge(&mut before, after);
    Ok(before)
}

/// Adds the sections of an operation that is written as a map of its arguments.
pub(super) fn define(all: &mut Map<String, Value>, operation: &Operation) -> Result<(), String> {
    if operation.is_request || operation.schema.is_some() {
        return Ok(());
    }
    let mut own = arguments(&operation.arguments);
    if let Some((names, _)) = &operation.one_of {
        own = one_of(own, &names.iter().map(String::as_str).collect::<Vec<_>>());
    }
    let inner = operation.arguments.iter().filter(|it| it.kind == ArgumentType::Section);
    let inner = inner.map(|it| (it.definition(), or_empty(arguments(&it.arguments))));
    for (name, section) in inner.chain([(operation.definition(), own)]) {
        if all.insert(name.into(), section).is_some() {
            return Err(format!("the schema has another `{name}`; set `definition` to a new name"));
        }
    }
    Ok(())
}

fn arguments(arguments: &[Argument]) -> Value {
    let required: Vec<&str> =
        arguments.iter().filter(|it| it.required).map(|it| &*it.name).collect();
    section(&required, arguments.iter().map(|it| (&it.name, argument(it))).collect())
}

fn argument(argument: &Argument) -> Value {
    let mut schema = argument.rules.schema.clone().unwrap_or_else(|| match argument.kind {
        ArgumentType::Text if argument.matching.is_some() => json!({"type": ["string", "number"]}),
        ArgumentType::Text => text(""),
        ArgumentType::Words => of("words", ""),
        ArgumentType::Map => json!({"type": "object"}),
        ArgumentType::Json | ArgumentType::Object | ArgumentType::Message => json!({}),
        ArgumentType::Connection => of("name", ""),
        ArgumentType::Section => of(argument.definition(), ""),
    });
    schema["description"] = json!(argument.description);
    schema
}

/// The keys of an `app` trigger, for all apps together.
pub(super) fn app_keys(catalogue: &Catalogue) -> Value {
    let filters = catalogue.events().flat_map(|event| &event.filters);
    let mut keys = json!({
        "connection": of("name", "A connection to the event's app."),
        "event": {"enum": catalogue.events().flat_map(AppEvent::names).collect::<Vec<_>>(), "description": "It decides the app."},
        "filter": or_empty(section(&[], filters.map(|it| (&it.name, argument(it))).collect())),
    });
    let own = catalogue.apps().flat_map(|app| &app.arguments);
    merge(&mut keys, own.map(|it| (&it.name, argument(it))).collect());
    keys
}

/// The keys that say when a source is checked, with the sources whose defaults differ.
pub(super) fn poll_options(catalogue: &Catalogue, schedule: &Value) -> Value {
    let capitalised =
        |name: &str| name.split_at_checked(1).map(|(first, rest)| first.to_uppercase() + rest);
    let apps = catalogue.apps().filter_map(|it| Some((capitalised(&it.name)?, it.poll.as_ref()?)));
    let all: Vec<_> =
        catalogue.sources().map(|it| (it.name.clone(), &it.poll)).chain(apps).collect();
    let those = |test: &dyn Fn(&Polling) -> bool| {
        let names: Vec<&str> = all.iter().filter(|it| test(it.1)).map(|it| &*it.0).collect();
        match names.split_last() {
            Some((last, rest @ [_, ..])) => format!("{} and {last}", rest.join(", ")),
            _ => names.concat(),
        }
    };
    let gaps: IndexSet<_> = all.iter().filter_map(|it| it.1.every).collect();
    let other = |every| {
        format!(", or {} for {}", format_duration(every), those(&|it| it.every == Some(every)))
    };
    let others: String = gaps.into_iter().map(other).collect();
    let usual = format_duration(Polling::DEFAULT_EVERY);
    let (start, on_resume) =
        (those(&|it| it.start == Start::All), those(&|it| it.on_resume == OnResume::CatchUp));
    json!({
        "every": of("duration", &format!("Between checks, from 1s; by default {usual}{others}.")),
        "schedule": schedule,
        "lookback": of("duration", "How far before the last check `poll.since` is; 1h by default."),
        "start": {"enum": ["now", "all"], "description": format!("Whether the first check fires for what exists; by default only for {start}.")},
        "on_resume": {"enum": ["skip", "catch_up"], "description": format!("Whether what came during a pause fires; by default for {on_resume}.")},
        "timeout": of("duration", "For reading one page; at most 5m."),
    })
}
