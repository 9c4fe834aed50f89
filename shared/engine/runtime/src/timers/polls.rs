//! Waits for a check on a person's behalf: the first one at a publish, or one that they ask for.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tripline_ports::Key;
use tripline_records::{Error, Result, keys};
use tripline_rules::{Listener, PollState, WorkflowRecord};
use utoipa::ToSchema;

use super::Timers;
use super::sync::{Purpose, Timer, timer_key};

const FIRST_CHECK_PATIENCE: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(20);

fn poll_timer(record: &WorkflowRecord, name: &str, listener: &Listener) -> Key {
    timer_key(&record.id, name, listener.epoch, Purpose::Poll)
}

/// What came of testing a connection, polling a source or checking a subscription.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Checked {
    pub status: CheckStatus,
    pub message: String,
    /// How many new items a poll found.
    pub new: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum CheckStatus {
    Ok,
    Failed,
    /// It goes on, and will write its result to the trigger's log.
    Running,
}

impl Checked {
    pub(crate) fn running() -> Self {
        let message = "The check is still under way; see the trigger's log".to_owned();
        Self { status: CheckStatus::Running, message, new: 0 }
    }
}

impl Timers {
    /// Gives the polls that have just begun to listen a few seconds to note what exists, so that
    /// what a person adds next is new. Returns a warning for each whose source failed.
    pub(super) async fn await_first_checks(&self, record: &WorkflowRecord) -> Vec<String> {
        let is_fresh = |(_, listener): &(&String, &Listener)| {
            listener.poll_ms.is_some()
                && listener.listens(record.paused)
                && listener.since == record.updated_at
        };
        let fresh: Vec<_> = record.listeners.iter().filter(is_fresh).collect();
        if fresh.is_empty() {
            return Vec::new();
        }
        let states: Vec<_> = fresh.iter().map(|(name, _)| keys::poll(&record.id, name)).collect();
        let timers: Vec<_> = fresh.iter().map(|(name, l)| poll_timer(record, name, l)).collect();
        let is_over = |timer: &Timer| timer.lease.is_none() && timer.due != Some(record.updated_at);
        let ended = self.records.watch(FIRST_CHECK_PATIENCE, || async {
            if !self.records.peek_many::<Timer>(&timers).await?.iter().flatten().all(is_over) {
                return Ok(None);
            }
            self.records.peek_many::<PollState>(&states).await.map(Some)
        });
        let warning = |((name, _), state): (&(&String, &Listener), Option<PollState>)| {
            let state = state?;
            let how = if state.failures > 0 { "failed" } else { "found a problem" };
            Some(format!("the first check of `{name}` {how}: {}", state.problem()?))
        };
        fresh.iter().zip(ended.await.unwrap_or_default()).filter_map(warning).collect()
    }

    /// Has a check begin after this moment, and says what it found.
    pub async fn poll_now(&self, record: &WorkflowRecord, name: &str) -> Result<Checked> {
        let listener = &record.listeners[name];
        let (timer_key, state_key) =
            (poll_timer(record, name, listener), keys::poll(&record.id, name));
        let gone = || Error::conflict("the trigger has just been changed; try again");
        // The timer is read first, so a check that ends between the two reads is counted at worst
        // once too often, which only makes another begin.
        let timer: Timer = self.records.peek(&timer_key).await?.ok_or_else(gone)?;
        let before: PollState = self.records.peek(&state_key).await?.unwrap_or_default();
        let wanted = before.ended + 1 + u64::from(timer.lease.is_some());
        let ended = self.records.watch(PATIENCE, || async {
            let mut txn = self.records.txn();
            let timer: Option<Timer> = txn.get(&timer_key).await?;
            let state: PollState = self.records.peek(&state_key).await?.unwrap_or_default();
            if state.ended >= wanted {
                return Ok(Some(Ok(state)));
            }
            let Some(timer) = timer else { return Ok(Some(Err(gone()))) };
            if let Some(timer) = timer.hurried(txn.now) {
                txn.put(&timer_key, &timer)?;
            }
            txn.commit().await.map(|()| None)
        });
        Ok(match ended.await.transpose()? {
            Some(PollState { report: Some(report), failures, .. }) => {
                let status = if failures == 0 { CheckStatus::Ok } else { CheckStatus::Failed };
                Checked { status, message: report.message, new: report.new }
            }
            _ => Checked::running(),
        })
    }

    /// Cuts short a poll's wait for its next check.
    pub async fn hurry_poll(&self, record: &WorkflowRecord, name: &str) -> Result<()> {
        let key = poll_timer(record, name, &record.listeners[name]);
        let hurry = |timer: Option<Timer>| timer?.hurried(self.records.now());
        self.records.update(&key, hurry).await.map(drop)
    }
}
