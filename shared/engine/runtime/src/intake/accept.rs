//! The one way from a source to a trigger: a delivery is split into items, and those are queued.

use std::sync::Arc;

use tripline_records::{Error, Result};
use tripline_rules::screening::ProviderList;
use tripline_rules::{Item, Obstacle, Outcome};
use tripline_webhooks::List;

use super::Intake;
use crate::arrival::Arrival;

type ItemFilter<'a> = dyn Fn(&Item) -> Option<Obstacle> + Sync + 'a;

/// What a source hands to a trigger at one time.
#[derive(Default)]
pub struct Incoming<'a> {
    /// Makes its items' receipts, so the same name again is a redelivery.
    pub name: &'a str,
    /// The sender's id for it, which stands in where the trigger has no `id`.
    pub id: Option<&'a str>,
    /// As JSON.
    pub body: Arc<str>,
    /// What the body's files take, which does not count towards `max_payload`.
    pub attachment_bytes: usize,
    /// What the body adds to the `request` that is stored with each item.
    pub request_bytes: usize,
    /// Where a provider lists its events, for a trigger with no `items`.
    pub list: Option<&'a List>,
    /// Why an item is only to be recorded. It goes before what the trigger has against the item.
    pub obstacle: Option<&'a ItemFilter<'a>>,
    /// Past the limits on items, the body is recorded as `too_large` instead of being refused.
    pub is_never_refused: bool,
}

impl Arrival<'_> {
    /// The first half of [`Intake::accept`], for a source that has more to do with the items.
    pub fn split(&self, incoming: &Incoming) -> Result<Vec<Item>> {
        let Incoming { body, attachment_bytes, request_bytes, list, .. } = incoming;
        let splitter = self.splitter(incoming.name, incoming.id);
        let id_of = |item: &str| list.as_ref()?.id_of(item);
        let list = list.map(|list| ProviderList { pointer: list.pointer, id_of: &id_of });
        let mut items = match splitter.split(body.clone(), *attachment_bytes, *request_bytes, list)
        {
            Err(limit) if incoming.is_never_refused => {
                let reason = format!("It could not be split: {limit}.");
                let obstacle = Some(Obstacle { outcome: Outcome::TooLarge, reason });
                vec![Item { obstacle, ..splitter.item(0, body.clone(), body.len()) }]
            }
            items => items.map_err(Error::TooLarge)?,
        };
        for item in &mut items {
            item.obstacle = incoming.obstacle.and_then(|of| of(item)).or(item.obstacle.take());
        }
        Ok(items)
    }

    /// The same where there is nothing to split, as for a run by hand.
    pub fn only_item(&self, incoming: &Incoming) -> Result<Item> {
        self.split(incoming)?.pop().ok_or_else(|| Error::Damaged("an event has no item".to_owned()))
    }
}

impl Intake {
    /// Returns once every item is durably queued.
    pub async fn accept(&self, arrival: &Arrival<'_>, incoming: &Incoming<'_>) -> Result<()> {
        self.dispatch(arrival, arrival.split(incoming)?).await
    }
}
