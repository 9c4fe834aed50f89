//! Finds the channel that a filter names, since events give only its id.

use serde_json::Value;

use super::is_id;
use crate::common::app::api::{Api, ApiFault, Body};
use crate::common::app::json::{filled, list, text};

pub(super) struct Channel {
    /// Absent while the bot cannot see it.
    pub id: Option<String>,
    pub warnings: Vec<String>,
}

/// `known` is the id that it had before, which outlasts a change of name.
pub(super) async fn resolve(
    api: &Api,
    given: &str,
    known: Option<&str>,
) -> Result<Channel, ApiFault> {
    let name = given.trim().trim_start_matches('#');
    // A direct message needs no invitation, and looking it up would need a scope of its own.
    if is_id(given, "D") {
        return Ok(Channel { id: Some(name.to_owned()), warnings: Vec::new() });
    }
    let given_id = Some(name).filter(|_| is_id(given, "CG"));
    let known = given_id.or(known);
    let mut channel = if let Some(id) = known { by_id(api, id).await? } else { None };
    if given_id.is_none() && channel.as_ref().is_none_or(|channel| channel["is_archived"] == true) {
        channel = by_name(api, &name.to_lowercase()).await?.or(channel);
    }
    let invitation = |name: &str| format!("Invite the bot to #{name}");
    let Some(channel) = channel else {
        let unseen = format!("Slack shows the bot no #{name}: it is private, or does not exist");
        let warnings = vec![invitation(name), unseen];
        return Ok(Channel { id: known.map(str::to_owned), warnings });
    };
    let name = filled(&channel["name"]).unwrap_or(name);
    let warning = if channel["is_archived"] == true {
        Some(format!("#{name} is archived"))
    } else {
        // A group message has no `is_member`.
        (channel["is_member"] == false).then(|| invitation(name))
    };
    Ok(Channel { id: Some(text(&channel["id"]).into()), warnings: warning.into_iter().collect() })
}

async fn by_id(api: &Api, id: &str) -> Result<Option<Value>, ApiFault> {
    match api.post(&["conversations.info"], Body::Form(&[("channel", id)])).await {
        Ok(answer) => Ok(Some(answer["channel"].clone())),
        Err(ApiFault::Refused { message, .. }) if message.ends_with("channel_not_found") => {
            Ok(None)
        }
        Err(other) => Err(other),
    }
}

/// Private channels need a scope of their own, so they are asked for only if need be.
async fn by_name(api: &Api, name: &str) -> Result<Option<Value>, ApiFault> {
    for kind in ["public_channel", "private_channel"] {
        let mut cursor = String::new();
        loop {
            let form = [
                ("types", kind),
                ("exclude_archived", "true"),
                ("limit", "999"),
                ("cursor", &cursor),
            ];
            let page = api.post(&["conversations.list"], Body::Form(&form)).await?;
            if let Some(found) = list(&page["channels"]).iter().find(|each| each["name"] == name) {
                return Ok(Some(found.clone()));
            }
            match filled(&page["response_metadata"]["next_cursor"]) {
                Some(next) => cursor = next.into(),
                None => break,
            }
        }
    }
    Ok(None)
}
