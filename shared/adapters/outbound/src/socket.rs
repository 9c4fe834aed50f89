//! Opens guarded sockets for protocols other than HTTP.
//!
//! The caller sets the time limit, and must dial the addresses it is given, never the name again.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;

use crate::pool::Slot;
use crate::resolver::{allowed, look_up};
use crate::{Error, Guard};

/// How long an address may stay silent while the host has others to try.
const DIAL_TIMEOUT: Duration = Duration::from_secs(3);

/// The right to have one socket open. Keep it until the socket is closed.
#[derive(Debug)]
pub struct Reservation {
    _file: OwnedSemaphorePermit,
    _slot: Slot,
}

#[derive(Debug)]
pub struct Socket {
    stream: TcpStream,
    _reservation: Reservation,
}

impl Guard {
    /// Waits until another socket may be opened, for a client that dials by itself.
    pub async fn reserve(&self, host: &str, port: u16) -> Reservation {
        let slot = self.pool.slot(format!("{host}:{port}")).await;
        Reservation { _file: slot.open_file().await, _slot: slot }
    }

    /// The addresses of `host` that may be dialled: at least one. IPv6 may be in brackets.
    pub async fn resolve(&self, host: &str, port: u16) -> Result<Vec<SocketAddr>, Error> {
        let bare = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(host);
        let found = look_up(bare, port).await.map_err(|error| failed(host, port, error))?;
        let addresses = allowed(self, host, found.into_iter())?;
        if addresses.is_empty() {
            return Err(failed(host, port, "the name has no address"));
        }
        Ok(addresses)
    }

    /// Connects to the first allowed address of `host` that answers.
    pub async fn connect(&self, host: &str, port: u16) -> Result<Socket, Error> {
        let _reservation = self.reserve(host, port).await;
        let addresses = self.resolve(host, port).await?;
        let stream = dial(&addresses).await.map_err(|error| failed(host, port, error))?;
        stream.set_nodelay(true).map_err(|error| failed(host, port, error))?;
        Ok(Socket { stream, _reservation })
    }
}

impl Socket {
    pub fn tcp(&self) -> &TcpStream {
        &self.stream
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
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

fn failed(host: &str, port: u16, error: impl ToString) -> Error {
    Error::Unreachable { host: format!("{host}:{port}"), cause: error.to_string() }
}
