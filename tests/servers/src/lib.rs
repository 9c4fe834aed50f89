//! Real servers that a test starts for itself, on a free loopback port and in a temporary folder.
//!
//! Dovecot stops when it is dropped, and the others when the process ends. A server that
//! is not installed is a panic that names its package.

pub mod certificates;
mod daemon;
pub mod database;
pub mod desktop;
pub mod dovecot;
pub mod mailpit;
pub mod mariadb;
pub mod mysql;
pub mod pgbouncer;
pub mod postgres;
