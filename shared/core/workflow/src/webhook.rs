//! A checked webhook.

use std::time::Duration;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Webhook {
    pub provider: Provider,
    /// The names of secrets, of which any may match: two during a rotation, and at least one for a signature.
    pub secrets: Vec<String>,
    /// The provider's event types to keep; empty keeps all.
    pub types: Vec<String>,
    pub respond: Respond,
    /// How far a signed time may be from the server's, if not the provider's usual.
    pub tolerance: Option<Duration>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Provider {
    Token,
    None,
    Preset(String),
    Hmac(Hmac),
}

/// A signature over the raw body, from a sender that has no preset.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hmac {
    /// In lower case.
    pub header: String,
    pub algorithm: HmacAlgorithm,
    pub encoding: HmacEncoding,
    /// What comes before the signature in the header; it may be empty.
    pub prefix: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum HmacAlgorithm {
    Sha1,
    #[default]
    Sha256,
    Sha512,
}

impl HmacAlgorithm {
    pub(crate) const WORDS: [(&str, Self); 3] =
        [("sha1", Self::Sha1), ("sha256", Self::Sha256), ("sha512", Self::Sha512)];
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum HmacEncoding {
    #[default]
    Hex,
    Base64,
}

impl HmacEncoding {
    pub(crate) const WORDS: [(&str, Self); 2] = [("hex", Self::Hex), ("base64", Self::Base64)];
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Respond {
    Decision,
    Accepted,
    Result,
}
