//! Promise 5: the live version's overlap limit is never exceeded, a queue keeps its order, and no
//! lock outlives its run. Each key's queue is modelled from what its runs' records say.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use super::{Check, Verdict};
use crate::ledger::{Commit, Entry, Ledger, StepCall, Transition};
use crate::scenario::{Overlap, secs};
use crate::world::MAX_SKEW;

/// Two sweeps: one for the workflow and one for the lock.
const LONGEST_DELAY: Duration = secs(150);

#[derive(Default)]
pub struct Overlaps {
    /// By the name of their lock.
    lines: BTreeMap<String, Line>,
    /// The lock that each run last went through.
    entered: BTreeMap<String, String>,
    /// The lock of each overlap key.
    locks: BTreeMap<String, String>,
}

/// One overlap key.
#[derive(Default)]
struct Line {
    /// The runs that started under a limit. Those that started under none count against none.
    active: BTreeSet<String>,
    /// The runs that its lock record names.
    holders: Vec<String>,
    queue: Vec<String>,
    /// A run has come during a hold since the queue was last empty, so `max_queued` is lifted.
    has_held_runs: bool,
    starts: Vec<Start>,
    /// The process, the run and the end of each call.
    calls: Vec<(u32, String, Timestamp)>,
    most_active: usize,
    changed_at: Timestamp,
}

struct Start {
    /// A retried run's record does not say.
    decided_at: Option<Timestamp>,
    informed_at: Timestamp,
}

/// Each `overlap` that may have governed the entry since `from`: a publish takes a moment to reach
/// a process, and may meet it in the middle of a decision. A draft's run may meet any draft's.
fn rules(ledger: &Ledger, entry: &Entry, from: Timestamp, to: Timestamp) -> Vec<Option<Overlap>> {
    if entry.is_draft() {
        return ledger.flow(entry).editions.iter().map(|it| it.overlap).collect();
    }
    let live = ledger.listening[&entry.workflow].live_between(from, to);
    let is_just_accepted = from < entry.created_at + MAX_SKEW * 2;
    live.chain(is_just_accepted.then(|| ledger.edition(entry))).map(|it| it.overlap).collect()
}

/// The overlap key that a rule gives the entry.
pub(super) fn key_of(ledger: &Ledger, entry: &Entry, overlap: Overlap) -> Option<String> {
    let key = if overlap.keyed { ledger.item(entry)?.key.as_str() } else { "" };
    Some(format!("{}/{key}{}", entry.workflow, if entry.is_draft() { "/draft" } else { "" }))
}

/// Why its overlap has skipped, dropped or cancelled it, if that is what has changed.
pub(super) fn new_refusal(Transition { before, after }: &Transition) -> Option<String> {
    let refusal = |entry: &Entry| {
        let of_event = entry.event.as_ref().filter(|event| event.outcome == "skipped");
        let of_run = entry.error["message"].as_str().filter(|_| entry.error["source"] == "overlap");
        of_run.or(of_event.map(|event| &*event.reason)).map(str::to_owned)
    };
    let is_new = |why: &String| before.as_deref().and_then(refusal).as_ref() != Some(why);
    refusal(after).filter(is_new)
}

/// Work is only skipped, replaced or cancelled under a policy that says so.
fn check_policy(ledger: &Ledger, commit: &Commit, change: &Transition) -> Verdict {
    let (after, Some(why)) = (&change.after, new_refusal(change)) else { return Ok(()) };
    let calls_for_it = |rule: &Overlap| match rule.policy {
        policy if why.contains("`skip`") => policy == "skip",
        policy if why.contains("`cancel`") => policy == "cancel",
        policy if why.contains("took its place") => matches!(policy, "cancel" | "latest"),
        _ => !why.contains("`max_queued`") || rule.max_queued.is_some(),
    };
    // Once `overlap` is removed, the older runs that have one are left to it.
    let of_any = || ledger.flow(after).editions.iter().flat_map(|it| &it.overlap).any(calls_for_it);
    let rules = rules(ledger, after, commit.informed_at, commit.at);
    let is_called_for = rules.iter().any(|rule| rule.as_ref().map_or_else(of_any, calls_for_it));
    ensure!(is_called_for || why.contains("claimed"), "\"{why}\", under {rules:?}");
    Ok(())
}

