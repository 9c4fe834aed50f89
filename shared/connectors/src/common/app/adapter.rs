//! Gives each app its ports, with the rules that hold for all of them.
//!
//! Invariant: a refusal lapses no subscription, since it says nothing about the hook.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value};
use tripline_outbound::Client;
use tripline_ports::{
    Ask, Connection, ConnectionApp, Connectors, Failure, Health, Listing, OAuth, Severity, Source,
    Subscribed, Subscriber, Subscription, permanent,
};

use crate::common::app::api::{Api, ApiFault};
use crate::common::app::service::{Readable, Service};
use crate::common::fields::{Fields, stored};

pub(crate) const CALL_LIMIT: Duration = Duration::from_secs(10);

pub(crate) struct Adapter<S> {
    pub client: Client,
    service: PhantomData<S>,
}

impl<S: Service> Adapter<S> {
    /// The ports that every app has: its kind of connection, and its subscriber. `add` adds the app's others.
    pub fn connect(client: &Client, add: fn(&mut Connectors, Arc<Self>)) -> Connectors {
        let adapter = Arc::new(Self { client: client.clone(), service: PhantomData });
        let mut ports = Connectors::default();
        ports.apps.push(adapter.clone());
        ports.subscribers.push(adapter.clone());
        add(&mut ports, adapter);
        ports
    }

    /// The app's API, signed in.
    pub fn open(
        &self,
        connection: Option<&Connection>,
        now: Timestamp,
        limit: Duration,
    ) -> Result<Api, Failure> {
        let kind = S::connection_kind();
        let connection = connection.filter(|connection| connection.app == kind.name);
        let connection = connection
            .ok_or_else(|| permanent(format!("this needs a {} connection", kind.name)))?;
        let token = stored(connection, "token").ok_or_else(|| {
            Failure::signed_out("the connection has no token; authorise it, or set it with one")
        })?;
        let root = S::api_root(connection, S::sites(connection).map_err(permanent)?)?;
        let mut api = Api::new(&self.client, &kind.title, S::DIALECT, &root, now, limit)?;
        S::sign_in(&mut api, connection, token.trim())?;
        api.hide_credentials(connection);
        Ok(api)
    }

    fn open_for(&self, subscription: &Subscription) -> Result<Api, Failure> {
        let mut api =
            self.open(subscription.connection.as_ref(), subscription.now, subscription.timeout)?;
        api.hide(&subscription.secret);
        Ok(api)
    }
}

#[async_trait]
impl<S: Service> ConnectionApp for Adapter<S> {
    fn name(&self) -> &'static str {
        &S::connection_kind().name
    }

    fn accept(&self, fields: Map<String, Value>) -> Result<Connection, String> {
        let kind = S::connection_kind();
        let fields = Fields::new(fields, kind)?;
        for name in ["client_secret", "refresh_token"] {
            if fields.has(name) && !fields.has("client_id") {
                return Err(format!("`{name}` needs a `client_id`"));
            }
        }
        let mut connection = Connection { app: kind.name.clone(), ..Connection::default() };
        if let Some(base) = fields.http_url("base_url")? {
            if base.query().is_some() {
                return Err("`base_url` must have no query".into());
            }
            let base = base.as_str().trim_end_matches('/');
            connection.settings.insert("base_url".into(), base.into());
        }
        let named = |secret| {
            let chosen =
                kind.fields.iter().filter(|it| it.secret == secret && it.name != "base_url");
            chosen.map(|it| &*it.name).collect::<Vec<_>>()
        };
        fields.copy(&named(false), &mut connection.settings)?;
        fields.copy(&named(true), &mut connection.credentials)?;
        // The other sites follow from this one, so none can change without it.
        connection.address = S::sites(&connection)?.api;
        Ok(connection)
    }

    async fn test(&self, connection: &Connection) -> Result<String, Failure> {
        let api = self.open(Some(connection), Timestamp::now(), CALL_LIMIT)?;
        Ok(S::identify(&api, connection).await?)
    }

    fn oauth(&self, connection: &Connection) -> Option<&dyn OAuth> {
        connection.settings.contains_key("client_id").then_some(self)
    }
}

#[async_trait]
impl<S: Service> Subscriber for Adapter<S> {
    fn kind(&self) -> &'static str {
        &S::connection_kind().name
    }

    async fn subscribe(&self, subscription: &Subscription) -> Result<Subscribed, Failure> {
        let api = self.open_for(subscription)?;
        match S::subscribe(&api, subscription).await.map_err(Failure::from) {
            // A polled app is only being tried out. If it is too slow for that, its first poll,
            // which has the trigger's own `timeout`, says whether it can be read.
            Err(failure)
                if failure.severity == Severity::Transient
                    && api.has_spent(1.0)
                    && S::DESCRIPTION.app.as_ref().is_some_and(|app| app.poll.is_some()) =>
            {
                Ok(Subscribed::default())
            }
            answer => answer,
        }
    }

    async fn unsubscribe(&self, subscription: &Subscription) -> Result<(), Failure> {
        if S::CREATES {
            S::unsubscribe(&self.open_for(subscription)?, subscription).await?;
        }
        Ok(())
    }

    async fn check(&self, subscription: &Subscription) -> Result<Health, Failure> {
        match S::check(&self.open_for(subscription)?, subscription).await {
            Ok(health) => Ok(health),
            Err(ApiFault::Other(failure)) if !failure.signed_out => {
                Err(Failure { severity: Severity::Transient, ..failure })
            }
            Err(refusal) => Err(refusal.into()),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Input {
    event: String,
    filter: Map<String, Value>,
}

#[async_trait]
impl<S: Readable> Source for Adapter<S> {
    fn kind(&self) -> &'static str {
        &S::connection_kind().name
    }

    async fn read(&self, ask: &Ask) -> Result<Listing, Failure> {
        let api = self.open(ask.connection.as_ref(), ask.now, ask.timeout)?;
        let Input { event, filter } = Input::deserialize(&ask.input).unwrap_or_default();
        Ok(S::read(&api, &event, &filter, ask).await?)
    }
}
