//! Tells a credential by the name of its header.

/// A header whose name holds one of these, hyphens and underscores aside, is a credential.
const CREDENTIAL_WORDS: [&str; 12] = [
    "accesskey",
    "apikey",
    "assertion",
    "authorization",
    "cookie",
    "credential",
    "hmac",
    "jwt",
    "password",
    "secret",
    "signature",
    "token",
];

/// So is one that ends like this.
const CREDENTIAL_ENDINGS: [&str; 4] = ["auth", "authkey", "functionskey", "subscriptionkey"];

/// `header` is in lower case.
pub fn is_credential(header: &str) -> bool {
    let name = header.replace(['-', '_'], "");
    let looks_like_one = CREDENTIAL_WORDS.iter().any(|word| name.contains(word))
        || CREDENTIAL_ENDINGS.iter().any(|ending| name.ends_with(ending));
    // Twilio's delivery id is called a token.
    looks_like_one && !name.contains("idempotency")
}
