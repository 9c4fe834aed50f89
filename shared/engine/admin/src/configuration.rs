//! Sets and lists the stack's vars, secrets, plan and notifications.

use std::sync::Arc;

use serde_json::Value;
use tripline_ports::{Index, Order, Range};
use tripline_records::{
    Error, LINK_SECRET, NOTICE_LIST, NotificationWebhook, PlanView, Records, Result, StackSettings,
    WEBHOOK_SECRET, keys, secret_place,
};
use tripline_rules::{Asset, Listener, Notice, month};
use tripline_runtime::announce::NotificationView;
use tripline_runtime::stats::Statistics;
use tripline_runtime::subscriptions::Subscriptions;
use tripline_runtime::timers::Timers;

use crate::paging::page_by;
use crate::team::Access;
use crate::wire::{Page, Paging, SecretView, Usage, VarView};

const MAX_NAME_BYTES: usize = 128;
const MAX_VAR_BYTES: usize = 16 * 1024;
const MAX_SETTINGS_BYTES: usize = 256 * 1024;

pub(crate) fn check_name(kind: &str, name: &str, max_bytes: usize) -> Result<()> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if is_plain && (1..=max_bytes).contains(&name.len()) && !name.starts_with('-') {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "a {kind}'s name is 1 to {max_bytes} letters, digits, `_` and `-`, and starts with no `-`"
    )))
}

#[derive(Clone)]
pub struct Configuration {
    pub(crate) records: Arc<Records>,
    pub(crate) timers: Timers,
    pub(crate) stats: Statistics,
    pub(crate) subscriptions: Subscriptions,
    pub(crate) access: Access,
}

impl Configuration {
    async fn change_settings<T>(&self, edit: impl Fn(&mut StackSettings) -> T) -> Result<T> {
        let committed = self.records.retrying(|| async {
            let mut txn = self.records.txn();
            let mut settings = txn.get(&keys::settings()).await?.unwrap_or_default();
            let outcome = edit(&mut settings);
            if serde_json::to_string(&settings)?.len() > MAX_SETTINGS_BYTES {
                let limit = "the vars and the names of the secrets are limited to 256 KB in all";
                return Err(Error::TooLarge(limit.to_owned()));
            }
            txn.put(&keys::settings(), &settings)?;
            txn.commit().await.map(|()| outcome)
        });
        let committed = committed.await;
        self.records.forget_stack_settings();
        let outcome = committed?;
        self.records.outlast_caches(self.records.now()).await;
        Ok(outcome)
    }

    pub async fn set_var(&self, name: &str, value: Value) -> Result<()> {
        check_name("var", name, MAX_NAME_BYTES)?;
        let json = value.to_string();
        if json.len() > MAX_VAR_BYTES {
            return Err(Error::TooLarge("a var is limited to 16 KB".to_owned()));
        }
        self.check_dates(name, &value).await?;
        self.change_settings(|settings| {
            if settings.vars.insert(name.to_owned(), json.clone()).as_ref() != Some(&json) {
                settings.vars_changed.insert(name.to_owned(), self.records.now());
            }
        })
        .await?;
        for (record, trigger) in self.timers.excepting(name).await? {
            self.timers.retime(&record, &trigger).await?;
        }
        Ok(())
    }

    /// Refuses a value that a schedule which takes its `except` from the var could not use.
    async fn check_dates(&self, var: &str, value: &Value) -> Result<()> {
        let Some((record, trigger)) = self.timers.excepting(var).await?.pop() else {
            return Ok(());
        };
        let Some((_, live)) = record.listener(&trigger) else { return Ok(()) };
        let file = self.records.file(&live.file).await?;
        let checked =
            Listener::spec(file.trigger(&trigger)?).map(|spec| spec.with_var(value)).transpose();
        checked.map(drop).map_err(|why| {
            Error::invalid(format!("the schedule {}/{trigger} reads this var. {why}", record.name))
        })
    }

    pub async fn delete_var(&self, name: &str) -> Result<()> {
        if let Some((record, trigger)) = self.timers.excepting(name).await?.pop() {
            let why = format!(
                "the schedule {}/{trigger} takes its `except` from it; set it to [] instead",
                record.name
            );
            return Err(Error::Conflict(why));
        }
        self.change_settings(|settings| {
            settings.vars.remove(name);
            settings.vars_changed.remove(name);
        })
        .await
    }

    pub async fn vars(&self, paging: &Paging) -> Result<Page<VarView>> {
        let vars = self.records.fresh_settings().await?.vars;
        let Page { items, next } = page_by(vars, paging, |(name, _)| name.clone())?;
        let view =
            |(name, json): (_, String)| Ok(VarView { name, value: serde_json::from_str(&json)? });
        Ok(Page { items: items.into_iter().map(view).collect::<Result<_>>()?, next })
    }

    pub async fn set_secret(&self, name: &str, value: &str) -> Result<()> {
        check_name("secret", name, MAX_NAME_BYTES)?;
        self.store_secret(name, Some(value)).await
    }

