//! What the apps share: a JSON API with a token or OAuth, and subscriptions.
//!
//! An app implements [`service::Service`], and [`adapter::Adapter`] makes its ports from that.
//! Nothing here keeps state: the engine stores and renews tokens, and remembers what was seen.

pub mod adapter;
pub mod api;
pub mod filter;
pub mod google;
pub mod json;
mod oauth;
pub mod service;
