//! The providers whose signatures and handshakes tripline knows.
//!
//! A provider is one row of [`table::PRESETS`]. What a row cannot say is a function in `checks`,
//! `handshakes`, `ids` or `bodies`.

mod bodies;
mod checks;
mod handshakes;
mod ids;
mod lists;
mod table;

use serde_json::Value;

pub use lists::List;

use crate::body::{Kind, Media};
use crate::location::{HttpMessage, Location};
use crate::signature::{Algorithm, MatchedSecret, Scheme};
use crate::{Body, BodyError, Content, Delivery, Encoding, Endpoint, Hash, Reply, SignatureError};

/// How one provider signs, labels and expects answers to its deliveries.
pub struct Preset {
    name: &'static str,
    check: Check,
    greeting: fn(&Delivery, &Endpoint) -> Greeting,
    /// Answers a signed request that is no event. It is given the secret that signed it.
    handshake: fn(&HttpMessage, &str) -> Option<Reply>,
    /// Takes the event out of any wrapping, and credentials out of the event.
    unwrap: fn(&Verified, Body) -> Result<Body, BodyError>,
    /// For a provider that proves each item of a delivery apart.
    check_items: for<'e> fn(&Delivery, &Endpoint<'e>) -> Vec<MatchedSecret<'e>>,
    id: fn(&HttpMessage) -> Option<String>,
    /// In each list, a place narrows the type that those before it give.
    types: &'static [&'static [Location<'static>]],
    list: Option<List>,
    answer: Answer,
}

/// The answer to a handshake that the provider does not sign, if the request is one.
type Greeting = Result<Option<Reply>, SignatureError>;

enum Check {
    Signed(Scheme<'static>),
    Custom(for<'e> fn(&Delivery, &Endpoint<'e>) -> MatchedSecret<'e>),
}

enum Answer {
    Json(u16),
    /// Slack shows the person whatever answers a form: a slash command or an interaction.
    JsonOrEmptyForForms,
    Own(fn(&Delivery) -> Reply),
}

/// The `hmac` provider: the HMAC of the body, in a header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hmac {
    /// In lower case.
    pub header: String,
    pub algorithm: Hash,
    pub encoding: Encoding,
    /// What comes before the signature in the header; it may be empty.
    pub prefix: String,
}

/// A delivery that comes from whoever has the secret.
#[derive(Clone, Copy)]
pub struct Verified<'a> {
    preset: &'static Preset,
    delivery: Delivery<'a>,
    endpoint: Endpoint<'a>,
    secret: &'a str,
}

/// What a verified delivery turns out to be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeliveryKind {
    /// The provider is testing the address. It is no event.
    Handshake(Reply),
    Event {
        /// The body, out of any wrapping that the provider put round it.
        body: Body,
        /// The provider's id for the delivery, the same when it sends it again.
        delivery_id: Option<String>,
        /// Each name that a trigger's `types` may use for it, the most general first.
        types: Vec<String>,
    },
}

/// The preset that `provider: NAME` means.
pub fn preset(name: &str) -> Option<&'static Preset> {
    table::PRESETS.iter().find(|preset| preset.name == name)
}

/// The name of each preset.
pub fn preset_names() -> impl Iterator<Item = &'static str> {
    table::PRESETS.iter().map(Preset::name)
}

