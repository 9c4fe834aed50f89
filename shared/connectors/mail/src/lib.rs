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
mod source;
mod transfer;

pub use app::ImapApp;
pub use message::{read_message, size};
pub use source::MailSource;

#[cfg(test)]
mod tests;
