//! Salesforce: finds new and changed records with SOQL.

mod records;

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tripline_ports::{
    Ask, Connection, Connectors, Contents, Failure, Listing, Subscribed, Subscription,
};

use self::records::Wanted;
use crate::common::Network;
use crate::common::app::adapter::Adapter;
use crate::common::app::api::{Answer, Api, ApiFault, Complaint, Dialect, Kind};
use crate::common::app::filter::Filter;
use crate::common::app::json::{filled, joined, text};
use crate::common::app::service::{Readable, Service, Sites, base_url};
use crate::common::fields::stored;

describe!();

pub(crate) fn connect(network: &Network) -> Connectors {
    Adapter::<Salesforce>::connect(&network.client, |ports, app| ports.sources.push(app))
}

const QUERY: [&str; 4] = ["services", "data", "v63.0", "query"];

/// These only sign in, and then name the org's own address.
const LOGINS: [&str; 2] = ["https://login.salesforce.com", "https://test.salesforce.com"];

/// Below every id.
const NO_ID: &str = "000000000000000";

/// The limit is on the calls of the last 24 hours, so it eases slowly, and names no time.
const LIMIT_WAIT: Duration = Duration::from_secs(15 * 60);

pub(crate) struct Salesforce;

#[async_trait]
impl Service for Salesforce {
    const DESCRIPTION: &'static crate::Described = &DESCRIPTION;
    const DIALECT: &'static Dialect = &Dialect { headers: &[], complaint };
    const CONSENT: &'static [(&'static str, &'static str)] = &[("scope", "api refresh_token")];
    const TOKEN_SETTINGS: &'static [&'static str] = &["instance_url"];

    fn sites(connection: &Connection) -> Result<Sites, String> {
        let site = base_url(connection).unwrap_or(LOGINS[0]);
        if LOGINS.contains(&site) && stored(connection, "client_id").is_none() {
            let example = "https://acme.my.salesforce.com";
            return Err(format!("give `client_id` for OAuth, or a `base_url` such as {example}"));
        }
        Ok(Sites {
            api: site.into(),
            consent: format!("{site}/services/oauth2/authorize"),
            token: format!("{site}/services/oauth2/token"),
        })
    }

    fn api_root(connection: &Connection, sites: Sites) -> Result<String, Failure> {
        if !LOGINS.contains(&sites.api.as_str()) {
            return Ok(sites.api);
        }
        let instance = stored(connection, "instance_url").filter(|url| url.starts_with("https://"));
        let unknown = || Failure::signed_out("the connection knows no org yet; authorise it");
        instance.map(str::to_owned).ok_or_else(unknown)
    }

    async fn identify(api: &Api, _connection: &Connection) -> Result<String, ApiFault> {
        let resources = api.get(&QUERY[..3], &[]).await?;
        filled(&resources["query"]).ok_or_else(|| api.unexpected("list of resources"))?;
        Ok(format!("Salesforce, at {}", api.url(&[], &[]).authority()))
    }

    async fn subscribe(api: &Api, subscription: &Subscription) -> Result<Subscribed, ApiFault> {
        let mut wanted = Wanted::read(&subscription.event, &subscription.filter)?;
        let soql = |wanted: &Wanted| wanted.soql(Some(subscription.now), None) + " LIMIT 1";
        query(api, &mut wanted, soql).await?;
        Ok(Subscribed::default())
    }
}

/// What one check leaves for the next.
#[derive(Deserialize, Serialize)]
struct Memo {
    object: String,
    /// The system fields that the object does not have.
    lacks: Vec<String>,
    /// When the first of these was written.
    began: Timestamp,
    /// The object's highest id a `lookback` or two ago, since an import's batches end in any order.
    old_id: Option<String>,
    /// The next `old_id`, and when it was the highest.
    top_id: Option<(String, Timestamp)>,
}

impl Memo {
    fn resumed(ask: &Ask, object: &str) -> Self {
        let earlier = ask.memo.as_ref().and_then(|memo| Self::deserialize(memo).ok());
        earlier.filter(|memo| memo.object == object && !ask.is_baseline).unwrap_or_else(|| Self {
            object: object.into(),
            lacks: Vec::new(),
            began: ask.now,
            old_id: None,
            top_id: None,
        })
    }

