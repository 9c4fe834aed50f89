//! Decides, for each listed item, whether it is staged, noted or left alone.

use jiff::Timestamp;
use serde_json::Value;
use tripline_mask::Mask;
use tripline_ports::Key;
use tripline_records::{Result, keys};
use tripline_rules::screening::Splitter;
use tripline_rules::{
    Entry, Handling, Identity, Json, Mark, Obstacle, Outcome, PolledItem, QuietListing, Rank,
    Review, Screening, SeenState, SeenValue, clip, content,
};

use super::check::{Checker, Halt};
use super::emit::{PART_BYTES, Staged};
use super::items::Listed;
use super::page::Page;
use super::seen::LookedUp;

const MAX_LATEST_BYTES: usize = 2048;
const KEPT_BECAUSE: &str = "It came while the trigger was not checking this source: it was paused, \
    unable to check, or had another source.";

/// A batch's name in a [`QuietListing`], and until when it needs no look.
type QuietBatch = (String, Timestamp);

/// What is to be done about one item.
enum Action {
    Nothing,
    Remember(Mark),
    Note(Mark),
    Stage(Box<PolledItem>),
}

fn mark(item: &Identity, screening: Screening, round: u32) -> Mark {
    let memory = SeenValue { screening, round, time: item.time };
    Mark { name: item.name.clone(), id_record: item.id_record.clone(), memory }
}

fn filtered(item: &Identity) -> Screening {
    Screening::Filtered(content::hash(item.payload()))
}

