//! Promise 7, for polls: each new item, and each change that `modified` names, becomes exactly one
//! event, and nothing else becomes any.
//!
//! Each revision of an item has a serial of its own. What is owed follows from when it appeared,
//! when the trigger was meant to listen, and when checks were completed.

use std::collections::BTreeMap;
use std::iter;

use jiff::Timestamp;

use super::{Check, Verdict};
use crate::ledger::{Commit, Era, Ledger, Sent, Span};
use crate::scenario::{Edition, Flow, Modified, Source};
use crate::world::MAX_SKEW;

#[derive(Default)]
pub struct Polls {
    /// By serial. A poll that starts afresh may fire for it again.
    fires: BTreeMap<u64, Vec<Fire>>,
}

/// An event, as it was first recorded.
struct Fire {
    event: String,
    edition: Edition,
    is_paused: bool,
    /// `when` is false for it, or cannot be evaluated.
    is_filtered: bool,
    /// When its check queued it, and when it was recorded.
    listed_at: Timestamp,
    at: Timestamp,
}

#[derive(Clone, Copy, PartialEq)]
enum Owed {
    Nothing,
    /// The poll may be unable to tell it from what came in a pause, and then keeps it as `paused`.
    AtLeastKept,
    Fired,
}

fn modified(edition: &Edition) -> Option<Modified> {
    if let Source::Poll { modified, .. } = edition.source { modified } else { None }
}

/// Each polled item's revisions, oldest first.
fn histories<'l>(ledger: &'l Ledger, workflow: &str) -> BTreeMap<&'l str, Vec<&'l Sent>> {
    let mut histories = BTreeMap::<_, Vec<_>>::new();
    for sent in ledger.sent.values().filter(|it| it.is_polled() && it.workflow == workflow) {
        histories.entry(sent.item.id.as_str()).or_default().push(sent);
    }
    histories
}

fn first_listed_at(ledger: &Ledger, sent: &Sent) -> Option<Timestamp> {
    ledger.reads.iter().find(|read| read.listed.contains(&sent.item.serial)).map(|read| read.at)
}

/// Whether it was there before a poll of this edition began, or came in a pause that is skipped.
fn is_old(ledger: &Ledger, sent: &Sent, edition: &Edition, listed_at: Timestamp) -> bool {
    let (flow, eras) =
        (ledger.scenario.flow(&sent.workflow), &ledger.listening[&sent.workflow].eras);
    let mut alike = eras.iter().filter(|era| era.edition.listens_like(edition));
    let Some(era) = alike.next() else { return false };
    // A poll goes by the clock of whoever asked for the publish or the resume.
    let is_before = |span: &Span| sent.at < span.committed_at.min(span.asked_at);
    let mut spans = iter::once(era).chain(alike.clone()).flat_map(|era| &era.spans);
    // A source that is changed during a pause is caught up on from the change.
    let mut adoptions = iter::once(era).chain(alike.clone()).filter_map(|era| era.adopted_at);
    let is_caught_up_on = flow.on_resume == "catch_up" && adoptions.any(|at| at <= sent.at);
    if flow.start == "now" && !is_caught_up_on && spans.next().is_none_or(is_before) {
        return true;
    }
    let is_in_pause = |spans: &[Span]| {
        let (paused_at, resumed_at) = (spans[0].end.unwrap_or_default(), spans[1].committed_at);
        paused_at + MAX_SKEW < sent.dated() && is_before(&spans[1]) && resumed_at <= listed_at
    };
    // `start: all` holds until a check has completed, even through a pause.
    let has_begun = flow.start == "now" || era.checks().any(|check| check.committed_at < sent.at);
    let came_back = alike.next().is_some();
    flow.on_resume == "skip" && has_begun && !came_back && era.spans.windows(2).any(is_in_pause)
}

/// Whether a check ended after the revision was queued, and before a later one was listed in its place.
fn may_be_marked(ledger: &Ledger, history: &[&Sent], revision: &Sent, fire: &Fire) -> bool {
    let mut later = history.iter().filter(|it| it.item.serial > revision.item.serial);
    let replaced_at = later.find_map(|it| first_listed_at(ledger, it)).unwrap_or(Timestamp::MAX);
    let mut checks = ledger.listening[&revision.workflow].eras.iter().flat_map(Era::checks);
    checks.any(|it| (fire.listed_at - MAX_SKEW..replaced_at).contains(&it.committed_at))
}

/// One era of a workflow's poll.
struct Watch<'l> {
    ledger: &'l Ledger,
    flow: &'l Flow,
    era: &'l Era,
    /// Its first check fires for everything. What an earlier era like it has seen stays seen.
    takes_all: bool,
}

