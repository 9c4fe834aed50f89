//! Finds the mail that may be new: in the mailbox's history, else by its time of arrival.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tripline_ports::Ask;

use crate::common::app::api::{Api, ApiFault, found};
use crate::common::app::json::{filled, list, text};

/// Their ids must fit in a listing's `next`.
const LEADS_AT_ONCE: usize = 100;

const HISTORY_TYPES: [&str; 3] = ["messageAdded", "labelAdded", "labelRemoved"];

/// The id of a mail that may be new.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub(super) struct Lead(pub String, pub Proof);

/// What remains to be shown of a lead, by the mail itself.
#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
pub(super) enum Proof {
    /// It had the label when it was found, and counts even if it has been filed away since.
    Whole,
    NeedsLabel,
    /// In Unix seconds. Old mail that is put back where it was has not been received again.
    #[serde(rename = "Since")]
    NeedsArrivalSince(i64),
}

#[derive(Deserialize, Serialize)]
pub(super) struct Changes {
    /// The id of the filter's label.
    pub label: Option<String>,
    pub is_done: bool,
    /// Where the history is read from. Without one, mail is listed by its time.
    start: Option<String>,
    page_token: Option<String>,
    /// How many of that page's changes are dealt with. One record can hold thousands.
    skip: usize,
}

impl Changes {
    pub fn new(start: Option<String>, label: Option<String>) -> Self {
        Self { label, is_done: false, start, page_token: None, skip: 0 }
    }

    /// Some more leads, newest first. At the end of the history, `history_id` becomes that end.
    pub async fn next(
        &mut self,
        api: &Api,
        ask: &Ask,
        history_id: &mut String,
    ) -> Result<Vec<Lead>, ApiFault> {
        let Some(start) = &self.start else { return self.list(api, ask.since).await };
        let mut query = vec![("startHistoryId", start.as_str()), ("maxResults", "500")];
        query.extend(HISTORY_TYPES.map(|kind| ("historyTypes", kind)));
        query.extend(self.page_token.as_deref().map(|token| ("pageToken", token)));
        // Gmail keeps about a week of history, and answers 404 for what is older.
        let Some(page) = found(api.get(&["history"], &query).await)? else {
            *self = Self::new(None, self.label.take());
            return self.list(api, ask.since).await;
        };
        let end = filled(&page["historyId"]).ok_or_else(|| api.unexpected("history id"))?;
        let since = ask.since.unwrap_or(Timestamp::UNIX_EPOCH);
        let mut leads = Vec::new();
        for (index, (kind, change)) in changes_in(&page).enumerate().skip(self.skip) {
            if leads.len() == LEADS_AT_ONCE {
                self.skip = index;
                leads.reverse();
                return Ok(leads);
            }
            let id = text(&change["message"]["id"]);
            let lead =
                proof(kind, change, self.label.as_deref(), since).map(|it| Lead(id.into(), it));
            leads.extend(lead.filter(|lead| !leads.contains(lead)));
        }
        self.turn(&page);
        if self.is_done {
            *history_id = end.into();
        }
        leads.reverse();
        Ok(leads)
    }

    async fn list(&mut self, api: &Api, since: Option<Timestamp>) -> Result<Vec<Lead>, ApiFault> {
        let (search, size) = (since.map(after), Some(LEADS_AT_ONCE.to_string()));
        let query = [
            ("maxResults", &size),
            ("q", &search),
            ("labelIds", &self.label),
            ("pageToken", &self.page_token),
        ];
        let query = query.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?)));
        let page = api.get(&["messages"], &query.collect::<Vec<_>>()).await?;
        self.turn(&page);
        let lead = |mail: &Value| Lead(text(&mail["id"]).into(), Proof::Whole);
        Ok(list(&page["messages"]).iter().map(lead).collect())
    }

    fn turn(&mut self, page: &Value) {
        self.page_token = filled(&page["nextPageToken"]).map(str::to_owned);
        (self.is_done, self.skip) = (self.page_token.is_none(), 0);
    }
}

/// Seconds, since a date would mean midnight in California. One less, so that `since` is included.
pub(super) fn after(since: Timestamp) -> String {
    format!("after:{}", (since.as_second() - 1).max(0))
}

/// Of a mail, or of a change to its labels.
pub(super) fn has_label(holder: &Value, label: &str) -> bool {
    list(&holder["labelIds"]).iter().any(|each| each == label)
}

pub(super) fn is_received(mail: &Value) -> bool {
    let has = |label| has_label(mail, label);
    !["DRAFT", "SPAM", "TRASH", "CHAT"].into_iter().any(has) && (has("INBOX") || !has("SENT"))
}

fn changes_in(page: &Value) -> impl Iterator<Item = (&'static str, &Value)> + Send {
    list(&page["history"]).iter().flat_map(|record| {
        let of_kind = |kind| list(&record[kind]).iter().map(move |change| (kind, change));
        ["messagesAdded", "labelsAdded", "labelsRemoved"].into_iter().flat_map(of_kind)
    })
}

/// `None` for a change that makes no mail new, such as reading it.
fn proof(kind: &str, change: &Value, label: Option<&str>, since: Timestamp) -> Option<Proof> {
    let (mail, names) = (&change["message"], |label| has_label(change, label));
    match kind {
        // Google does not promise a mail's labels in its history.
        "messagesAdded" if mail["labelIds"].is_null() => Some(Proof::NeedsLabel),
        "messagesAdded" => {
            let is_labelled = label.is_none_or(|label| has_label(mail, label));
            (is_received(mail) && is_labelled).then_some(Proof::Whole)
        }
        "labelsAdded" if label.is_some_and(names) => Some(Proof::NeedsLabel),
        "labelsRemoved" if names("SPAM") => Some(Proof::NeedsLabel),
        // Mail to oneself may be sent first, and reach the inbox a moment later.
        "labelsAdded" if names("INBOX") => Some(Proof::NeedsArrivalSince(since.as_second())),
        "labelsRemoved" if names("TRASH") => Some(Proof::NeedsArrivalSince(since.as_second())),
        _ => None,
    }
}
