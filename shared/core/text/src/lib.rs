//! Turns the bytes that other systems send into text and JSON.
//!
//! Webhooks, answers, polled pages and feeds all come through here, so they are all read alike.

mod charset;
pub mod json;

pub use charset::{Decoded, UTF_8, decode, decode_unlabelled, parameter, xml_charset};
