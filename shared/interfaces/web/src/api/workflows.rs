//! Routes for workflows, their drafts and their versions.

use axum::extract::State;
use axum::http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde::Deserialize;
use tripline_engine::Actor;
use tripline_engine::wire::{
    Drafted, Page, Paging, PublishOptions, Published, VersionView, WorkflowView,
};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{Answer, Deleted, Routes, Shared};
use crate::extract::{Path, Text, header};
use crate::options::{Options, Query};
use crate::problem::Problem;

pub(super) fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_workflows))
        .routes(routes!(get_workflow, delete_workflow))
        .routes(routes!(get_draft, save_draft))
        .routes(routes!(publish))
        .routes(routes!(list_versions))
        .routes(routes!(get_version))
        .routes(routes!(publish_version))
        .routes(routes!(pause))
        .routes(routes!(resume))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Rehearsal {
    /// Checks everything and reports the changes, but makes none.
    dry_run: Option<bool>,
}

impl Rehearsal {
    fn with_zone(self, headers: &HeaderMap) -> Result<PublishOptions, Problem> {
        let timezone = header(headers, "Tripline-Timezone")?.map(str::to_owned);
        Ok(PublishOptions { timezone, dry_run: self.dry_run.unwrap_or(false) })
    }
}

fn file(source: String) -> Response {
    let headers = [(CONTENT_TYPE, "application/yaml"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    (headers, source).into_response()
}

/// List workflows
#[utoipa::path(get, path = "/v1/workflows", tag = "workflows", params(Paging),
    responses((status = 200, body = Page<WorkflowView>, description = "A page of workflows")))]
async fn list_workflows(
    State(engine): Shared,
    Query((paging,)): Query<(Paging,)>,
) -> Answer<Page<WorkflowView>> {
    Ok(Json(engine.admin.workflows.list(&paging).await?))
}

/// Read a workflow's state
#[utoipa::path(get, path = "/v1/workflows/{workflow}", tag = "workflows",
    responses((status = 200, body = WorkflowView, description = "The workflow")))]
async fn get_workflow(State(engine): Shared, Path(name): Path<String>) -> Answer<WorkflowView> {
    Ok(Json(engine.admin.workflows.get(&name).await?))
}

/// Delete a workflow
#[utoipa::path(delete, path = "/v1/workflows/{workflow}", tag = "workflows",
    responses((status = 204, description = "It is gone")))]
async fn delete_workflow(
    State(engine): Shared,
    Path(name): Path<String>,
    _: Options<()>,
) -> Deleted {
    engine.admin.workflows.delete(&name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Read the draft's file
#[utoipa::path(get, path = "/v1/workflows/{workflow}/draft", tag = "workflows",
    responses((status = 200, body = String, content_type = "application/yaml", description = "The file")))]
async fn get_draft(State(engine): Shared, Path(name): Path<String>) -> Result<Response, Problem> {
    Ok(file(engine.admin.workflows.draft_source(&name).await?))
}

/// Save a file as the draft
#[utoipa::path(put, path = "/v1/workflows/{workflow}/draft", tag = "workflows",
    request_body(content = String, content_type = "application/yaml"),
    responses((status = 200, body = Drafted, description = "The draft is saved")))]
async fn save_draft(
    State(engine): Shared,
    Extension(actor): Extension<Actor>,
    Path(name): Path<String>,
    _: Query<()>,
    Text(source): Text,
) -> Answer<Drafted> {
    Ok(Json(engine.admin.workflows.save_draft(&actor, &name, &source).await?))
}

/// Publish the file in the body, or else the draft
#[utoipa::path(post, path = "/v1/workflows/{workflow}/publish", tag = "workflows",
    params(
        Rehearsal,
        ("Tripline-Timezone" = Option<String>, Header, description = "The IANA zone for schedules that name none"),
    ),
    request_body(content = Option<String>, content_type = "application/yaml"),
    responses((status = 200, body = Published, description = "The live version")))]
async fn publish(
    State(engine): Shared,
    Extension(actor): Extension<Actor>,
    Path(name): Path<String>,
    Query((rehearsal,)): Query<(Rehearsal,)>,
    headers: HeaderMap,
    body: Text,
) -> Answer<Published> {
    let source = (!body.content().is_empty()).then_some(body.0.as_str());
    let options = rehearsal.with_zone(&headers)?;
    Ok(Json(engine.admin.workflows.publish(&actor, &name, source, &options).await?))
}

/// List a workflow's versions
#[utoipa::path(get, path = "/v1/workflows/{workflow}/versions", tag = "workflows", params(Paging),
    responses((status = 200, body = Page<VersionView>, description = "A page of versions")))]
async fn list_versions(
    State(engine): Shared,
    Path(name): Path<String>,
    Query((paging,)): Query<(Paging,)>,
) -> Answer<Page<VersionView>> {
    Ok(Json(engine.admin.workflows.versions(&name, &paging).await?))
}

/// Read a version's file
#[utoipa::path(get, path = "/v1/workflows/{workflow}/versions/{version}", tag = "workflows",
    responses((status = 200, body = String, content_type = "application/yaml", description = "The file")))]
async fn get_version(
    State(engine): Shared,
    Path((name, version)): Path<(String, u32)>,
) -> Result<Response, Problem> {
    Ok(file(engine.admin.workflows.version_source(&name, version).await?))
}

/// Make an earlier version live again
#[utoipa::path(post, path = "/v1/workflows/{workflow}/versions/{version}/publish", tag = "workflows",
    params(
        Rehearsal,
        ("Tripline-Timezone" = Option<String>, Header, description = "The IANA zone for schedules that name none"),
    ),
    responses((status = 200, body = Published, description = "The live version")))]
async fn publish_version(
    State(engine): Shared,
    Extension(actor): Extension<Actor>,
    Path((name, version)): Path<(String, u32)>,
    headers: HeaderMap,
    Options((rehearsal,)): Options<(Rehearsal,)>,
) -> Answer<Published> {
    let options = rehearsal.with_zone(&headers)?;
    Ok(Json(engine.admin.workflows.make_live(&actor, &name, version, &options).await?))
}

/// Turn off every listening trigger
#[utoipa::path(post, path = "/v1/workflows/{workflow}/pause", tag = "workflows",
    responses((status = 200, body = WorkflowView, description = "The workflow")))]
async fn pause(
    State(engine): Shared,
    Path(name): Path<String>,
    _: Options<()>,
) -> Answer<WorkflowView> {
    Ok(Json(engine.admin.workflows.set_paused(&name, true).await?))
}

/// Listen again, from this moment
#[utoipa::path(post, path = "/v1/workflows/{workflow}/resume", tag = "workflows",
    responses((status = 200, body = WorkflowView, description = "The workflow")))]
async fn resume(
    State(engine): Shared,
    Path(name): Path<String>,
    _: Options<()>,
) -> Answer<WorkflowView> {
    Ok(Json(engine.admin.workflows.set_paused(&name, false).await?))
}
