//! Who may call each route, and what the audit log calls it.
//!
//! Invariant: a route that is not listed here is refused to everyone.

use tripline_engine::wire::Role::{self, Admin, Developer, Operator, Viewer};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Caller {
    Anyone,
    /// The handler finds out which.
    Agent,
    /// This role, or one above it.
    User(Role),
}

/// What the address's `{name}` is, if a limit can keep the caller from it.
#[derive(Clone, Copy)]
pub(super) enum Named {
    Secret,
    Connection,
    Var,
}

pub(super) struct Row {
    /// The method and the route.
    pub operation: &'static str,
    pub caller: Caller,
    pub named: Option<Named>,
    /// The audit log's word for a call that succeeds.
    pub action: Option<&'static str>,
}

const fn open(operation: &'static str) -> Row {
    Row { operation, caller: Caller::Anyone, named: None, action: None }
}

const fn agent(operation: &'static str) -> Row {
    Row { caller: Caller::Agent, ..open(operation) }
}

/// For what changes nothing, or leaves a record of its own that names the caller.
const fn unlogged(operation: &'static str, role: Role) -> Row {
    Row { caller: Caller::User(role), ..open(operation) }
}

const fn read(operation: &'static str) -> Row {
    unlogged(operation, Viewer)
}

const fn write(operation: &'static str, role: Role, action: &'static str) -> Row {
    Row { action: Some(action), ..unlogged(operation, role) }
}

impl Row {
    const fn of(self, named: Named) -> Self {
        Self { named: Some(named), ..self }
    }
}

