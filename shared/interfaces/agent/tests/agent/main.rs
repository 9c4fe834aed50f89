//! The real agent against a mock of the server's side of the protocol.
#![cfg(target_os = "linux")]

mod attachments;
mod changes;
mod commands;
mod files;
mod hotkeys;
mod outages;
mod presence;
mod rig;
mod server;
