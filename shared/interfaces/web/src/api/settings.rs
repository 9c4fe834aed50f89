//! Routes for what belongs to the whole stack: vars, secrets, the plan and notifications.

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tripline_engine::wire::{
    Asset, LimitView, LimitedTo, NewPlan, NotificationView, NotificationWebhook, Page, Paging,
    PlanView, SecretView, Usage, VarView,
};
use utoipa::ToSchema;

use super::{Answer, Authenticated, Done, Paged, Routes, Shared, routes_of};
use crate::extract::{Path, Text};
use crate::options::{Options, Payload, Query};

pub(super) fn routes() -> Routes {
    routes_of![
        list_vars,
        set_var,
        delete_var,
        list_secrets,
        set_secret,
        delete_secret,
        get_plan,
        set_plan,
        get_usage,
        list_notifications,
        set_notification_webhook,
        delete_notification_webhook
    ]
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewVar {
    value: Value,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewSecret {
    value: String,
    /// Members, and organisation keys as `key:NAME`. Null lifts the limit; left out, it is kept.
    #[serde(default, deserialize_with = "super::team::given")]
    #[schema(value_type = Option<Vec<String>>)]
    limited_to: Option<LimitedTo>,
}

#[derive(Serialize, ToSchema)]
struct StoredWebhook {
    url: String,
}

/// List vars
#[utoipa::path(get, path = "/v1/vars", tag = "settings", params(Paging),
    responses((status = 200, body = Page<VarView>, description = "A page of vars")))]
async fn list_vars(engine: Shared, paging: Query<Paging>) -> Paged<VarView> {
    Ok(Json(engine.admin.configuration.vars(&paging).await?))
}

/// Set a var
#[utoipa::path(put, path = "/v1/vars/{name}", tag = "settings", request_body = NewVar,
    responses((status = 200, body = VarView, description = "The var")))]
async fn set_var(engine: Shared, name: Path, Payload(new): Payload<NewVar>) -> Answer<VarView> {
    engine.admin.configuration.set_var(&name, new.value.clone()).await?;
    Ok(Json(VarView { name: name.0, value: new.value }))
}

/// Delete a var
#[utoipa::path(delete, path = "/v1/vars/{name}", tag = "settings",
    responses((status = 204, description = "It is gone")))]
async fn delete_var(engine: Shared, name: Path, _: Options) -> Done {
    engine.admin.configuration.delete_var(&name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List the names of secrets
#[utoipa::path(get, path = "/v1/secrets", tag = "settings", params(Paging),
    responses((status = 200, body = Page<SecretView>, description = "A page of names")))]
async fn list_secrets(engine: Shared, paging: Query<Paging>) -> Paged<SecretView> {
    Ok(Json(engine.admin.configuration.secrets(&paging).await?))
}

/// Set a secret, which is never read back
#[utoipa::path(put, path = "/v1/secrets/{name}", tag = "settings", request_body = NewSecret,
    responses((status = 200, body = LimitView, description = "It is stored")))]
async fn set_secret(
    engine: Shared,
    actor: Authenticated,
    name: Path,
    _: Query,
    body: Text,
) -> Answer<LimitView> {
    let shape = r#"{"value": "TEXT"}, with an optional "limited_to": ["NAME", …]"#;
    let NewSecret { value, limited_to } = body.confidential(shape)?;
    let store = engine.admin.configuration.set_secret(&name, &value);
    let secret = (Asset::Secret, name.as_str());
    let ((), limited_to) =
        engine.admin.access.store_limited(&actor, secret, limited_to, store).await?;
    Ok(Json(LimitView { name: name.0, limited_to }))
}

/// Delete a secret
#[utoipa::path(delete, path = "/v1/secrets/{name}", tag = "settings",
    responses((status = 204, description = "It is gone")))]
async fn delete_secret(engine: Shared, name: Path, _: Options) -> Done {
    engine.admin.configuration.delete_secret(&name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Read the plan
#[utoipa::path(get, path = "/v1/plan", tag = "settings",
    responses((status = 200, body = PlanView, description = "The plan")))]
async fn get_plan(engine: Shared) -> Answer<PlanView> {
    Ok(Json(engine.admin.configuration.plan().await?))
}

/// Replace the plan
#[utoipa::path(put, path = "/v1/plan", tag = "settings", request_body = NewPlan,
    responses((status = 200, body = PlanView, description = "The plan")))]
async fn set_plan(engine: Shared, Payload(plan): Payload<NewPlan>) -> Answer<PlanView> {
    Ok(Json(engine.admin.configuration.set_plan(plan.into()).await?))
}

/// Read this month's usage
#[utoipa::path(get, path = "/v1/usage", tag = "settings",
    responses((status = 200, body = Usage, description = "The usage")))]
async fn get_usage(engine: Shared) -> Answer<Usage> {
    Ok(Json(engine.admin.configuration.usage().await?))
}

/// List notifications
#[utoipa::path(get, path = "/v1/notifications", tag = "settings", params(Paging),
    responses((status = 200, body = Page<NotificationView>, description = "A page of notifications")))]
async fn list_notifications(engine: Shared, paging: Query<Paging>) -> Paged<NotificationView> {
    Ok(Json(engine.admin.configuration.notifications(&paging).await?))
}

/// Send notifications to a signed webhook
#[utoipa::path(put, path = "/v1/notifications/webhook", tag = "settings",
    request_body = NotificationWebhook,
    responses((status = 200, body = StoredWebhook, description = "It is stored")))]
async fn set_notification_webhook(engine: Shared, _: Query, body: Text) -> Answer<StoredWebhook> {
    let webhook: NotificationWebhook = body.confidential(r#"{"url": "URL", "secret": "TEXT"}"#)?;
    let url = webhook.url.clone();
    engine.admin.configuration.set_notification_webhook(Some(webhook)).await?;
    Ok(Json(StoredWebhook { url }))
}

/// Stop sending notifications to the webhook
#[utoipa::path(delete, path = "/v1/notifications/webhook", tag = "settings",
    responses((status = 204, description = "None is set now")))]
async fn delete_notification_webhook(engine: Shared, _: Options) -> Done {
    engine.admin.configuration.set_notification_webhook(None).await?;
    Ok(StatusCode::NO_CONTENT)
}
