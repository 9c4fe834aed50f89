//! Makes a call through a connection, and keeps track of whether the app still lets it in.

use std::time::Duration;

use tripline_mask::Mask;
use tripline_ports::{Connection, Failure, Severity, transient};
use tripline_records::{Result, keys};
use tripline_rules::{Notice, NoticeKind, after, clip, until};

use super::record::{ConnectionRecord, lost_credentials};
use super::{CallError, Connections};
use crate::gates::Clearance;

/// Reading a connection takes nothing off the call's time unless it is slower than this.
const NEGLIGIBLE: Duration = Duration::from_secs(2);

impl Connections {
    /// Gives `call` the connection of that name, if any, and the time that is left of `timeout`.
    /// It calls a second time if the token was turned down and could be renewed.
    ///
    /// `mask` gains the credentials, and has been applied to a failure.
    pub async fn through<T, F>(
        &self,
        name: Option<&str>,
        mask: &mut Mask,
        timeout: Duration,
        call: impl Fn(Option<Connection>, Duration) -> F,
    ) -> Result<T, CallError>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        match name {
            Some(name) => {
                self.through_holding((name, &mut Clearance::default()), mask, timeout, call).await
            }
            None => call(None, timeout).await.map_err(|it| CallError::Failed(mask.failure(it))),
        }
    }

    /// Each call takes a pass if the connection has limits: the first, that of its `clearance`.
    pub(crate) async fn through_holding<T, F>(
        &self,
        (name, clearance): (&str, &mut Clearance<'_>),
        mask: &mut Mask,
        timeout: Duration,
        call: impl Fn(Option<Connection>, Duration) -> F,
    ) -> Result<T, CallError>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let began_at = self.records.now();
        let (ends_at, mut is_renewed) = (after(began_at, timeout), false);
        loop {
            let Some((record, credentials)) = self.read(name).await? else {
                let message = format!("the connection `{name}` has been removed");
                return Err(CallError::failed(Severity::Permanent, message));
            };
            let Some(credentials) = credentials else {
                return Err(CallError::failed(Severity::Transient, lost_credentials(name)));
            };
            if let Some(message) = record.lack() {
                return Err(CallError::failed(Severity::Permanent, message));
            }
            let connection = self.assemble(&record, credentials).await?;
            mask.add_credentials(&connection);
            let is_authorized = self.is_authorized(&connection);
            let can_renew = !is_renewed && self.can_renew(&connection);
            let mut result = None;
            if !(can_renew && self.needs_renewal(&record, &connection)) {
                let time = until(ends_at, self.records.now());
                let cleared = self.gates.clear(clearance, (name, record.limits), time).await?;
                cleared.map_err(|failure| CallError::not_begun(clearance, failure))?;
                let left = until(ends_at, self.records.now());
                let is_prompt = !is_renewed && timeout.saturating_sub(left) < NEGLIGIBLE;
                let left = if is_prompt { timeout } else { left };
                // The caller's lease is only sure to outlast `timeout`.
                if left.is_zero() {
                    let message = format!("signing in with `{name}` used up the call's time");
                    return Err(match is_renewed {
                        true => CallError::Failed(transient(message)),
                        false => CallError::not_begun(clearance, transient(message)),
                    });
                }
                let called = call(Some(connection.clone()), left).await;
                self.gates.give_back(name, clearance.pass.take()).await;
                let is_curable = can_renew && called.as_ref().is_err_and(|f| f.signed_out);
                result = Some(called).filter(|_| !is_curable);
            }
            // An app that has just renewed a token knows the connection. If it refuses that token,
            // the refusal is about this call.
            let tells_of_health = is_authorized && !(is_renewed && result.is_some());
            if result.is_none() {
                match self.renew_token(&record, connection, began_at).await {
                    Ok(is_fresh) => is_renewed = is_fresh,
                    Err(error) => result = Some(Err(error.failure()?)),
                }
            }
            if let Some(result) = result {
                let result = result.map_err(|failure| mask.failure(failure));
                // The call has been made, so its result must not be lost with this note.
                if tells_of_health
                    && let Err(error) = self.note_health(&record, result.as_ref().err()).await
                {
                    tracing::warn!(%error, name, "a connection's health could not be noted");
                }
                return result.map_err(CallError::Failed);
            }
        }
    }

    /// A broken connection is still tried, so it heals by itself if the refusal was a glitch.
    async fn note_health(&self, used: &ConnectionRecord, failure: Option<&Failure>) -> Result<()> {
        let broken = match failure {
            Some(failure) if failure.signed_out => Some(clip(&failure.message, 400)),
            Some(_) => return Ok(()),
            None => None,
        };
        if broken.is_some() == used.broken.is_some() {
            return Ok(());
        }
        let committed = self.records.retrying(|| async {
            let (mut txn, key) = (self.records.txn(), keys::connection(&used.name));
            let is_stale = |stored: &ConnectionRecord| {
                stored.credentials == used.credentials
                    && stored.broken.is_some() != broken.is_some()
            };
            let Some(record) = txn.get(&key).await?.filter(is_stale) else { return Ok(()) };
            if let Some(reason) = &broken {
                let message = format!("The connection `{}` no longer works: {reason}", used.name);
                let occasion = [used.name.as_str(), &txn.now.to_string()];
                let notice = Notice::new(NoticeKind::ConnectionBroken, &occasion, message, txn.now);
                self.notifier.notify(&mut txn, notice).await?;
            }
            txn.put(&key, &ConnectionRecord { broken: broken.clone(), ..record })?;
            txn.commit().await
        });
        let committed = committed.await;
        self.cache.forget(&used.name);
        committed
    }

    /// Why a trigger that listens through this connection is `stopped`, if it is.
    pub async fn stopped_by(&self, connection: Option<&str>) -> Result<Option<String>> {
        let Some(name) = connection else { return Ok(None) };
        let Some(record) = self.cached(name).await? else {
            return Ok(Some(format!("the connection `{name}` has been removed")));
        };
        Ok(record.broken.as_ref().map(|why| format!("the connection `{name}` is broken: {why}")))
    }

    /// Why a trigger of a pushed app is `stopped` by its connection. A refused token is no reason,
    /// since deliveries are verified without it.
    pub async fn deliveries_stopped_by(&self, connection: Option<&str>) -> Result<Option<String>> {
        match connection {
            Some(name) if self.cached(name).await?.is_some() => Ok(None),
            _ => self.stopped_by(connection).await,
        }
    }
}
