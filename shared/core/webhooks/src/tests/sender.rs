//! A provider's side of a delivery: templates, signed without the presets' code.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{HeaderMap, Method};
use jiff::Timestamp;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, Ed25519KeyPair, KeyPair};
use ring::{digest, hmac};

use super::headers;
use crate::{Delivery, DeliveryKind, Endpoint, Reply, SignatureError, decode, preset};

pub const URL: &str = "https://hooks.example.com/hooks/w/in";
/// 2027-01-04T07:00:00Z.
pub const NOW: i64 = 1_799_046_000;
pub const JSON: &str = "application/json";
pub const FORM: &str = "application/x-www-form-urlencoded";

#[derive(Clone, Copy, PartialEq)]
pub enum Signer {
    Sha1,
    Sha256,
    Sha512,
    Standard,
    Ed25519,
    P256,
}

/// `$T`, `$MS` and `$ISO` are the time, `$HEX` and `$B64` the signature, and `$SECRET` the secret.
#[derive(Clone, Copy)]
pub struct Template {
    pub provider: &'static str,
    pub signer: Signer,
    pub signed: &'static str,
    /// `Name: value`, one a line.
    pub headers: &'static str,
    pub content_type: &'static str,
    pub body: &'static str,
}

#[derive(Clone)]
pub struct Sent {
    pub provider: String,
    pub method: Method,
    pub url: String,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    pub secrets: Vec<String>,
    pub now: i64,
    pub tolerance: Option<u32>,
}

impl Signer {
    /// The receiver's secret and the signature, under a key made from `seed`.
    fn sign(self, seed: &str, text: &[u8]) -> (String, Vec<u8>) {
        let mac = |hash| hmac::sign(&hmac::Key::new(hash, seed.as_bytes()), text).as_ref().to_vec();
        match self {
            Self::Sha1 => (seed.into(), mac(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY)),
            Self::Sha256 => (seed.into(), mac(hmac::HMAC_SHA256)),
            Self::Sha512 => (seed.into(), mac(hmac::HMAC_SHA512)),
            Self::Standard => {
                (format!("whsec_{}", BASE64_STANDARD.encode(seed)), mac(hmac::HMAC_SHA256))
            }
            Self::Ed25519 => {
                let seed = digest::digest(&digest::SHA256, seed.as_bytes());
                let pair = Ed25519KeyPair::from_seed_unchecked(seed.as_ref()).unwrap();
                (hex::encode(pair.public_key()), pair.sign(text).as_ref().to_vec())
            }
            Self::P256 => {
                let (algorithm, random) = (&ECDSA_P256_SHA256_ASN1_SIGNING, &SystemRandom::new());
                let document = EcdsaKeyPair::generate_pkcs8(algorithm, random).unwrap();
                let pair = EcdsaKeyPair::from_pkcs8(algorithm, document.as_ref(), random).unwrap();
                let header = hex::decode("3059301306072a8648ce3d020106082a8648ce3d030107034200");
                let spki = [&header.unwrap(), pair.public_key().as_ref()].concat();
                (BASE64_STANDARD.encode(spki), pair.sign(random, text).unwrap().as_ref().to_vec())
            }
        }
    }
}

impl Template {
    pub const fn new(provider: &'static str, headers: &'static str, body: &'static str) -> Self {
        Self {
            provider,
            signer: Signer::Sha256,
            signed: "$BODY",
            headers,
            content_type: JSON,
            body,
        }
    }

    pub const fn over(self, signed: &'static str) -> Self {
        Self { signed, ..self }
    }

    pub const fn by(self, signer: Signer) -> Self {
        Self { signer, ..self }
    }

    pub const fn with(self, content_type: &'static str, body: &'static str) -> Self {
        Self { content_type, body, ..self }
    }

    pub fn send(&self) -> Sent {
        self.send_under("right")
    }

    pub fn send_under(&self, seed: &str) -> Sent {
        let fill = |text: &str| {
            text.replace("$T", &NOW.to_string())
                .replace("$MS", &format!("{NOW}999"))
                .replace("$ISO", "2027-01-04T07:00:00Z")
                .replace("$URL", URL)
                .replace("$SECRET", seed)
        };
        let signed = fill(&self.signed.replace("$BODY", self.body));
        let (secret, signature) = self.signer.sign(seed, signed.as_bytes());
        let fill = |text| {
            let text = fill(text).replace("$HEX", &hex::encode(&signature));
            text.replace("$B64", &BASE64_STANDARD.encode(&signature))
        };
        let lines = fill(self.headers);
        let mut pairs: Vec<_> = lines.lines().map(|line| line.split_once(": ").unwrap()).collect();
        pairs.push(("Content-Type", self.content_type));
        Sent {
            provider: self.provider.into(),
            method: Method::POST,
            url: URL.into(),
            headers: headers(&pairs),
            body: fill(self.body).into(),
            secrets: vec![secret],
            now: NOW,
            tolerance: None,
        }
    }
}

impl Sent {
    pub fn parts(&self) -> (Delivery<'_>, Endpoint<'_>) {
        let (url, query) = self.url.split_once('?').unwrap_or((&self.url, ""));
        let now = Timestamp::from_second(self.now).unwrap();
        (
            Delivery { method: &self.method, headers: &self.headers, query, raw: &self.body },
            Endpoint { url, secrets: &self.secrets, now, tolerance: self.tolerance },
        )
    }

    pub fn verified(&self) -> Result<crate::Verified<'_>, SignatureError> {
        let (delivery, endpoint) = self.parts();
        preset(&self.provider).unwrap().verify(&delivery, &endpoint)
    }

    pub fn verdict(&self) -> Result<(), SignatureError> {
        self.verified().map(drop)
    }

    pub fn read(&self) -> Result<DeliveryKind, crate::BodyError> {
        self.verified().unwrap().read(decode(&self.headers, Bytes::from(self.body.clone()))?)
    }

    pub fn greet(&self) -> Result<Option<Reply>, SignatureError> {
        let (delivery, endpoint) = self.parts();
        preset(&self.provider).unwrap().greet(&delivery, &endpoint)
    }
}
