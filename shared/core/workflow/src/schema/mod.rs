//! The file's JSON Schema. The checker takes each section's keys from it.

mod described;

use serde_json::{Value, json};

use crate::check::{ENCODINGS, HASHES, MAX_AT_ONCE, SOURCES};
use crate::{Catalogue, InputType, Policy, Request};

/// The error names what two connectors, or a connector and the file itself, both define.
pub(crate) fn build(catalogue: &Catalogue) -> Result<Value, String> {
    let mut generator = schemars::SchemaGenerator::default();
    let schedule = generator.subschema_for::<tripline_schedule::Spec>().to_value();
    let mut definitions = generator.take_definitions(true);
    let options = described::poll_options(catalogue, &schedule);
    let groups = [
        values(),
        triggers(&schedule),
        polls(catalogue, &options)?,
        listeners(catalogue, &options),
        flow(),
        steps(catalogue)?,
        requests(),
    ];
    for group in groups {
        definitions.extend(group.as_object().cloned().unwrap_or_default());
    }
    for operation in catalogue.operations() {
        described::define(&mut definitions, operation)?;
    }
    let mut root = json!({"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "tripline workflow"});
    let workflow = section(
        &["name", "triggers", "steps"],
        json!({
            "name": of("name", "The workflow's name."),
            "description": text("What the workflow is for."),
            "triggers": named("name", "trigger", "What starts a run, by name."),
            "checkpoints": named("name", "checkpoint", "What resumes a waiting run, by name."),
            "inputs": named("field", "input", "The inputs that a run takes."),
            "overlap": of("overlap", "Limits the runs that are active at once."),
            "agent": of("name", "An agent or a group. Each run holds one free agent, which runs its commands."),
            "announce": {"enum": ["failed", "all"], "default": "failed", "description": "Which finished runs go to the event bus."},
            "cancel_on": of("cancel_on", "A checkpoint whose events cancel a run, wherever it is."),
            "steps": step_list("What a run does, in order."),
            "on_failure": step_list("What a run does once it has failed, with the cause as `error`."),
        }),
    );
    merge(&mut root, workflow);
    root["$defs"] = definitions.into();
    Ok(root)
}

fn values() -> Value {
    let input = section(
        &[],
        json!({
            "type": {"enum": InputType::WORDS.map(|(word, _)| word), "description": "Without it, any value is taken."},
            "required": {"type": "boolean", "default": false},
            "default": {"description": "The value when none is given."},
            "description": text("What the input is for."),
        }),
    );
    json!({
        "name": {"type": "string", "pattern": "^[a-z0-9][a-z0-9_-]{0,63}$"},
        "field": {"type": "string", "pattern": "^[A-Za-z0-9_-]{1,64}$"},
        "duration": {"type": "string", "pattern": "^([0-9]+(d|h|ms|m|s) *)+$", "examples": ["30s", "5m", "1h30m", "2d"]},
        "expression": {"type": ["string", "boolean", "number", "array"]},
        "words": {"type": ["string", "array"], "items": {"type": "string"}, "minItems": 1},
        "input": or_empty(input),
    })
}

fn triggers(schedule: &Value) -> Value {
    let listener = |sources: &[&str], own: Value| {
        let mut properties = json!({
            "webhook": of("webhook", "Listens at POST /hooks/{workflow}/{name}."),
            "schedule": schedule,
            "poll": of("poll", "Checks an API, a feed, a database or a mailbox for what is new."),
            "app": of("app", "Listens to an app; `tripline apps` lists them."),
            "eventbridge": of("bus_events", "Listens to an EventBridge bus."),
            "file": of("file", "Watches a folder on an agent."),
            "hotkey": of("hotkey", "Listens for a key combination on an agent."),
            "title": text("Shown in histories."),
            "enabled": {"type": "boolean", "default": true},
            "items": text("A JSONPath; each match is an event of its own."),
            "max_payload": {"type": ["string", "integer"], "default": "4MB", "description": "The largest item, up to 4MB."},
            "id": of("expression", "An id starts at most one run."),
            "modified": of("expression", "With it, each pair of id and this value starts a run; in a poll, each change of the value."),
            "remember": of("duration", "How long an id is claimed; 30d by default."),
            "enrich": named("field", "request", "Requests whose answers are added to the event."),
            "when": of("expression", "Events for which this is false are filtered."),
            "select": of("words", "The dotted paths of the fields that are kept."),
            "expect": of("duration", "A longer silence raises a notification."),
        });
        merge(&mut properties, own);
        one_of(section(&[], properties), sources)
    };
    json!({
        "trigger": listener(&SOURCES[..8], json!({
            "manual": of("manual", "Starts only by hand or through the API."),
            "inputs": {"type": "object", "description": "Fixed values for the workflow's inputs."},
            "bucket": of("bucket", "Collects items and starts one run with all of them."),
            "overlap": of("overlap", "Limits this trigger's runs, in place of the workflow's `overlap`."),
        })),
        "checkpoint": listener(&SOURCES[1..], json!({
            "key": of("expression", "An event resumes the runs that wait on this key."),
            "link": of("link", "Gives each run an address for each choice, as links.NAME.CHOICE."),
        })),
        "link": section(&["choices"], json!({"choices": of("words", "What a person can answer.")})),
        "manual": or_empty(section(&[], json!({}))),
        "webhook": or_empty(section(&[], json!({
            "provider": {"enum": crate::check::providers(), "default": "token", "description": "How a delivery is verified."},
            "secret": {
                "type": ["string", "array"], "items": {"type": "string"}, "minItems": 1, "maxItems": 2,
                "description": "The name of the secret that holds the token or the signing key; two during a rotation.",
            },
            "hmac": of("hmac", "With `provider: hmac`, how the body is signed."),
            "types": of("words", "The provider's event types to keep."),
            "tolerance": of("duration", "How far a preset's signed time may be from the server's clock."),
            "respond": {"enum": ["decision", "accepted", "result"], "description": "What the answer waits for."},
        }))),
        "hmac": section(&["header"], json!({
            "header": text("The header that holds the signature."),
            "algorithm": {"enum": HASHES.map(|(word, _)| word), "default": "sha256"},
            "encoding": {"enum": ENCODINGS.map(|(word, _)| word), "default": "hex"},
            "prefix": text("What comes before the signature, such as sha256=."),
        })),
    })
}

/// The sources that listen to an app, a bus or an agent.
fn listeners(catalogue: &Catalogue, poll_options: &Value) -> Value {
    let mut app = described::app_keys(catalogue);
    merge(&mut app, poll_options.clone());
    let agent = of("name", "The agent that listens; `tripline dev` has one named local.");
    json!({
        "app": section(&["connection", "event"], app),
        "bus_events": section(&["pattern"], json!({
            "pattern": {"type": "object", "minProperties": 1, "description": "An EventBridge event pattern. It may use vars."},
            "bus": {"type": "string", "default": "default", "description": "It may use vars."},
        })),
        "file": section(&["agent", "folder"], json!({
            "agent": agent,
            "folder": text("It may use vars."),
            "pattern": text("Only files whose names match, such as *.csv."),
            "recursive": {"type": "boolean", "default": false},
            "settle": of("duration", "How long a file must not have grown; 2s by default."),
        })),
        "hotkey": section(&["agent", "keys"], json!({"agent": agent, "keys": text("Such as Ctrl+Shift+F9.")})),
    })
}

fn polls(catalogue: &Catalogue, options: &Value) -> Result<Value, String> {
    let fail_when = of(
        "expression",
        "Whether `response` reports an error; by default if it has no list, and `ok: false`, `error` or `errors`.",
    );
    let paging = json!({"next": reference("next"), "fail_when": fail_when});
    let mut own = paging.clone();
    merge(&mut own, options.clone());
    let poll = section(&[], described::keys_between(json!({}), catalogue.sources(), own)?);
    let sources: Vec<&str> = catalogue.sources().map(|source| &*source.name).collect();
    let next = section(
        &[],
        json!({
            "url": of("expression", "The next page's URL, from `response`; null ends the check."),
            "cursor": of("expression", "The next page's `poll.cursor`, from `response`; null ends the check."),
        }),
    );
    Ok(json!({
        "poll": one_of(poll, &sources),
        "polled_request": request(paging),
        "next": one_of(next, &["url", "cursor"]),
    }))
}

fn flow() -> Value {
    let policies = Policy::WORDS.map(|(word, _)| word);
    let overlap = section(
        &[],
        json!({
            "policy": {"enum": policies, "default": "queue", "description": "What happens when the limit is reached."},
            "key": of("expression", "Each value has a limit of its own."),
            "limit": count(1_000, "How many runs may be active; 1 by default."),
            "rate": text("The most starts in any span, such as 10/1m."),
            "max_wait": of("duration", "A run that has queued for longer is dropped."),
            "max_queued": count(1_000_000, "Runs past this many in the queue are dropped."),
        }),
    );
    json!({
        "overlap": or_word(overlap, json!({"enum": policies})),
        "bucket": section(&["wait"], json!({
            "size": count(10_000, "Closes at this many items."),
            "wait": of("duration", "Closes this long after the first item."),
            "quiet": of("duration", "Closes this long after the last item."),
            "key": of("expression", "Each value has a bucket of its own."),
        })),
    })
}

fn steps(catalogue: &Catalogue) -> Result<Value, String> {
    let mut options = json!({
        "name": of("name", "Later steps read the output as steps.NAME."),
        "on": of("words", "The triggers that the step runs for; all by default."),
        "if": of("expression", "The step is skipped when this is false."),
        "for_each": of("expression", "A list; the step runs for each `item`."),
        "concurrency": count(MAX_AT_ONCE, "How many items may be under way at once; 1 by default."),
        "output": {"type": ["string", "boolean", "number", "array", "object"], "description": "An expression that gives what is kept of the action's `result`."},
        "retry": reference("retry"),
        "timeout": of("duration", "How long one try of a call may take."),
        "on_error": {"enum": ["fail", "continue"], "default": "fail"},
    });
    for argument in catalogue.actions().flat_map(|action| &action.beside) {
        let schema = argument.rules.schema.clone().unwrap_or_else(|| json!({}));
        options[&argument.name] = schema;
        options[&argument.name]["description"] = argument.description.clone().into();
    }
    let own_actions = json!({
        "wait": of("wait", "Waits for an event at a checkpoint."),
        "sleep": of("sleep", "Waits, at no cost."),
        "log": {"description": "Writes to the run's record."},
        "end": of("end", "Ends the run early."),
        "set": {"description": "Has this value as its output."},
        "fail": {"description": "Fails, with this message."},
        "script": text("The body of a JavaScript function that returns the output."),
        "workflow": of("child_run", "Starts a run of another workflow."),
        "steps": step_list("A group of steps, in order."),
        "parallel": step_list("Steps that run at once."),
    });
    let step =
        section(&["name"], described::keys_between(options, catalogue.actions(), own_actions)?);
    Ok(json!({
        "step": one_of(step, &crate::check::actions(catalogue)),
        "retry": section(&[], json!({
            "attempts": count(100, "Tries in all; 8 by default. Written, it also counts the calls that were not taken."),
            "delay": of("duration", "Before the second try; 1s by default. It triples each time."),
            "max_delay": of("duration", "The longest wait between two tries."),
            "for": of("duration", "How long to wait for a receiver that is down; 3d by default."),
        })),
        "wait": section(&["for"], json!({
            "for": of("name", "The checkpoint."),
            "key": of("expression", "Must equal the checkpoint's key."),
            "timeout": of("duration", "30d by default."),
            "on_timeout": {"enum": ["fail", "continue"], "default": "fail"},
        })),
        "cancel_on": section(&["for"], json!({
            "for": of("name", "The checkpoint."),
            "key": of("expression", "Must equal the checkpoint's key."),
        })),
        "sleep": or_word(
            section(&["until"], json!({
                "until": text("A timestamp, or a time of day such as 09:00."),
                "timezone": text("For a time that names none; UTC by default."),
            })),
            json!({"anyOf": [reference("duration"), {"pattern": "\\{\\{"}]}),
        ),
        "child_run": section(&["name"], json!({
            "name": of("name", "The workflow."),
            "trigger": of("name", "Its trigger, if it has several."),
            "event": {"description": "By default this run's event, or the loop's item."},
            "inputs": {"type": ["object", "string"]},
            "wait": {"type": "boolean", "default": true, "description": "Whether its output or failure is the step's."},
        })),
        "end": or_empty(section(&[], json!({"output": {"description": "The run's output."}}))),
    }))
}

fn step_list(description: &str) -> Value {
    json!({"type": "array", "maxItems": 200, "items": reference("step"), "description": description})
}

/// A request with the keys in `own` added.
fn request(own: Value) -> Value {
    let mut properties = json!({
        "url": text("Values in it are percent-encoded, unless one is the whole URL or a var that begins it."),
        "method": {"type": "string", "examples": crate::request::METHODS},
        "query": {"type": ["object", "string"], "description": "Nulls are left out."},
        "headers": {"type": "object"},
        "json": {"description": "A JSON body."},
        "form": {"type": ["object", "string"], "description": "A URL-encoded body."},
        "body": {"description": "A body as text."},
        "connection": of("name", "An http connection, which signs in and lets `url` be a path."),
        "timeout": of("duration", "30s by default, and at most 5m."),
    });
    merge(&mut properties, own);
    or_word(section(&["url"], properties), json!({"description": "The URL."}))
}

fn requests() -> Value {
    let sign = text("The name of the secret that signs the request (Standard Webhooks).");
    json!({"request": request(json!({})), Request::KIND: request(json!({"sign": sign}))})
}

fn section(required: &[&str], properties: Value) -> Value {
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

fn merge(object: &mut Value, more: Value) {
    if let (Value::Object(object), Value::Object(more)) = (object, more) {
        object.extend(more);
    }
}

/// Needs exactly one of `keys`.
fn one_of(mut section: Value, keys: &[&str]) -> Value {
    section["oneOf"] = keys.iter().map(|key| json!({"required": [key]})).collect();
    section
}

/// Allows `key:` for `key: {}`.
fn or_empty(mut section: Value) -> Value {
    section["type"] = json!(["object", "null"]);
    section
}

/// Allows one string in place of the section.
fn or_word(mut section: Value, word: Value) -> Value {
    merge(
        &mut section,
        json!({"type": ["object", "string"], "if": {"type": "string"}, "then": word}),
    );
    section
}

fn reference(definition: &str) -> Value {
    json!({"$ref": format!("#/$defs/{definition}")})
}

fn of(definition: &str, description: &str) -> Value {
    json!({"$ref": format!("#/$defs/{definition}"), "description": description})
}

fn named(names: &str, definition: &str, description: &str) -> Value {
    json!({
        "type": "object",
        "propertyNames": reference(names),
        "additionalProperties": reference(definition),
        "description": description,
    })
}

fn text(description: &str) -> Value {
    json!({"type": "string", "description": description})
}

fn count(maximum: u32, description: &str) -> Value {
    json!({"type": "integer", "minimum": 1, "maximum": maximum, "description": description})
}