impl Watch<'_> {
    /// When the last page was read of the check that ended at this time.
    fn read_by(&self, committed_at: Timestamp) -> Timestamp {
        let mut reads = self.ledger.reads.iter().filter(|read| read.workflow == self.flow.name);
        reads.rfind(|read| read.at <= committed_at).map_or(committed_at, |read| read.at)
    }

    /// What is owed for a revision, if it stays.
    fn owed_for(&self, sent: &Sent) -> Owed {
        let (time, spans) = (sent.at, &self.era.spans);
        let Some(first) = self.era.checks().next() else { return Owed::Nothing };
        // Whatever a first check that only notes may have listed counts as existing.
        if !self.takes_all && time <= self.read_by(first.committed_at) {
            return Owed::Nothing;
        }
        let holds = |span: &&Span| span.end.is_none_or(|end| time < end);
        let Some(span) = spans.iter().find(holds) else { return Owed::Nothing };
        let is_first = span.committed_at == spans[0].committed_at;
        let is_settled =
            is_first || span.checks.first().is_some_and(|it| self.read_by(it.committed_at) < time);
        let is_checked = span.checks.iter().any(|check| time + MAX_SKEW < check.started_at);
        if self.flow.on_resume == "catch_up" || (is_settled && is_checked) {
            return Owed::Fired;
        }
        // A pause may take along what came just before or after it, but never a backlog.
        let listed_at = first_listed_at(self.ledger, sent);
        let first_ended_at = span.checks.first().map(|check| check.committed_at);
        let began_failing = span.failed_at.is_some_and(|failed_at| {
            [listed_at, first_ended_at].into_iter().flatten().all(|at| failed_at < at)
        });
        // What came during the check that recovered, just before a pause, is no backlog.
        let is_due_a_check = span.checks.is_empty() || is_checked || span.end.is_none();
        let is_backlog = if is_settled { span.is_failing } else { began_failing && is_due_a_check };
        let is_before_all = self.takes_all && time + MAX_SKEW < first.started_at;
        let is_dated_within = (is_first || span.committed_at + MAX_SKEW < sent.dated())
            && span.end_asked_at.is_none_or(|end| time < end);
        let is_kept = (is_backlog || is_before_all) && is_dated_within;
        if is_kept { Owed::AtLeastKept } else { Owed::Nothing }
    }

    /// A poll can only see a revision that lasts through a whole check, and no stale read hides.
    fn can_see(&self, revision: &Sent, next: Option<&Sent>) -> bool {
        let is_hidden =
            self.ledger.reads.iter().any(|it| it.hidden.contains(&revision.item.serial));
        let mut checks = self.era.checks().filter(|it| revision.at + MAX_SKEW < it.started_at);
        !is_hidden && checks.any(|check| next.is_none_or(|next| check.committed_at < next.at))
    }
}

impl Polls {
    fn fires<'p>(&'p self, sent: &Sent, edition: &'p Edition) -> impl Iterator<Item = &'p Fire> {
        let all = self.fires.get(&sent.item.serial).into_iter().flatten();
        all.filter(move |fire| fire.edition.listens_like(edition))
    }

    fn check_is_new(&self, ledger: &Ledger, sent: &Sent, fire: &Fire) -> Verdict {
        let (serial, Fire { event, edition, .. }) = (sent.item.serial, fire);
        // An item that a check stopped before marking is screened again, by the version then live.
        let was_checked_since = |first: &Fire, is_alike: bool| {
            let eras = ledger.listening[&sent.workflow].eras.iter();
            let eras = eras.filter(|era| era.edition.listens_like(edition) == is_alike);
            let between = first.listed_at + MAX_SKEW..fire.listed_at - MAX_SKEW;
            eras.flat_map(Era::checks).any(|it| between.contains(&it.committed_at))
        };
        let is_cut_short =
            |first: &Fire| !was_checked_since(first, true) && !was_checked_since(first, false);
        let is_screened_again = |first: &&Fire| {
            let has_run = ledger.events[&first.event].real_run().is_some();
            let is_judged_anew = first.is_filtered != fire.is_filtered
                && (first.is_filtered || first.is_paused || fire.is_paused || !has_run);
            // A poll that comes back to its source knows an unmarked item only by its run's claim.
            let came_back = !was_checked_since(first, true) && was_checked_since(first, false);
            let is_claimed =
                has_run && !first.is_filtered && fire.listed_at < first.at + edition.remember;
            (is_judged_anew && is_cut_short(first)) || (came_back && !is_claimed)
        };
        let first = self.fires(sent, edition).find(|it| !is_screened_again(it)).map(|it| &it.event);
        ensure!(first.is_none(), "item {serial} became both {first:?} and {event}");
        let listed_at = first_listed_at(ledger, sent);
        let listed_at = listed_at.ok_or_else(|| format!("item {serial} was never listed"))?;
        let is_new = fire.is_paused || !is_old(ledger, sent, edition, listed_at);
        ensure!(is_new, "item {serial} is not new");

        // Its revisions on either side, as far as no listing held another value of `modified`.
        let history = &histories(ledger, &sent.workflow)[sent.item.id.as_str()];
        let listed = history.iter().filter(|it| first_listed_at(ledger, it).is_some());
        let (earlier, later): (Vec<&Sent>, _) = listed.partition(|it| it.item.serial < serial);
        let is_alike = |other: &&&Sent| sent.item.is_unmodified(&other.item, modified(edition));
        let alike =
            earlier.iter().rev().take_while(is_alike).chain(later.iter().take_while(is_alike));
        for other in alike.filter(|other| other.item.serial != serial) {
            // An item that was filtered is looked at again when its content changes.
            // So is one that got no run, if its check stopped before marking it.
            let is_taken = |its: &Fire| {
                let has_run = ledger.events[&its.event].real_run().is_some();
                let is_marked = !is_cut_short(its) && may_be_marked(ledger, history, other, its);
                !its.is_filtered && (has_run || is_marked)
            };
            let is_spent = !fire.is_filtered && self.fires(other, edition).any(is_taken);
            let other = other.item.serial;
            ensure!(!is_spent, "items {other} and {serial} both fired, with nothing modified");
        }
        Ok(())
    }

