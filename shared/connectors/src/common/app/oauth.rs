//! Tells the OAuth client where each app's pages are, and how the app differs from others.

use async_trait::async_trait;
use tripline_ports::{Connection, Consent, Failure, Grant, OAuth, Tokens, permanent};

use crate::common::app::adapter::Adapter;
use crate::common::app::service::Service;
use crate::common::fields::required;
use crate::common::oauth::{self, Style, TokenRequest};
use crate::slack;

#[async_trait]
impl<S: Service> OAuth for Adapter<S> {
    fn acts_for_itself(&self, connection: &Connection) -> bool {
        S::acts_for_itself(connection)
    }

    fn consent_url(&self, connection: &Connection, consent: Consent<'_>) -> Result<String, String> {
        if S::acts_for_itself(connection) {
            return Err("it signs in with its client's credentials, and needs no consent".into());
        }
        // Its absence would otherwise show only after the person had consented.
        required(connection, "client_secret").map_err(|failure| failure.message)?;
        let page = S::sites(connection)?.consent;
        oauth::consent_url(&page, connection, consent, S::HAS_PKCE, S::CONSENT)
    }

    async fn exchange(&self, connection: &Connection, grant: Grant<'_>) -> Result<Tokens, Failure> {
        let request = TokenRequest {
            connection,
            grant,
            url: &S::sites(connection).map_err(permanent)?.token,
            style: if S::TOKEN_TAKES_JSON { Style::Json } else { Style::Form },
            has_pkce: S::HAS_PKCE,
            // No person has agreed to a scope for a client that acts for itself.
            parameters: if matches!(grant, Grant::Client) { S::CONSENT } else { &[] },
            settings: S::TOKEN_SETTINGS,
            transient: &slack::TRANSIENT,
            unavailable: &slack::UNAVAILABLE,
        };
        request.exchange(&self.client).await
    }
}
