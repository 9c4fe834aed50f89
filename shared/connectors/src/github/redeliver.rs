//! Asks GitHub again for what tripline failed to take, since GitHub never retries by itself.

use std::collections::HashMap;

use http::Method;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tripline_ports::transient;

use super::{FIRST_PAGE, Hooks, config};
use crate::common::app::api::{ApiFault, Body};
use crate::common::app::json::text;

/// GitHub redelivers nothing older.
const WINDOW: SignedDuration = SignedDuration::from_hours(3 * 24);

/// A delivery shows in GitHub's log a little late, so each check reads this far into the last one's.
const OVERLAP: SignedDuration = SignedDuration::from_mins(10);

/// Answers that the same body would get again.
const HOPELESS: [u64; 3] = [400, 413, 415];

/// Shares of the time limit, after which nothing more of the kind is begun.
const LISTING_SHARE: f32 = 0.5;
const ASKING_SHARE: f32 = 0.85;

/// All the attempts at one event.
#[derive(Default)]
struct Attempts {
    count: usize,
    is_settled: bool,
    /// The id of the earliest.
    first: u64,
}

/// Says what it did, for the log, and gives the next `read_until`. A repeat that fails too is a
/// newer attempt, so the next check finds it.
pub(super) async fn failed(
    hooks: &Hooks<'_>,
    hook: &str,
    read_until: Option<Timestamp>,
) -> Result<(Vec<String>, Option<Timestamp>), ApiFault> {
    let Hooks { api, subscription, .. } = hooks;
    let mut done = Vec::new();
    let oldest = subscription.now - WINDOW;
    let since = read_until.map_or(oldest, |read| oldest.max(read - OVERLAP));
    let (rows, is_complete) = recent(hooks, hook, since).await?;
    if !is_complete {
        done.push(format!("Read only the newest {} of GitHub's deliveries", rows.len()));
    }
    if rows.first().is_some_and(|newest| newest["status_code"] == 401) {
        let url = api.url(&hooks.path(&[hook, "config"]), &[]);
        api.send(Method::PATCH, url, Body::Json(&config(subscription))).await?;
        done.push("Set the hook's secret again, because its signature was wrong".into());
    }
    let missed = missed(&rows);
    let (count, mut asked) = (missed.len(), 0);
    for id in &missed {
        if api.has_spent(ASKING_SHARE) {
            let message =
                format!("asked GitHub again for {asked} of {count} failed deliveries so far");
            return Err(transient(message).into());
        }
        let id = id.to_string();
        match api.post(&hooks.path(&[hook, "deliveries", &id, "attempts"]), Body::None).await {
            Ok(_) => asked += 1,
            Err(ApiFault::Refused { .. }) => {}
            Err(other) => return Err(other),
        }
    }
    if asked > 0 {
        done.push(format!("Asked GitHub again for failed deliveries: {asked}"));
    }
    if asked < count {
        done.push(format!("Failed deliveries that GitHub would not repeat: {}", count - asked));
    }
    Ok((done, if is_complete { Some(subscription.now) } else { read_until }))
}

/// The attempts since then, newest first, and whether that is all of them.
async fn recent(
    hooks: &Hooks<'_>,
    hook: &str,
    since: Timestamp,
) -> Result<(Vec<Value>, bool), ApiFault> {
    let is_old = |row: &Value| {
        let sent = text(&row["delivered_at"]).parse::<Timestamp>();
        sent.is_ok_and(|sent| sent < since)
    };
    let (mut rows, mut query) = (Vec::new(), FIRST_PAGE.to_owned());
    loop {
        let (page, next) = hooks.page(&[hook, "deliveries"], &query).await?;
        let reaches_old = page.iter().any(is_old);
        rows.extend(page.into_iter().filter(|row| !is_old(row)));
        match next.filter(|_| !reaches_old) {
            None => return Ok((rows, true)),
            Some(_) if hooks.api.has_spent(LISTING_SHARE) => return Ok((rows, false)),
            Some(next) => query = next,
        }
    }
}

/// The events that never arrived, oldest first. Those tried most often go last, so that they
/// cannot use up every check's time.
fn missed(rows: &[Value]) -> Vec<u64> {
    let mut events = HashMap::<&str, Attempts>::new();
    for row in rows.iter().filter(|row| row["event"] != "ping") {
        let Some(id) = row["id"].as_u64() else { continue };
        let status = row["status_code"].as_u64().unwrap_or_default();
        let attempts = events.entry(text(&row["guid"])).or_default();
        attempts.count += 1;
        attempts.is_settled |= (200..300).contains(&status) || HOPELESS.contains(&status);
        attempts.first = id;
    }
    let mut missed: Vec<_> = events.into_values().filter(|event| !event.is_settled).collect();
    missed.sort_by_key(|event| (event.count, event.first));
    missed.into_iter().map(|event| event.first).collect()
}
