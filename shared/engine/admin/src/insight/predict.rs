//! Takes one recorded event through the stages that depend on no other event.
//!
//! A stage whose settings have not changed is taken to give its recorded result, even if the record
//! no longer has the fields that the stage read.

use tripline_rules::screening::{Keys, Splitter, screen};
use tripline_rules::{Json, Obstacle, Origin, Outcome, OverlapRule, StartedBy, Version};
use tripline_workflow::{Expr, Workflow};

use super::evidence::{Evidence, failing_stage, keys_of};
use super::outcome::SimOutcome;
use crate::wire::{Fingerprint, Recorded, StageName};

/// Why an event's outcome cannot be predicted, as a sentence.
pub(super) type Unknown = String;

#[derive(Clone)]
pub(super) struct Prediction {
    /// The id under which it may be a duplicate.
    pub claim: Option<String>,
    /// What becomes of the event if it is not a duplicate.
    pub end: End,
}

#[derive(Clone)]
pub(super) enum End {
    AsRecorded,
    Stops(SimOutcome),
    /// It goes on to a bucket or a run of its own.
    Enters {
        keys: Keys,
        bytes: usize,
    },
}

impl Prediction {
    pub(super) fn as_recorded(record: &Recorded) -> Self {
        let reached_id = record.stopped_at().is_none_or(|stage| stage > StageName::Modified);
        Self { claim: record.trace.claim.clone().filter(|_| reached_id), end: End::AsRecorded }
    }

    pub(super) fn ending(outcome: Outcome, reason: &str) -> Self {
        Self { claim: None, end: End::Stops(SimOutcome::new(outcome, reason)) }
    }
}

pub(super) fn origin_of(record: &Recorded) -> Origin {
    Origin {
        workflow: record.workflow.clone(),
        trigger: record.trigger.clone(),
        version: Version::Number(0),
        started_by: StartedBy { kind: String::new(), name: String::new() },
        created_at: record.accepted_at(),
        workflow_id: record.trace.workflow_id.clone(),
        file: String::new(),
        supplied: record.trace.by_hand.as_ref().map(|_| Json::Inline("{}".into())),
        hops: 0,
        user: None,
        parent: None,
        is_unrounded: false,
    }
}

pub(super) struct Trial<'a> {
    pub workflow: &'a Workflow,
    pub evidence: Evidence<'a>,
    /// The settings of the trigger in the file that is tried.
    pub settings: &'a Fingerprint,
}

