//! The guard is tested as a pure function, and the client against servers that a test starts.

mod client;
mod connecting;
mod guard;
mod pool;
mod socket;
mod tls;
