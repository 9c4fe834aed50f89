//! One signature check, which each provider describes as a [`Scheme`].
//!
//! Invariant: the request never chooses the algorithm, and nothing secret is compared but in
//! constant time.

mod error;
mod key;

use std::borrow::Cow;
use std::collections::BTreeSet;

use jiff::Timestamp;
use ring::digest::{SHA256, digest};
use subtle::ConstantTimeEq;

pub use error::SignatureError;
pub(crate) use key::{Algorithm, standard_key};
pub use key::{Encoding, Hash, decode_standard_secret};

use crate::location::{HttpMessage, Location};

/// The receiving side of a delivery. It holds secrets, so it has no `Debug`.
#[derive(Clone, Copy)]
pub struct Endpoint<'a> {
    /// The address that the sender was given, without its query.
    pub url: &'a str,
    /// Any one of them will do, so that a secret can be rotated.
    pub secrets: &'a [String],
    pub now: Timestamp,
    /// How many seconds a signed time may be from `now`, in place of the provider's usual.
    pub tolerance: Option<u32>,
}

/// The secret that a delivery was signed with, or why it is refused.
pub(crate) type MatchedSecret<'a> = Result<&'a str, SignatureError>;

#[derive(Clone, Copy)]
pub(crate) struct Scheme<'a> {
    pub algorithm: Algorithm,
    pub encoding: Encoding,
    pub place: Location<'a>,
    /// What comes before the signature there.
    pub prefix: &'a str,
    /// What is signed, joined with nothing between.
    pub text: &'a [Part<'a>],
    pub stamp: Option<Stamp<'a>>,
    /// The ways in which the sender may have written the address, for [`Part::Url`].
    pub spellings: fn(String) -> Vec<String>,
}

#[derive(Clone, Copy)]
pub(crate) enum Part<'a> {
    Text(&'a str),
    From(Location<'a>),
    /// The bytes as they arrived.
    Body,
    /// Each distinct name and value of a form, decoded and in order.
    SortedForm,
    Method,
    Url,
}

/// A signed time, and how many seconds it may be from ours, either way.
#[derive(Clone, Copy)]
pub(crate) enum Stamp<'a> {
    Seconds(Location<'a>, u32),
    Millis(Location<'a>, u32),
    Rfc3339(Location<'a>, u32),
}

impl<'a> Endpoint<'a> {
    pub(crate) fn usable_secrets(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.secrets.iter().map(String::as_str).filter(|secret| !secret.is_empty())
    }

    /// For a sender that presents the secret itself.
    pub(crate) fn recognise(&self, place: Location, presented: Option<&str>) -> MatchedSecret<'a> {
        let presented = presented.ok_or_else(|| missing(place))?;
        let known = self.usable_secrets().find(|secret| same(secret, presented));
        known.ok_or_else(|| SignatureError::WrongValue(place.to_string()))
    }
}

/// Compares hashes, so that the time taken gives away no length either.
pub(crate) fn same(one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(|text| digest(&SHA256, text.as_bytes()));
    one.as_ref().ct_eq(other.as_ref()).into()
}

pub(crate) fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA256, bytes))
}

pub(crate) fn missing(place: Location) -> SignatureError {
    SignatureError::Missing(place.to_string())
}

impl<'a> Scheme<'a> {
    /// The HMAC-SHA256 of the body in hex, from which other schemes differ in a field or two.
    pub(crate) const fn at(place: Location<'a>) -> Self {
        Self {
            algorithm: Algorithm::Hmac(Hash::Sha256),
            encoding: Encoding::Hex,
            place,
            prefix: "",
            text: &[Part::Body],
            stamp: None,
            spellings: |url| vec![url],
        }
    }

