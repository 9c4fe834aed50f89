//! The `email` step, and the `smtp` connection that it sends through.

mod app;
mod recipients;
pub(crate) mod send;
mod session;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use tripline_ports::Connectors;

use crate::common::Network;

describe!(checks: &[("email.to", recipients::check), ("email.cc", recipients::check)]);

pub(crate) fn connect(Network { guard, .. }: &Network) -> Connectors {
    Connectors {
        actions: vec![Arc::new(send::Email(guard.clone()))],
        apps: vec![Arc::new(app::SmtpApp(guard.clone()))],
        ..Connectors::default()
    }
}
