//! What Gmail and Google Sheets share: OAuth's addresses, and the form of errors.

use std::time::Duration;

use jiff::Timestamp;
use tripline_ports::Connection;

use crate::common::app::api::{Answer, Complaint, Kind};
use crate::common::app::json::{joined, text};
use crate::common::app::service::{Sites, base_url};

const ACCOUNTS: &str = "https://accounts.google.com";
pub(crate) const OAUTH: &str = "https://oauth2.googleapis.com";

/// Without both, Google gives a refresh token only at the first consent, or not at all.
pub(crate) const OFFLINE: (&str, &str) = ("access_type", "offline");
pub(crate) const ASK_AGAIN: (&str, &str) = ("prompt", "consent");

const QUOTAS: [&str; 3] = ["dailyLimitExceeded", "rateLimitExceeded", "userRateLimitExceeded"];

/// Google counts most quotas by the minute, and seldom says how long to wait.
const QUOTA_WAIT: Duration = Duration::from_secs(60);

pub(crate) fn sites(connection: &Connection, api: &str) -> Sites {
    let site = |default| base_url(connection).unwrap_or(default);
    Sites {
        api: site(api).into(),
        consent: format!("{}/o/oauth2/v2/auth", site(ACCOUNTS)),
        token: format!("{}/token", site(OAUTH)),
    }
}

pub(crate) fn complaint(answer: &Answer, _now: Timestamp) -> Option<Complaint> {
    let (kind, error) = (answer.kind()?, &answer.json["error"]);
    let reason = text(&error["errors"][0]["reason"]);
    let kind = if answer.status == 429 || QUOTAS.contains(&reason) {
        Kind::Unavailable(Some(QUOTA_WAIT))
    } else if reason == "failedPrecondition" {
        // Gmail says this now and then of a mailbox that is in order, so it must lapse nothing.
        Kind::Transient
    } else if error == "invalid_token" {
        Kind::SignedOut
    } else {
        kind
    };
    Some(Complaint { message: joined([error, &error["message"]]), kind })
}