impl Trial<'_> {
    fn is_same(&self, part: impl Fn(&Fingerprint) -> &String) -> bool {
        let recorded = self.evidence.record.trace.settings.as_ref();
        recorded.is_some_and(|recorded| part(recorded) == part(self.settings))
    }

    /// Compares a setting that older exports lack. If the record lacks it, it counts as unchanged.
    fn has_changed(&self, part: impl Fn(&Fingerprint) -> &Option<String>) -> bool {
        let recorded = self.evidence.record.trace.settings.as_ref().map(&part);
        recorded.is_some_and(|recorded| recorded.is_some() && recorded != part(self.settings))
    }

    fn passed_when(&self) -> bool {
        self.evidence.record.stopped_at().is_none_or(|stage| stage > StageName::Inputs)
    }

    fn knows(&self, exprs: &[Option<&Expr>], stage: StageName) -> Result<(), Unknown> {
        let unknown = exprs.iter().flatten().find_map(|it| self.evidence.why_unknown(it, stage));
        unknown.map_or(Ok(()), Err)
    }

    /// The prediction if every stage gives its recorded result.
    pub(super) fn control(&self) -> Prediction {
        let recorded = Prediction::as_recorded(self.evidence.record);
        let end = self.passed_when().then(|| self.enter().ok()).flatten();
        Prediction { end: end.unwrap_or(End::AsRecorded), ..recorded }
    }

    /// The prediction under the file that is tried.
    pub(super) fn predict(&self) -> Result<Prediction, Unknown> {
        let Evidence { record, trigger, arrived, scope, .. } = &self.evidence;
        let stage = record.stopped_at();
        if stage == Some(StageName::Source) || !self.has_wanted_type()? {
            return Ok(Prediction::as_recorded(record));
        }
        if !trigger.enabled {
            return Ok(Prediction::ending(Outcome::Paused, "The trigger has `enabled: false`."));
        }
        if record.trace.by_hand.is_none() && self.has_changed(|settings| &settings.items) {
            return Err("`items` has changed, and the record does not have its delivery.".into());
        }
        if record.is_over_the_plan() {
            return Ok(Prediction::as_recorded(record));
        }
        let (origin, scope) = (&origin_of(record), scope.clone());
        let intake = Splitter { origin, trigger, scope, delivery: &record.id, delivery_id: None };
        let item = intake.item(0, arrived.clone(), record.size.unwrap_or(arrived.len()));
        if let Some(obstacle) = item.obstacle.clone().filter(|it| it.outcome == Outcome::TooLarge) {
            return Ok(Prediction::ending(obstacle.outcome, &obstacle.reason));
        }
        let is_same_id = self.is_same(|settings| &settings.id);
        let claim = match stage {
            Some(StageName::Id | StageName::Modified | StageName::Remember) if is_same_id => {
                return Ok(Prediction::as_recorded(record));
            }
            _ if origin.by_hand() || is_same_id && record.trace.claim.is_some() => {
                record.trace.claim.clone()
            }
            _ => {
                self.knows(&[trigger.id.as_ref(), trigger.modified.as_ref()], StageName::Id)?;
                if let Some(obstacle) = item.obstacle {
                    return Ok(Prediction::ending(obstacle.outcome, &obstacle.reason));
                }
                item.claim.map(|claim| <[&str; 2]>::from(claim.split()).concat())
            }
        };
        Ok(Prediction { claim, end: self.screened(origin)? })
    }

    fn has_wanted_type(&self) -> Result<bool, Unknown> {
        let (record, wanted) = (self.evidence.record, &self.settings.types);
        let earlier = record.trace.settings.as_ref().map_or(wanted, |settings| &settings.types);
        let within = |these: &[String], those: &[String]| these.iter().all(|it| those.contains(it));
        match record.refused_type() {
            _ if wanted.is_empty() || record.trace.by_hand.is_some() => Ok(true),
            Some(name) if wanted.iter().any(|it| it == name) => Ok(true),
            Some(_) if within(wanted, earlier) => Ok(false),
            None if !earlier.is_empty() && within(earlier, wanted) => Ok(true),
            _ => Err("`types` has changed, and the record does not have its types.".to_owned()),
        }
    }

    fn screened(&self, origin: &Origin) -> Result<End, Unknown> {
        let Evidence { record, trigger, enriched, scope, inputs, .. } = &self.evidence;
        let is_same = self.is_same(|settings| &settings.when);
        if let Err(reason) = inputs {
            return Ok(End::Stops(SimOutcome::new(Outcome::Failed, reason)));
        }
        match record.stopped_at() {
            Some(StageName::Enrich) if !trigger.enrich.is_empty() => return Ok(End::AsRecorded),
            Some(StageName::When) if is_same => return Ok(End::AsRecorded),
            _ if is_same && self.passed_when() => {}
            _ => {
                self.knows(&[trigger.when.as_ref()], StageName::When)?;
                // A key that fails is left to `enter`, which knows whether it could be read.
                let is_when = |obstacle: &Obstacle| {
                    obstacle.outcome == Outcome::Filtered
                        || failing_stage(&obstacle.reason) == StageName::When
                };
                let screened = screen(self.workflow, origin, trigger, scope, enriched.clone());
                if let Some(obstacle) = screened.err().filter(is_when) {
                    return Ok(End::Stops(SimOutcome::new(obstacle.outcome, obstacle.reason)));
                }
            }
        }
        let is_as_it_was = self.passed_when() && self.is_same(|settings| &settings.flow);
        let met_a_checkpoint = matches!(record.outcome, Outcome::Resumed | Outcome::NoListener);
        match self.enter() {
            Ok(End::AsRecorded) if met_a_checkpoint && self.has_changed(|it| &it.key) => {
                Err("`key` has changed, and the record does not say which runs waited.".to_owned())
            }
            Err(_) if is_as_it_was => Ok(End::AsRecorded),
            end => end,
        }
    }

    fn enter(&self) -> Result<End, Unknown> {
        let Evidence { record, trigger, enriched, scope, .. } = &self.evidence;
        let origin = origin_of(record);
        let is_checkpoint = self.workflow.checkpoints.contains_key(&record.trigger);
        let rule = OverlapRule::of(self.workflow, &record.trigger).filter(|_| !is_checkpoint);
        let [key, bucket, overlap] = keys_of(trigger, rule.map(|rule| rule.overlap));
        let bucket = bucket.filter(|_| !origin.by_hand());
        self.knows(&[key, bucket, overlap], StageName::Key)?;
        let keys = match Keys::of(self.workflow, &origin, trigger, scope) {
            Ok(keys) => keys,
            Err(reason) => return Ok(End::Stops(SimOutcome::new(Outcome::Failed, reason))),
        };
        Ok(match record.outcome {
            Outcome::Resumed | Outcome::NoListener if is_checkpoint => End::AsRecorded,
            _ if is_checkpoint => {
                let reason = "It reaches the checkpoint, where a run may be waiting.".to_owned();
                End::Stops(SimOutcome { outcome: "accepted", reason, bucket: None })
            }
            // The plan, an agent or a person held it back, and no file changes those.
            _ if keys.bucket.is_none() && record.stopped_at() == Some(StageName::Run) => {
                End::AsRecorded
            }
            _ => End::Enters { keys, bytes: enriched.len() },
        })
    }

    /// Whether it passed its trigger, but the record no longer has what its keys read.
    pub(super) fn has_lost_its_keys(&self) -> bool {
        self.passed_when() && self.enter().is_err()
    }
}
