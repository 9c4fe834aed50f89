//! Advances a leased run in memory, until something has to be committed.
//!
//! Invariant: between two commits each branch makes one outbound call at most, and that ends before
//! the lease does.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::select;
use jiff::Timestamp;
use tripline_records::{Deadline, Error, File, KeyedEntry, Result};
use tripline_rules::{Ending, Move, Place, Plan, Run, RunError, Status, StepRecord, after, until};
use tripline_workflow::StepKind;

use super::Runner;
use super::attempt::{Attempt, Effects, Turn};
use super::attempts::Uncommitted;
use super::blocked::{Blocked, Cause};
use super::flights::{Flights, Landing};
use super::scope::Context;
use crate::memory::Account;

/// A run learns that it was cancelled only when it commits, so it does not work on for longer.
const COMMIT_EVERY: Duration = Duration::from_secs(1);

/// Why the run has to be committed.
pub(super) enum Stop {
    /// It goes on, under a renewed lease.
    Renew,
    /// The same, but it is about to wait at more mailboxes than one commit can list it in.
    List,
    /// Every branch is blocked, or the run is leaving this process.
    Park,
    Finish(Status, Option<RunError>),
}

enum Next<'e> {
    Launch(Vec<Attempt<'e>>),
    Commit,
    /// Without an ending, it was cancelled.
    Over(Option<Ending<'e>>),
}

pub(super) struct Work<'e> {
    pub runner: &'e Runner,
    pub file: &'e File,
    pub keyed: KeyedEntry,
    pub deadline: Deadline,
    /// All that a call would rest on has been committed.
    pub may_call: bool,
    pub must_commit: bool,
    /// It begins nothing more here, and is parked once its attempts have landed.
    pub is_leaving: bool,
    pub lost_leases: u32,
    pub turn: Option<Arc<Turn>>,
    pub blocked: Blocked<'e>,
    pub failed: Uncommitted,
    /// The room of the answers that have yet to be committed.
    pub accounts: Vec<Arc<Account>>,
    pub flying: Vec<Place<'e>>,
    pub context: Option<Context>,
    committed_at: Timestamp,
}

fn unrecorded() -> Error {
    Error::Damaged("a run has no record of its step".to_owned())
}

impl<'e> Work<'e> {
    pub fn new(
        runner: &'e Runner,
        file: &'e File,
        mut keyed: KeyedEntry,
        deadline: Deadline,
    ) -> Result<Self> {
        let lost_leases = keyed.run()?.lost_leases;
        let turn = keyed.run_mut()?.calls_next.take().map(|receiver| {
            Arc::new(Turn { receiver, is_in_use: false.into(), is_awaited: true.into() })
        });
        Ok(Self {
            runner,
            file,
            keyed,
            deadline,
            may_call: true,
            must_commit: false,
            is_leaving: false,
            lost_leases,
            turn,
            blocked: Blocked::default(),
            failed: Uncommitted::default(),
            accounts: Vec::new(),
            flying: Vec::new(),
            context: None,
            committed_at: runner.records.now(),
        })
    }

    /// Takes up the entry as it was committed.
    pub fn resume(&mut self, keyed: KeyedEntry, stop: &Stop) {
        if matches!(stop, Stop::List) {
            self.note_listed();
        }
        (self.keyed, self.may_call, self.must_commit) = (keyed, true, false);
        self.committed_at = self.now();
        self.failed.clear();
        self.accounts.clear();
    }

    pub fn now(&self) -> Timestamp {
        self.runner.records.now()
    }

    pub fn run(&self) -> Result<&Run> {
        self.keyed.run()
    }

    pub fn record(&mut self, place: &Place) -> Result<&mut StepRecord> {
        self.keyed.run_mut()?.record_mut(place).ok_or_else(unrecorded)
    }

    pub fn enter_record(&mut self, place: &Place) -> Result<&mut StepRecord> {
        self.keyed.run_mut()?.enter(place).ok_or_else(unrecorded)
    }

    pub fn is_stale(&self) -> bool {
        after(self.committed_at, COMMIT_EVERY) <= self.now()
    }

    /// What has landed is taken in only after the last commit's calls are launched, or a steady
    /// stream of answers would keep those waiting.
    pub async fn advance(&mut self, flights: &mut Flights<'e>) -> Result<Stop> {
        loop {
            match flights.alongside(self.make_moves()).await? {
                Next::Commit => return Ok(Stop::Renew),
                Next::Over(ending) if flights.is_empty() => return self.finish(ending).await,
                Next::Over(_) => self.blocked = Blocked::default(),
                Next::Launch(attempts) => attempts.into_iter().for_each(|it| flights.launch(it)),
            }
            if flights.is_empty() {
                return self.park();
            }
            if !flights.has_landed() {
                if !self.may_call {
                    return Ok(Stop::Renew);
                }
                match self.blocked.next_look() {
                    Some(at) => {
                        let pause = self.runner.records.clock.sleep(until(at, self.now()));
                        select(pin!(flights.landing()), pause).await;
                    }
                    None => flights.landing().await,
                }
            }
            // One that is blocked again by its own attempt must not be freed by it.
            let landed = flights.take_landed();
            let calls = landed.iter().filter(|it| it.attempt.effects.has_acted).count();
            if self.blocked.free(calls, self.now()) && self.is_stale() {
                self.may_call = false;
            }
            landed.into_iter().try_for_each(|landing| self.land(landing))?;
        }
    }

