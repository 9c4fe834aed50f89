//! Why a body was refused.

use std::fmt::Display;

use super::{MAX_BODY, MAX_DEPTH};

/// A body that cannot become an event. The message is meant for the sender.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BodyError {
    #[error("the body is over the limit of {} MB, counted after decompression", MAX_BODY >> 20)]
    TooLarge,
    #[error("the body is nested deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error(
        "the Content-Encoding `{0}` is not supported; send the body as it is, or as gzip or deflate"
    )]
    UnsupportedEncoding(String),
    #[error("the body is not valid {0} text; name its charset in the Content-Type header")]
    WrongCharset(&'static str),
    #[error("the body is not valid {format}: {cause}")]
    Malformed { format: &'static str, cause: String },
}

impl BodyError {
    /// The HTTP status to answer with.
    pub fn status(&self) -> u16 {
        match self {
            Self::TooLarge => 413,
            Self::UnsupportedEncoding(_) => 415,
            Self::TooDeep | Self::WrongCharset(_) | Self::Malformed { .. } => 400,
        }
    }

    pub(crate) fn malformed(format: &'static str, cause: impl Display) -> Self {
        Self::Malformed { format, cause: tidy(cause) }
    }
}

/// Parsers quote the sender's text, which must not flood a log or drive a terminal.
pub(super) fn tidy(text: impl Display) -> String {
    text.to_string().chars().take(200).map(|c| if c.is_control() { ' ' } else { c }).collect()
}
