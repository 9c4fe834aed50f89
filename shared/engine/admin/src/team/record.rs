//! Reads and changes the team's record.
//!
//! Invariant: once a change has been answered, no process accepts a key that it revoked, and the
//! triggers that it took access from are stopped. If its process dies first, the due time does that.

use std::sync::Arc;
use std::time::Duration;

use tripline_records::{Error, Result, keys};
use tripline_rules::{Denial, Team, after};

use super::Access;

const MAX_TEAM_BYTES: usize = 360 * 1024;
const REVIEW_GRACE: Duration = Duration::from_secs(10);

impl Access {
    pub(crate) async fn team(&self) -> Result<Arc<Team>> {
        let load = async { Ok(Arc::new(self.records.fresh_team().await?)) };
        self.team.recent(&self.records, "", load).await
    }

    pub(super) async fn change_team<T>(
        &self,
        edit: impl Fn(&mut Team) -> Result<T, Denial>,
    ) -> Result<T> {
        let committed = self.records.retrying(|| async {
            let mut txn = self.records.txn();
            let mut team: Team = txn.get(&keys::team()).await?.unwrap_or_default();
            let (losses, size) = (team.losses, serde_json::to_string(&team)?.len());
            let result = edit(&mut team)?;
            if serde_json::to_string(&team)?.len() > MAX_TEAM_BYTES.max(size + 1) {
                let limit = "members, keys and limits may take 360 KB in all; remove some";
                return Err(Error::TooLarge(limit.to_owned()));
            }
            let is_loss = team.losses != losses;
            if is_loss {
                team.review_at = Some(after(txn.now, REVIEW_GRACE));
            }
            txn.put(&keys::team(), &team)?;
            txn.commit().await.map(|()| (result, is_loss))
        });
        let committed = committed.await;
        self.team.forget("");
        let (result, is_loss) = committed?;
        if is_loss && let Err(error) = self.changes.review_triggers().await {
            tracing::warn!(%error, "triggers that lost access will be stopped a little later");
        }
        self.records.outlast_caches(self.records.now()).await;
        Ok(result)
    }
}
