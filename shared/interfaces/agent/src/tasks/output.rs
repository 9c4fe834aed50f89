//! Reads all that a program prints, so that it never blocks, and keeps a bounded part.

use tokio::io::{AsyncRead, AsyncReadExt};

/// JSON can take six bytes for one, and with that the two together stay under a verdict's 1 MB.
const STDOUT_BYTES: usize = 128 * 1024;
const STDERR_BYTES: usize = 32 * 1024;
const QUOTED_STDERR_BYTES: usize = 1000;

#[derive(Default)]
pub struct Output {
    /// What may be a secret. The server masks only a whole one, so no cut may leave a part.
    private: Vec<String>,
    stdout: Captured,
    stderr: Captured,
}

#[derive(Default)]
struct Captured {
    bytes: Vec<u8>,
    total: usize,
}

impl Output {
    pub fn new(private: Vec<String>) -> Self {
        Self { private, ..Self::default() }
    }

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

    /// Without an end with which something private may begin.
    fn cut_after<'b>(&self, bytes: &'b [u8]) -> &'b [u8] {
        let starts = self.private.iter().flat_map(|it| (1..it.len()).map(|n| &it.as_bytes()[..n]));
        starts.filter_map(|it| bytes.strip_suffix(it)).min_by_key(|it| it.len()).unwrap_or(bytes)
    }

    fn cut_before<'b>(&self, bytes: &'b [u8]) -> &'b [u8] {
        let ends = self.private.iter().flat_map(|it| (1..it.len()).map(|n| &it.as_bytes()[n..]));
        ends.filter_map(|it| bytes.strip_prefix(it)).min_by_key(|it| it.len()).unwrap_or(bytes)
    }

    pub fn stdout(&self) -> String {
        let Captured { bytes, total } = &self.stdout;
        if *total == bytes.len() {
            return text(bytes);
        }
        let kept = self.cut_after(bytes);
        format!("{}\n[{} more bytes left out]", text(kept), total - kept.len())
    }

    pub fn stderr(&self) -> String {
        let Captured { bytes, total } = &self.stderr;
        if *total == bytes.len() {
            return text(bytes);
        }
        let kept = self.cut_before(bytes);
        format!("[{} earlier bytes left out]\n{}", total - kept.len(), text(kept))
    }

    /// The failure, followed by the end of the program's standard error.
    pub fn explain(&self, failure: String) -> String {
        let all = text(self.stderr.bytes.trim_ascii());
        match all.ceil_char_boundary(all.len().saturating_sub(QUOTED_STDERR_BYTES)) {
            _ if all.is_empty() => failure,
            0 => format!("{failure}: {all}"),
            start => format!("{failure}: …{}", text(self.cut_before(&all.as_bytes()[start..]))),
        }
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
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
}

#[tokio::test]
async fn no_cut_leaves_a_part_of_a_secret() {
    let secret = "hush-hush-123";
    let [stdout, stderr, quoted] =
        [STDOUT_BYTES, STDERR_BYTES, QUOTED_STDERR_BYTES].map(|n| ".".repeat(n - 9));
    let mut output = Output::new(vec![secret.into()]);
    let pipes = (format!("{stdout}{secret}"), format!("{secret}{stderr}"));
    output.read(Some(pipes.0.as_bytes()), Some(pipes.1.as_bytes())).await;
    assert_eq!(output.stdout(), format!("{stdout}\n[13 more bytes left out]"));
    assert_eq!(output.stderr(), format!("[13 earlier bytes left out]\n{stderr}"));
    output.stderr.bytes = format!("{secret}{quoted}").into();
    assert_eq!(output.explain("failed".into()), format!("failed: …{quoted}"));
}
