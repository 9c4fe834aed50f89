//! tripline's connections to GitHub, Slack, Zendesk, Gmail, Google Sheets and Salesforce.
//!
//! An app is one module that implements `Service`, and one line in [`all`]. Nothing here keeps
//! state: the engine stores and renews tokens, and remembers what was seen.

mod adapter;
mod api;
mod filter;
mod github;
mod google;
mod json;
mod oauth;
mod salesforce;
mod service;
mod slack;
#[cfg(test)]
mod tests;
mod zendesk;

use std::sync::Arc;

use tripline_outbound::Client;
use tripline_ports::Connectors;

use adapter::Adapter;
use service::Service;

/// The connectors of all the apps.
pub fn all(client: Client) -> Connectors {
    let mut all = Connectors::default();
    add::<github::GitHub>(&mut all, &client);
    add::<zendesk::Zendesk>(&mut all, &client);
    all.actions = vec![add::<slack::Slack>(&mut all, &client)];
    all.sources = vec![
        add::<google::Gmail>(&mut all, &client),
        add::<google::Sheets>(&mut all, &client),
        add::<salesforce::Salesforce>(&mut all, &client),
    ];
    all
}

/// Registers what every app has: its kind of connection, and its subscriber.
fn add<S: Service>(all: &mut Connectors, client: &Client) -> Arc<Adapter<S>> {
    let adapter = Arc::new(Adapter::new(client));
    all.apps.push(adapter.clone());
    all.subscribers.push(adapter.clone());
    adapter
}
