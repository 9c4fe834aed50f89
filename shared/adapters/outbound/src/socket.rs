//! Opens guarded sockets for protocols other than HTTP.
//!
//! The caller sets the time limit, and must dial the addresses it is given, never the name again.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

use crate::resolver::allowed;
use crate::{Error, Guard};

/// How long an address may stay silent while the host has others to try.
const DIAL_TIMEOUT: Duration = Duration::from_secs(3);

impl Guard {
    /// The addresses of `host` that may be dialled: at least one. IPv6 may be in brackets.
    pub async fn resolve(&self, host: &str, port: u16) -> Result<Vec<SocketAddr>, Error> {
        let bare = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(host);
        let found = lookup_host((bare, port)).await.map_err(|error| failed(host, port, &error))?;
        let addresses = allowed(self, host, found)?;
        if addresses.is_empty() {
            return Err(failed(host, port, &io::Error::other("the name has no address")));
        }
        Ok(addresses)
    }

    /// Connects to the first allowed address of `host` that answers.
    pub async fn connect(&self, host: &str, port: u16) -> Result<TcpStream, Error> {
        let addresses = self.resolve(host, port).await?;
        let stream = dial(&addresses).await.map_err(|error| failed(host, port, &error))?;
        stream.set_nodelay(true).map_err(|error| failed(host, port, &error))?;
        Ok(stream)
    }
}

async fn dial(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let (last, others) = addresses.split_last().ok_or(io::ErrorKind::AddrNotAvailable)?;
    for address in others {
        if let Ok(Ok(stream)) = timeout(DIAL_TIMEOUT, TcpStream::connect(address)).await {
            return Ok(stream);
        }
    }
    TcpStream::connect(last).await
}

fn failed(host: &str, port: u16, error: &io::Error) -> Error {
    Error::Unreachable { host: format!("{host}:{port}"), cause: error.to_string() }
}
