//! Keeps a run's failed attempts, each in a record of its own.
//!
//! Invariant: an attempt is stored in the commit that records its failure.

use std::collections::BTreeMap;

use jiff::Timestamp;
use tripline_ports::{Content, Exchange, Key};
use tripline_records::{KeyedEntry, Result, Txn, keys};
use tripline_rules::{AttemptRequest, AttemptResponse, FailedAttempt, RunId, until};

/// What is known of the attempt in hand, if it has made a call.
#[derive(Default)]
pub(super) struct Trace {
    pub began_at: Option<Timestamp>,
    /// It has been masked.
    pub exchange: Option<Box<Exchange>>,
}

/// The attempts that have failed since the run's last commit, by their places.
#[derive(Default)]
pub(super) struct Uncommitted(BTreeMap<u32, FailedAttempt>);

impl Uncommitted {
    pub fn add(
        &mut self,
        keyed: &mut KeyedEntry,
        (step, item): (&str, Option<usize>),
        Trace { began_at, exchange }: Trace,
        error: &str,
        now: Timestamp,
    ) -> Result<()> {
        keyed.entry.owns_blobs = true;
        let run = keyed.run_mut()?;
        run.failed_attempts = run.failed_attempts.saturating_add(1);
        let (at, Exchange { request, response }) =
            (began_at.unwrap_or(now), *exchange.unwrap_or_default());
        let mut attempt = FailedAttempt {
            number: run.failed_attempts,
            step: step.to_owned(),
            item,
            at,
            duration_ms: until(now, at).as_millis() as u64,
            request: request.map(|sent| {
                let (headers, body) = joined(sent.content);
                AttemptRequest { method: sent.method, url: sent.url, headers, body }
            }),
            response: response.map(|answered| {
                let (headers, body) = joined(answered.content);
                AttemptResponse { status: answered.status, headers, body }
            }),
            error: error.to_owned(),
        };
        attempt.clip();
        self.0.insert(attempt.place(), attempt);
        Ok(())
    }

    /// The run's own condition makes it safe to overwrite them.
    pub fn put(&self, txn: &mut Txn<'_>, run: &RunId) -> Result<()> {
        self.0.iter().try_for_each(|(place, attempt)| {
            txn.overwrite(&Key::new(keys::attempts(run), format!("{place:02}")), attempt)
        })
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

/// The values of a repeated header are joined with commas.
fn joined(Content { headers, body }: Content) -> (BTreeMap<String, String>, String) {
    let mut joined = BTreeMap::<_, String>::new();
    for (name, value) in headers {
        joined.entry(name).and_modify(|all| *all += &format!(", {value}")).or_insert(value);
    }
    (joined, body)
}
