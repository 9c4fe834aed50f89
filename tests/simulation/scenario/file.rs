//! Writes an edition of a workflow as its file.

use serde_json::{Value, json};

use super::{
    CHECKPOINT, CHILD, CONNECTION, Edition, Flow, HANDLER, HEALTHY_SERVICE, Id, LOOKBACK,
    MAX_PAYLOAD, Modified, Receiver, Retry, SECRET, SERVICE, Source, Step, TRIGGER, VAR,
};

/// With the edition's number, it names the last step, which calls nothing.
pub const EDITION_STEP: &str = "edition-";
const PADDING_STEPS: usize = 194;

impl Flow {
    pub fn file(&self, number: usize) -> String {
        let edition = &self.editions[number];
        let padding = (0..PADDING_STEPS).filter(|_| self.is_padded).map(padding_step);
        let own = self.steps.iter().enumerate().map(|(n, step)| self.step_keys(n, *step));
        let own = match self.within {
            Some(action) => vec![json!({"name": "all", action: Vec::from_iter(own)})],
            None => own.collect(),
        };
        let last = json!({"name": format!("{EDITION_STEP}{number}"), "log": "done"});
        let steps: Vec<_> = padding.chain(own).chain([last]).collect();
        let overlap = edition.overlap.map(|overlap| {
            json!({
                "policy": overlap.policy,
                "key": overlap.keyed.then_some("event.key"),
                "limit": overlap.limit,
                "rate": overlap.rate.map(|(count, span)| format!("{count}/{span}s")),
                "max_wait": overlap.max_wait.map(duration),
                "max_queued": overlap.max_queued,
            })
        });
        let bucket = edition.bucket.map(|bucket| {
            json!({
                "size": bucket.size,
                "wait": duration(bucket.wait),
                "quiet": bucket.quiet.map(duration),
                "key": bucket.keyed.then_some("event.key"),
            })
        });
        let enrich = self.enrich.then(|| json!({"extra": self.request("enrich")}));
        let stages =
            json!({"when": edition.when.then_some("event.ok"), "enrich": enrich, "bucket": bucket});
        let checkpoint = self.listener(edition, Source::Webhook, json!({"key": "event.key"}));
        let mut file = json!({
            "name": self.name,
            "triggers": {TRIGGER: self.listener(edition, edition.source, stages)},
            "checkpoints": self.has_checkpoint().then(|| json!({CHECKPOINT: checkpoint})),
            "overlap": overlap,
            "cancel_on": self.is_cancellable.then(|| json!({"for": CHECKPOINT, "key": "event.key"})),
            "steps": steps,
            "on_failure": self.has_handler.then(|| [self.step_keys(self.steps.len(), HANDLER)]),
        });
        drop_nulls(&mut file);
        file.to_string()
    }

    fn listener(&self, edition: &Edition, source: Source, mut keys: Value) -> Value {
        match source {
            Source::Webhook => keys["webhook"] = json!({"provider": "none", "respond": "accepted"}),
            Source::Schedule { period, missed } => {
                let cron = format!("*/{period} * * * * *");
                keys["schedule"] = json!({"cron": cron, "timezone": "UTC", "missed": missed});
            }
            Source::Poll { every, address, modified } => {
                let path = format!("{}/{address}", self.name);
                let paged = format!("{path}/{{{{ poll.cursor == null ? 'first' : poll.cursor }}}}");
                keys["poll"] = json!({
                    "every": duration(every),
                    "lookback": duration(LOOKBACK.as_secs()),
                    "start": self.start,
                    "on_resume": self.on_resume,
                    "feed": (!self.items).then(|| request(&path)),
                    "http": self.items.then(|| request(&paged)),
                    "next": self.items.then(|| json!({"cursor": "response.body.next"})),
                });
                keys["modified"] = json!(modified.map(|field| match field {
                    Modified::State => "event.state",
                    Modified::Time => "event.updated_at",
                }));
            }
        }
        keys["max_payload"] = format!("{}KB", MAX_PAYLOAD / 1024).into();
        keys["items"] = self.items.then_some("$.list[*]").into();
        if let Some(id) = edition.id {
            keys["id"] = if id == Id::Own { "event.id" } else { "event.alias" }.into();
            keys["remember"] = duration(edition.remember.as_secs()).into();
        }
        keys
    }

    fn request(&self, path: &str) -> Value {
        let mut request = request(path);
        match self.receiver {
            Receiver::Origin => {}
            Receiver::Healthy => request["url"] = format!("{HEALTHY_SERVICE}{path}").into(),
            Receiver::Connection => {
                (request["connection"], request["url"]) =
                    (CONNECTION.into(), format!("/{path}").into());
            }
        }
        request
    }

    fn step_keys(&self, position: usize, step: Step) -> Value {
        let (name, Retry { attempts, patience, max_delay }) = (step_name(position), self.retry);
        let retry = json!({
            "attempts": attempts, "delay": "1s",
            "for": patience.map(duration), "max_delay": max_delay.map(duration),
        });
        let call = |path: &str| {
            let mut http = self.request(path);
            if self.uses_secret {
                http["headers"] = json!({"authorization": format!("{{{{ secrets.{SECRET} }}}}")});
            }
            json!({"name": name, "http": http, "retry": retry})
        };
        let with = |mut keys: Value, key: &str, value: Value| {
            keys[key] = value;
            keys
        };
        let for_each =
            |list: String| with(call(&format!("{name}/{{{{ item }}}}")), "for_each", list.into());
        match step {
            Step::Call { on_error } => {
                with(call(&name), "on_error", on_error.then_some("continue").into())
            }
            Step::Loop(count) => with(
                for_each(format!("lists.range({count})")),
                "concurrency",
                self.concurrency.into(),
            ),
            Step::Child => {
                json!({"name": name, "workflow": {"name": CHILD, "event": "{{ event }}"}})
            }
            Step::LoopOverVar => for_each(format!("vars.{VAR}")),
            Step::Execution => {
                json!({"name": name, "step_functions": {"state_machine": name}, "retry": retry})
            }
            Step::Sleep(seconds) => json!({"name": name, "sleep": duration(seconds)}),
            Step::Wait { timeout, on_timeout } => json!({"name": name, "wait": {
                "for": CHECKPOINT, "key": "event.key",
                "timeout": duration(timeout), "on_timeout": on_timeout,
            }}),
        }
    }
}

pub fn child_file() -> String {
    let steps = [json!({"name": format!("{EDITION_STEP}0"), "sleep": "3s"})];
    json!({"name": CHILD, "triggers": {TRIGGER: {"manual": {}}}, "steps": steps}).to_string()
}

pub fn step_name(position: usize) -> String {
    format!("s{position}")
}

/// For an event that is padded with quotes, the first few fill the room that a record has for
/// outputs, and the others fail with an error that repeats the padding and their own quotes.
fn padding_step(position: usize) -> Value {
    let log = match position {
        ..8 => "{{ event.padding.substring(80, 4080) }}".to_owned(),
        _ => format!("{{{{ event[event.padding + '{}'] }}}}", "\"".repeat(130)),
    };
    json!({
        "name": format!("padding-{position:056}"),
        "if": r#"event.padding.endsWith('"')"#,
        "log": log,
        "on_error": "continue",
    })
}

fn request(path: &str) -> Value {
    json!({"url": format!("{SERVICE}{path}"), "timeout": "5s"})
}

fn duration(seconds: u64) -> String {
    format!("{seconds}s")
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
