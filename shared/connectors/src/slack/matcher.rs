//! Which of Slack's deliveries a subscription wants. The event is what its envelope holds under `event`.
//!
//! Invariant: nothing that the bot itself did is selected, so a workflow cannot start itself.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tripline_workflow::catalogue::Wanted;

/// The other subtypes are edits, removals and notices such as "has joined the channel".
const POSTS: [&str; 4] = ["bot_message", "file_share", "me_message", "thread_broadcast"];

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    event: &'a RawValue,
    #[serde(default)]
    team_id: Value,
    #[serde(default)]
    authorizations: Value,
}

pub(super) fn select<'a>(wanted: &Wanted, _types: &[String], body: &'a str) -> Option<&'a str> {
    let envelope: Envelope = serde_json::from_str(body).ok()?;
    let event: Value = serde_json::from_str(envelope.event.get()).ok()?;
    let (kind, channel) = match wanted.event {
        "message" => ("message", &event["channel"]),
        "mention" => ("app_mention", &event["channel"]),
        "reaction" => ("reaction_added", &event["item"]["channel"]),
        _ => return None,
    };
    let remote = wanted.remote;
    let holds = |name: &str, value: &str| match name {
        "channel" => channel == value || is_same(channel, &remote["channel"]),
        "user" => event["user"] == value,
        "reaction" => is_reaction(&event, value.trim_matches(':')),
        _ => false,
    };
    let is_wanted = event["type"] == kind
        && event["subtype"].as_str().is_none_or(|subtype| POSTS.contains(&subtype))
        && is_of_team(&envelope, &remote["team_id"])
        && !is_same(&event["user"], &remote["user_id"])
        && !is_same(&event["bot_id"], &remote["bot_id"])
        && wanted.all(holds);
    is_wanted.then_some(envelope.event.get())
}

/// Slack announces a mention again, as a new event, each time that its message is edited.
pub(super) fn event_id(kind: &str, event_json: &str) -> Option<String> {
    let event: Value = (kind == "mention").then(|| serde_json::from_str(event_json).ok())??;
    Some(format!("{}/{}", event["channel"].as_str()?, event["ts"].as_str()?))
}

/// One Slack app has one URL, however many workspaces have installed it.
fn is_of_team(envelope: &Envelope, team: &Value) -> bool {
    let mut installations = envelope.authorizations.as_array().into_iter().flatten();
    is_same(&envelope.team_id, team)
        || installations
            .any(|by| is_same(&by["team_id"], team) || is_same(&by["enterprise_id"], team))
}

/// A name with no skin tone stands for all of them.
fn is_reaction(event: &Value, name: &str) -> bool {
    let found = event["reaction"].as_str().unwrap_or_default();
    found == name || found.split_once("::").is_some_and(|(plain, _)| plain == name)
}

fn is_same(id: &Value, other: &Value) -> bool {
    id.is_string() && id == other
}
