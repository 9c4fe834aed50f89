//! The `http` action, source and connection.

pub(crate) mod answer;
mod app;
pub(crate) mod caller;
mod cookies;
pub mod link;
pub(crate) mod mock;
pub(crate) mod request;
mod resume;
mod sign;
mod source;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use tripline_outbound::{Client, Request};
use tripline_ports::{Action, ActionCall, Connectors, Failure, Progress};

pub use app::HttpApp;

pub use source::HttpSource;

use crate::common::mask::Mask;
use crate::common::{Network, exchange};

describe!();

pub(crate) fn connect(Network { client, .. }: &Network) -> Connectors {
    Connectors {
        actions: vec![Arc::new(HttpAction(client.clone()))],
        sources: vec![Arc::new(HttpSource(client.clone()))],
        apps: vec![Arc::new(HttpApp::new(client.clone()))],
        ..Connectors::default()
    }
}

/// Sends `{method, url, headers: [[name, value], …], body, sign, confidential}` and gives
/// `{status, headers, body}`, with `redirect` if one made it a GET. With a connection, `url` may be relative to its `base_url`.
pub struct HttpAction(pub Client);

#[async_trait]
impl Action for HttpAction {
    fn kind(&self) -> &'static str {
        "http"
    }

    async fn call(&self, mut call: ActionCall) -> Result<Progress, Failure> {
        let mut request = request::for_call(&mut call)?;
        let output = self.send(&mut request, &call).await;
        output.map(Progress::Done).map_err(|it| it.with_request(exchange::sent(&request)))
    }
}

impl HttpAction {
    async fn send(&self, request: &mut Request, call: &ActionCall) -> Result<Value, Failure> {
        let mut response =
            caller::send(&self.0, request, call.connection.as_ref(), call.now).await?;
        // Such a body may be given in base64, in which the engine would find no credential.
        if let Some(connection) = &call.connection
            && str::from_utf8(&response.body).is_err()
        {
            response.body = Mask::of(connection).binary(response.body);
        }
        answer::judge(&response, call.now)
            .map_err(|it| it.with_response(exchange::answered(&response)))
    }
}
