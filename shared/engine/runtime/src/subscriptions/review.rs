//! Checks the subscriptions that are in use.
//!
//! Invariant: a subscription lapses only when its app shows that it is gone. A check that fails or
//! is refused changes nothing about its deliveries, which are verified without the app's help.

use tripline_ports::{Failure, Health, Severity};
use tripline_records::Result;
use tripline_rules::{Level, clip};

use super::SubscriptionMonitor;
use super::make::Confirmed;
use super::record::SubscriptionRecord;
use crate::timers::{CheckStatus, Checked};

/// What a check found.
enum Finding {
    /// With what was done to keep it working. The lease has been let go.
    Works(Vec<String>),
    Lapsed(String),
    /// Its hook delivers to this other public URL.
    Elsewhere(String),
    Unchecked(Failure),
}

impl SubscriptionMonitor {
    pub(crate) async fn wake(&self, name: &str) -> Result<()> {
        let is_due = |record: &SubscriptionRecord| {
            record.lease.is_some() || record.review_at <= self.records.now()
        };
        match self.subscriptions.lease_if(name, is_due).await? {
            Some(held) if held.users.is_empty() => self.subscriptions.remove(held).await,
            Some(held) => self.check(held, false).await.map(drop),
            None => Ok(()),
        }
    }

    pub async fn check_now(&self, name: &str) -> Result<Checked> {
        match self.subscriptions.lease_if(name, |record| !record.users.is_empty()).await? {
            Some(held) => self.check(held, true).await,
            None => Ok(Checked::running()),
        }
    }

    /// A check that nobody asked for is logged only if it has news.
    async fn check(&self, held: SubscriptionRecord, by_hand: bool) -> Result<Checked> {
        let (status, level, message, is_news) = match self.examine(&held).await? {
            Finding::Works(done) => {
                let is_news = !done.is_empty() || held.failures > 0;
                let said = std::iter::once("The subscription works".to_owned()).chain(done);
                (CheckStatus::Ok, Level::Info, said.collect::<Vec<_>>().join(". "), is_news)
            }
            Finding::Lapsed(reason) => {
                let reason = clip(&reason, 400);
                self.lapse(&held, &reason).await?;
                return Ok(Checked { status: CheckStatus::Failed, message: reason, new: 0 });
            }
            Finding::Elsewhere(there) => match self.note_elsewhere(&held, &there).await? {
                Some(problem) => {
                    (CheckStatus::Failed, Level::Warn, problem, held.delivers_to != Some(there))
                }
                None => return Ok(Checked::running()),
            },
            Finding::Unchecked(failure) => {
                self.subscriptions.postpone(&held, &failure).await?;
                let message = format!("The subscription will be checked again soon: {failure}");
                (CheckStatus::Failed, Level::Warn, message, true)
            }
        };
        if by_hand || is_news {
            for (workflow, trigger) in self.subscriptions.listeners_of(&held).await? {
                self.log.write(&workflow, &trigger, level, &message).await;
            }
        }
        Ok(Checked { status, message, new: 0 })
    }

    async fn examine(&self, held: &SubscriptionRecord) -> Result<Finding> {
        let (catalogue, here) = (self.records.catalogue(), self.records.public_url());
        // Its poll is the check: that fails, reports and catches up by itself.
        if held.is_polled(catalogue) {
            let mark = |it: &mut SubscriptionRecord| it.mark_working(catalogue, self.records.now());
            self.subscriptions.change_held(held, mark).await?;
            return Ok(Finding::Works(Vec::new()));
        }
        // The suspension was cut short.
        if let Some(reason) = &held.lapsed {
            let listeners = self.subscriptions.listeners_of(held).await?;
            if listeners.iter().any(|(workflow, _)| !workflow.paused) {
                return Ok(Finding::Lapsed(reason.clone()));
            }
        }
        let done = match held.elsewhere(here) {
            Some(there) if !held.may_move_to(here) => {
                return Ok(Finding::Elsewhere(there.to_owned()));
            }
            Some(there) => format!("Its hook was moved from {there}"),
            None if self.needs_making_again(held).await? => "It was made again".to_owned(),
            None => return self.ask_health(held).await,
        };
        match self.subscriptions.subscribe(held).await {
            Ok(()) => Ok(Finding::Works(vec![done])),
            Err(error) => error.failure().map(Finding::Unchecked),
        }
    }