    /// Only later checks go by the ids that this notes.
    async fn note_top_id(&mut self, api: &Api, ask: &Ask) -> Result<(), ApiFault> {
        if self.top_id.as_ref().is_some_and(|(_, at)| Some(*at) > ask.since) {
            return Ok(());
        }
        let soql = format!("SELECT Id FROM {} ORDER BY Id DESC LIMIT 1", self.object);
        let page = match api.get(&QUERY, &[("q", &soql)]).await {
            // Some objects take no query without a filter. They go by `CreatedDate` alone.
            Err(ApiFault::Refused { .. }) => return Ok(()),
            other => other?,
        };
        let records = page["records"].as_array().ok_or_else(|| api.unexpected("records"))?;
        let top = records.first().map_or(Some(NO_ID), |record| filled(&record["Id"]));
        let top = top.filter(|id| id.chars().all(char::is_alphanumeric));
        let top = top.ok_or_else(|| api.unexpected("id"))?;
        let earlier = self.top_id.replace((top.into(), ask.now));
        self.old_id = Some(earlier.map_or(top.into(), |(id, _)| id));
        Ok(())
    }
}

#[async_trait]
impl Readable for Salesforce {
    async fn read(api: &Api, event: &str, filter: &Filter, ask: &Ask) -> Result<Listing, ApiFault> {
        let mut wanted = Wanted::read(event, filter)?;
        let turn = ask.resume.as_ref().and_then(|turn| Turn::deserialize(turn).ok());
        let (mut page, memo) = match resume(api, turn).await? {
            Some(resumed) => resumed,
            None => begin(api, ask, &mut wanted).await?,
        };
        wanted.lacks = memo.lacks.clone();
        // Only the locator is taken, so the token stays with the connection's address.
        let locator = filled(&page["nextRecordsUrl"]).and_then(|url| url.rsplit('/').next());
        let next = locator.map(|locator| json!((locator, &memo)));
        if next.is_none() && page["done"] != true {
            return Err(api.unexpected("end, and no next page"));
        }
        let Value::Array(records) = page["records"].take() else {
            return Err(api.unexpected("records"));
        };
        let items =
            records.into_iter().filter_map(|record| wanted.item(record, memo.began)).collect();
        Ok(Listing { contents: Contents::Items(items), next, memo: Some(json!(memo)) })
    }
}

/// A query's locator, and the memo of the check that made it.
type Turn = (String, Memo);

async fn begin(api: &Api, ask: &Ask, wanted: &mut Wanted) -> Result<(Value, Memo), ApiFault> {
    let mut memo = Memo::resumed(ask, &wanted.object);
    let old_id = memo.old_id.clone();
    wanted.lacks = memo.lacks.clone();
    if wanted.finds_imports() {
        memo.note_top_id(api, ask).await?;
    }
    let page = query(api, wanted, |wanted| wanted.soql(ask.since, old_id.as_deref())).await?;
    Ok((page, Memo { lacks: wanted.lacks.clone(), ..memo }))
}

/// Asks again without each system field that the object turns out not to have.
async fn query(
    api: &Api,
    wanted: &mut Wanted,
    soql: impl Fn(&Wanted) -> String,
) -> Result<Value, ApiFault> {
    loop {
        let soql = soql(wanted);
        match api.get(&QUERY, &[("q", &soql)]).await {
            Err(ApiFault::Refused { message, .. }) if wanted.learn(&message) => {}
            other => return other,
        }
    }
}

/// `None` starts the query again if its locator has expired. The engine drops the repeats.
async fn resume(api: &Api, turn: Option<Turn>) -> Result<Option<(Value, Memo)>, ApiFault> {
    let Some((locator, memo)) = turn else { return Ok(None) };
    match api.get(&[&QUERY[..], &[&locator]].concat(), &[]).await {
        Err(ApiFault::Refused { message, .. }) if message.contains("INVALID_QUERY_LOCATOR") => {
            Ok(None)
        }
        other => other.map(|page| Some((page, memo))),
    }
}

fn complaint(answer: &Answer, _now: Timestamp) -> Option<Complaint> {
    let (kind, error) = (answer.kind()?, &answer.json[0]);
    let kind = match text(&error["errorCode"]) {
        "REQUEST_LIMIT_EXCEEDED" => Kind::Unavailable(Some(LIMIT_WAIT)),
        "SERVER_UNAVAILABLE" => Kind::Unavailable(None),
        "QUERY_TIMEOUT" => Kind::Transient,
        _ => kind,
    };
    // The message may begin by quoting the query, and gives the cause on its last line.
    let cause = json!(text(&error["message"]).trim().lines().last());
    Some(Complaint { message: joined([&error["errorCode"], &cause]), kind })
}
