//! A mock server. Unlike the real one it keeps repeated events, so that a test sees any.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tripline_protocol::*;

pub const KEY: &str = "the-agents-own-key";

#[derive(Default)]
pub struct World {
    pub watches: Vec<Watch>,
    /// The first is ordered until its verdict comes.
    pub tasks: VecDeque<(Task, Vec<u8>)>,
    /// Calls whose path holds this get 503.
    pub down: Option<&'static str>,
    /// Events and verdicts are kept, but the answer says otherwise.
    pub lose_answers: bool,
    /// How far the server's clock is ahead.
    pub skew: SignedDuration,
    pub refused_calls: usize,
    pub syncs: usize,
    pub presence: Presence,
    pub events: Vec<AgentEvent>,
    pub losses: Vec<DroppedCount>,
    pub verdicts: HashMap<String, TaskVerdict>,
}

impl World {
    fn answer(&self) -> StatusCode {
        if self.lose_answers { StatusCode::GATEWAY_TIMEOUT } else { StatusCode::NO_CONTENT }
    }
}

pub type Shared = Arc<Mutex<World>>;

/// Serves under a path, as an API Gateway stage does, and returns the URL.
pub async fn serve(world: Shared) -> String {
    let routes = Router::new()
        .route("/stage/v1/agent/sync", post(sync))
        .route("/stage/v1/agent/events", post(events))
        .route("/stage/v1/agent/tasks/{id}", post(verdict))
        .route("/stage/v1/agent/tasks/{id}/input/{part}", get(input))
        .layer(from_fn_with_state(world.clone(), admit))
        .with_state(world);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/stage/", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, routes).await });
    url
}

async fn admit(world: State<Shared>, request: Request, next: Next) -> Result<Response, StatusCode> {
    if request.headers()["authorization"] != format!("Bearer {KEY}") {
        return Err(StatusCode::UNAUTHORIZED);
    }
    if world.lock().down.is_some_and(|path| request.uri().path().contains(path)) {
        world.lock().refused_calls += 1;
        return Err(StatusCode::SERVICE_UNAVAILABLE);
    }
    Ok(next.run(request).await)
}

async fn sync(world: State<Shared>, Json(new): Json<Presence>) -> Result<Json<Orders>, StatusCode> {
    let mut world = world.lock();
    if new.revision.is_some() && new.session != world.presence.session {
        return Err(StatusCode::CONFLICT);
    }
    let revision = serde_json::to_string(&world.watches).unwrap();
    let watches = (new.revision.as_ref() != Some(&revision)).then(|| world.watches.clone());
    world.presence = new;
    world.syncs += 1;
    let task = world.tasks.front().map(|(task, _)| task.clone());
    let now = Some(Timestamp::now() + world.skew);
    let rest_ms = world.presence.is_idle.then_some(3_600_000);
    Ok(Json(Orders { name: "desk".into(), revision, watches, task, now, rest_ms }))
}

async fn events(world: State<Shared>, Json(sightings): Json<AgentEvents>) -> StatusCode {
    if sightings.events.len() > MAX_EVENTS {
        return StatusCode::UNPROCESSABLE_ENTITY;
    }
    let mut world = world.lock();
    world.events.extend(sightings.events);
    world.losses.extend(sightings.dropped);
    world.answer()
}

async fn input(
    world: State<Shared>,
    Path((id, part)): Path<(String, usize)>,
) -> Result<Vec<u8>, StatusCode> {
    let world = world.lock();
    let task = world.tasks.iter().find(|(task, _)| task.id == id);
    let bytes = task.and_then(|(_, input)| input.chunks(PART_BYTES).nth(part));
    bytes.map(<[u8]>::to_vec).ok_or(StatusCode::NOT_FOUND)
}

async fn verdict(world: State<Shared>, id: Path<String>, verdict: Json<TaskVerdict>) -> StatusCode {
    let mut world = world.lock();
    world.tasks.retain(|(task, _)| task.id != id.0);
    world.verdicts.insert(id.0, verdict.0);
    world.answer()
}
