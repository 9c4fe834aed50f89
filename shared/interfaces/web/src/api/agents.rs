//! Routes for those who look after agents, and the routes that an agent itself calls.

use axum::body::Bytes;
use axum::http::StatusCode;
use axum::{Extension, Json};
use tripline_engine::wire::{AgentGroups, AgentKey, AgentView, NewAgent, Page, Paging};
use tripline_protocol::{AgentEvents, Orders, Presence, TaskVerdict};

use super::guard::PresentedKey;
use super::{Accepted, Answer, Done, Paged, Routes, Shared, routes_of};
use crate::extract::{Path, Text};
use crate::options::{Options, Payload, Query};
use crate::problem::Problem;

pub(super) fn routes() -> Routes {
    routes_of![
        list_agents,
        add_agent,
        get_agent,
        set_agent_groups,
        remove_agent,
        replace_agent_key,
        sync_agent,
        receive_sightings,
        task_input,
        report_task
    ]
}

/// An agent's own routes take its key, and no other. The engine checks it in each call.
/// Their bodies are `Text`, since a `Payload` would also refuse a query.
type OwnKey = Extension<PresentedKey>;

/// List agents
#[utoipa::path(get, path = "/v1/agents", tag = "agents", params(Paging),
    responses((status = 200, body = Page<AgentView>, description = "A page of agents")))]
async fn list_agents(engine: Shared, paging: Query<Paging>) -> Paged<AgentView> {
    Ok(Json(engine.admin.roster.list(&paging).await?))
}

/// Add an agent
#[utoipa::path(post, path = "/v1/agents", tag = "agents", request_body = NewAgent,
    responses((status = 201, body = AgentKey, description = "Its key, which is shown once")))]
async fn add_agent(engine: Shared, Payload(new): Payload<NewAgent>) -> Accepted<AgentKey> {
    Ok((StatusCode::CREATED, Json(engine.admin.roster.add(new).await?)))
}

/// Read an agent
#[utoipa::path(get, path = "/v1/agents/{name}", tag = "agents",
    responses((status = 200, body = AgentView, description = "The agent")))]
async fn get_agent(engine: Shared, name: Path) -> Answer<AgentView> {
    Ok(Json(engine.admin.roster.get(&name).await?))
}

/// Set an agent's groups
#[utoipa::path(put, path = "/v1/agents/{name}", tag = "agents", request_body = AgentGroups,
    responses((status = 200, body = AgentView, description = "The agent")))]
async fn set_agent_groups(
    engine: Shared,
    name: Path,
    Payload(AgentGroups { groups }): Payload<AgentGroups>,
) -> Answer<AgentView> {
    Ok(Json(engine.admin.roster.set_agent_groups(&name, groups).await?))
}

/// Replace an agent's key
#[utoipa::path(post, path = "/v1/agents/{name}/key", tag = "agents",
    responses((status = 200, body = AgentKey, description = "The new key. The old one is dead")))]
async fn replace_agent_key(engine: Shared, name: Path, _: Options) -> Answer<AgentKey> {
    Ok(Json(engine.admin.roster.replace_agent_key(&name).await?))
}

/// Remove an agent
#[utoipa::path(delete, path = "/v1/agents/{name}", tag = "agents",
    responses((status = 204, description = "It is gone, and its key is dead")))]
async fn remove_agent(engine: Shared, name: Path, _: Options) -> Done {
    engine.admin.roster.remove(&name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// As an agent, say that it is there and get its orders
#[utoipa::path(post, path = "/v1/agent/sync", tag = "agent", request_body = Presence,
    responses(
        (status = 200, body = Orders, description = "What to listen for, and what to do"),
        (status = 409, body = Problem, description = "A newer process has taken over"),
    ))]
async fn sync_agent(engine: Shared, key: OwnKey, body: Text) -> Answer<Orders> {
    Ok(Json(engine.runtime.agents.sync(&key.text, body.parse()?).await?))
}

/// As an agent, send the files and key presses that it has seen
#[utoipa::path(post, path = "/v1/agent/events", tag = "agent", request_body = AgentEvents,
    responses((status = 204, description = "All are durably queued, or have nowhere to go")))]
async fn receive_sightings(engine: Shared, key: OwnKey, body: Text) -> Done {
    engine.runtime.agents.receive_events(&key.text, body.parse()?).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// As an agent, read a part of its task
#[utoipa::path(get, path = "/v1/agent/tasks/{id}/input/{part}", tag = "agent",
    responses((status = 200, body = String, content_type = "application/octet-stream",
        description = "Up to 3 MB. The parts, from 0, join into the task's JSON")))]
async fn task_input(
    engine: Shared,
    key: OwnKey,
    Path((id, part)): Path<(String, usize)>,
) -> Result<Bytes, Problem> {
    Ok(engine.runtime.agents.task_input(&key.text, &id, part).await?)
}

/// As an agent, say how its task ended
#[utoipa::path(post, path = "/v1/agent/tasks/{id}", tag = "agent", request_body = TaskVerdict,
    responses((status = 204, description = "It is noted, or the task is already over")))]
async fn report_task(engine: Shared, key: OwnKey, id: Path, body: Text) -> Done {
    engine.runtime.agents.report_task(&key.text, &id, body.parse()?).await?;
    Ok(StatusCode::NO_CONTENT)
}
