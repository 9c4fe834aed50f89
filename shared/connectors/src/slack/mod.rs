//! Slack: its Events API has one URL, which a person pastes, so subscribing creates nothing.

mod channel;
mod matcher;
pub(crate) mod post;

use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::{Value, json};
use tripline_ports::{Connection, Connectors, Subscribed, Subscription, permanent};

use crate::common::Network;
use crate::common::app::adapter::Adapter;
use crate::common::app::api::{Answer, Api, ApiFault, Body, Complaint, Dialect, Kind};
use crate::common::app::filter;
use crate::common::app::json::{filled, text};
use crate::common::app::service::{Service, Sites, base_url};
use crate::common::fields::required;

describe!(select: Some(matcher::select), event_id: Some(matcher::event_id));

pub(crate) fn connect(network: &Network) -> Connectors {
    Adapter::<Slack>::connect(&network.client, |ports, app| ports.actions.push(app))
}

const SCOPES: &str = "app_mentions:read,channels:history,channels:read,chat:write,\
    groups:history,groups:read,im:history,mpim:history,mpim:read,reactions:read";

const SIGNED_OUT: [&str; 5] =
    ["account_inactive", "invalid_auth", "not_authed", "token_expired", "token_revoked"];

pub(crate) const TRANSIENT: [&str; 5] =
    ["fatal_error", "internal_error", "org_login_required", "request_timeout", "team_added_to_org"];

/// Unlike after those, no part of the call has been done.
pub(crate) const UNAVAILABLE: [&str; 3] = ["rate_limited", "ratelimited", "service_unavailable"];

pub(crate) struct Slack;

#[async_trait]
impl Service for Slack {
    const DESCRIPTION: &'static crate::Described = &DESCRIPTION;
    const DIALECT: &'static Dialect = &Dialect { headers: &[], complaint };
    const CONSENT: &'static [(&'static str, &'static str)] = &[("scope", SCOPES)];
    /// Slack refuses it unless the app is made a public client, which cannot be undone.
    const HAS_PKCE: bool = false;

    fn sites(connection: &Connection) -> Result<Sites, String> {
        let base = base_url(connection).unwrap_or("https://slack.com");
        let site = base.strip_suffix("/api").unwrap_or(base);
        Ok(Sites {
            api: format!("{site}/api"),
            consent: format!("{site}/oauth/v2/authorize"),
            token: format!("{site}/api/oauth.v2.access"),
        })
    }

    async fn identify(api: &Api, _connection: &Connection) -> Result<String, ApiFault> {
        let bot = bot(api).await?;
        Ok(format!("the Slack workspace {}, as {}", text(&bot["team"]), text(&bot["user"])))
    }

    async fn subscribe(api: &Api, subscription: &Subscription) -> Result<Subscribed, ApiFault> {
        let Subscription { connection, filter, .. } = subscription;

        if let Some(connection) = connection {
            required(connection, "signing_secret")?;
        }
        if let Some(user) = filter::optional(filter, "user")?.filter(|user| !is_id(user, "UW")) {
            let message = format!("the user {user:?} must be a member id, such as U0123ABCD");
            return Err(permanent(message).into());
        }
        let bot = bot(api).await?;
        let ids = ["team_id", "user_id", "bot_id"].map(|name| (name, bot[name].clone()));
        let mut subscribed = Subscribed { remote: Value::from_iter(ids), ..Subscribed::default() };
        if let Some(given) = filter::optional(filter, "channel")? {
            let known = subscription.remote.as_ref().and_then(|remote| filled(&remote["channel"]));
            let channel = channel::resolve(api, &given, known).await?;
            subscribed.remote["channel"] = json!(channel.id);
            subscribed.warnings = channel.warnings;
        }
        Ok(subscribed)
    }
}

async fn bot(api: &Api) -> Result<Value, ApiFault> {
    let bot = api.post(&["auth.test"], Body::Form(&[])).await?;
    if bot["user_id"].is_string() { Ok(bot) } else { Err(api.unexpected("user")) }
}

/// Names are in lower case, so one cannot be taken for an id.
fn is_id(text: &str, initials: &str) -> bool {
    text.len() >= 9
        && text.starts_with(|initial| initials.contains(initial))
        && text.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit())
}

/// Slack reports nearly every failure inside a 200.
fn complaint(answer: &Answer, _now: Timestamp) -> Option<Complaint> {
    let error = text(&answer.json["error"]);
    let kind = match answer.kind() {
        Some(kind) => kind,
        None if answer.json["ok"] == true => return None,
        None if SIGNED_OUT.contains(&error) => Kind::SignedOut,
        None if UNAVAILABLE.contains(&error) => Kind::Unavailable(None),
        None if TRANSIENT.contains(&error) || error.is_empty() => Kind::Transient,
        None => Kind::Refused,
    };
    let message = match (error, filled(&answer.json["needed"])) {
        (_, Some(scope)) => format!("{error}; add the scope {scope} and install the app again"),
        ("not_in_channel", _) => format!("{error}; invite the bot to the channel"),
        _ => error.into(),
    };
    Some(Complaint { message, kind })
}
