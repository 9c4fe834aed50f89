//! Tells a run that one which it waits for has finished.
//!
//! The word is a record of its own, so that many runs can finish together without competing for
//! their parent's entry.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tripline_ports::Key;
use tripline_records::{Document, KeyedEntry, Result, Txn, keys};
use tripline_rules::RunId;

use super::Lifecycle;

#[derive(Serialize, Deserialize)]
struct Nudge {
    parent: RunId,
    at: Timestamp,
}

impl Document for Nudge {
    fn due(&self) -> Option<Timestamp> {
        Some(self.at)
    }
}

pub(super) fn tell_parent(txn: &mut Txn<'_>, child: &KeyedEntry) -> Result<()> {
    let Some(parent) = child.entry.origin.parent.as_ref().filter(|it| it.waits) else {
        return Ok(());
    };
    txn.overwrite(
        &keys::nudge(&child.run()?.id),
        &Nudge { parent: parent.run.clone(), at: txn.now },
    )
}

impl Lifecycle {
    pub(crate) async fn nudge_parent(&self, key: &Key) -> Result<()> {
        let mut txn = self.records.txn();
        let Some(Nudge { parent, .. }) = txn.get(key).await? else { return Ok(()) };
        txn.lock_key(&keys::claim(&parent.0.claim())).await;
        if let Some(mut keyed) = txn.entry(&parent.0).await? {
            match keyed.run_mut()?.nudge(txn.now) {
                true => self.records.put_entry(&mut txn, &mut keyed).await?,
                // It will look again in any case, and after this child has finished.
                false => txn.forget(&keyed.key),
            }
        }
        txn.delete(key.clone());
        txn.commit().await
    }
}
