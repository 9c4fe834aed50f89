//! Webhook bodies, signatures and handshakes.
//!
//! Everything here is a pure function of one request. A signature is checked on the raw bytes,
//! so verify first and [`decode`] afterwards.

mod body;
mod fields;
mod location;
mod presets;
mod reply;
mod request;
mod signature;

pub use body::{Body, BodyError, MAX_BODY, MAX_DEPTH, decode, unpacker};
pub use presets::{DeliveryKind, Hmac, List, Preset, Verified, preset, preset_names};
pub use reply::{Content, Reply};
pub use request::{Delivery, describe_request, is_probe, presented_tokens};
pub use signature::{Encoding, Endpoint, Hash, SignatureError, decode_standard_secret};

#[cfg(test)]
mod tests;
