//! Makes an outbound call with the secrets and the connection that it names.
//!
//! Invariant: no secret's value comes back out of here, even if the other side repeats it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tripline_mask::Mask;
use tripline_ports::{ActionCall, Connectors, Progress, Severity};
use tripline_records::{Records, Result};
use tripline_workflow::Call;

use crate::connect::{CallError, Connections};
use crate::gates::Clearance;

/// Values by name.
pub(crate) type SecretValues = BTreeMap<String, String>;

pub(crate) fn blank_call(key: String, hops: u32, now: Timestamp, timeout: Duration) -> ActionCall {
    ActionCall { idempotency_key: key, hops: hops + 1, now, timeout, ..ActionCall::default() }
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
    ) -> Result<SecretValues, CallError> {
        let mut secrets = BTreeMap::new();
        for name in names {
            let Some(value) = self.records.secret(name).await? else {
                let message = format!("the secret `{name}` is not set");
                return Err(CallError::failed(Severity::Permanent, message));
            };
            secrets.insert(name.clone(), value);
        }
        Ok(secrets)
    }

    /// `secrets` are those that went into the call's input.
    pub(crate) async fn call(
        &self,
        call: &Call,
        secrets: &SecretValues,
        outbound: ActionCall,
    ) -> Result<Progress, CallError> {
        self.call_holding(call, secrets, outbound, Clearance::default()).await
    }

    /// For a call that has passed its gates already.
    pub(crate) async fn call_holding(
        &self,
        call: &Call,
        secrets: &SecretValues,
        outbound: ActionCall,
        mut clearance: Clearance<'_>,
    ) -> Result<Progress, CallError> {
        let Some(action) = self.connectors.action(call.kind()) else {
            let message = format!("this build of tripline has no `{}` step", call.kind());
            return Err(CallError::failed(Severity::Permanent, message));
        };
        let mut mask = Mask::new(secrets.values());
        let progress = match call.connection() {
            None if !self.connections.gates.is_unheld(&mut clearance).await? => {
                return Err(CallError::NotBegun);
            }
            None => {
                action.call(outbound).await.map_err(|it| CallError::Failed(mask.failure(it)))?
            }
            Some(name) => {
                let make = |connection, timeout| {
                    action.call(ActionCall { connection, timeout, ..outbound.clone() })
                };
                let through = self.connections.through_holding(
                    (name, &mut clearance),
                    &mut mask,
                    outbound.timeout,
                    make,
                );
                // Boxed, so that a plain call's task stays small.
                let called = Box::pin(through).await;
                Box::pin(self.connections.gates.give_back(name, clearance.pass)).await;
                called?
            }
        };
        Ok(match progress {
            Progress::Done(output) => Progress::Done(mask.output(output)),
            pending => pending,
        })
    }
}
