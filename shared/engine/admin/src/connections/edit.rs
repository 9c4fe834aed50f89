//! Decides which of a connection's credentials outlive an edit.
//!
//! Invariant: a credential stays until it is replaced or removed, or would be sent to another
//! address or for another user. Then it is listed as cleared, unless another sign-in took its place.
//! An edit that would keep one and stop using it is refused.

use serde_json::{Map, Value};
use tripline_ports::{Connection, ConnectionApp};
use tripline_runtime::connect::{ConnectionRecord, REFRESH_TOKEN, TOKEN};
use tripline_workflow::Catalogue;

/// A new value of any of these is a new sign-in.
const SIGN_IN: [&str; 8] = [
    TOKEN,
    "username",
    "password",
    "client_id",
    "client_secret",
    REFRESH_TOKEN,
    "scope",
    "audience",
];

/// Each credential that is good only for one user or client, and the field that names it.
const OWNERS: [(&str, &str); 4] = [
    ("password", "username"),
    ("client_secret", "client_id"),
    (REFRESH_TOKEN, "client_id"),
    (TOKEN, "client_id"),
];

pub(super) struct Edited {
    pub connection: Connection,
    /// The credentials that it had and still needs, but could not keep.
    pub cleared: Vec<String>,
}

fn field<'c>(connection: &'c Connection, name: &str) -> Option<&'c Value> {
    connection.credentials.get(name).or_else(|| connection.settings.get(name))
}

/// The connection that `fields` make of `old`. A credential that is given as null is removed.
pub(super) fn edit(
    app: &dyn ConnectionApp,
    catalogue: &Catalogue,
    mut fields: Map<String, Value>,
    old: Option<(&ConnectionRecord, &Connection)>,
) -> Result<Edited, String> {
    let mut given = app.accept(fields.clone())?;
    let Some((record, old)) = old.filter(|(_, old)| old.app == given.app) else {
        return Ok(Edited { connection: given, cleared: Vec::new() });
    };
    let has_moved = old.address != given.address;
    // A script that sets the connection again gives the tokens that renewals have since spent.
    for (name, fingerprint) in record.replaced.iter().filter(|_| !has_moved) {
        let is_spent = fields.get(name).is_some_and(|it| record.fingerprint(it) == *fingerprint);
        if is_spent && record.broken.is_none() && old.credentials.contains_key(name) {
            fields.shift_remove(name);
            given.credentials.shift_remove(name);
        }
    }
    let is_new = |name: &str| match field(&given, name) {
        Some(value) => field(old, name) != Some(value),
        None => fields.contains_key(name) && old.credentials.contains_key(name),
    };
    let is_new_sign_in = SIGN_IN.into_iter().any(is_new);
    let is_another = |owner: &str| is_new_sign_in && field(old, owner) != field(&given, owner);
    let has_new_owner =
        |name: &str| OWNERS.iter().any(|(it, owner)| *it == name && is_another(owner));
    let is_given_anew = |name: &str| given.credentials.contains_key(name) && is_new(name);
    let has_new_tokens = is_given_anew(TOKEN) || is_given_anew(REFRESH_TOKEN);
    let is_oauth = app.oauth(&given).is_some();
    let described =
        catalogue.connections().filter(|kind| kind.name == given.app).flat_map(|it| &it.fields);
    let lost: Vec<_> = described
        .filter(|it| field(old, &it.name).is_some() && field(&given, &it.name).is_none())
        .collect();

    let (mut kept, mut wanted) = (fields.clone(), fields.clone());
    let (mut own, mut cleared) = (Map::new(), Vec::new());
    let held = old.credentials.iter().map(|(name, value)| (name, Some(value)));
    for (name, value) in held.chain(record.cleared.iter().map(|name| (name, None))) {
        // An access token and its refresh token are replaced together.
        let is_replaced = has_new_tokens && (name == TOKEN || name == REFRESH_TOKEN);
        if is_replaced || wanted.contains_key(name) || given.credentials.contains_key(name) {
            continue;
        }
        // Only the app knows whether the credential belongs to the sign-in that was given.
        wanted.insert(name.clone(), "anything".into());
        let misfit = app.accept(wanted.clone()).err();
        let belongs = misfit.is_none();
        if !belongs {
            wanted.shift_remove(name);
        }
        // An access token that the connection got for itself, which nobody may give.
        let is_own = is_oauth && name == TOKEN;
        let has_lost = lost.iter().find(|field| field.qualifies == *name);
        match value.filter(|_| !has_moved && !has_new_owner(name)) {
            Some(_) if let Some(lost) = has_lost => {
                return Err(unused(name, &format!("`{name}` needs its `{}`", lost.name)));
            }
            Some(value) if belongs => drop(kept.insert(name.clone(), value.clone())),
            Some(_) if is_new_sign_in => {}
            Some(value) if is_own => drop(own.insert(name.clone(), value.clone())),
            Some(_) => return Err(unused(name, &misfit.unwrap_or_default())),
            None if !is_own && (belongs || !is_new_sign_in) => cleared.push(name.clone()),
            None => {}
        }
    }
    let mut connection = app.accept(kept)?;
    connection.credentials.append(&mut own);
    Ok(Edited { connection, cleared })
}

fn unused(credential: &str, why: &str) -> String {
    format!(
        "the stored `{credential}` could no longer be used: {why}. Give every setting again, or \
         remove `{credential}`"
    )
}
