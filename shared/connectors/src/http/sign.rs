//! Signs a request as the Standard Webhooks specification says.

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, Mac};
use sha2::Sha256;
use tripline_ports::{Failure, permanent};
use tripline_webhooks::decode_standard_secret;

/// The value of the `webhook-signature` header.
pub(super) fn signature(secret: &str, id: &str, time: &str, body: &str) -> Result<String, Failure> {
    let key = decode_standard_secret(secret).ok_or_else(|| {
        permanent("the `sign` secret begins with whsec_ but the rest is not base64; set it again")
    })?;
    if key.is_empty() {
        return Err(permanent("the `sign` secret is empty; give it a value"));
    }
    let mut mac = Hmac::<Sha256>::new_from_slice(&key).expect("HMAC takes a key of any length");
    for part in [id, ".", time, ".", body] {
        mac.update(part.as_bytes());
    }
    Ok(format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes())))
}