impl Checker<'_> {
    /// Stages a page's new items, and notes those that are not to fire.
    pub(super) async fn sift(&mut self, mut page: Page, mask: &Mask) -> Result<(), Halt> {
        while let Some(batch) = page.next_batch(mask) {
            self.keep_lease().await?;
            self.sift_batch(batch).await?;
            if self.staged_bytes() >= PART_BYTES {
                self.save_staged().await?;
            }
        }
        Ok(())
    }

    async fn sift_batch(&mut self, items: Vec<Listed>) -> Result<(), Halt> {
        let trigger = &self.arrival.origin.trigger;
        let delivery = format!("{} {trigger} {}", self.record.id, self.state.completed);
        let intake = self.arrival.splitter(&delivery, None);
        let identify =
            |it: &Listed| intake.identify_polled(it.polled.json.as_str().into(), it.hints());
        let identities: Vec<Identity> = items.iter().map(identify).collect();
        let name = QuietListing::name(&self.arrival.origin.file, &identities);
        let (mut found, mut quiet) =
            (LookedUp::default(), self.was_quiet(&name, &identities).await?);
        let actions = if quiet.is_some() {
            items.iter().map(|_| Action::Nothing).collect()
        } else {
            found = self.look_up(&intake, &items, &identities).await?;
            quiet = self.quiet_batch(name, &identities, &found).await?;
            self.decide(&intake, &items, &identities, std::mem::take(&mut found.items)).await?
        };
        match quiet.filter(|_| actions.iter().all(|action| matches!(action, Action::Nothing))) {
            Some((name, until)) => self.quiet.iter_mut().for_each(|it| it.add(name.clone(), until)),
            None => self.quiet = None,
        }
        self.raise_latest(&identities)?;
        self.listed_so_far.shrinking.extend(found.with_several_values);

        let mut to_mark = Vec::new();
        for ((item, identity), action) in items.into_iter().zip(&identities).zip(actions) {
            self.note_listed(identity);
            match action {
                Action::Stage(new) if item.polled.is_preexisting => {
                    to_mark.push(new.mark);
                }
                Action::Stage(mut new) => {
                    new.item.obstacle = item.fault.or(new.item.obstacle.take());
                    if let Some(files) = item.polled.attachments {
                        self.poller
                            .attachments
                            .keep(&self.record.id, identity.payload(), files)
                            .await?;
                    }
                    self.stage(Staged { new: *new, mark: item.polled.mark })?;
                    continue;
                }
                Action::Note(mark) => {
                    // No event will show this error.
                    if let Err(error) = &identity.keys {
                        self.check.warn(&format!("an item is known only by its content. {error}"));
                    }
                    self.check.noted += usize::from(!self.check.is_baseline);
                    to_mark.push(mark);
                }
                Action::Remember(mark) => to_mark.push(mark),
                Action::Nothing => {}
            }
            if self.check.is_baseline {
                self.check.noted += 1;
            } else {
                self.marks.extend(item.polled.mark);
            }
        }
        self.mark_seen(to_mark).await?;
        Ok(self.write_seen(found.inherited.into_iter().map(|it| vec![it]).collect(), true).await?)
    }

    /// What `when` makes of an item depends on the vars too.
    async fn name_with_contents(&self, name: &str, items: &[Identity]) -> Result<String> {
        let vars = self.poller.records.vars_of(self.arrival.file).await?;
        Ok(QuietListing::name_with_contents(&format!("{name} {vars}"), items))
    }

    /// The batch's name and time in the last check's listing, if that covers it.
    async fn was_quiet(&self, name: &str, items: &[Identity]) -> Result<Option<QuietBatch>> {
        let Some(last) = &self.last_quiet else { return Ok(None) };
        let covered = |name| last.covers(&name, self.check.started_at).map(|until| (name, until));
        Ok(match covered(name.to_owned()) {
            None => covered(self.name_with_contents(name, items).await?),
            batch => batch,
        })
    }

    /// The same for this check's listing, if every item is known.
    async fn quiet_batch(
        &self,
        name: String,
        items: &[Identity],
        found: &LookedUp,
    ) -> Result<Option<QuietBatch>> {
        let is_settled = found.inherited.is_empty() && found.with_several_values.is_empty();
        let Some(until) = found.refresh_at.filter(|_| is_settled) else { return Ok(None) };
        let has_passed = |state: &SeenState| matches!(state, SeenState::Known { memory, .. } if memory.screening == Screening::Passed);
        Ok(match found.items.iter().all(has_passed) {
            true => Some((name, until)),
            false if found.items.iter().any(|it| matches!(it, SeenState::New { .. })) => None,
            false => Some((self.name_with_contents(&name, items).await?, until)),
        })
    }

    async fn decide(
        &self,
        intake: &Splitter<'_>,
        listed: &[Listed],
        items: &[Identity],
        states: Vec<SeenState>,
    ) -> Result<Vec<Action>> {
        let (mut actions, mut doubts, mut claims) = (Vec::new(), Vec::new(), Vec::<Key>::new());
        for (index, (item, state)) in items.iter().zip(states).enumerate() {
            actions.push(match state {
                SeenState::Stale => Action::Nothing,
                SeenState::New { round, is_change } => {
                    self.take(intake, item, round, is_change, "")
                }
                SeenState::Known { memory: SeenValue { screening, round, .. }, is_due } => {
                    let content = || content::hash(item.payload());
                    let review = Review::of(&screening, is_due, content, || intake.screening(item));
                    let is_in_doubt = !matches!(review, Review::Leave | Review::Refresh);
                    let claim = is_in_doubt.then(|| intake.polled_claim(self.basis(), item, round));
                    let action = match review {
                        Review::Leave => Action::Nothing,
                        _ => Action::Remember(mark(item, Screening::Passed, round)),
                    };
                    if let Some(Ok((_, claim))) = claim {
                        claims.push(keys::claim(&claim));
                        doubts.push((index, review, round, screening));
                    }
                    action
                }
            });
        }
        let entries = self.poller.records.peek_many::<Entry>(&claims).await?;
        for ((index, review, round, screening), entry) in doubts.into_iter().zip(entries) {
            if entry.as_ref().is_some_and(|entry| entry.claim.is_some()) {
                continue;
            }
            let item = &items[index];
            actions[index] = match (review, &screening) {
                (Review::CheckEvent, _) if !self.was_filtered(entry, &listed[index]).await? => {
                    continue;
                }
                (Review::LookAgain | Review::CheckEvent, _) => {
                    self.take(intake, item, round, true, &content::hash(item.payload()))
                }
                (_, Screening::Failed(_)) => Action::Remember(mark(item, screening, round)),
                _ => Action::Remember(mark(item, filtered(item), round)),
            };
        }
        Ok(actions)
    }

    /// Whether an earlier release filtered this item when its content was different.
    async fn was_filtered(&self, entry: Option<Entry>, item: &Listed) -> Result<bool> {
        let event = entry.and_then(|entry| entry.event);
        let event = event.filter(|event| event.outcome == Outcome::Filtered);
        let Some((event, (now, _))) = event.zip(self.formerly(item)) else { return Ok(false) };
        let then = self.poller.records.load_value(Some(&event.payload)).await?;
        Ok(content::hash(&content::with_doubles(then).to_string()) != content::hash(&now))
    }

    /// For an item that is new, or is looked at again as this `version`.
    fn take(
        &self,
        intake: &Splitter<'_>,
        item: &Identity,
        round: u32,
        is_change: bool,
        version: &str,
    ) -> Action {
        let handling = self.check.handling(|| item.times(is_change), self.poller.records.now());
        // Where `enrich` decides, only an event's claim will tell, and a noted item gets no event.
        let screening = match intake.screening(item) {
            _ if item.keys.is_err() => Screening::Passed,
            None if handling == Handling::Note => Screening::Passed,
            None => filtered(item),
            Some(screening) if handling == Handling::Fire => screening,
            Some(screening) => screening.unreported(),
        };
        let mark = mark(item, screening, round);
        // An item that its source marks as taken must leave an event.
        if handling == Handling::Note && !self.poll.source.polling.marks_items {
            return Action::Note(mark);
        }
        let mut queued = intake.polled(self.basis(), item, &mark.memory, version);
        if handling != Handling::Fire {
            let reason =
                if handling == Handling::Keep { KEPT_BECAUSE } else { "It came during a pause." };
            let reason = reason.to_owned();
            queued.obstacle = Some(Obstacle { outcome: Outcome::Paused, reason });
        }
        Action::Stage(Box::new(PolledItem { item: queued, mark, age: item.age.clone() }))
    }

    /// Counts an item as listed, and warns if an id that tripline chose hides another item.
    fn note_listed(&mut self, item: &Identity) {
        self.listed_so_far.add(item);
        // Other sources make their own ids distinct, or are given a `key` on purpose.
        let may_repeat =
            self.arrival.trigger.id.is_none() && self.poll.source.polling.ids_may_repeat;
        if let Ok((id, _)) = &item.keys
            && (item.is_known_by_a_field || may_repeat)
            && self.listed_so_far.has_namesake(item)
        {
            self.check.warn(&format!(
                "different items have the id `{}`, so only one counts; give the trigger an `id` \
                 that tells them apart",
                clip(id, 100)
            ));
        }
    }

    fn raise_latest(&mut self, items: &[Identity]) -> Result<()> {
        let so_far = self.check.latest.as_ref().and_then(Json::inline);
        let so_far: Option<Value> = so_far.map(|text| serde_json::from_str(text)).transpose()?;
        let offered = items.iter().map(|item| &item.latest).filter(|value| !value.is_null());
        let greatest = offered.chain(&so_far).map(|value| (Rank::of(value), value));
        if let Some((_, latest)) = greatest.max_by(|(a, _), (b, _)| a.cmp(b))
            && latest.to_string().len() <= MAX_LATEST_BYTES
        {
            self.check.latest = Some(Json::of(latest));
        }
        Ok(())
    }
}
