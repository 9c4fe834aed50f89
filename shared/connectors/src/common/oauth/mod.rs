//! The OAuth client of every kind of connection. The engine keeps and renews the tokens.
//!
//! Invariant: no message holds a credential, a code or a token.

mod custom;

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use http::Method;
use jiff::Timestamp;
use serde_json::Value;
use sha2::{Digest, Sha256};
use tripline_outbound::{Client, Request, Response};
use tripline_ports::{Connection, Consent, Failure, Grant, Severity, Tokens, permanent, transient};
use url::Url;

pub use custom::{Custom, accept, bearer, is_used_by};

use crate::common::app::api::Body;
use crate::common::app::json::filled;
use crate::common::fields::{required, stored};
use crate::common::mask::Mask;
use crate::common::unanswered;
use crate::http::{answer, request};

const TIME_LIMIT: Duration = Duration::from_secs(10);

/// The `error` codes for trouble that goes away by itself.
const TRANSIENT: [&str; 2] = ["internal_failure", "server_error"];
/// The code that RFC 6749 has in place of a 503.
const UNAVAILABLE: &str = "temporarily_unavailable";

/// How a token URL wants the client's id and secret.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// In the `Authorization` header, with the rest in a form.
    Basic,
    Form,
    Json,
}

/// One trade of a grant for tokens, and how its token URL differs from others.
pub struct TokenRequest<'a> {
    /// A public client's has no `client_secret`.
    pub connection: &'a Connection,
    pub grant: Grant<'a>,
    pub url: &'a str,
    pub style: Style,
    pub has_pkce: bool,
    /// What to send besides the standard parameters, such as a `scope`.
    pub parameters: &'a [(&'a str, &'a str)],
    /// What to keep of the answer, as settings.
    pub settings: &'a [&'a str],
    /// Its own `error` codes for trouble that goes away by itself.
    pub transient: &'a [&'a str],
    /// Its own codes for a request that it did not take.
    pub unavailable: &'a [&'a str],
}

/// The address of the consent page `page`, for one authorisation.
pub fn consent_url(
    page: &str,
    connection: &Connection,
    consent: Consent<'_>,
    has_pkce: bool,
    parameters: &[(&str, &str)],
) -> Result<String, String> {
    let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(consent.verifier));
    let standard = [
        ("response_type", "code"),
        ("client_id", required(connection, "client_id").map_err(|failure| failure.message)?),
        ("redirect_uri", consent.redirect_uri),
        ("state", consent.state),
    ];
    let pkce = [("code_challenge", challenge.as_str()), ("code_challenge_method", "S256")];
    let all = standard.iter().chain(pkce.iter().filter(|_| has_pkce)).chain(parameters);
    Url::parse_with_params(page, all)
        .map(String::from)
        .map_err(|error| format!("the connection's address is not a URL: {error}"))
}

impl TokenRequest<'_> {
    pub async fn exchange(&self, client: &Client) -> Result<Tokens, Failure> {
        self.read(self.send(client, TIME_LIMIT).await?)
    }

    /// A refusal comes back masked.
    async fn send(&self, client: &Client, timeout: Duration) -> Result<Response, Failure> {
        let connection = self.connection;
        let mut mask = Mask::of(connection);
        let mut pairs = match self.grant {
            Grant::Client => {
                required(connection, "client_secret")?;
                vec![("grant_type", "client_credentials")]
            }
            Grant::Refresh(token) => {
                mask.add_credential("refresh_token", token);
                vec![("grant_type", "refresh_token"), ("refresh_token", token)]
            }
            Grant::Code { code, consent } => {
                mask.add_credential("code", code);
                mask.add_credential("code_verifier", consent.verifier);
                let mut pairs = vec![
                    ("grant_type", "authorization_code"),
                    ("code", code),
                    ("redirect_uri", consent.redirect_uri),
                ];
                pairs.extend(self.has_pkce.then_some(("code_verifier", consent.verifier)));
                pairs
            }
        };
        pairs.extend(self.parameters);

        let request = Request::new(Method::POST, self.url).map_err(unanswered)?;
        let mut request = Request { confidential: true, timeout, ..request };
        let headers = &mut request.headers;
        let id = required(connection, "client_id")?;
        match stored(connection, "client_secret") {
            Some(secret) if self.style == Style::Basic => {
                let basic = basic(id, secret);
                mask.add_credential("client", &basic);
                request::set(headers, "authorization", &format!("Basic {basic}"))?;
            }
            Some(secret) => pairs.extend([("client_id", id), ("client_secret", secret)]),
            None => pairs.push(("client_id", id)),
        }
        let (media_type, body) = match self.style {
            Style::Json => Body::Json(&Value::from_iter(pairs)).encode(),
            Style::Basic | Style::Form => Body::Form(&pairs).encode(),
        };
        request::set(headers, "content-type", media_type.unwrap_or_default())?;
        request::set(headers, "accept", "application/json")?;
        request::set(headers, "user-agent", request::AGENT)?;
        request.body = body.into();

        let mut response = client.send(request).await.map_err(unanswered)?;
        if filled(&json(&response)["access_token"]).is_none() {
            response.body = mask.bytes(response.body);
        }
        Ok(response)
    }

    fn read(&self, response: Response) -> Result<Tokens, Failure> {
        let body = json(&response);
        let access = filled(&body["access_token"]).filter(|_| response.status.is_success());
        let access = access.ok_or_else(|| self.refusal(&response, &body))?;
        let life = &body["expires_in"];
        let life = life.as_f64().or_else(|| life.as_str()?.parse().ok());
        let kept = |name: &&str| Some((name.to_string(), filled(&body[name])?.into()));
        Ok(Tokens {
            access: access.into(),
            // A client can always ask anew, and a refresh token would only be one more to expire.
            refresh: filled(&body["refresh_token"])
                .filter(|_| !matches!(self.grant, Grant::Client))
                .map(str::to_owned),
            expires_in: life.map(|seconds| Duration::from_secs((seconds as u32).into())),
            settings: self.settings.iter().filter_map(kept).collect(),
        })
    }

    /// GitHub and Slack refuse inside a 200.
    fn refusal(&self, response: &Response, body: &Value) -> Failure {
        let mut failure = answer::refusal(response, Timestamp::now());
        failure.message = format!("could not get an access token: {failure}");
        match body["error"].as_str() {
            Some(code) if code == UNAVAILABLE || self.unavailable.contains(&code) => {
                let is_unavailable = !response.follows_a_write;
                Failure { severity: Severity::Transient, is_unavailable, ..failure }
            }
            Some(code) if TRANSIENT.contains(&code) || self.transient.contains(&code) => {
                Failure { severity: Severity::Transient, ..failure }
            }
            Some("invalid_grant") if matches!(self.grant, Grant::Refresh(_)) => {
                permanent(format!("{failure}; authorise the connection again"))
            }
            // A proxy's page may be speaking, which says nothing about the grant.
            None if response.status.is_success() => {
                transient(format!("{} gave no `access_token` at the token URL", response.host))
            }
            _ => failure,
        }
    }
}

/// RFC 6749 form-encodes both parts first.
fn basic(id: &str, secret: &str) -> String {
    let encoded = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    BASE64_STANDARD.encode(format!("{}:{}", encoded(id), encoded(secret)))
}

fn json(response: &Response) -> Value {
    tripline_text::json::parse(&response.body).unwrap_or_default()
}
