//! The `sql` source and step, and the `postgres`, `mysql` and `sqlserver` connections that they use.
//!
//! Invariant: only a step writes to a user's database, and only through a connection that is `writable`.

mod address;
mod app;
mod cell;
mod clock;
mod dialect;
mod driver;
pub(crate) mod input;
mod page;
mod plan;
mod source;
pub(crate) mod step;
mod syntax;
#[cfg(test)]
mod tests;
mod window;

use std::sync::Arc;

use tripline_ports::Connectors;

use crate::common::Network;
pub use app::SqlApp;
use page::Limits;
pub use source::SqlSource;

describe!(checks: &[("sql_step.query", syntax::query), ("sql.query", syntax::query), ("sql.columns", syntax::columns), ("sql.key", syntax::key)]);

pub(crate) fn connect(Network { guard, .. }: &Network) -> Connectors {
    Connectors {
        actions: vec![Arc::new(step::SqlStep(guard.clone()))],
        sources: vec![Arc::new(SqlSource { guard: guard.clone(), limits: Limits::PAGE })],
        apps: SqlApp::all(guard).map(|app| Arc::new(app) as _).into(),
        ..Connectors::default()
    }
}
