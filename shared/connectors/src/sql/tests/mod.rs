mod connections;
mod listing;
mod pooler;
mod sqlserver;
mod step;
mod times;
mod urls;
mod values;

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tripline_outbound::Guard;
use tripline_ports::{Ask, Connection, ConnectionApp, Contents, Failure, Polled, Source};
use tripline_test_servers::database::{Database, Product};
use tripline_test_servers::{mariadb, mysql, postgres};

use crate::sql::{SqlApp, SqlSource};

fn databases() -> [Database; 3] {
    [postgres::database(), mariadb::database(), mysql::database()]
}

/// The one of two spellings that `database` speaks.
fn either<T>(database: &Database, postgres: T, mysql: T) -> T {
    if database.app == "postgres" { postgres } else { mysql }
}

fn app(name: &str) -> SqlApp {
    SqlApp::all(&Guard::development()).into_iter().find(|app| app.name() == name).unwrap()
}

fn accept(name: &str, fields: Value) -> Result<Connection, String> {
    app(name).accept(fields.as_object().unwrap().clone())
}

fn time(text: &str) -> Timestamp {
    text.parse().unwrap()
}

fn ask_at(app: &str, fields: Value, input: Value) -> Ask {
    Ask {
        input,
        connection: Some(accept(app, fields).unwrap()),
        since: None,
        now: time("2026-12-01T12:00:00Z"),
        is_baseline: false,
        remember: Duration::from_secs(30 * 86_400),
        resume: None,
        memo: None,
        in_full: false,
        timeout: Duration::from_secs(60),
    }
}

fn ask(database: &Database, input: Value) -> Ask {
    ask_at(database.app, json!({"url": format!("{}?sslmode=disable", database.url())}), input)
}

fn query(sql: &str) -> Value {
    json!({"query": {"parts": [sql], "params": []}})
}

/// One page, from a source that has read no other. The position goes through text, as when stored.
async fn page(ask: &mut Ask, rows: usize) -> Result<Vec<Polled>, Failure> {
    let listing = source_with_page_rows(rows).read(ask).await?;
    ask.resume = listing.next.map(|next| serde_json::from_str(&next.to_string()).unwrap());
    let Contents::Items(items) = listing.contents else { panic!("it must list items") };
    assert!(items.len() <= rows || items[0].id.is_none());
    Ok(items)
}

async fn list(ask: &Ask, rows: usize) -> Result<Vec<Polled>, Failure> {
    let mut ask = ask.clone();
    let mut items = page(&mut ask, rows).await?;
    while ask.resume.is_some() {
        items.extend(page(&mut ask, rows).await?);
    }
    Ok(items)
}

/// The ids of a whole check, read two rows at a time.
async fn ids(ask: &Ask) -> Value {
    list(ask, 2).await.unwrap().into_iter().map(|item| item.id.unwrap()).collect()
}

async fn events(ask: &Ask) -> Vec<String> {
    list(ask, 100).await.unwrap().into_iter().map(|item| item.json).collect()
}

async fn refusal(ask: &Ask) -> String {
    list(ask, 2).await.map(|items| items.len()).unwrap_err().message
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

fn source_with_page_rows(rows: usize) -> SqlSource {
    SqlSource { guard: Guard::development(), limits: super::Limits { rows, ..super::Limits::PAGE } }
}
