//! Limits secrets and connections to named users, and refuses the others.

use tripline_records::{Error, Result};
use tripline_rules::{Actor, Asset, Denial, Team};
use tripline_workflow::Workflow;

use super::Access;
use crate::wire::{LimitView, LimitedTo};

impl Access {
    /// Refuses a workflow that names what the actor may not use, or starts one that does.
    pub(crate) async fn check_use(&self, actor: &Actor, workflow: &Workflow) -> Result<()> {
        let team = self.team().await?;
        for name in
            workflow.children.iter().filter(|name| team.has_limits() && **name != workflow.name)
        {
            if let Some(started) = self.records.live_file_named(name).await? {
                let allowed = team.check_use(&actor.name, &started.workflow);
                allowed
                    .map_err(|why| Error::Forbidden(format!("it starts `{name}`, and {why}")))?;
            }
        }
        Ok(team.check_use(&actor.name, workflow)?)
    }

    pub async fn check_asset(&self, actor: &Actor, asset: Asset, name: &str) -> Result<()> {
        Ok(self.team().await?.check_asset(&actor.name, asset, name)?)
    }

    pub(crate) async fn limited_to(&self, asset: Asset, name: &str) -> Result<LimitedTo> {
        Ok(self.team().await?.limit(asset, name).cloned())
    }

    pub async fn set_limit(
        &self,
        by: &Actor,
        asset: Asset,
        name: &str,
        limited_to: LimitedTo,
    ) -> Result<LimitView> {
        let exists = match asset {
            Asset::Secret => {
                self.records.fresh_settings().await?.has_secret(name) && !name.starts_with('-')
            }
            Asset::Connection => self.connections.find(name).await?.is_some(),
        };
        if !exists {
            return Err(Error::NotFound(format!("there is no {asset} `{name}`")));
        }
        self.change_team(|team| team.set_limit(by, (asset, name), limited_to.as_ref())).await?;
        Ok(LimitView { name: name.to_owned(), limited_to })
    }

    /// Sets the limit, if one is given, and then does `store`, so that a value is never without it.
    pub async fn store_limited<T>(
        &self,
        by: &Actor,
        (asset, name): (Asset, &str),
        limit: Option<LimitedTo>,
        store: impl Future<Output = Result<T>>,
    ) -> Result<(T, LimitedTo)> {
        let Some(limit) = limit else {
            return Ok((store.await?, self.limited_to(asset, name).await?));
        };
        let earlier = self.records.fresh_team().await?.limit(asset, name).cloned();
        self.change_team(|team| team.set_limit(by, (asset, name), limit.as_ref())).await?;
        match store.await {
            Ok(stored) => Ok((stored, limit)),
            // After any other error it may have been stored.
            Err(refusal @ (Error::Invalid(_) | Error::TooLarge(_))) => {
                self.change_team(|team| team.set_limit(by, (asset, name), earlier.as_ref()))
                    .await?;
                Err(refusal)
            }
            Err(error) => Err(error),
        }
    }

    /// For what has been deleted: nothing lists its limit any more.
    pub(crate) async fn drop_limit(&self, asset: Asset, name: &str) -> Result<()> {
        if self.limited_to(asset, name).await?.is_none() {
            return Ok(());
        }
        let lift = |team: &mut Team| -> Result<(), Denial> {
            team.drop_limit(asset, name);
            Ok(())
        };
        self.change_team(lift).await
    }
}