#[rustfmt::skip]
pub(super) static TABLE: &[Row] = &[
    open("GET /healthz"),
    open("GET /v1/openapi.json"),
    open("GET /oauth/callback"),
    open("POST /v1/session"),
    open("DELETE /v1/session"),
    read("GET /v1/me"),

    read("GET /v1/workflows"),
    read("GET /v1/workflows/{workflow}"),
    read("GET /v1/workflows/{workflow}/draft"),
    read("GET /v1/workflows/{workflow}/versions"),
    read("GET /v1/workflows/{workflow}/versions/{version}"),
    unlogged("POST /v1/outline", Viewer),
    write("DELETE /v1/workflows/{workflow}", Developer, "workflow.deleted"),
    write("PUT /v1/workflows/{workflow}/draft", Developer, "workflow.drafted"),
    write("POST /v1/workflows/{workflow}/publish", Developer, "workflow.published"),
    write("POST /v1/workflows/{workflow}/versions/{version}/publish", Developer, "workflow.rolled_back"),
    write("POST /v1/workflows/{workflow}/pause", Operator, "workflow.paused"),
    write("POST /v1/workflows/{workflow}/resume", Operator, "workflow.resumed"),
    write("POST /v1/workflows/{workflow}/hold", Operator, "workflow.held"),
    write("POST /v1/workflows/{workflow}/release", Operator, "workflow.released"),

    read("GET /v1/triggers"),
    read("GET /v1/workflows/{workflow}/triggers/{trigger}/log"),
    write("POST /v1/workflows/{workflow}/triggers/{trigger}/on", Operator, "trigger.switched_on"),
    write("POST /v1/workflows/{workflow}/triggers/{trigger}/off", Operator, "trigger.switched_off"),
    write("POST /v1/workflows/{workflow}/triggers/{trigger}/check", Operator, "trigger.checked"),
    write("POST /v1/workflows/{workflow}/triggers/{trigger}/backfill", Operator, "trigger.backfilled"),
    write("POST /v1/workflows/{workflow}/triggers/{trigger}/token", Developer, "trigger.token_replaced"),
    write("POST /v1/workflows/{workflow}/triggers/{trigger}/reassign", Admin, "trigger.reassigned"),

    read("GET /v1/runs"),
    read("GET /v1/runs/{id}"),
    read("GET /v1/runs/{id}/inputs"),
    // They are made of what a viewer reads elsewhere: the file, events, vars and answers.
    read("GET /v1/runs/{id}/attempts"),
    read("GET /v1/runs/{id}/steps/{step}/output"),
    read("GET /v1/workflows/{workflow}/queue"),
    unlogged("POST /v1/workflows/{workflow}/runs", Operator),
    write("POST /v1/runs/{id}/cancel", Operator, "run.cancelled"),
    write("POST /v1/runs/{id}/prioritize", Operator, "run.prioritized"),
    write("POST /v1/runs/{id}/retry", Operator, "run.retried"),
    write("POST /v1/runs/cancel", Operator, "run.cancelled_in_bulk"),
    write("POST /v1/runs/retry", Operator, "run.retried_in_bulk"),

    read("GET /v1/events"),
    read("GET /v1/events/{id}"),
    read("GET /v1/events/{id}/payload"),
    read("GET /v1/events/{id}/request"),
    read("GET /v1/events/{id}/explain"),
    read("GET /v1/events/export"),
    read("GET /v1/why"),
    read("GET /v1/activity"),
    unlogged("POST /v1/workflows/{workflow}/simulate", Developer),
    write("POST /v1/workflows/{workflow}/events", Operator, "event.sent"),
    write("POST /v1/events/{id}/replay", Operator, "event.replayed"),
    write("POST /v1/events/replay", Operator, "event.replayed_in_bulk"),

    read("GET /v1/vars"),
    write("PUT /v1/vars/{name}", Developer, "var.set").of(Named::Var),
    write("DELETE /v1/vars/{name}", Developer, "var.deleted").of(Named::Var),
    read("GET /v1/secrets"),
    write("PUT /v1/secrets/{name}", Developer, "secret.set").of(Named::Secret),
    write("DELETE /v1/secrets/{name}", Developer, "secret.deleted").of(Named::Secret),
    write("PUT /v1/secrets/{name}/limit", Admin, "secret.limited").of(Named::Secret),

    read("GET /v1/apps"),
    read("GET /v1/connectors"),
    write("POST /v1/hooks/move", Admin, "hooks.moved"),
    read("GET /v1/connections"),
    read("GET /v1/connections/{name}"),
    unlogged("POST /v1/connections/{name}/test", Developer).of(Named::Connection),
    write("PUT /v1/connections/{name}", Admin, "connection.set").of(Named::Connection),
    write("DELETE /v1/connections/{name}", Admin, "connection.deleted").of(Named::Connection),
    write("PUT /v1/connections/{name}/limit", Admin, "connection.limited").of(Named::Connection),
    write("POST /v1/connections/{name}/authorize", Admin, "connection.authorization_begun").of(Named::Connection),
    write("POST /v1/connections/{name}/hold", Operator, "connection.held").of(Named::Connection),
    write("POST /v1/connections/{name}/release", Operator, "connection.released").of(Named::Connection),
    read("GET /v1/receivers"),

    read("GET /v1/agents"),
    read("GET /v1/agents/{name}"),
    write("POST /v1/agents", Admin, "agent.added"),
    write("PUT /v1/agents/{name}", Admin, "agent.changed"),
    write("POST /v1/agents/{name}/key", Admin, "agent.key_replaced"),
    write("DELETE /v1/agents/{name}", Admin, "agent.removed"),
    agent("POST /v1/agent/sync"),
    agent("POST /v1/agent/events"),
    agent("POST /v1/agent/tasks/{id}"),
    agent("GET /v1/agent/tasks/{id}/input/{part}"),

    read("GET /v1/plan"),
    read("GET /v1/usage"),
    read("GET /v1/status"),
    write("PUT /v1/plan", Admin, "plan.set"),
    read("GET /v1/notifications"),
    write("PUT /v1/notifications/webhook", Admin, "notifications.webhook_set"),
    write("DELETE /v1/notifications/webhook", Admin, "notifications.webhook_deleted"),

    read("GET /v1/members"),
    write("POST /v1/members", Admin, "member.added"),
    write("PUT /v1/members/{name}", Admin, "member.changed"),
    write("DELETE /v1/members/{name}", Admin, "member.removed"),
    // Everyone has keys of their own. The engine decides about the others.
    read("GET /v1/keys"),
    write("POST /v1/keys", Viewer, "key.created"),
    write("DELETE /v1/keys/{id}", Viewer, "key.revoked"),
    unlogged("GET /v1/audit", Admin),
];

pub(super) fn find(method: &str, route: &str) -> Option<&'static Row> {
    TABLE.iter().find(|row| row.operation.split_once(' ') == Some((method, route)))
}

/// The operations that a role may call with a key.
pub(super) fn allowed(role: Role) -> impl Iterator<Item = &'static str> {
    let is_allowed = move |row: &&Row| matches!(row.caller, Caller::User(least) if role >= least);
    TABLE.iter().filter(is_allowed).map(|row| row.operation)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_lists_each_route_once_and_nothing_else() {
        let document = serde_json::to_value(super::super::routes().into_openapi()).unwrap();
        let mut routes = Vec::new();
        for (path, item) in document["paths"].as_object().unwrap() {
            let methods = item.as_object().unwrap().keys();
            routes.extend(methods.map(|method| format!("{} {path}", method.to_uppercase())));
        }
        let mut listed: Vec<_> = TABLE.iter().map(|row| row.operation).collect();
        routes.sort();
        listed.sort_unstable();
        assert_eq!(listed, routes);
    }
}
