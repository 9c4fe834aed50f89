//! Zendesk: one webhook for each subscription, signed with a secret that Zendesk chooses.
//!
//! Invariant: a webhook is ours only if it has the subscription's URL, and no other is touched.

mod catch_up;
mod matcher;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};
use tripline_ports::{Connection, Connectors, Failure, Health, Subscribed, Subscription};

use self::catch_up::Cursor;
use crate::common::Network;
use crate::common::app::adapter::Adapter;
use crate::common::app::api::{Answer, Api, ApiFault, Body, Complaint, Dialect, found};
use crate::common::fields::stored;

use crate::common::app::json::{filled, joined, list, text};
use crate::common::app::service::{Service, Sites, base_url};

describe!(select: Some(matcher::select));

pub(crate) fn connect(network: &Network) -> Connectors {
    Adapter::<Zendesk>::connect(&network.client, |_, _| ())
}

pub(crate) struct Zendesk;

#[async_trait]
impl Service for Zendesk {
    const DESCRIPTION: &'static crate::Described = &DESCRIPTION;
    const DIALECT: &'static Dialect = &Dialect { headers: &[], complaint };
    const CREATES: bool = true;
    const CONSENT: &'static [(&'static str, &'static str)] = &[("scope", "read write")];
    const TOKEN_TAKES_JSON: bool = true;

    fn sites(connection: &Connection) -> Result<Sites, String> {
        if stored(connection, "email").and(stored(connection, "client_id")).is_some() {
            return Err("give `email` with an API token, or `client_id` for OAuth, not both".into());
        }
        match (stored(connection, "grant"), stored(connection, "client_id")) {
            (None, _) | (Some("client_credentials"), Some(_)) => {}
            _ => return Err("`grant` can only be `client_credentials`, with a `client_id`".into()),
        }
        let is_label = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let site = match (base_url(connection), stored(connection, "subdomain")) {
            (Some(base), _) => base.strip_suffix("/api/v2").unwrap_or(base).to_owned(),
            (None, Some(name)) if is_label(name) => {
                format!("https://{}.zendesk.com", name.to_lowercase())
            }
            _ => return Err("`subdomain` must be given, as `acme` for acme.zendesk.com".into()),
        };
        Ok(Sites {
            api: format!("{site}/api/v2"),
            consent: format!("{site}/oauth/authorizations/new"),
            token: format!("{site}/oauth/tokens"),
        })
    }

    fn sign_in(api: &mut Api, connection: &Connection, token: &str) -> Result<(), Failure> {
        let Some(email) = stored(connection, "email") else { return api.sign_in("Bearer", token) };
        api.sign_in("Basic", &BASE64_STANDARD.encode(format!("{email}/token:{token}")))
    }

    fn acts_for_itself(connection: &Connection) -> bool {
        stored(connection, "grant").and(stored(connection, "client_secret")).is_some()
    }

    async fn identify(api: &Api, _connection: &Connection) -> Result<String, ApiFault> {
        let answer = api.get(&["users", "me"], &[]).await?;
        let user = &answer["user"];
        // For credentials that it does not know, Zendesk describes an anonymous user.
        if user["id"].is_null() {
            return Err(Failure::signed_out("Zendesk does not know these credentials").into());
        }
        Ok(format!("Zendesk, as {} ({})", text(&user["name"]), text(&user["role"])))
    }

    async fn subscribe(api: &Api, subscription: &Subscription) -> Result<Subscribed, ApiFault> {
        let wanted = json!({"webhook": {
            "name": format!("tripline {}", subscription.id),
            "status": "active",
            "endpoint": subscription.url,
            "http_method": "POST",
            "request_format": "json",
            "subscriptions": matcher::event_types(&subscription.event),
        }});
        if let Some(id) = find(api, subscription).await? {
            api.send(Method::PUT, api.url(&["webhooks", &id], &[]), Body::Json(&wanted)).await?;
            return subscribed(api, &id, Cursor::of(subscription, &id)).await;
        }
        let made = api.post(&["webhooks"], Body::Json(&wanted)).await?;
        let id = filled(&made["webhook"]["id"]).ok_or_else(|| api.unexpected("webhook"))?;
        subscribed(api, id, Cursor::default()).await
    }

    async fn unsubscribe(api: &Api, subscription: &Subscription) -> Result<(), ApiFault> {
        match found(fetch(api, subscription).await)?.flatten() {
            Some((id, webhook)) if subscription.owns(text(&webhook["endpoint"])) => {
                api.delete(&["webhooks", &id]).await
            }
            _ => Ok(()),
        }
    }

