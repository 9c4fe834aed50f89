//! Routes for workflows, their drafts and their versions.

use axum::Json;
use axum::http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use tripline_engine::wire::{
    Drafted, Page, Paging, PublishOptions, Published, VersionView, WorkflowView,
};
use utoipa::IntoParams;

use super::{Answer, Authenticated, Done, Paged, Routes, Shared, routes_of};
use crate::extract::{Path, Text, header};
use crate::options::{Options, Query};
use crate::problem::Problem;

pub(super) fn routes() -> Routes {
    routes_of![
        list_workflows,
        get_workflow,
        delete_workflow,
        get_draft,
        save_draft,
        publish,
        list_versions,
        get_version,
        publish_version,
        pause,
        resume
    ]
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
async fn list_workflows(engine: Shared, paging: Query<Paging>) -> Paged<WorkflowView> {
    Ok(Json(engine.admin.workflows.list(&paging).await?))
}

/// Read a workflow's state
#[utoipa::path(get, path = "/v1/workflows/{workflow}", tag = "workflows",
    responses((status = 200, body = WorkflowView, description = "The workflow")))]
async fn get_workflow(engine: Shared, name: Path) -> Answer<WorkflowView> {
    Ok(Json(engine.admin.workflows.get(&name).await?))
}

/// Delete a workflow
#[utoipa::path(delete, path = "/v1/workflows/{workflow}", tag = "workflows",
    responses((status = 204, description = "It is gone")))]
async fn delete_workflow(engine: Shared, name: Path, _: Options) -> Done {
    engine.admin.workflows.delete(&name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Read the draft's file
#[utoipa::path(get, path = "/v1/workflows/{workflow}/draft", tag = "workflows",
    responses((status = 200, body = String, content_type = "application/yaml", description = "The file")))]
async fn get_draft(engine: Shared, name: Path) -> Result<Response, Problem> {
    Ok(file(engine.admin.workflows.draft_source(&name).await?))
}

/// Save a file as the draft
#[utoipa::path(put, path = "/v1/workflows/{workflow}/draft", tag = "workflows",
    request_body(content = String, content_type = "application/yaml"),
    responses((status = 200, body = Drafted, description = "The draft is saved")))]
async fn save_draft(
    engine: Shared,
    actor: Authenticated,
    name: Path,
    _: Query,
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
    engine: Shared,
    actor: Authenticated,
    name: Path,
    Query(rehearsal, _): Query<Rehearsal>,
    headers: HeaderMap,
    body: Text,
) -> Answer<Published> {
    let options = rehearsal.with_zone(&headers)?;
    Ok(Json(engine.admin.workflows.publish(&actor, &name, body.unless_blank(), &options).await?))
}

/// List a workflow's versions
#[utoipa::path(get, path = "/v1/workflows/{workflow}/versions", tag = "workflows", params(Paging),
    responses((status = 200, body = Page<VersionView>, description = "A page of versions")))]
async fn list_versions(engine: Shared, name: Path, paging: Query<Paging>) -> Paged<VersionView> {
    Ok(Json(engine.admin.workflows.versions(&name, &paging).await?))
}

/// Read a version's file
#[utoipa::path(get, path = "/v1/workflows/{workflow}/versions/{version}", tag = "workflows",
    responses((status = 200, body = String, content_type = "application/yaml", description = "The file")))]
async fn get_version(
    engine: Shared,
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
    engine: Shared,
    actor: Authenticated,
    Path((name, version)): Path<(String, u32)>,
    headers: HeaderMap,
    Options(rehearsal, ..): Options<Rehearsal>,
) -> Answer<Published> {
    let options = rehearsal.with_zone(&headers)?;
    Ok(Json(engine.admin.workflows.make_live(&actor, &name, version, &options).await?))
}

/// Turn off every listening trigger
#[utoipa::path(post, path = "/v1/workflows/{workflow}/pause", tag = "workflows",
    responses((status = 200, body = WorkflowView, description = "The workflow")))]
async fn pause(engine: Shared, name: Path, _: Options) -> Answer<WorkflowView> {
    Ok(Json(engine.admin.workflows.set_paused(&name, true).await?))
}

/// Listen again, from this moment
#[utoipa::path(post, path = "/v1/workflows/{workflow}/resume", tag = "workflows",
    responses((status = 200, body = WorkflowView, description = "The workflow")))]
async fn resume(engine: Shared, name: Path, _: Options) -> Answer<WorkflowView> {
    Ok(Json(engine.admin.workflows.set_paused(&name, false).await?))
}