    async fn needs_making_again(&self, held: &SubscriptionRecord) -> Result<bool> {
        // What it delivers from now on is kept for the workflows that are suspended.
        if held.lapsed.is_some() {
            return Ok(true);
        }
        if held.is_unlocated(self.records.catalogue()) && held.failures == 0 {
            return Ok(false);
        }
        // After the wait that follows a failure, a secret that is missing is lost and not just late.
        let is_secret_lost = match held.secret.as_deref().filter(|_| held.failures > 0) {
            Some(name) => self.records.internal_secret(name).await?.is_none(),
            None => false,
        };
        // New credentials may be another account's.
        Ok(is_secret_lost || self.subscriptions.connected_at(held).await? != held.connected_at)
    }

    async fn ask_health(&self, held: &SubscriptionRecord) -> Result<Finding> {
        let (began_at, mut secret) = (self.records.now(), None);
        if let Some(name) = &held.secret {
            secret = self.records.internal_secret(name).await?;
            if secret.is_none() {
                let message = "its signing secret could not be read from the secret store";
                return Ok(Finding::Unchecked(Failure::new(Severity::Transient, message)));
            }
        }
        let asked = self
            .subscriptions
            .ask_app(held, secret.as_deref(), |app, used| async move { app.check(&used).await });
        Ok(match asked.await {
            Ok(Health::Working { subscribed, done, catch_up }) => {
                // They are queued before the app's cursor, which is in `subscribed`, moves past them.
                self.deliveries.accept_missed(held, &catch_up.missed).await?;
                let confirmed =
                    Confirmed { subscribed, secret, began_at, is_behind: catch_up.has_more };
                self.subscriptions.keep_subscribed(held, confirmed).await?;
                Finding::Works(done)
            }
            Ok(Health::Lapsed(reason)) => Finding::Lapsed(reason),
            Ok(Health::Elsewhere(url)) => {
                match url.strip_suffix(&held.url_under(self.records.catalogue(), "")) {
                    Some(there) => Finding::Elsewhere(clip(there, 400)),
                    None => Finding::Lapsed("its hook now points to another URL".to_owned()),
                }
            }
            Err(error) => Finding::Unchecked(error.failure()?),
        })
    }

    /// Lets go of the lease. Returns the problem, unless the move is confirmed and so comes next.
    async fn note_elsewhere(
        &self,
        held: &SubscriptionRecord,
        there: &str,
    ) -> Result<Option<String>> {
        let (here, now) = (self.records.public_url(), self.records.now());
        let note = |record: &mut SubscriptionRecord| {
            record.delivers_to = Some(there.to_owned());
            (record.checked_at, record.unchecked, record.lease) = (Some(now), None, None);
            record.reschedule(self.records.catalogue(), now);
            if record.may_move_to(here) {
                record.review_at = now;
            }
        };
        Ok(self.subscriptions.change_held(held, note).await?.why_elsewhere(here))
    }

    async fn lapse(&self, held: &SubscriptionRecord, reason: &str) -> Result<()> {
        let mark = |record: &mut SubscriptionRecord| {
            (record.is_active, record.lapsed) = (false, Some(reason.to_owned()));
        };
        let lapsed = self.subscriptions.change_held(held, mark).await?;
        self.suspend_users(&lapsed, reason).await?;
        self.subscriptions.postpone(&lapsed, &Failure::new(Severity::Transient, reason)).await
    }
}