    async fn check(api: &Api, subscription: &Subscription) -> Result<Health, ApiFault> {
        let lapsed = |what| Ok(Health::Lapsed(format!("Zendesk's webhook {what}")));
        let Some((id, webhook)) = fetch(api, subscription).await? else {
            return lapsed("was deleted");
        };
        let url = filled(&webhook["endpoint"]).ok_or_else(|| api.unexpected("webhook"))?;
        if url != subscription.url {
            return Ok(Health::Elsewhere(url.into()));
        }
        if filled(&webhook["status"]).ok_or_else(|| api.unexpected("webhook"))? != "active" {
            return lapsed("was deactivated");
        }
        let types = matcher::event_types(&subscription.event);
        if !list(&webhook["subscriptions"]).iter().any(|sent| types.contains(&text(sent))) {
            return lapsed("no longer sends this event");
        }
        // The secret comes first, as catching up takes what is left of the time.
        let mut cursor = Cursor::of(subscription, &id);
        let mut subscribed = subscribed(api, &id, cursor.clone()).await?;
        // A log that cannot be read must not keep a new secret from being used.
        let read = cursor.advance(api, &id, subscription.now).await.map_err(Failure::from);
        let (catch_up, done) = read.unwrap_or_else(|failure| {
            subscribed.warnings.push(format!("Failed deliveries cannot be fetched: {failure}"));
            Default::default()
        });
        subscribed.remote["log"] = json!(cursor);
        Ok(Health::Working { subscribed, done, catch_up })
    }
}

/// The webhook, with its id. Absent only if Zendesk shows that it is gone.
async fn fetch(
    api: &Api,
    subscription: &Subscription,
) -> Result<Option<(String, Value)>, ApiFault> {
    let id = match subscription.remote.as_ref().and_then(|remote| filled(&remote["webhook"])) {
        Some(id) => Some(id.into()),
        None => find(api, subscription).await?,
    };
    let Some(id) = id else { return Ok(None) };
    let answer = found(api.get(&["webhooks", &id], &[]).await)?;
    if answer.is_none() {
        // Something in front of Zendesk may have said 404, and then it does so for the list too.
        api.get(&["webhooks"], &[("page[size]", "1")]).await?;
    }
    Ok(answer.map(|answer| (id, answer["webhook"].clone())))
}

/// Not by name, which a copy of this server gives its own webhook too.
async fn find(api: &Api, subscription: &Subscription) -> Result<Option<String>, ApiFault> {
    let mut cursor = None::<String>;
    loop {
        let mut query = vec![("page[size]", "100")];
        query.extend(cursor.as_deref().map(|cursor| ("page[after]", cursor)));
        let page = api.get(&["webhooks"], &query).await?;
        let is_ours = |webhook: &&Value| subscription.owns(text(&webhook["endpoint"]));
        if let Some(webhook) = list(&page["webhooks"]).iter().find(is_ours) {
            return Ok(filled(&webhook["id"]).map(str::to_owned));
        }
        cursor = next_page(&page);
        if cursor.is_none() {
            return Ok(None);
        }
    }
}

/// The value of `page[after]` for the page that follows.
fn next_page(page: &Value) -> Option<String> {
    let meta = &page["meta"];
    filled(&meta["after_cursor"]).filter(|_| meta["has_more"] == true).map(str::to_owned)
}

/// The secret is read each time, because an admin can reset it.
async fn subscribed(api: &Api, id: &str, cursor: Cursor) -> Result<Subscribed, ApiFault> {
    let answer = api.get(&["webhooks", id, "signing_secret"], &[]).await?;
    let secret = filled(&answer["signing_secret"]["secret"]);
    let secret = secret.ok_or_else(|| api.unexpected("signing secret"))?;
    let remote = json!({"webhook": id, "log": cursor});
    Ok(Subscribed { remote, secret: Some(secret.into()), warnings: vec![] })
}

/// Zendesk's services spell an error in several ways.
fn complaint(answer: &Answer, _now: Timestamp) -> Option<Complaint> {
    let (kind, json) = (answer.kind()?, &answer.json);
    let error = &json["error"];
    let single = [error, &error["title"], &error["message"], &json["description"]];
    let listed = list(&json["errors"]).iter().flat_map(|error| [&error["title"], &error["detail"]]);
    Some(Complaint { message: joined(single.into_iter().chain(listed)), kind })
}
