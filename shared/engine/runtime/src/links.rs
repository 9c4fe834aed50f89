//! The addresses with which a person answers one run.
//!
//! Invariant: an address is stored nowhere. It is signed when it is sent and when it comes back.
//! All clicks for one run and checkpoint are one event, so the first to be recorded is the answer.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use subtle::ConstantTimeEq;
use tripline_records::{Error, KeyedEntry, LINK_SECRET, Records, Result};
use tripline_rules::{Item, Live, RunId, Version, digest};
use tripline_workflow::Link;

use crate::arrival::Target;
use crate::call::SecretValues;
use crate::intake::{Incoming, Intake};

/// Long enough for an executor's cold start.
const PATIENCE: Duration = Duration::from_secs(8);

/// The parts of `/hooks/{workflow}/{checkpoint}/{choice}/{token}`.
pub struct Click<'a> {
    pub workflow: &'a str,
    pub checkpoint: &'a str,
    pub choice: &'a str,
    pub token: &'a str,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LinkState {
    Open,
    /// This very click is the answer.
    Taken,
    /// It has been queued, and may or may not be the first.
    Sent,
    /// With this choice.
    Used(String),
    Expired,
    /// Its checkpoint takes no events for now.
    Off,
    Forged,
}

#[derive(Clone)]
pub struct Links {
    pub(crate) records: Arc<Records>,
    pub(crate) intake: Intake,
}

impl Links {
    async fn signature(
        &self,
        run: &RunId,
        [workflow, checkpoint, choice]: [&str; 3],
    ) -> Result<Option<String>> {
        let key = self.records.secret(LINK_SECRET).await?;
        Ok(key.map(|key| digest(&[&key, run.0.as_str(), workflow, checkpoint, choice])))
    }

    /// Adds its signature too, which is then masked even where the rest of the address has changed.
    pub(crate) async fn add_address(
        &self,
        secrets: &mut SecretValues,
        keyed: &KeyedEntry,
        link: &Link,
    ) -> Result<()> {
        let (run, workflow) = (&keyed.run()?.id, &keyed.entry.origin.workflow);
        let signature = self.signature(run, [workflow, &link.checkpoint, &link.choice]).await?;
        let signature =
            signature.ok_or_else(|| Error::Damaged("the key for links is missing".to_owned()))?;
        let hook = self.records.hook_url(workflow, &link.checkpoint);
        let name = link.secret_name();
        secrets.insert(name.clone(), format!("{hook}/{}/{run}-{signature}", link.choice));
        secrets.insert(name + "/signature", signature);
        Ok(())
    }

    /// Changes nothing.
    pub async fn state(&self, click: &Click<'_>) -> Result<LinkState> {
        Ok(self.open(click).await?.err().unwrap_or(LinkState::Open))
    }

    pub async fn answer(&self, click: &Click<'_>) -> Result<LinkState> {
        let (target, item) = match self.open(click).await? {
            Ok(open) => open,
            Err(state) => return Ok(state),
        };
        self.intake.dispatch(&target.arrival(&self.records).await?, vec![item.clone()]).await?;
        let recorded = self
            .records
            .watch_entry(&item.id.0, (Duration::ZERO, PATIENCE), || self.first_choice(&item));
        Ok(match recorded.await {
            Some(choice) if choice == click.choice => LinkState::Taken,
            Some(choice) => LinkState::Used(choice),
            None => LinkState::Sent,
        })
    }

    /// The event that the click would be, or why there can be none.
    async fn open(&self, click: &Click<'_>) -> Result<Result<(Target, Item), LinkState>> {
        let (records, &Click { workflow, checkpoint, choice, token }) = (&*self.records, click);
        let parsed =
            token.split_once('-').and_then(|(run, given)| Some((RunId::parse(run)?, given)));
        let Some((id, given)) = parsed else { return Ok(Err(LinkState::Forged)) };
        let right = self.signature(&id, [workflow, checkpoint, choice]).await?;
        if !right.is_some_and(|right| right.as_bytes().ct_eq(given.as_bytes()).into()) {
            return Ok(Err(LinkState::Forged));
        }
        let Some(mut keyed) = records.txn().entry(&id.0).await? else {
            return Ok(Err(LinkState::Expired));
        };
        records.read_step_pages(keyed.run_mut()?).await?;
        let origin = &keyed.entry.origin;
        let record = records.workflow_if(workflow, |it| it.id == origin.workflow_id).await?;
        let file = records.file(&origin.file).await?;
        let Some(record) = record.filter(|_| file.workflow.checkpoints.contains_key(checkpoint))
        else {
            return Ok(Err(LinkState::Expired));
        };

        // The run's own version decides, since the live one may have other choices or none.
        let version = if let Version::Number(number) = origin.version { number } else { 0 };
        let mut target = Target::live(
            records,
            &record,
            &Live { version, file: origin.file.clone() },
            checkpoint,
        )
        .await?;
        target.origin.version = origin.version;
        target.request = Some(json!({"run": id}).to_string().into());
        let (name, body) =
            (format!("{id}/{checkpoint}"), json!({"choice": choice}).to_string().into());
        let incoming =
            Incoming { name: &name, id: Some(&id.to_string()), body, ..Incoming::default() };
        let item = target.arrival(records).await?.only_item(&incoming)?;

        Ok(if let Some(choice) = self.first_choice(&item).await? {
            Err(LinkState::Used(choice))
        } else if !keyed.run()?.may_wait_at(&file.workflow, checkpoint) {
            Err(LinkState::Expired)
        } else if record.listeners.get(checkpoint).is_some_and(|it| it.off || it.disabled) {
            Err(LinkState::Off)
        } else {
            Ok((target, item))
        })
    }

    async fn first_choice(&self, item: &Item) -> Result<Option<String>> {
        let Some(keyed) = self.records.txn().entry(&item.id.0).await? else { return Ok(None) };
        let payload = self.records.load_value(Some(&keyed.event()?.payload)).await?;
        Ok(payload["choice"].as_str().map(str::to_owned))
    }
}
