//! Signs a request as the Standard Webhooks specification says.

use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, Mac};
use sha2::Sha256;
use tripline_ports::Failure;

use crate::common::permanent;

/// As lenient as the libraries that receivers decode the same secret with.
const SECRET_BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

/// The value of the `webhook-signature` header.
pub(super) fn signature(
    secret: &str,
    id: &str,
    timestamp: &str,
    body: &str,
) -> Result<String, Failure> {
    let mut mac =
        Hmac::<Sha256>::new_from_slice(&key(secret)?).expect("HMAC takes a key of any length");
    for part in [id, ".", timestamp, ".", body] {
        mac.update(part.as_bytes());
    }
    Ok(format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes())))
}

/// Base64 is decoded, with or without `whsec_`. Other text without the prefix is the key itself.
fn key(secret: &str) -> Result<Vec<u8>, Failure> {
    let secret = secret.trim();
    let key = match secret.strip_prefix("v1,").unwrap_or(secret).strip_prefix("whsec_") {
        Some(encoded) => SECRET_BASE64.decode(encoded).map_err(|_| {
            permanent(
                "the `sign` secret begins with whsec_ but the rest is not base64; set it again",
            )
        })?,
        None => SECRET_BASE64.decode(secret).unwrap_or_else(|_| secret.into()),
    };
    if key.is_empty() {
        return Err(permanent("the `sign` secret is empty; give it a value"));
    }
    Ok(key)
}
