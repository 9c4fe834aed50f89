//! Reads all that a program prints, so that it never blocks, and keeps a bounded part.

use tokio::io::{AsyncRead, AsyncReadExt};

/// JSON can take six bytes for one, and with that the two together stay under a verdict's 1 MB.
const STDOUT_BYTES: usize = 128 * 1024;
const STDERR_BYTES: usize = 32 * 1024;
const QUOTED_STDERR_BYTES: usize = 1000;

#[derive(Default)]
pub struct Output {
    stdout: Captured,
    stderr: Captured,
}

#[derive(Default)]
struct Captured {
    bytes: Vec<u8>,
    total: usize,
}

impl Output {
    /// What has been read is kept if this is dropped early.
    pub async fn read(
        &mut self,
        stdout: Option<impl AsyncRead + Unpin>,
        stderr: Option<impl AsyncRead + Unpin>,
    ) {
        tokio::join!(
            self.stdout.read(stdout, |bytes| bytes.truncate(STDOUT_BYTES)),
            self.stderr.read(stderr, |bytes| {
                bytes.drain(..bytes.len().saturating_sub(STDERR_BYTES));
            }),
        );
    }

    pub fn stdout(&self) -> String {
        let text = String::from_utf8_lossy(&self.stdout.bytes);
        match self.stdout.left_out() {
            0 => text.into_owned(),
            count => format!("{text}\n[{count} more bytes left out]"),
        }
    }

    pub fn stderr(&self) -> String {
        let text = String::from_utf8_lossy(&self.stderr.bytes);
        match self.stderr.left_out() {
            0 => text.into_owned(),
            count => format!("[{count} earlier bytes left out]\n{text}"),
        }
    }

    /// The failure, followed by the end of the program's standard error.
    pub fn explain(&self, failure: String) -> String {
        let text = String::from_utf8_lossy(self.stderr.bytes.trim_ascii());
        match text.ceil_char_boundary(text.len().saturating_sub(QUOTED_STDERR_BYTES)) {
            _ if text.is_empty() => failure,
            0 => format!("{failure}: {text}"),
            start => format!("{failure}: …{}", &text[start..]),
        }
    }
}

impl Captured {
    async fn read(&mut self, pipe: Option<impl AsyncRead + Unpin>, trim: impl Fn(&mut Vec<u8>)) {
        let Some(mut pipe) = pipe else { return };
        let mut piece = vec![0; 16 * 1024];
        while let Ok(count @ 1..) = pipe.read(&mut piece).await {
            self.total = self.total.saturating_add(count);
            self.bytes.extend_from_slice(&piece[..count]);
            trim(&mut self.bytes);
        }
    }

    fn left_out(&self) -> usize {
        self.total - self.bytes.len()
    }
}
