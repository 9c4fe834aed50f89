//! Makes an outbound call with the secrets and the connection that it names.
//!
//! Invariant: no secret's value comes back out of here, even if the other side repeats it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use tripline_mask::Mask;
use tripline_ports::{Call, Connectors, Failure, Progress, Severity};
use tripline_records::{Records, Result};
use tripline_workflow::EvalError;

use crate::connect::Connections;

pub(crate) enum CallError {
    Template(EvalError),
    Failed(Failure),
}

/// Whom a call goes to, and what it signs in with.
pub(crate) struct Callee<'a> {
    pub kind: &'a str,
    /// What [`Engine::secrets_named`] gave.
    pub secrets: Result<BTreeMap<String, String>, Failure>,
    pub connection: Option<&'a str>,
}

pub(crate) fn blank_call(
    idempotency_key: String,
    hops: u32,
    now: Timestamp,
    timeout: Duration,
) -> Call {
    Call {
        input: Value::Null,
        idempotency_key,
        failed_executions: 0,
        connection: None,
        pending: None,
        run: None,
        trigger: None,
        hops: hops + 1,
        now,
        timeout,
    }
}

#[derive(Clone)]
pub struct Caller {
    pub(crate) records: Arc<Records>,
    pub(crate) connectors: Arc<Connectors>,
    pub(crate) connections: Connections,
}

impl Caller {
    pub(crate) async fn secrets_named(
        &self,
        names: &BTreeSet<String>,
    ) -> Result<Result<BTreeMap<String, String>, Failure>> {
        let mut secrets = BTreeMap::new();
        for name in names {
            let Some(value) = self.records.secret(name).await? else {
                let message = format!("the secret `{name}` is not set");
                return Ok(Err(Failure::new(Severity::Permanent, message)));
            };
            secrets.insert(name.clone(), value);
        }
        Ok(Ok(secrets))
    }

    /// `render` gives the call's input, from the values of the callee's secrets.
    pub(crate) async fn call(
        &self,
        callee: Callee<'_>,
        render: impl FnOnce(&BTreeMap<String, String>) -> Result<Value, EvalError>,
        call: Call,
    ) -> Result<Result<Progress, CallError>> {
        let Some(action) = self.connectors.action(callee.kind) else {
            let message = format!("this build of tripline has no `{}` step", callee.kind);
            return Ok(Err(CallError::Failed(Failure::new(Severity::Permanent, message))));
        };
        let secrets = match callee.secrets {
            Ok(secrets) => secrets,
            Err(failure) => return Ok(Err(CallError::Failed(failure))),
        };
        let call = match render(&secrets) {
            Ok(input) => Call { input, ..call },
            Err(error) => return Ok(Err(CallError::Template(error))),
        };
        let mut mask = Mask::new(secrets.values());
        let result = match callee.connection {
            None => action.call(call).await.map_err(|failure| mask.failure(failure)),
            name => {
                let make =
                    |connection, timeout| action.call(Call { connection, timeout, ..call.clone() });
                // Boxed, so that a plain call's task stays small.
                Box::pin(self.connections.through(name, &mut mask, call.timeout, make)).await?
            }
        };
        Ok(match result {
            Ok(Progress::Done(output)) => Ok(Progress::Done(mask.output(output))),
            Ok(pending) => Ok(pending),
            Err(failure) => Err(CallError::Failed(failure)),
        })
    }
}
