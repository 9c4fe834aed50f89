//! A checked webhook.

use std::time::Duration;

use tripline_webhooks::Hmac;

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
    /// A signature over the raw body, from a sender that has no preset.
    Hmac(Hmac),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Respond {
    Decision,
    Accepted,
    Result,
}