    pub(crate) fn verify<'e>(
        &self,
        message: &HttpMessage,
        endpoint: &Endpoint<'e>,
    ) -> MatchedSecret<'e> {
        let signatures = self.signatures(message)?;
        let signs_url = self.text.iter().any(|part| matches!(part, Part::Url));
        let urls = match message.delivery.query {
            _ if !signs_url => vec![String::new()],
            "" => (self.spellings)(endpoint.url.to_owned()),
            query => (self.spellings)(format!("{}?{query}", endpoint.url)),
        };
        let mut refusal = match signs_url {
            true => SignatureError::MismatchAt(endpoint.url.to_owned()),
            false => SignatureError::Mismatch,
        };
        for url in &urls {
            let text = self.text.iter().map(|part| part.bytes(message, url));
            let text = text.collect::<Result<Vec<_>, _>>()?;
            for secret in endpoint.usable_secrets() {
                match self.algorithm.keys(secret) {
                    // The time comes last, so that only a genuine delivery is called stale.
                    Ok(keys) if keys.iter().any(|key| key.signed(&text, &signatures)) => {
                        let timely = self.stamp.map(|stamp| stamp.check(message, endpoint));
                        return timely.transpose().map(|_| secret);
                    }
                    Ok(_) => {}
                    Err(unusable) => refusal = unusable,
                }
            }
        }
        Err(refusal)
    }

    fn signatures(&self, message: &HttpMessage) -> Result<Vec<Vec<u8>>, SignatureError> {
        let written = message.all(self.place);
        if written.is_empty() {
            return Err(missing(self.place));
        }
        let length = self.algorithm.length();
        let signatures: Vec<_> = (written.iter())
            .filter_map(|text| self.encoding.decode(text.strip_prefix(self.prefix)?))
            .filter(|bytes| length.is_none_or(|length| bytes.len() == length))
            .collect();
        if !signatures.is_empty() {
            return Ok(signatures);
        }
        let digits = match (self.encoding, length) {
            (Encoding::Hex, Some(length)) => format!("{} hex digits", length * 2),
            (Encoding::Base64, Some(length)) => format!("{length} bytes in base64"),
            (Encoding::Hex, None) => "hex digits".to_owned(),
            (Encoding::Base64, None) => "base64".to_owned(),
        };
        let wanted = match self.prefix {
            "" => digits,
            prefix => format!("`{prefix}` followed by {digits}"),
        };
        Err(SignatureError::Malformed { place: self.place.to_string(), wanted })
    }
}

impl<'a> Part<'a> {
    fn bytes(
        self,
        message: &'a HttpMessage,
        url: &'a str,
    ) -> Result<Cow<'a, [u8]>, SignatureError> {
        Ok(match self {
            Self::Text(text) => text.as_bytes().into(),
            Self::From(place) => {
                message.get(place).ok_or_else(|| missing(place))?.into_bytes().into()
            }
            Self::Body => message.delivery.raw.into(),
            Self::SortedForm => {
                let pairs: BTreeSet<_> = form_urlencoded::parse(message.delivery.raw).collect();
                let text: String = pairs.into_iter().flat_map(<[_; 2]>::from).collect();
                text.into_bytes().into()
            }
            Self::Method => message.delivery.method.as_str().as_bytes().into(),
            Self::Url => url.as_bytes().into(),
        })
    }
}

impl Stamp<'_> {
    fn check(self, message: &HttpMessage, endpoint: &Endpoint) -> Result<(), SignatureError> {
        let (Self::Seconds(place, limit)
        | Self::Millis(place, limit)
        | Self::Rfc3339(place, limit)) = self;
        let text = message.get(place).ok_or_else(|| missing(place))?;
        let signed = match self {
            Self::Seconds(..) => text.parse().ok(),
            Self::Millis(..) => text.parse().ok().map(|millis: i64| millis / 1000),
            Self::Rfc3339(..) => text.parse().ok().map(Timestamp::as_second),
        };
        let malformed =
            || SignatureError::Malformed { place: place.to_string(), wanted: "a time".to_owned() };
        let limit = endpoint.tolerance.unwrap_or(limit);
        let age = endpoint.now.as_second().saturating_sub(signed.ok_or_else(malformed)?);
        if age.unsigned_abs() > limit.into() {
            Err(SignatureError::Stale { age, limit })
        } else {
            Ok(())
        }
    }
}
