//! What each app's module supplies. [`Adapter`](crate::common::app::adapter::Adapter) makes the ports from it.

use async_trait::async_trait;
use tripline_ports::{Ask, Connection, Failure, Health, Listing, Subscribed, Subscription};
use tripline_workflow::catalogue::ConnectionKind;

use crate::common::app::api::{Api, ApiFault, Dialect};
use crate::common::app::filter::Filter;
use crate::common::fields::stored;

/// Where an app is. None of these ends in a slash.
pub(crate) struct Sites {
    pub api: String,
    pub consent: String,
    pub token: String,
}

#[async_trait]
pub(crate) trait Service: Send + Sync + 'static {
    const DESCRIPTION: &'static crate::Described;
    const DIALECT: &'static Dialect;
    /// Whether subscribing makes something in the app, which then has to be removed.
    const CREATES: bool = false;
    /// What its consent page needs besides the standard parameters.
    const CONSENT: &'static [(&'static str, &'static str)];
    const HAS_PKCE: bool = true;
    /// Whether its token URL takes JSON instead of a form.
    const TOKEN_TAKES_JSON: bool = false;
    /// What to keep, as settings, of the token URL's answer.
    const TOKEN_SETTINGS: &'static [&'static str] = &[];

    fn connection_kind() -> &'static ConnectionKind {
        &Self::DESCRIPTION.connections[0]
    }

    /// It also judges a new connection, so its error is for the person who gave the fields.
    fn sites(connection: &Connection) -> Result<Sites, String>;

    /// Where API calls go, if that is only learnt at sign-in.
    fn api_root(_connection: &Connection, sites: Sites) -> Result<String, Failure> {
        Ok(sites.api)
    }

    fn sign_in(api: &mut Api, _connection: &Connection, token: &str) -> Result<(), Failure> {
        api.sign_in("Bearer", token)
    }

    /// Whether the connection's OAuth client signs in as itself, with nobody's consent.
    fn acts_for_itself(_connection: &Connection) -> bool {
        false
    }

    /// Says in a few words whom the token stands for.
    async fn identify(api: &Api, connection: &Connection) -> Result<String, ApiFault>;

    async fn subscribe(api: &Api, subscription: &Subscription) -> Result<Subscribed, ApiFault>;

    async fn unsubscribe(_api: &Api, _subscription: &Subscription) -> Result<(), ApiFault> {
        Ok(())
    }

    async fn check(api: &Api, subscription: &Subscription) -> Result<Health, ApiFault> {
        Self::subscribe(api, subscription).await.map(Health::working)
    }
}

/// An app whose events are found by reading it. `event` is one that its description lists.
#[async_trait]
pub(crate) trait Readable: Service {
    async fn read(api: &Api, event: &str, filter: &Filter, ask: &Ask) -> Result<Listing, ApiFault>;
}

pub(crate) fn base_url(connection: &Connection) -> Option<&str> {
    stored(connection, "base_url")
}
