//! The source and the connection, against Dovecot.

mod decoding;
mod message;
mod shapes;
mod sign_in;
mod source;

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tripline_outbound::Guard;
use tripline_ports::{Ask, Connection, ConnectionApp, Contents, Failure, Polled, Severity, Source};
use tripline_test_servers::dovecot::{Dovecot, PASSWORD, USER};

use crate::mail::{ImapApp, MailSource};

fn accept(fields: Value) -> Result<Connection, String> {
    ImapApp::new(Guard::development()).accept(fields.as_object().unwrap().clone())
}

fn mail(subject: impl std::fmt::Display) -> String {
    format!("Message-ID: <{subject}@x>\r\nFrom: bo@example.com\r\nSubject: {subject}\r\n\r\nHi\r\n")
}

fn event(polled: &Polled) -> Value {
    serde_json::from_str(&polled.json).unwrap()
}

fn subjects(items: &[Polled]) -> Vec<String> {
    items.iter().map(|item| event(item)["subject"].as_str().unwrap().into()).collect()
}

#[track_caller]
fn assert_says(failure: &Failure, words: &str) {
    assert!(failure.message.contains(words), "{failure}");
    assert!(!failure.message.contains("hush"), "{failure}");
}

/// Calls the source as the engine does, keeping its memo.
struct Trigger {
    source: MailSource,
    ask: Ask,
    /// What the last check could not read.
    problem: Option<String>,
}

impl Trigger {
    fn new(fields: Value) -> Self {
        let ask = Ask {
            input: json!({"folder": "INBOX", "from": null, "subject": null}),
            connection: Some(accept(fields).unwrap()),
            since: None,
            now: Timestamp::now(),
            is_baseline: false,
            remember: Duration::from_secs(30 * 86_400),
            resume: None,
            memo: None,
            in_full: false,
            timeout: Duration::from_secs(60),
        };
        Self { source: MailSource(Guard::development()), ask, problem: None }
    }

    fn on(server: &Dovecot) -> Self {
        Self::new(json!({"url": server.url()}))
    }

    async fn read(&mut self) -> Result<Vec<Polled>, Failure> {
        let listing = self.source.read(&self.ask).await?;
        self.ask.memo = listing.memo;
        let items;
        (items, self.problem) = match listing.contents {
            Contents::Items(items) => (items, None),
            Contents::Partial { items, problem } => (items, Some(problem)),
            _ => panic!("mail lists items"),
        };
        Ok(items)
    }

    async fn acknowledge(&self, items: &[Polled]) {
        let marks: Vec<_> = items.iter().map(|item| item.mark.clone().unwrap()).collect();
        self.source.acknowledge(&self.ask, &marks).await.unwrap();
    }

    /// A whole check, which gives the subjects that it took.
    async fn check(&mut self) -> Vec<String> {
        let items = self.read().await.unwrap();
        self.acknowledge(&items).await;
        subjects(&items)
    }
}
