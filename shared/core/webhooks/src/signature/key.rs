//! Turns a secret into a key, and checks signatures with it.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use ring::hmac;
use ring::signature::{ECDSA_P256_SHA256_ASN1, ED25519, UnparsedPublicKey, VerificationAlgorithm};
use subtle::ConstantTimeEq;

use super::SignatureError;

/// As lenient as the libraries that senders use.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

/// What a P-256 key in SPKI form has before its point.
const P256_HEADER: &[u8] =
    b"\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\
    \xce\x3d\x03\x01\x07\x03\x42\x00";

/// The hash of an HMAC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hash {
    Sha1,
    Sha256,
    Sha512,
}

/// How a signature is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Hex,
    Base64,
}

#[derive(Clone, Copy)]
pub(crate) enum Algorithm {
    /// The key is the secret's text.
    Hmac(Hash),
    /// HMAC-SHA256, whose key is in the secret as base64, after any `whsec_`.
    StandardHmac,
    Ed25519,
    EcdsaP256,
}

pub(crate) enum SigningKey {
    Shared(Hash, Vec<u8>),
    Public(&'static dyn VerificationAlgorithm, Vec<u8>),
}

impl Hash {
    fn hmac(self) -> hmac::Algorithm {
        match self {
            Self::Sha1 => hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
            Self::Sha256 => hmac::HMAC_SHA256,
            Self::Sha512 => hmac::HMAC_SHA512,
        }
    }

    pub(crate) fn sign(self, key: &[u8], parts: &[impl AsRef<[u8]>]) -> hmac::Tag {
        let mut context = hmac::Context::with_key(&hmac::Key::new(self.hmac(), key));
        parts.iter().for_each(|part| context.update(part.as_ref()));
        context.sign()
    }
}

impl Encoding {
    pub(super) fn decode(self, text: &str) -> Option<Vec<u8>> {
        match self {
            Self::Hex => hex::decode(text).ok(),
            Self::Base64 => BASE64.decode(text).ok(),
        }
    }
}

impl Algorithm {
    /// The length of a signature in bytes, where it is fixed.
    pub(super) fn length(self) -> Option<usize> {
        match self {
            Self::Hmac(hash) => Some(hash.hmac().digest_algorithm().output_len()),
            Self::StandardHmac => Some(32),
            Self::Ed25519 => Some(64),
            Self::EcdsaP256 => None,
        }
    }

    /// Each key that senders make of such a secret.
    pub(super) fn keys(self, secret: &str) -> Result<Vec<SigningKey>, SignatureError> {
        let unusable = SignatureError::UnusableSecret;
        match self {
            Self::Hmac(hash) => Ok(vec![SigningKey::Shared(hash, secret.into())]),
            Self::StandardHmac => {
                // Polar signs with the secret's own text, prefix and all.
                let own_text = Some(secret.trim()).filter(|it| !matches!(*it, "" | "whsec_"));
                let keys = match own_text {
                    Some(text) => standard_key(secret).into_iter().chain([text.into()]).collect(),
                    None => vec![standard_key(secret)?],
                };
                Ok(keys.into_iter().map(|key| SigningKey::Shared(Hash::Sha256, key)).collect())
            }
            Self::Ed25519 => (hex::decode(secret.trim()).ok().filter(|key| key.len() == 32))
                .map(|key| vec![SigningKey::Public(&ED25519, key)])
                .ok_or(unusable("the sender's public key, as 64 hex digits")),
            Self::EcdsaP256 => p256_point(secret)
                .map(|point| vec![SigningKey::Public(&ECDSA_P256_SHA256_ASN1, point)])
                .ok_or(unusable("the sender's P-256 public key, in base64")),
        }
    }
}

/// The key in a Standard Webhooks secret: its base64, with or without `whsec_`. Other text is the
/// key itself, unless it has that prefix.
pub fn decode_standard_secret(secret: &str) -> Option<Vec<u8>> {
    let secret = secret.trim();
    // Supabase shows the scheme's version before the secret.
    match secret.strip_prefix("v1,").unwrap_or(secret).strip_prefix("whsec_") {
        Some(encoded) => BASE64.decode(encoded).ok(),
        None => Some(BASE64.decode(secret).unwrap_or_else(|_| secret.into())),
    }
}

pub(crate) fn standard_key(secret: &str) -> Result<Vec<u8>, SignatureError> {
    let key = decode_standard_secret(secret).filter(|key| !key.is_empty());
    key.ok_or(SignatureError::UnusableSecret("a key in base64 after `whsec_`"))
}

/// Reads the key with or without PEM's first and last lines.
fn p256_point(secret: &str) -> Option<Vec<u8>> {
    let lines = secret.lines().map(str::trim).filter(|line| !line.starts_with("-----"));
    let der = Encoding::Base64.decode(&lines.collect::<String>())?;
    der.strip_prefix(P256_HEADER).filter(|point| point.len() == 65).map(Vec::from)
}

impl SigningKey {
    /// Whether any of `signatures` is this key's, over the parts joined.
    pub(super) fn signed(&self, parts: &[impl AsRef<[u8]>], signatures: &[Vec<u8>]) -> bool {
        match self {
            Self::Shared(hash, key) => {
                let right = hash.sign(key, parts);
                signatures.iter().any(|signature| signature.ct_eq(right.as_ref()).into())
            }
            Self::Public(algorithm, key) => {
                let text = parts.iter().map(AsRef::as_ref).collect::<Vec<_>>().concat();
                let key = UnparsedPublicKey::new(*algorithm, key);
                signatures.iter().any(|signature| key.verify(&text, signature).is_ok())
            }
        }
    }
}