    pub async fn delete_secret(&self, name: &str) -> Result<()> {
        check_name("secret", name, MAX_NAME_BYTES)?;
        self.store_secret(name, None).await?;
        self.access.drop_limit(Asset::Secret, name).await
    }

    /// Of two that are made at once only the first counts, as links may have been sent with it.
    pub(crate) async fn make_link_key(&self) -> Result<()> {
        let version = self.records.nonce()[..10].to_owned();
        let place = secret_place(LINK_SECRET, &version);
        self.records.put_secret(&place, &self.records.nonce()).await?;
        let is_first = self.change_settings(|settings| {
            settings.secrets.entry(LINK_SECRET.to_owned()).or_insert(self.records.now());
            *settings.secret_versions.entry(LINK_SECRET.to_owned()).or_insert(version.clone())
                == version
        });
        if !is_first.await? {
            self.records.discard_secret(Some(place)).await;
        }
        Ok(())
    }

    async fn store_secret(&self, name: &str, value: Option<&str>) -> Result<()> {
        let version = value.map(|_| self.records.nonce()[..10].to_owned());
        let new = version.as_ref().map(|version| secret_place(name, version));
        if let Some((place, value)) = new.as_ref().zip(value) {
            self.records.put_secret(place, value).await?;
        }
        let changed = self.change_settings(|settings| {
            let old = settings.place_of(name).map(|(place, _)| place);
            settings.secrets.remove(name);
            settings.secret_versions.remove(name);
            if let Some(version) = &version {
                settings.secrets.insert(name.to_owned(), self.records.now());
                settings.secret_versions.insert(name.to_owned(), version.clone());
            }
            old
        });
        let changed = changed.await;
        match &changed {
            // A commit that was repeated after a lost answer finds its own value there.
            Ok(old) => self.records.discard_secret(old.clone().filter(|_| *old != new)).await,
            Err(Error::TooLarge(_)) => self.records.discard_secret(new).await,
            // The commit may have been made, and the value be in use.
            Err(_) => {}
        }
        changed.map(drop)
    }

    pub async fn secrets(&self, paging: &Paging) -> Result<Page<SecretView>> {
        let team = self.access.team().await?;
        let mut secrets = self.records.fresh_settings().await?.secrets;
        secrets.retain(|name, _| ![WEBHOOK_SECRET, LINK_SECRET].contains(&name.as_str()));
        Ok(page_by(secrets, paging, |(name, _)| name.clone())?.map(|(name, updated_at)| {
            SecretView { limited_to: team.limit(Asset::Secret, &name).cloned(), name, updated_at }
        }))
    }

    /// The address is kept with the secrets, as many services put a token in it.
    pub async fn set_notification_webhook(
        &self,
        webhook: Option<NotificationWebhook>,
    ) -> Result<()> {
        if let Some(NotificationWebhook { url, secret }) = &webhook {
            let uri = url.parse::<http::Uri>().ok().filter(|uri| uri.host().is_some());
            if !matches!(uri.as_ref().and_then(http::Uri::scheme_str), Some("http" | "https")) {
                return Err(Error::invalid("`url` must be a whole http:// or https:// address"));
            }
            if secret.is_empty() {
                let why = "`secret` cannot be empty: notifications are signed with it";
                return Err(Error::invalid(why));
            }
        }
        let value = webhook.as_ref().map(serde_json::to_string).transpose()?;
        self.store_secret(WEBHOOK_SECRET, value.as_deref()).await
    }

    pub async fn set_plan(&self, plan: PlanView) -> Result<PlanView> {
        self.change_settings(|settings| settings.plan = plan).await?;
        // Runs that were counted in memory, under no limit, count against the new one.
        self.stats.flush().await.map(|()| plan)
    }

    pub async fn plan(&self) -> Result<PlanView> {
        Ok(self.records.fresh_settings().await?.plan)
    }

    pub async fn usage(&self) -> Result<Usage> {
        self.stats.flush().await?;
        let month = month(self.records.now());
        let runs = self.records.runs_used(&month).await?.iter().sum();
        let PlanView { runs_per_month, subscriptions: subscriptions_cap, .. } = self.plan().await?;
        let subscriptions = self.subscriptions.in_use().await?;
        Ok(Usage { month, runs, runs_per_month, subscriptions, subscriptions_cap })
    }

    pub async fn notifications(&self, paging: &Paging) -> Result<Page<NotificationView>> {
        let size = paging.size()?;
        let range =
            Range::first(NOTICE_LIST, size + 1).below(paging.position()?).order(Order::Descending);
        let hits = self.records.store.query_index(Index::Time, &range).await?;
        let Page { items: keys, next } =
            Page::first(hits, size, |hit| hit.sort.clone()).map(|hit| hit.key);
        let notices = self.records.peek_many::<Notice>(&keys).await?;
        Ok(Page { items: notices.iter().flatten().map(NotificationView::from).collect(), next })
    }
}
