//! Where hooks deliver, and moving them when the public URL has changed.
//!
//! Invariant: a hook that delivers to another public URL is not changed or removed until an admin
//! has confirmed the move, because this server may be a restored copy of the one that is there.

use serde::Serialize;
use tripline_records::{Result, keys};
use tripline_workflow::Catalogue;
use utoipa::ToSchema;

use super::Subscriptions;
use super::record::{SHARED_ADDRESS, SubscriptionRecord};

/// What follows the public URL. No workflow's name starts with `_`.
fn path(connection: &str, id: Option<&str>) -> String {
    format!("/hooks/_{connection}/{}", id.unwrap_or(SHARED_ADDRESS))
}

impl SubscriptionRecord {
    /// Where its app delivers to a server that has this public URL.
    pub(super) fn url_under(&self, catalogue: &Catalogue, public_url: &str) -> String {
        let own = self.has_own_address(catalogue).then_some(self.id.as_str());
        public_url.to_owned() + &path(self.connection.as_deref().unwrap_or_default(), own)
    }

    /// The public URL that its hook delivers to, if that is known not to be `here`.
    pub fn elsewhere(&self, here: &str) -> Option<&str> {
        self.delivers_to.as_deref().filter(|url| *url != here)
    }

    /// It has a hook, but no check has yet noted where that delivers.
    pub(super) fn is_unlocated(&self, catalogue: &Catalogue) -> bool {
        self.has_own_address(catalogue) && self.delivers_to.is_none()
    }

    pub(super) fn may_move_to(&self, here: &str) -> bool {
        self.move_to.as_deref() == Some(here)
    }

    /// The problem of a hook that delivers elsewhere, with its cure.
    pub(crate) fn why_elsewhere(&self, here: &str) -> Option<String> {
        let there = self.elsewhere(here).filter(|_| !self.may_move_to(here))?;
        Some(format!(
            "Its hook delivers to {there}, and the public URL is now {here}; unless this server \
             is a copy of that one, have an admin run `tripline hooks move`"
        ))
    }
}

/// The answer to an admin's confirmation that the apps' hooks are to deliver to this server.
#[derive(Clone, Debug, Serialize, serde::Deserialize, ToSchema)]
pub struct HooksMoving {
    /// Where they will deliver.
    pub public_url: String,
    /// How many are being moved. Each trigger's log says when its own has been.
    pub hooks: u64,
}

impl Subscriptions {
    /// Where a pushed app delivers.
    pub fn delivery_url(&self, connection: &str, id: Option<&str>) -> String {
        self.records.public_url().to_owned() + &path(connection, id)
    }

    /// Has each hook that delivers to another public URL moved to this one. The confirmation is
    /// stored, so an app that cannot be reached now is asked again later.
    pub async fn move_hooks(&self) -> Result<HooksMoving> {
        let here = self.records.public_url();
        let confirm = |it: &mut SubscriptionRecord| {
            (it.move_to, it.review_at) = (Some(here.to_owned()), self.records.now());
            let may_differ =
                it.elsewhere(here).is_some() || it.is_unlocated(self.records.catalogue());
            may_differ && !it.users.is_empty()
        };
        let mut hooks = 0;
        for record in self.records.all::<SubscriptionRecord>(keys::SUBSCRIPTION).await? {
            hooks += u64::from(self.change(&record.name(), &confirm).await?.is_some());
        }
        Ok(HooksMoving { public_url: here.to_owned(), hooks })
    }
}
