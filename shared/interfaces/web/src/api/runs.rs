//! Routes that start, list, cancel and retry runs.

use axum::Json;
use axum::http::{HeaderMap, StatusCode};
use tripline_engine::Bulk;
use tripline_engine::wire::{
    BulkCounts, BulkOptions, Decision, FailedAttempt, Page, Paging, Reading, RetryOptions,
    RunFilter, RunRequest, RunView, Stored,
};
use utoipa::ToSchema;

use super::{Accepted, Answer, Authenticated, Paged, Routes, Shared, routes_of};
use crate::extract::{Path, header};
use crate::options::{Options, Payload, Query};

pub(super) fn routes() -> Routes {
    routes_of![
        start_run,
        list_queue,
        list_runs,
        get_run,
        get_run_inputs,
        get_step_output,
        list_attempts,
        cancel_run,
        prioritize_run,
        retry_run,
        retry_runs,
        cancel_runs
    ]
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "it describes a body that `Options` reads part by part")]
struct BulkRetry {
    #[serde(flatten)]
    filter: RunFilter,
    #[serde(flatten)]
    retry: RetryOptions,
    #[serde(flatten)]
    bulk: BulkOptions,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "it describes a body that `Options` reads part by part")]
struct BulkCancel {
    #[serde(flatten)]
    filter: RunFilter,
    #[serde(flatten)]
    bulk: BulkOptions,
}

/// Start a run with a sample event
#[utoipa::path(post, path = "/v1/workflows/{workflow}/runs", tag = "runs",
    params(("Idempotency-Key" = Option<String>, Header, description = "One key starts at most one run")),
    request_body = Option<RunRequest>,
    responses((status = 202, body = Decision, description = "What became of the event")))]
async fn start_run(
    engine: Shared,
    actor: Authenticated,
    workflow: Path,
    headers: HeaderMap,
    Payload(request): Payload<RunRequest>,
) -> Accepted<Decision> {
    let key = header(&headers, "Idempotency-Key")?;
    let decision = engine.admin.manual.start_run(&actor, &workflow, request, key).await?;
    Ok((StatusCode::ACCEPTED, Json(decision)))
}

/// List a workflow's queued runs, the next to start first
#[utoipa::path(get, path = "/v1/workflows/{workflow}/queue", tag = "runs", params(Paging),
    responses((status = 200, body = Page<RunView>, description = "A page of runs")))]
async fn list_queue(engine: Shared, workflow: Path, paging: Query<Paging>) -> Paged<RunView> {
    Ok(Json(engine.admin.history.queue(&workflow, &paging).await?))
}

/// List runs
#[utoipa::path(get, path = "/v1/runs", tag = "runs", params(RunFilter, Paging),
    responses((status = 200, body = Page<RunView>, description = "A page of runs")))]
async fn list_runs(
    engine: Shared,
    Query(filter, paging): Query<RunFilter, Paging>,
) -> Paged<RunView> {
    Ok(Json(engine.admin.history.runs(&filter, &paging).await?))
}

/// Read a run
#[utoipa::path(get, path = "/v1/runs/{id}", tag = "runs",
    responses((status = 200, body = RunView, description = "The run")))]
async fn get_run(engine: Shared, id: Path) -> Answer<RunView> {
    Ok(Json(engine.admin.history.run(&id).await?))
}

/// Read a run's inputs
#[utoipa::path(get, path = "/v1/runs/{id}/inputs", tag = "runs", params(Reading),
    responses((status = 200, body = Value, description = "The value, or a piece of its text")))]
async fn get_run_inputs(engine: Shared, id: Path, reading: Query<Reading>) -> Answer<Stored> {
    Ok(Json(engine.admin.history.run_inputs(&id, *reading).await?))
}

/// Read one step's output
#[utoipa::path(get, path = "/v1/runs/{id}/steps/{step}/output", tag = "runs", params(Reading),
    responses((status = 200, body = Value, description = "The value, or a piece of its text")))]
async fn get_step_output(
    engine: Shared,
    Path((id, step)): Path<(String, String)>,
    reading: Query<Reading>,
) -> Answer<Stored> {
    Ok(Json(engine.admin.history.step_output(&id, &step, *reading).await?))
}

/// List a run's failed attempts, oldest first: the first 5 and the latest 15
#[utoipa::path(get, path = "/v1/runs/{id}/attempts", tag = "runs", params(Paging),
    responses((status = 200, body = Page<FailedAttempt>, description = "A page of attempts")))]
async fn list_attempts(engine: Shared, id: Path, paging: Query<Paging>) -> Paged<FailedAttempt> {
    Ok(Json(engine.admin.history.attempts(&id, &paging).await?))
}

/// Cancel a run, or take it out of its queue
#[utoipa::path(post, path = "/v1/runs/{id}/cancel", tag = "runs",
    responses((status = 200, body = RunView, description = "The run")))]
async fn cancel_run(engine: Shared, id: Path, _: Options) -> Answer<RunView> {
    Ok(Json(engine.admin.recovery.cancel_run(&id).await?))
}

/// Move a queued run to the front of its queue
#[utoipa::path(post, path = "/v1/runs/{id}/prioritize", tag = "runs",
    responses((status = 200, body = RunView, description = "The run")))]
async fn prioritize_run(engine: Shared, id: Path, _: Options) -> Answer<RunView> {
    Ok(Json(engine.admin.recovery.prioritize_run(&id).await?))
}

/// Retry a failed, cancelled or dropped run from where it stopped
#[utoipa::path(post, path = "/v1/runs/{id}/retry", tag = "runs",
    request_body = Option<RetryOptions>,
    responses((status = 200, body = RunView, description = "The run")))]
async fn retry_run(
    engine: Shared,
    actor: Authenticated,
    id: Path,
    Options(retry, ..): Options<RetryOptions>,
) -> Answer<RunView> {
    Ok(Json(engine.admin.recovery.retry_run(&actor, &id, retry).await?))
}

/// Retry the runs that fit the filters, oldest first
#[utoipa::path(post, path = "/v1/runs/retry", tag = "runs", request_body = Option<BulkRetry>,
    responses((status = 200, body = BulkCounts, description = "How many were retried")))]
async fn retry_runs(
    engine: Shared,
    actor: Authenticated,
    Options(filter, retry, bulk): Options<RunFilter, RetryOptions, BulkOptions>,
) -> Answer<BulkCounts> {
    Ok(Json(engine.admin.recovery.in_bulk(Bulk::Retry(&filter, &actor, retry), &bulk).await?))
}

/// Cancel the runs that fit the filters
#[utoipa::path(post, path = "/v1/runs/cancel", tag = "runs", request_body = Option<BulkCancel>,
    responses((status = 200, body = BulkCounts, description = "How many were cancelled")))]
async fn cancel_runs(
    engine: Shared,
    Options(filter, bulk, _): Options<RunFilter, BulkOptions>,
) -> Answer<BulkCounts> {
    Ok(Json(engine.admin.recovery.in_bulk(Bulk::Cancel(&filter), &bulk).await?))
}
