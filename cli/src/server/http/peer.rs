//! Keeps track of what the server is waiting for from one client, and since when.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Awaiting {
    /// That it takes the rest of the last answer, and begins another request.
    Request,
    Headers,
    Body,
}

/// It holds nothing while it is the server's turn.
pub(super) struct Peer(Mutex<Option<(Awaiting, Instant)>>);

impl Peer {
    pub fn new() -> Self {
        Self(Mutex::new(Some((Awaiting::Headers, Instant::now()))))
    }

    pub fn waiting(&self) -> Option<(Awaiting, Instant)> {
        *self.0.lock()
    }

    pub fn wait_for(&self, next: Option<Awaiting>) {
        *self.0.lock() = next.map(|next| (next, Instant::now()));
    }

    /// As [`Self::wait_for`], but only if it is now waiting for `current`.
    fn advance(&self, current: Option<Awaiting>, next: Option<Awaiting>) {
        let mut state = self.0.lock();
        if state.map(|(awaiting, _)| awaiting) == current {
            *state = next.map(|next| (next, Instant::now()));
        }
    }
}

/// A socket or a request's body, whose progress is noted in its peer.
pub(super) struct Watched<T>(pub T, pub Arc<Peer>);

impl Body for Watched<Incoming> {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let frame = Pin::new(&mut self.0).poll_frame(context);
        if frame.is_pending() {
            self.1.advance(None, Some(Awaiting::Body));
        } else {
            self.1.advance(Some(Awaiting::Body), None);
            // A refused body is still read after its answer, and is not the next request.
            self.1.advance(Some(Awaiting::Headers), Some(Awaiting::Request));
        }
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

impl Watched<TcpStream> {
    fn note_written(&self, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        if written.is_ready() {
            self.1.advance(Some(Awaiting::Request), Some(Awaiting::Request));
        }
        written
    }
}

impl AsyncRead for Watched<TcpStream> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.0).poll_read(context, buffer);
        if read.is_ready() {
            self.1.advance(Some(Awaiting::Request), Some(Awaiting::Headers));
        }
        read
    }
}

impl AsyncWrite for Watched<TcpStream> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.0).poll_write(context, bytes);
        self.note_written(written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.0).poll_write_vectored(context, pieces);
        self.note_written(written)
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}