    fn check_none_is_missed(&self, watch: &Watch, history: &[&Sent]) -> Verdict {
        let edition = &watch.era.edition;
        let owed = |n: usize| {
            let can_see = watch.can_see(history[n], history.get(n + 1).copied());
            if can_see { watch.owed_for(history[n]) } else { Owed::Nothing }
        };
        for (n, revision) in history.iter().enumerate().filter(|(n, _)| owed(*n) != Owed::Nothing) {
            // An earlier revision with the same value stands for it, unless another was seen since.
            let is_alike =
                |k: &usize| revision.item.is_unmodified(&history[*k].item, modified(edition));
            let stretch = (0..=n).rev().take_while(|k| is_alike(k) || owed(*k) == Owed::Nothing);
            let stands_for_it = |k: usize| {
                let may_be_noted = watch.owed_for(history[k]) == Owed::Nothing;
                let counts = |fire: &Fire| {
                    let is_looked_at_again = fire.is_filtered
                        && fire.at < revision.at
                        && revision.item.ok != Some(false)
                        && revision.item.ok != history[k].item.ok
                        && watch.ledger.events[&fire.event].real_run().is_none();
                    let is_held_back = fire.is_paused && watch.owed_for(history[k]) == Owed::Fired;
                    !is_looked_at_again && !is_held_back
                };
                may_be_noted || self.fires(history[k], edition).any(counts)
            };
            // Two revisions may both be queued before either is marked, and be decided in any order.
            let was_listed = |k: &usize| first_listed_at(watch.ledger, history[*k]).is_some();
            let mut later = (n + 1..history.len()).filter(was_listed).take_while(is_alike);
            let is_used = |fire: &Fire| !fire.is_filtered && !fire.is_paused;
            let is_overtaken = later.any(|k| self.fires(history[k], edition).any(is_used));
            let (serial, is_changed) = (revision.item.serial, n > 0);
            let what = if is_changed { "changed" } else { "new" };
            ensure!(
                is_overtaken || stretch.filter(is_alike).any(stands_for_it),
                "the {what} item {serial} never fired"
            );
        }
        Ok(())
    }
}

impl Check for Polls {
    fn committed(&mut self, ledger: &Ledger, commit: &Commit) -> Verdict {
        for change in commit.entries.iter().filter(|change| change.before.is_none()) {
            let Some(event) = &change.after.event else { continue };
            let serial = ledger.items[&event.id].serial;
            let Some(sent) = ledger.sent.get(&serial).filter(|it| it.is_polled()) else { continue };
            let fire = Fire {
                event: event.id.clone(),
                edition: *ledger.edition(&change.after),
                is_paused: event.outcome == "paused",
                is_filtered: ledger.edition(&change.after).when && sent.item.ok != Some(true),
                listed_at: change.after.created_at,
                at: commit.at,
            };
            self.check_is_new(ledger, sent, &fire)?;
            self.fires.entry(serial).or_default().push(fire);
        }
        Ok(())
    }

    fn rested(&mut self, ledger: &Ledger, _: Timestamp) -> Verdict {
        for (name, listening) in &ledger.listening {
            let (flow, histories) = (ledger.scenario.flow(name), histories(ledger, name));
            for (n, era) in listening.eras.iter().enumerate() {
                let mut earlier = listening.eras[..n].iter();
                let came_back = earlier.any(|earlier| earlier.edition.listens_like(&era.edition));
                let watch =
                    Watch { ledger, flow, era, takes_all: flow.start == "all" && !came_back };
                for history in histories.values() {
                    self.check_none_is_missed(&watch, history)?;
                }
            }
        }
        Ok(())
    }
}
