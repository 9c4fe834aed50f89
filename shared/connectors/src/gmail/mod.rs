//! Gmail: finds the mail that has arrived, and reads those that match.
//!
//! Invariant: a mail that Gmail will not give holds up no other, and is asked for at each check.

mod changes;
mod mail;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tripline_ports::{
    Ask, Connection, Connectors, Contents, Failure, Listing, MAX_PAGE_BYTES, Polled, Subscribed,
    Subscription,
};

use self::changes::{Changes, Lead, after};
use self::mail::{Wanted, fetch};
use crate::common::Network;
use crate::common::app::adapter::Adapter;
use crate::common::app::api::{Api, ApiFault, Dialect, found};
use crate::common::app::filter::Filter;
use crate::common::app::google::{self, ASK_AGAIN, OFFLINE, complaint};
use crate::common::app::json::{filled, text};
use crate::common::app::service::{Readable, Service, Sites};
use crate::mail::{size, with_withheld};

describe!();

pub(crate) fn connect(network: &Network) -> Connectors {
    Adapter::<Gmail>::connect(&network.client, |ports, app| ports.sources.push(app))
}

/// No further mail is begun once this share of the time limit has gone.
const READING_SHARE: f32 = 0.5;

/// With more mail withheld than this the mailbox is at fault, and the check fails.
const MAX_WITHHELD: usize = 100;

pub(crate) struct Gmail;

#[async_trait]
impl Service for Gmail {
    const DESCRIPTION: &'static crate::Described = &DESCRIPTION;
    const DIALECT: &'static Dialect = &Dialect { headers: &[], complaint };
    const CONSENT: &'static [(&'static str, &'static str)] =
        &[("scope", "https://www.googleapis.com/auth/gmail.readonly"), OFFLINE, ASK_AGAIN];

    fn sites(connection: &Connection) -> Result<Sites, String> {
        let sites = google::sites(connection, "https://gmail.googleapis.com");
        Ok(Sites { api: format!("{}/gmail/v1/users/me", sites.api), ..sites })
    }

    async fn identify(api: &Api, _connection: &Connection) -> Result<String, ApiFault> {
        let profile = api.get(&["profile"], &[]).await?;
        let address = filled(&profile["emailAddress"]).ok_or_else(|| api.unexpected("address"))?;
        Ok(format!("the Gmail mailbox {address}"))
    }

    async fn subscribe(api: &Api, subscription: &Subscription) -> Result<Subscribed, ApiFault> {
        Wanted::read(&subscription.filter)?.label_id(api).await?;
        // With a search, since a token for metadata alone may list mail but not search or read it.
        let query = [("maxResults", "1"), ("q", &after(subscription.now))];
        api.get(&["messages"], &query).await?;
        Ok(Subscribed::default())
    }
}

/// What one check leaves for the next.
#[derive(Deserialize, Serialize)]
struct Memo {
    /// A history id means nothing once the connection is authorised for another mailbox.
    mailbox: String,
    history_id: String,
    /// The mail that Gmail would not give.
    withheld: Vec<Lead>,
}

/// How far a check has come.
#[derive(Deserialize, Serialize)]
struct Progress {
    changes: Changes,
    /// Found but not yet read, the next one last.
    leads: Vec<Lead>,
    /// For the next check.
    memo: Memo,
    problem: Option<String>,
}

#[async_trait]
impl Readable for Gmail {
    async fn read(api: &Api, _: &str, filter: &Filter, ask: &Ask) -> Result<Listing, ApiFault> {
        let wanted = Wanted::read(filter)?;
        let mut progress = match ask.resume.as_ref().and_then(|it| Progress::deserialize(it).ok()) {
            Some(progress) => progress,
            None => Progress::begin(api, ask, &wanted).await?,
        };
        if progress.leads.is_empty() {
            progress.leads = progress.changes.next(api, ask, &mut progress.memo.history_id).await?;
        }
        let items = progress.read(api, ask, &wanted).await?;
        if !progress.leads.is_empty() || !progress.changes.is_done {
            let (contents, next) = (Contents::Items(items), Some(json!(progress)));
            return Ok(Listing { contents, next, memo: None });
        }
        let Progress { memo, problem, .. } = progress;
        let contents = with_withheld(items, problem, memo.withheld.len());
        Ok(Listing { contents, next: None, memo: Some(json!(memo)) })
    }
}

impl Progress {
    async fn begin(api: &Api, ask: &Ask, wanted: &Wanted) -> Result<Self, ApiFault> {
        let label = wanted.label_id(api).await?;
        // Before any listing, so that what arrives during one is in the next check's history.
        let profile = api.get(&["profile"], &[]).await?;
        let history_id =
            filled(&profile["historyId"]).ok_or_else(|| api.unexpected("history id"))?;
        let mailbox = text(&profile["emailAddress"]);
        let earlier = ask.memo.as_ref().and_then(|memo| Memo::deserialize(memo).ok());
        let (start, withheld) = match earlier.filter(|earlier| earlier.mailbox == mailbox) {
            Some(Memo { withheld, .. }) if ask.is_baseline => (None, withheld),
            Some(Memo { history_id, withheld, .. }) => (Some(history_id), withheld),
            None => (None, Vec::new()),
        };
        // A baseline would note the withheld mail as existing, so it only hands it on.
        let (leads, withheld) =
            if ask.is_baseline { (vec![], withheld) } else { (withheld, vec![]) };
        let memo = Memo { mailbox: mailbox.into(), history_id: history_id.into(), withheld };
        Ok(Self { changes: Changes::new(start, label), leads, memo, problem: None })
    }

    /// Reads leads while the page has room and time.
    async fn read(
        &mut self,
        api: &Api,
        ask: &Ask,
        wanted: &Wanted,
    ) -> Result<Vec<Polled>, ApiFault> {
        let (mut items, mut bytes, mut has_read) = (Vec::new(), 0, false);
        let listed = self.leads.len();
        while let Some(lead) = self.leads.last().cloned() {
            if self.leads.len() < listed && api.has_spent(READING_SHARE) {
                break;
            }
            // A mail that is deleted after the listing is a 404.
            match found(fetch(api, &lead, wanted, self.changes.label.as_deref()).await) {
                Ok(mail) => {
                    let mail = mail.flatten();
                    bytes += mail.as_ref().map_or(0, size);
                    if bytes > MAX_PAGE_BYTES && !items.is_empty() {
                        break;
                    }
                    items.extend(mail);
                    has_read = true;
                }
                // What was read is kept, and the next page tries this one with all of its time.
                Err(_) if has_read => break,
                Err(fault) => self.withhold(lead, fault.into(), ask)?,
            }
            self.leads.pop();
        }
        Ok(items)
    }

    fn withhold(&mut self, lead: Lead, failure: Failure, ask: &Ask) -> Result<(), Failure> {
        let withheld = &mut self.memo.withheld;
        if failure.signed_out || failure.retry_after.is_some() || withheld.len() >= MAX_WITHHELD {
            return Err(failure);
        }
        // What a baseline cannot read was there before, and must not fire when it can be read.
        if !ask.is_baseline && !withheld.contains(&lead) {
            let problem = format!("the mail {} cannot be read: {}", lead.0, failure.message);
            self.problem.get_or_insert(problem);
            withheld.push(lead);
        }
        Ok(())
    }
}