    /// Makes every move that takes no time, and readies the attempts that can then begin.
    async fn make_moves(&mut self) -> Result<Next<'e>> {
        loop {
            if self.run()?.status.is_final() {
                return Ok(Next::Over(None));
            }
            if self.is_leaving {
                return Ok(Next::Launch(Vec::new()));
            }
            if self.must_commit {
                return Ok(Next::Commit);
            }
            let mut moves = match self.run()?.plan(&self.file.workflow) {
                Plan::Over(Ending::Failed(place)) if self.has_handlers_to_run()? => {
                    Box::pin(self.begin_handlers(place)).await?;
                    continue;
                }
                Plan::Over(ending) => return Ok(Next::Over(Some(ending))),
                Plan::Go(moves) => moves,
            };
            moves.retain(|(_, place)| !self.flying.contains(place) && !self.blocked.has(place));
            let (count, mut ready) = (moves.len(), Vec::new());
            for (next, place) in moves {
                match next {
                    Move::Enter => self.enter(place).await?,
                    Move::Act => ready.extend(self.act(place).await?),
                    Move::OpenItems => self.open_items(&place)?,
                    Move::CloseItem(index) => Box::pin(self.close_item(&place, index)).await?,
                    Move::Close => Box::pin(self.close(place)).await?,
                }
            }
            // Any other move may have ended the run, or led to more that should begin with these.
            if ready.len() == count {
                return self.ready_attempts(ready).await;
            }
        }
    }

    async fn ready_attempts(&mut self, mut places: Vec<Place<'e>>) -> Result<Next<'e>> {
        if places.iter().any(|place| place.step.uses_agent()) {
            self.keep_one_task(&mut places)?;
        }
        let is_script = |place: &Place| matches!(place.step.action, StepKind::Script(_));
        let waits = |place: &Place| if is_script(place) { self.is_stale() } else { !self.may_call };
        if places.iter().any(waits) {
            return Ok(Next::Commit);
        }
        if places.is_empty() {
            return Ok(Next::Launch(Vec::new()));
        }
        let steps = std::mem::take(&mut self.keyed.run_mut()?.steps);
        let keyed = Arc::new(self.keyed.clone());
        self.keyed.run_mut()?.steps = steps;
        let mut attempts = Vec::with_capacity(places.len());
        for place in places {
            let (scope, body) = self.scope_at(&place).await?;
            attempts.push(Attempt {
                runner: self.runner,
                file: self.file,
                deadline: self.deadline,
                keyed: keyed.clone(),
                turn: self.turn.clone(),
                has_yielded_turn: false,
                record: self.record(&place)?.clone(),
                idempotency_key: self.run()?.idempotency_key(&place),
                scope,
                body,
                lost_leases: self.lost_leases,
                is_tied_to_agent: place.step.uses_agent() && self.has_used_agent()?,
                effects: Effects::default(),
                place: place.clone(),
            });
            self.flying.push(place);
        }
        Ok(Next::Launch(attempts))
    }

    /// An agent has room for one task, so the steps for it take turns.
    fn keep_one_task(&self, places: &mut Vec<Place<'e>>) -> Result<()> {
        let run = self.run()?;
        let is_for_agent = |name| self.file.workflow.step(name).is_some_and(|it| it.uses_agent());
        let has_task = run.pending_steps().any(|record| is_for_agent(&record.name));
        let is_own = |place: &Place| {
            run.record(place)
                .and_then(|it| it.cursor.as_ref())
                .is_some_and(|it| it.pending.is_some())
        };
        let mut is_taken = self.flying.iter().any(|place| place.step.uses_agent())
            || self.blocked.iter().any(|block| matches!(block.cause, Cause::Agent { .. }));
        places.retain(|place| {
            !place.step.uses_agent()
                || ((!has_task || is_own(place)) && !std::mem::replace(&mut is_taken, true))
        });
        Ok(())
    }

    pub fn has_used_agent(&self) -> Result<bool> {
        let all = self
            .file
            .workflow
            .all_steps()
            .filter(|it| it.for_each.is_some() || it.inner().is_none());
        let mut for_agent = all.filter(|step| {
            tripline_workflow::each_step(std::slice::from_ref(*step)).any(|it| it.uses_agent())
        });
        let run = self.run()?;
        Ok(for_agent.any(|step| run.step(&step.name).is_some_and(|record| record.attempts > 0)))
    }

    fn land(&mut self, Landing { attempt, outcome, account }: Landing<'e>) -> Result<()> {
        let Attempt { place, record, scope, effects, .. } = attempt;
        self.flying.retain(|flying| *flying != place);
        if effects.has_acted {
            (self.may_call, self.lost_leases) = (false, 0);
        }
        self.keyed.run_mut()?.is_hurried &= !effects.has_passed_gates;
        if account.is_for_large_work() {
            self.accounts.push(account);
        }
        self.conclude(place, record, &scope, outcome, effects)
    }
}
