//! Routes for members and keys, for who may use what, and for whom a trigger runs as.

use std::collections::BTreeSet;

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Deserializer};
use tripline_engine::wire::{
    AddedKey, AddedMember, Asset, KeyView, LimitView, LimitedTo, MemberView, NewKey, NewMember,
    Page, Paging, Role, TriggerView,
};
use utoipa::ToSchema;

use super::triggers::Address;
use super::{Accepted, Answer, Authenticated, Done, Paged, Routes, Shared, routes_of};
use crate::extract::Path;
use crate::options::{Options, Payload, Query};

pub(super) fn routes() -> Routes {
    routes_of![
        list_members,
        add_member,
        set_role,
        remove_member,
        list_keys,
        add_key,
        revoke_key,
        limit_secret,
        limit_connection,
        reassign
    ]
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewRole {
    role: Role,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewLimit {
    /// Members, and organisation keys as `key:NAME`. Null lifts the limit.
    // Read this way it is required, so an empty body lifts nothing.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schema(required)]
    limited_to: Option<BTreeSet<String>>,
}

/// Tells a `limited_to` that is null from one that is left out.
pub(super) fn given<'de, D: Deserializer<'de>>(source: D) -> Result<Option<LimitedTo>, D::Error> {
    Option::deserialize(source).map(Some)
}

#[derive(Deserialize, ToSchema)]
struct Assignment {
    /// A member, or an organisation key as `key:NAME`. By default, the caller.
    run_as: Option<String>,
}

/// List members
#[utoipa::path(get, path = "/v1/members", tag = "team", params(Paging),
    responses((status = 200, body = Page<MemberView>, description = "A page of members")))]
async fn list_members(engine: Shared, paging: Query<Paging>) -> Paged<MemberView> {
    Ok(Json(engine.admin.members.list(&paging).await?))
}

/// Add a member
#[utoipa::path(post, path = "/v1/members", tag = "team", request_body = NewMember,
    responses((status = 201, body = AddedMember, description = "The member, with their first key")))]
async fn add_member(
    engine: Shared,
    actor: Authenticated,
    Payload(new): Payload<NewMember>,
) -> Accepted<AddedMember> {
    Ok((StatusCode::CREATED, Json(engine.admin.members.add_member(&actor, new).await?)))
}

/// Change a member's role
#[utoipa::path(put, path = "/v1/members/{name}", tag = "team", request_body = NewRole,
    responses((status = 200, body = MemberView, description = "The member")))]
async fn set_role(
    engine: Shared,
    actor: Authenticated,
    name: Path,
    Payload(NewRole { role }): Payload<NewRole>,
) -> Answer<MemberView> {
    Ok(Json(engine.admin.members.set_role(&actor, &name, role).await?))
}

/// Remove a member
#[utoipa::path(delete, path = "/v1/members/{name}", tag = "team",
    responses((status = 204, description = "Their keys are dead, and their triggers stopped")))]
async fn remove_member(engine: Shared, actor: Authenticated, name: Path, _: Options) -> Done {
    engine.admin.members.remove_member(&actor, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List your keys or, for an admin, all
#[utoipa::path(get, path = "/v1/keys", tag = "team", params(Paging),
    responses((status = 200, body = Page<KeyView>, description = "A page of keys")))]
async fn list_keys(engine: Shared, actor: Authenticated, paging: Query<Paging>) -> Paged<KeyView> {
    Ok(Json(engine.admin.members.api_keys(&actor, &paging).await?))
}

/// Make a personal key or an organisation key
#[utoipa::path(post, path = "/v1/keys", tag = "team", request_body = NewKey,
    responses((status = 201, body = AddedKey, description = "The key, shown once")))]
async fn add_key(
    engine: Shared,
    actor: Authenticated,
    Payload(new): Payload<NewKey>,
) -> Accepted<AddedKey> {
    Ok((StatusCode::CREATED, Json(engine.admin.members.add_key(&actor, new).await?)))
}

/// Revoke a key
#[utoipa::path(delete, path = "/v1/keys/{id}", tag = "team",
    responses((status = 204, description = "It is dead, with its sessions")))]
async fn revoke_key(engine: Shared, actor: Authenticated, id: Path, _: Options) -> Done {
    engine.admin.members.revoke_key(&actor, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Say who may use a secret
#[utoipa::path(put, path = "/v1/secrets/{name}/limit", tag = "team", request_body = NewLimit,
    responses((status = 200, body = LimitView, description = "The limit")))]
async fn limit_secret(
    engine: Shared,
    actor: Authenticated,
    name: Path,
    Payload(NewLimit { limited_to }): Payload<NewLimit>,
) -> Answer<LimitView> {
    Ok(Json(engine.admin.access.set_limit(&actor, Asset::Secret, &name, limited_to).await?))
}

/// Say who may use a connection
#[utoipa::path(put, path = "/v1/connections/{name}/limit", tag = "team", request_body = NewLimit,
    responses((status = 200, body = LimitView, description = "The limit")))]
async fn limit_connection(
    engine: Shared,
    actor: Authenticated,
    name: Path,
    Payload(NewLimit { limited_to }): Payload<NewLimit>,
) -> Answer<LimitView> {
    Ok(Json(engine.admin.access.set_limit(&actor, Asset::Connection, &name, limited_to).await?))
}

/// Have a trigger run as someone else
#[utoipa::path(post, path = "/v1/workflows/{workflow}/triggers/{trigger}/reassign", tag = "triggers",
    request_body = Option<Assignment>,
    responses((status = 200, body = TriggerView, description = "The trigger")))]
async fn reassign(
    engine: Shared,
    actor: Authenticated,
    Path(Address { workflow, trigger }): Path<Address>,
    Options(Assignment { run_as }, ..): Options<Assignment>,
) -> Answer<TriggerView> {
    Ok(Json(engine.admin.triggers.reassign(&actor, &workflow, &trigger, run_as.as_deref()).await?))
}
