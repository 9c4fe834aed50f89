//! Fetches what Zendesk failed to deliver from the webhook's log, since it retries few failures.
//!
//! Invariant: the cursor never passes an invocation that has not been looked at.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tripline_ports::{Missed, MissedDeliveries, Subscription};

use super::next_page;
use crate::common::app::api::{Api, ApiFault, found};
use crate::common::app::json::{filled, list, text};

/// Zendesk's log holds nothing older.
const WINDOW: SignedDuration = SignedDuration::from_hours(7 * 24);

/// An invocation may show in the log this late, so the cursor stays that far behind.
const LAG: SignedDuration = SignedDuration::from_mins(10);

/// The share of the time limit after which no more calls are begun.
const SHARE: f32 = 0.6;

/// One check's worth, all of which the engine has to queue within its lease.
const MAX_FETCHED: usize = 100;

/// Keeps the cursor small. In a larger burst it follows more closely than [`LAG`].
const MAX_REMEMBERED: usize = 500;

/// How far the log has been read.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Cursor {
    since: Option<Timestamp>,
    /// The failed invocations from `since` on that have been fetched, with the time of each.
    fetched: Vec<(Timestamp, String)>,
}

/// What one check has found.
#[derive(Default)]
struct Haul {
    missed: Vec<Missed>,
    /// The ids of the invocations for which the log holds no event.
    unreadable: Vec<String>,
    calls: usize,
    /// The time of the last invocation that was looked at.
    reached: Option<Timestamp>,
}

impl Cursor {
    pub(super) fn of(subscription: &Subscription, webhook: &str) -> Self {
        let remote = subscription.remote.as_ref().filter(|remote| remote["webhook"] == webhook);
        remote.and_then(|remote| Self::deserialize(&remote["log"]).ok()).unwrap_or_default()
    }

    /// Reads on for as long as there is time, and says what it did, for the trigger's log.
    pub(super) async fn advance(
        &mut self,
        api: &Api,
        webhook: &str,
        now: Timestamp,
    ) -> Result<(MissedDeliveries, Vec<String>), ApiFault> {
        let since = self.since.map_or(now - WINDOW, |since| since.max(now - WINDOW));
        let mut haul = Haul::default();
        let is_complete = match self.read(api, webhook, (since, now), &mut haul).await {
            // What was fetched before a rate limit is kept, and the next check reports a fault.
            Err(_) if haul.calls > 0 => false,
            read => read?,
        };
        let reached = if is_complete { now } else { haul.reached.unwrap_or(since) };
        self.fetched.sort();
        let overflow = self.fetched.iter().rev().nth(MAX_REMEMBERED).map(|(at, _)| *at);
        let next = reached.min((now - LAG).max(overflow.unwrap_or(since))).max(since);
        // The log is asked for whole seconds.
        self.fetched.retain(|(at, _)| at.as_second() >= next.as_second());
        self.since = Some(next);

        let mut done = Vec::new();
        if !haul.missed.is_empty() {
            done.push(format!("Fetched failed deliveries from Zendesk: {}", haul.missed.len()));
        }
        if !haul.unreadable.is_empty() {
            let ids = haul.unreadable.join(", ");
            done.push(format!("Zendesk's log holds no event for the failed invocations {ids}"));
        }
        // Without progress the next check would be the same, so it is not hurried.
        let has_more = !is_complete && (haul.calls > 0 || (since < reached && reached < now - LAG));
        Ok((MissedDeliveries { missed: haul.missed, has_more }, done))
    }

    /// Whether it came to the end of the log.
    async fn read(
        &mut self,
        api: &Api,
        webhook: &str,
        (since, now): (Timestamp, Timestamp),
        haul: &mut Haul,
    ) -> Result<bool, ApiFault> {
        // Zendesk's clock may be ahead.
        let (from, to) = (format!("{since:.0}"), format!("{:.0}", now + LAG));
        let mut after = None::<String>;
        loop {
            let mut query = vec![
                ("filter[from_ts]", from.as_str()),
                ("filter[to_ts]", &to),
                ("sort", "latest_completed_at"),
                ("page[size]", "100"),
            ];
            query.extend(after.as_deref().map(|after| ("page[after]", after)));
            let page = api.get(&["webhooks", webhook, "invocations"], &query).await?;
            for row in list(&page["invocations"]) {
                // One that is still under way has no time, and is listed again when it has ended.
                let Ok(at) = text(&row["latest_completed_at"]).parse() else { continue };
                let invocation = (at, text(&row["id"]).to_owned());
                if row["status"] != "success" && !self.fetched.contains(&invocation) {
                    if haul.calls == MAX_FETCHED || api.has_spent(SHARE) {
                        return Ok(false);
                    }
                    haul.fetch(api, webhook, &invocation.1).await?;
                    self.fetched.push(invocation);
                }
                haul.reached = Some(at);
            }
            after = next_page(&page);
            if after.is_none() || api.has_spent(SHARE) {
                return Ok(after.is_none());
            }
        }
    }
}

impl Haul {
    async fn fetch(&mut self, api: &Api, webhook: &str, invocation: &str) -> Result<(), ApiFault> {
        let path = ["webhooks", webhook, "invocations", invocation, "attempts"];
        let answer = found(api.get(&path, &[]).await)?.unwrap_or_default();
        self.calls += 1;
        let attempts = list(&answer["attempts"]);
        if attempts.iter().all(|attempt| attempt["status"] != "success") {
            match attempts.iter().find_map(event_of) {
                Some(event) if self.missed.contains(&event) => {}
                Some(event) => self.missed.push(event),
                None => self.unreadable.push(invocation.to_owned()),
            }
        }
        Ok(())
    }
}

fn event_of(attempt: &Value) -> Option<Missed> {
    let body = text(&attempt["request"]["payload"]).trim();
    let event: Value = serde_json::from_str(body).ok()?;
    Some(Missed { id: filled(&event["id"])?.to_owned(), body: body.to_owned() })
}