impl Line {
    /// Follows a run into the queue, to its front, and out of it without starting.
    fn follow(&mut self, ledger: &Ledger, Transition { before, after }: &Transition) -> Verdict {
        let Some(run) = &after.run_id else { return Ok(()) };
        if after.is_going() || !after.lease.is_null() && self.active.contains(run) {
            return Ok(());
        }
        self.active.remove(run);
        match before.as_ref().filter(|before| before.is_queued()) {
            _ if !after.is_queued() => self.queue.retain(|queued| queued != run),
            None => self.queue.push(run.clone()),
            Some(before) if before.slot != after.slot => {
                ensure!(ledger.prioritized.contains(run), "{run} changed its place unasked");
                self.queue.retain(|queued| queued != run);
                self.queue.insert(0, run.clone());
            }
            Some(_) => {}
        }
        Ok(())
    }

    /// A rate counts the starts that were made under a rate of the same span.
    fn allows_start(&self, ledger: &Ledger, entry: &Entry, rule: Overlap, now: Timestamp) -> bool {
        let Some((count, span)) = rule.rate else { return true };
        let Some(earlier) = self.starts.iter().rev().nth(count - 1) else { return true };
        let span_of = |rule: &Option<Overlap>| Some(rule.as_ref()?.rate?.1);
        let since = rules(ledger, entry, earlier.informed_at, now);
        since.iter().any(|rule| span_of(rule) != Some(span))
            || earlier.decided_at.is_none_or(|at| at + secs(span) <= now + MAX_SKEW)
    }

    fn start(&mut self, ledger: &Ledger, commit: &Commit, starting: &[&Transition]) -> Verdict {
        let ahead: Vec<_> = self.queue.iter().take(starting.len()).cloned().collect();
        for Transition { before, after } in starting {
            let run = after.run_id.as_ref().expect("a run");
            ensure!(ahead.is_empty() || ahead.contains(run), "{run} started ahead of {ahead:?}");
            self.queue.retain(|queued| queued != run);
            let rules = rules(ledger, after, commit.informed_at, commit.at);
            let allows = |rule: Overlap| {
                rule.most_active().is_none_or(|limit| self.active.len() < limit)
                    && self.allows_start(ledger, after, rule, commit.at)
            };
            let is_allowed = rules.iter().any(|rule| rule.is_none_or(allows));
            ensure!(is_allowed, "{run} started beside {:?}, under {rules:?}", self.active);
            let is_limited =
                rules.iter().all(|rule| rule.is_some_and(|it| it.most_active().is_some()));
            if is_limited || !after.slot.is_null() {
                self.active.insert(run.clone());
                self.most_active = self.most_active.max(self.active.len());
            }
            let is_first = before.as_ref().is_none_or(|before| before.started_at.is_none());
            let decided_at = after.started_at.filter(|_| is_first);
            self.starts.push(Start { decided_at, informed_at: commit.informed_at });
        }
        Ok(())
    }
}

