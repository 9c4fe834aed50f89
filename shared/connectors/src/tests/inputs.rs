//! What a description renders is what its connector reads, and each description has its connector.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::value::Error;
use serde::de::{DeserializeOwned, Error as _, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};
use serde_json::{Value, json};
use tripline_outbound::Guard;
use tripline_workflow::{Request, Scope, SourceKind, StepKind, Workflow};

use crate::common::app::adapter;
use crate::{catalogue, connectors, email, http, mail, slack, sql};

/// A key's value in a file, and the check of what it renders.
type Row = (&'static str, &'static str, fn(Value));

const REQUEST: &str = "{url: 'https://a.test', method: PUT, headers: {a: b}, json: {c: 1}}";

const ACTIONS: &[Row] = &[
    ("http", "'https://a.test'", reads::<http::request::Input>),
    ("http", REQUEST, reads::<http::request::Input>),
    ("slack", "{connection: c, channel: a, text: b}", reads::<slack::post::Input>),
    ("sql", "{connection: c, query: 'select {{ 1 }}'}", reads::<sql::step::Input>),
    ("email", "{connection: c, to: a@b.test, subject: s, text: t}", reads::<email::send::Input>),
    ("command", "[ls, 1]", |input| {
        serde_json::from_value::<tripline_protocol::Work>(json!({"command": input})).unwrap();
    }),
    // The engine reads these, and finds the files.
    ("save_attachments", "{to: 's3://b/c'}", |input| {
        assert_eq!(input, json!({"to": "s3://b/c", "id": null, "pattern": null}));
    }),
];

const AWS_ACTIONS: &[Row] = {
    use tripline_aws_steps::{eventbridge, lambda, sqs, step_functions};
    &[
        ("lambda", "{function: f}", reads::<lambda::Settings>),
        ("lambda", "{function: 1, payload: [1]}", reads::<lambda::Settings>),
        ("step_functions", "{state_machine: m}", reads::<step_functions::Settings>),
        ("sqs", "{queue: q}", reads::<sqs::Settings>),
        ("sqs", "{queue: q, body: {a: 1}, group: '{{ 1 }}'}", reads::<sqs::Settings>),
        ("eventbridge", "{source: s, type: t}", reads::<eventbridge::Settings>),
        ("eventbridge", "{bus: b, source: s, type: t, detail: {}}", reads::<eventbridge::Settings>),
    ]
};

const SOURCES: &[Row] = &[
    ("http", REQUEST, reads::<http::request::Input>),
    ("feed", "'https://a.test'", reads::<http::request::Input>),
    (
        "sql",
        "{connection: c, table: t, columns: a, key: [b], created: c}",
        reads::<sql::input::Input>,
    ),
    ("sql", "{connection: c, query: 'select {{ 1 }}', updated: u}", reads::<sql::input::Input>),
    ("mail", "{connection: c}", reads::<mail::source::Input>),
    (
        "mail",
        "{connection: c, folder: 1, filter: {from: a, subject: b}}",
        reads::<mail::source::Input>,
    ),
];

/// Asks a struct for the names of its fields.
struct FieldNames<'a>(&'a mut BTreeSet<String>);

impl<'de> Deserializer<'de> for FieldNames<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(Error::custom("there is no value"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.0.extend(fields.iter().map(|name| name.to_string()));
        self.deserialize_any(visitor)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

/// `T` takes these values, ignores none of them and lacks none.
fn reads<T: DeserializeOwned>(input: Value) {
    let mut fields = BTreeSet::new();
    drop(T::deserialize(FieldNames(&mut fields)));
    assert_eq!(input.as_object().unwrap().keys().cloned().collect::<BTreeSet<_>>(), fields);
    T::deserialize(&input).unwrap_or_else(|error| panic!("{input}: {error}"));
}

fn parse(trigger: &str, step: &str) -> Workflow {
    let file = format!(
        "{{name: w, agent: a, triggers: {{t: {{{trigger}}}}}, steps: [{{name: s, {step}}}]}}"
    );
    Workflow::parse(&file, &catalogue()).unwrap_or_else(|invalid| panic!("{file}: {invalid}"))
}

fn polled(trigger: &str) -> Value {
    let SourceKind::Poll(poll) = &parse(trigger, "log: x").triggers["t"].source else { panic!() };
    poll.source.render(&Scope::new(), &BTreeMap::new()).unwrap()
}

#[test]
fn each_action_reads_what_it_is_given() {
    let rows = [ACTIONS, AWS_ACTIONS].concat();
    for (name, written, check) in &rows {
        let workflow = parse("manual: {}", &format!("{name}: {written}"));
        let StepKind::Call(call) = &workflow.steps[0].action else { panic!() };
        check(call.render(&Scope::new(), &BTreeMap::new(), "{}").unwrap());
    }
    reads::<http::request::Input>(Request::post("https://a.test", "{}", "secret"));
    for action in catalogue().actions() {
        assert!(rows.iter().any(|row| row.0 == action.name), "{}", action.name);
    }
}

#[test]
fn each_source_reads_what_it_is_given() {
    for (name, written, check) in SOURCES {
        check(polled(&format!("poll: {{{name}: {written}}}")));
    }
    reads::<adapter::Input>(polled("app: {connection: c, event: mail.received, filter: {to: a}}"));
    for source in catalogue().sources() {
        assert!(SOURCES.iter().any(|row| row.0 == source.name), "`{}` has no row", source.name);
    }
}

#[test]
fn what_is_described_is_what_is_connected() {
    let (catalogue, ports) = (catalogue(), connectors(Guard::default()));
    let sorted =
        |names: &mut dyn Iterator<Item = &str>| names.map(String::from).collect::<BTreeSet<_>>();
    let own =
        catalogue.actions().filter(|it| !it.capabilities.needs_aws && !it.capabilities.on_agent);
    assert_eq!(
        sorted(&mut own.map(|it| &*it.name)),
        sorted(&mut ports.actions.iter().map(|it| it.kind()))
    );
    let polled = catalogue.apps().filter(|app| app.poll.is_some()).map(|app| &*app.name);
    assert_eq!(
        sorted(&mut catalogue.sources().map(|it| &*it.name).chain(polled)),
        sorted(&mut ports.sources.iter().map(|it| it.kind()))
    );
    assert_eq!(
        sorted(&mut catalogue.connections().map(|it| &*it.name)),
        sorted(&mut ports.apps.iter().map(|it| it.name()))
    );
    assert_eq!(
        sorted(&mut catalogue.apps().map(|it| &*it.name)),
        sorted(&mut ports.subscribers.iter().map(|it| it.kind()))
    );
}
