//! Who may call what: every operation of the OpenAPI document, tried by every kind of caller.

use reqwest::{Method, RequestBuilder};
use serde_json::json;

use crate::rig::{Rig, Submit, text};
use crate::team::{Caller, sign_in};

cases! {
    both: [each_operation_admits_exactly_those_it_should],
}

const LADDER: [&str; 5] = ["viewer", "operator", "developer", "admin", "owner"];

/// The lowest role that may call each operation, or `anyone`, or `agent`.
const EXPECTED: &str = "
    anyone    GET /healthz
    anyone    GET /oauth/callback
    anyone    GET /v1/openapi.json
    anyone    POST /hooks/{workflow}/{trigger}
    anyone    POST /v1/session
    anyone    DELETE /v1/session

    agent     POST /v1/agent/sync
    agent     POST /v1/agent/events
    agent     POST /v1/agent/tasks/{id}
    agent     GET /v1/agent/tasks/{id}/input/{part}

    viewer    GET /v1/activity
    viewer    GET /v1/agents
    viewer    GET /v1/agents/{name}
    viewer    GET /v1/apps
    viewer    GET /v1/connectors
    viewer    GET /v1/connections
    viewer    GET /v1/connections/{name}
    viewer    GET /v1/events
    viewer    GET /v1/events/export
    viewer    GET /v1/events/{id}
    viewer    GET /v1/events/{id}/explain
    viewer    GET /v1/events/{id}/payload
    viewer    GET /v1/events/{id}/request
    viewer    GET /v1/keys
    viewer    POST /v1/keys
    viewer    DELETE /v1/keys/{id}
    viewer    GET /v1/me
    viewer    GET /v1/members
    viewer    GET /v1/notifications
    viewer    POST /v1/outline
    viewer    GET /v1/plan
    viewer    GET /v1/receivers
    viewer    GET /v1/runs
    viewer    GET /v1/runs/{id}
    viewer    GET /v1/runs/{id}/inputs
    viewer    GET /v1/runs/{id}/attempts
    viewer    GET /v1/runs/{id}/steps/{step}/output
    viewer    GET /v1/secrets
    viewer    GET /v1/triggers
    viewer    GET /v1/status
    viewer    GET /v1/usage
    viewer    GET /v1/vars
    viewer    GET /v1/why
    viewer    GET /v1/workflows
    viewer    GET /v1/workflows/{workflow}
    viewer    GET /v1/workflows/{workflow}/draft
    viewer    GET /v1/workflows/{workflow}/queue
    viewer    GET /v1/workflows/{workflow}/triggers/{trigger}/log
    viewer    GET /v1/workflows/{workflow}/versions
    viewer    GET /v1/workflows/{workflow}/versions/{version}

    operator  POST /v1/connections/{name}/hold
    operator  POST /v1/connections/{name}/release
    operator  POST /v1/events/replay
    operator  POST /v1/events/{id}/replay
    operator  POST /v1/runs/cancel
    operator  POST /v1/runs/retry
    operator  POST /v1/runs/{id}/cancel
    operator  POST /v1/runs/{id}/prioritize
    operator  POST /v1/runs/{id}/retry
    operator  POST /v1/workflows/{workflow}/events
    operator  POST /v1/workflows/{workflow}/hold
    operator  POST /v1/workflows/{workflow}/pause
    operator  POST /v1/workflows/{workflow}/release
    operator  POST /v1/workflows/{workflow}/resume
    operator  POST /v1/workflows/{workflow}/runs
    operator  POST /v1/workflows/{workflow}/triggers/{trigger}/backfill
    operator  POST /v1/workflows/{workflow}/triggers/{trigger}/check
    operator  POST /v1/workflows/{workflow}/triggers/{trigger}/off
    operator  POST /v1/workflows/{workflow}/triggers/{trigger}/on

    developer POST /v1/connections/{name}/test
    developer PUT /v1/secrets/{name}
    developer DELETE /v1/secrets/{name}
    developer PUT /v1/vars/{name}
    developer DELETE /v1/vars/{name}
    developer DELETE /v1/workflows/{workflow}
    developer PUT /v1/workflows/{workflow}/draft
    developer POST /v1/workflows/{workflow}/publish
    developer POST /v1/workflows/{workflow}/simulate
    developer POST /v1/workflows/{workflow}/triggers/{trigger}/token
    developer POST /v1/workflows/{workflow}/versions/{version}/publish

    admin     POST /v1/agents
    admin     PUT /v1/agents/{name}
    admin     DELETE /v1/agents/{name}
    admin     POST /v1/agents/{name}/key
    admin     GET /v1/audit
    admin     PUT /v1/connections/{name}
    admin     DELETE /v1/connections/{name}
    admin     POST /v1/connections/{name}/authorize
    admin     PUT /v1/connections/{name}/limit
    admin     POST /v1/hooks/move
    admin     POST /v1/members
    admin     PUT /v1/members/{name}
    admin     DELETE /v1/members/{name}
    admin     PUT /v1/notifications/webhook
    admin     DELETE /v1/notifications/webhook
    admin     PUT /v1/plan
    admin     PUT /v1/secrets/{name}/limit
    admin     POST /v1/workflows/{workflow}/triggers/{trigger}/reassign