impl Overlaps {
    /// A new or retried run goes through the one lock of the key that the live version gives it.
    fn enter(&mut self, ledger: &Ledger, commit: &Commit, entry: &Entry, run: &str) -> Verdict {
        let rules = rules(ledger, entry, commit.informed_at, commit.at);
        let Some((lock, _)) = commit.written("lock").next() else {
            self.entered.remove(run);
            ensure!(rules.iter().any(Option::is_none), "{run} met no lock, under {rules:?}");
            return Ok(());
        };
        let lock = &lock.partition;
        self.entered.insert(run.to_owned(), lock.clone());
        let keys: BTreeSet<_> = rules.iter().map(|rule| key_of(ledger, entry, (*rule)?)).collect();
        if let [Some(key)] = &Vec::from_iter(keys)[..] {
            self.locks.entry(key.clone()).or_insert_with(|| lock.clone());
            let is_own = self.locks.iter().all(|other| (other.0 == key) == (other.1 == lock));
            ensure!(is_own, "{run} went through {lock} for {key}, given {:?}", self.locks);
        }
        let line = self.lines.entry(lock.clone()).or_default();
        let queued = line.queue.len();
        line.has_held_runs &= queued > 0;
        line.has_held_runs |= ledger.holds.has_delayed(ledger.flow(entry), commit.informed_at);
        let has_room = |rule: Overlap| rule.max_queued.is_none_or(|most| queued < most);
        let fits = !entry.is_queued() || rules.iter().any(|rule| rule.is_none_or(has_room));
        ensure!(fits || line.has_held_runs, "{run} was queued behind {queued}, under {rules:?}");
        Ok(())
    }
}

impl Check for Overlaps {
    fn committed(&mut self, ledger: &Ledger, commit: &Commit) -> Verdict {
        let mut starting = BTreeMap::<_, Vec<_>>::new();
        for change @ Transition { before, after } in &commit.entries {
            check_policy(ledger, commit, change)?;
            let Some(run) = &after.run_id else { continue };
            let is_open = |entry: &Entry| entry.is_going() || entry.is_queued();
            if is_open(after) && !before.as_deref().is_some_and(is_open) {
                self.enter(ledger, commit, after, run)?;
            }
            let Some(lock) = self.entered.get(run) else { continue };
            self.lines.entry(lock.clone()).or_default().follow(ledger, change)?;
            if after.is_going() && !before.as_deref().is_some_and(Entry::is_going) {
                starting.entry(lock.clone()).or_default().push(change);
            }
        }
        for (lock, starting) in starting {
            self.lines.entry(lock).or_default().start(ledger, commit, &starting)?;
        }
        for (key, lock) in commit.written("lock") {
            let active = lock["active"].as_array().into_iter().flatten();
            let runs = active.filter_map(|holder| holder["run"].as_str().map(str::to_owned));
            let line = self.lines.entry(key.partition.clone()).or_default();
            (line.holders, line.changed_at) = (runs.collect(), commit.at);
        }
        for run in self.lines.values().flat_map(|line| &line.holders) {
            ensure!(ledger.runs.get(run).is_some_and(|it| !it.is_over()), "a lock outlives {run}");
        }
        Ok(())
    }

    fn called(&mut self, ledger: &Ledger, call: &StepCall) -> Verdict {
        let line = self.entered.get(&call.run).and_then(|lock| self.lines.get_mut(lock));
        let Some(line) = line.filter(|line| line.active.contains(&call.run)) else { return Ok(()) };
        line.calls.retain(|(_, _, until)| call.from < *until);
        line.calls.push((call.process, call.run.clone(), call.until));
        let count = match ledger.flow(&ledger.runs[&call.run]).has_branches() {
            true => BTreeSet::from_iter(line.calls.iter().map(|(_, run, _)| run)).len(),
            false => line.calls.len(),
        };
        ensure!(count <= line.most_active, "{:?} are under way", line.calls);
        Ok(())
    }

    fn crashed(&mut self, process: u32) {
        self.lines.values_mut().for_each(|line| line.calls.retain(|(by, ..)| *by != process));
    }

    /// A limit that has been raised lets the queued runs in.
    fn rested(&mut self, ledger: &Ledger, now: Timestamp) -> Verdict {
        for line in self.lines.values().filter(|line| line.changed_at + LONGEST_DELAY < now) {
            let Some(run) = line.queue.first() else { continue };
            let has_room =
                |rule: Overlap| rule.most_active().is_none_or(|it| line.active.len() < it);
            let rules = rules(ledger, &ledger.runs[run], now, now);
            let may_start = rules.iter().all(|rule| rule.is_some_and(has_room));
            ensure!(!may_start, "{run} stays queued beside {:?}, under {rules:?}", line.active);
        }
        Ok(())
    }
}
