//! The `imap` connection and the `mail` source.
//!
//! Invariant: reading changes nothing in a mailbox. Only an acknowledgement marks mail read.

mod app;
mod charset;
mod folder;
mod header;
mod html;
mod message;
mod outline;
mod page;
mod part;
mod parts;
mod plain;
mod position;
mod session;
mod sign_in;
pub(crate) mod source;
#[cfg(test)]
mod tests;
mod transfer;

use std::sync::Arc;

use tripline_ports::Connectors;

use crate::common::Network;
pub use app::ImapApp;
pub use message::{read_message, size};
pub use page::with_withheld;
pub use source::MailSource;

describe!();

pub(crate) fn connect(Network { guard, .. }: &Network) -> Connectors {
    Connectors {
        sources: vec![Arc::new(MailSource(guard.clone()))],
        apps: vec![Arc::new(ImapApp::new(guard.clone()))],
        ..Connectors::default()
    }
}