";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Admitted,
    Unknown,
    Forbidden,
}

/// `caller` is a role, `agent` or `nobody`.
fn verdict(least: &str, caller: &str) -> Verdict {
    let rank = |role| LADDER.iter().position(|it| *it == role);
    match (rank(least), rank(caller)) {
        _ if least == "anyone" || least == caller => Verdict::Admitted,
        (Some(least), Some(held)) if held > least => Verdict::Admitted,
        (Some(_), Some(_)) => Verdict::Forbidden,
        _ => Verdict::Unknown,
    }
}

/// It names nothing that exists and has an option that no route takes, so it changes nothing.
fn harmless(rig: &Rig, operation: &str) -> RequestBuilder {
    let (method, route) = operation.split_once(' ').unwrap();
    let part = |part| match part {
        "{version}" | "{part}" => "1",
        _ if part.starts_with('{') => "$W",
        _ => part,
    };
    let path = route.split('/').map(part).collect::<Vec<_>>().join("/");
    rig.bare(method.parse::<Method>().unwrap(), &format!("{path}?no_such_option=1"))
}

async fn each_operation_admits_exactly_those_it_should(rig: &Rig) {
    let lines = EXPECTED.lines().filter_map(|line| line.trim().split_once(' '));
    let mut expected: Vec<_> = lines.map(|(least, operation)| (operation.trim(), least)).collect();
    let (document, mut described) = (rig.get("/openapi.json").await.ok(), Vec::new());
    for (path, item) in document["paths"].as_object().unwrap() {
        let methods = item.as_object().unwrap().keys();
        described.extend(methods.map(|method| format!("{} {path}", method.to_uppercase())));
    }
    let unknown: Vec<_> =
        described.iter().filter(|it| !expected.iter().any(|e| e.0 == *it)).collect();
    assert!(unknown.is_empty(), "say in EXPECTED who may call {unknown:?}");
    assert_eq!(expected.len(), described.len(), "EXPECTED has a line too many");
    expected.sort_unstable();

    let agent = rig.post("/agents", json!({"name": rig.name})).await.expect(201);
    let bearer = |key: &str| Some(("Authorization", format!("Bearer {key}")));
    let mut callers = vec![("nobody", None), ("agent", bearer(text(&agent["key"])))];
    for role in LADDER {
        let member = Caller::member(rig, role, role).await;
        let mut listed = member.get("/me").await.ok()["allowed"].as_array().unwrap().clone();
        listed.sort_by_key(|it| text(it).to_owned());
        let may = |(_, least): &&(_, &str)| {
            *least != "anyone" && verdict(least, role) == Verdict::Admitted
        };
        assert_eq!(
            listed,
            expected.iter().filter(may).map(|it| it.0).collect::<Vec<_>>(),
            "{role}"
        );
        callers.push((role, bearer(&member.key)));
        callers.push((role, Some(("Cookie", sign_in(rig, &member.key).await))));
    }
    callers.push(("operator", bearer(&Caller::organisation(rig, "ci", "operator").await.key)));

    for (operation, least) in expected {
        for (caller, credential) in &callers {
            let request = harmless(rig, operation).header("Origin", rig.url());
            let request =
                credential.iter().fold(request, |it, (name, value)| it.header(*name, value));
            let reply = request.submit().await;
            let got = match reply.status {
                401 => Verdict::Unknown,
                403 => Verdict::Forbidden,
                _ => Verdict::Admitted,
            };
            let seen = format!("{operation} by {caller}: {} {:.300}", reply.status, reply.text);
            assert_eq!(got, verdict(least, caller), "{seen}");
            assert!(operation.starts_with("GET") || (400..500).contains(&reply.status), "{seen}");
        }
    }
    rig.delete("/agents/$W").await.expect(204);
}
