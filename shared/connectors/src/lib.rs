//! The connectors, one folder each.
//!
//! Invariant: a user's address is only ever dialled through `tripline_outbound`.

pub mod aws;
mod common;
mod feed;
mod github;
mod gmail;
mod http;
mod mail;
mod salesforce;
mod sheets;
mod slack;
mod sql;
#[cfg(test)]
mod tests;
mod zendesk;

use tripline_outbound::{Client, Guard};
use tripline_ports::Connectors;

use common::Network;

/// Every connector that needs no AWS SDK. Call it once for each process: they keep their sockets.
pub fn connectors(guard: Guard) -> Connectors {
    let network = Network { client: Client::new(guard.clone()), guard };
    let all = [
        http::connect,
        feed::connect,
        mail::connect,
        sql::connect,
        github::connect,
        zendesk::connect,
        slack::connect,
        gmail::connect,
        sheets::connect,
        salesforce::connect,
    ];
    all.iter().fold(Connectors::default(), |all, connect| all.and(connect(&network)))
}