impl Preset {
    const fn new(name: &'static str, check: Check) -> Self {
        Self {
            name,
            check,
            greeting: |_, _| Ok(None),
            handshake: |_, _| None,
            unwrap: |_, body| Ok(body),
            check_items: |_, _| Vec::new(),
            id: |_| None,
            types: &[],
            list: None,
            answer: Answer::Json(200),
        }
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Whether its events have types to choose among.
    pub fn has_types(&self) -> bool {
        !self.types.is_empty() || self.list.is_some()
    }

    /// Whether a delivery may hold several events.
    pub fn has_list(&self) -> bool {
        self.list.is_some()
    }

    /// Answers a handshake that the provider does not sign, whatever its method. Any other request
    /// gives `None`.
    pub fn greet(&self, delivery: &Delivery, endpoint: &Endpoint) -> Greeting {
        (self.greeting)(delivery, endpoint)
    }

    /// Checks the signature over the raw bytes, in constant time, and then its age.
    pub fn verify<'a>(
        &'static self,
        delivery: &Delivery<'a>,
        endpoint: &Endpoint<'a>,
    ) -> Result<Verified<'a>, SignatureError> {
        need_secret(endpoint)?;
        let message = HttpMessage::new(delivery, "");
        let secret = match &self.check {
            Check::Signed(scheme) => scheme.verify(&message, endpoint),
            Check::Custom(check) => check(delivery, endpoint),
        }?;
        Ok(Verified { preset: self, delivery: *delivery, endpoint: *endpoint, secret })
    }
}

fn need_secret(endpoint: &Endpoint) -> Result<(), SignatureError> {
    endpoint.usable_secrets().next().map(drop).ok_or(SignatureError::EmptySecret)
}

impl Hmac {
    pub fn verify<'a>(
        &self,
        delivery: &Delivery<'a>,
        endpoint: &Endpoint<'a>,
    ) -> Result<Verified<'a>, SignatureError> {
        /// Only its way of reading and answering is used.
        static PLAIN: Preset =
            Preset::new("hmac", Check::Custom(|_, _| Err(SignatureError::Mismatch)));
        need_secret(endpoint)?;
        let Self { ref header, algorithm, encoding, ref prefix } = *self;
        let algorithm = Algorithm::Hmac(algorithm);
        let scheme = Scheme { algorithm, encoding, prefix, ..Scheme::at(Location::Header(header)) };
        let secret = scheme.verify(&HttpMessage::new(delivery, ""), endpoint)?;
        Ok(Verified { preset: &PLAIN, delivery: *delivery, endpoint: *endpoint, secret })
    }
}

impl Verified<'_> {
    /// Tells a handshake from an event. `body` is the delivery's, decoded.
    pub fn read(&self, body: Body) -> Result<DeliveryKind, BodyError> {
        let preset = self.preset;
        let body = (preset.unwrap)(self, body)?;
        let message = HttpMessage::new(&self.delivery, &body.json);
        if let Some(reply) = (preset.handshake)(&message, self.secret) {
            return Ok(DeliveryKind::Handshake(reply));
        }
        let narrow =
            |places: &&[Location]| narrowing(places.iter().map(|place| message.get(*place)));
        let mut types: Vec<_> = preset.types.iter().flat_map(narrow).collect();
        types.dedup();
        let delivery_id = (preset.id)(&message);
        Ok(DeliveryKind::Event { body, delivery_id, types })
    }

    /// Why [`Self::read`] leaves some of the delivery's items out, if it does.
    pub fn refused_items(&self) -> Option<SignatureError> {
        (self.preset.check_items)(&self.delivery, &self.endpoint).into_iter().find_map(Result::err)
    }

    /// How the provider puts several events in one delivery, if it does.
    pub fn list(&self) -> Option<&'static List> {
        self.preset.list.as_ref()
    }

    /// Tells the provider that the delivery arrived, with `json` if it accepts that.
    pub fn acknowledge(&self, json: Value) -> Reply {
        match self.preset.answer {
            Answer::Json(status) => Reply::json(status, json),
            Answer::JsonOrEmptyForForms if is_form(&self.delivery) => {
                Reply::new(200, Content::Empty)
            }
            Answer::JsonOrEmptyForForms => Reply::json(200, json),
            Answer::Own(reply) => reply(&self.delivery),
        }
    }
}

fn is_form(delivery: &Delivery) -> bool {
    Media::of(delivery.headers).kind() == Kind::Form
}

/// `a`, `a.b` and so on, up to the first name that is absent.
fn narrowing(names: impl IntoIterator<Item = Option<String>>) -> Vec<String> {
    let names: Vec<_> = names.into_iter().map_while(|name| name).collect();
    (1..=names.len()).map(|count| names[..count].join(".")).collect()
}
