//! Answers "why didn't it run?" for an id, also when no event has it.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use tripline_ports::{Order, Range};
use tripline_records::{Error, Result, keys};
use tripline_rules::{EventId, Outcome};
use tripline_runtime::log::LogLine;

use super::Insight;
use crate::history::fill;
use crate::wire::{
    Clue, ClueKind, EventFilter, Explanation, FoundBy, Page, Paging, TriggerFilter, TriggerState,
    TriggerView, Why, WhyQuery,
};

const EXPLAINED_BY_DEFAULT: usize = 10;
const MAX_EXPLAINED: usize = 100;
/// The triggers whose state and logs are looked at.
const MAX_TRIGGERS: usize = 200;
const LINES_READ: usize = 10;
const LINES_SHOWN: usize = 20;
/// Ends the cursor of a search of payloads once one of its pages has found the text.
const FOUND_BEFORE: &str = ".found";

/// What a trigger's present state says.
fn state_clue(view: &TriggerView) -> Option<Clue> {
    let TriggerView { workflow, name, .. } = view;
    let resume = Some(format!("Let it listen again with `tripline resume {workflow}`."));
    let problem = view.problem.clone();
    let (kind, message, advice) = match view.state {
        TriggerState::Paused => (ClueKind::Paused, "The workflow is paused".to_owned(), resume),
        TriggerState::Suspended => {
            let reason = problem.unwrap_or_default();
            (ClueKind::Paused, format!("The workflow is suspended: {reason}"), resume)
        }
        TriggerState::Off => {
            let on = format!("Switch it on with `tripline trigger on {workflow} {name}`.");
            (ClueKind::Off, "The trigger is switched off".to_owned(), Some(on))
        }
        TriggerState::Disabled => {
            let enable = "Take `enabled: false` out of the file, and publish it.".to_owned();
            (ClueKind::Off, "The trigger has `enabled: false`".to_owned(), Some(enable))
        }
        TriggerState::Listening | TriggerState::Stopped => {
            let problem = problem?;
            let advice = match view.last_event.as_ref().filter(|_| problem.starts_with("Its last"))
            {
                Some(event) => format!("See why with `tripline explain {}`.", event.id),
                None => format!("Read its log with `tripline trigger log {workflow} {name}`."),
            };
            (ClueKind::Problem, problem, Some(advice))
        }
    };
    let trigger = (kind != ClueKind::Paused).then(|| name.clone());
    Some(Clue { kind, workflow: workflow.clone(), trigger, at: None, message, advice })
}

fn log_clue(workflow: &str, trigger: Option<&str>, line: LogLine) -> Option<Clue> {
    let starts = |words: &[&str]| words.iter().any(|word| line.message.starts_with(word));
    let (kind, advice) = match trigger {
        None => (ClueKind::Pause, None),
        Some(_) if starts(&["Switched", "The token"]) => (ClueKind::Switch, None),
        Some(_) if starts(&["Refused"]) => {
            (ClueKind::Refusal, Some("A refused delivery is not kept: have it sent again."))
        }
        Some(_) => return None,
    };
    Some(Clue {
        kind,
        workflow: workflow.to_owned(),
        trigger: trigger.map(str::to_owned),
        at: Some(line.at),
        message: line.message,
        advice: advice.map(str::to_owned),
    })
}

fn summary(id: &str, found_by: FoundBy, page: &Page<Explanation>) -> String {
    let more = if page.next.is_some() { "At least " } else { "" };
    let no_id = format!("No event of the last 30 days has the id `{id}`");
    match (found_by, page.items.len()) {
        (FoundBy::EventId, _) => format!("`{id}` is an event's own id."),
        (FoundBy::SourceId, 1) => format!("{more}1 event has the id `{id}`."),
        (FoundBy::SourceId, count) => format!("{more}{count} events have the id `{id}`."),
        (FoundBy::Payload, 0) if page.next.is_some() => {
            format!("{no_id}. The earlier pages found it in payloads, and this one adds none.")
        }
        (FoundBy::Payload, 0) => {
            format!("{no_id}. The earlier pages found it in payloads, and no older one holds it.")
        }
        (FoundBy::Payload, _) => format!("{no_id}, but these have it in their payload."),
        (FoundBy::Nothing, _) if page.next.is_some() => {
            format!("{no_id}, and the payloads searched so far do not hold it.")
        }
        (FoundBy::Nothing, _) => {
            format!(
                "{no_id}, and no payload holds it: it never arrived, was refused, or is yet to be decided."
            )
        }
    }
}

/// Whether a delivery may have been turned away since the newest of these events.
fn may_hide_a_later_one(clues: &[Clue], found: &[Explanation]) -> bool {
    let newest = found.iter().map(|it| it.event.received_at).max();
    clues.iter().any(|clue| match clue.at {
        Some(at) => newest.is_some_and(|newest| newest < at),
        None => newest.is_some() && clue.kind != ClueKind::Problem,
    })
}

impl Insight {
    pub async fn why(&self, query: &WhyQuery, paging: &Paging) -> Result<Why> {
        if query.id.trim().is_empty() {
            return Err(Error::invalid("`id` is empty; give the id to look for, such as A-17"));
        }
        let limit = Some(paging.limit.unwrap_or(EXPLAINED_BY_DEFAULT));
        let size = Paging { limit, cursor: None }.size()?.min(MAX_EXPLAINED);
        let (found_by, page) = self.find_explained(query, size, paging.position()?).await?;
        let mut summary = summary(query.id.trim(), found_by, &page);
        if found_by == FoundBy::Nothing && self.deleted_workflow_had(query).await? {
            summary = format!(
                "Only an earlier workflow of this name, since deleted, has an event with the id `{}`. \
                 Ask without naming the workflow to see it.",
                query.id.trim()
            );
        }
        let clues = match found_by {
            FoundBy::EventId => Vec::new(),
            FoundBy::SourceId if query.workflow.is_none() => {
                // The id's other deliveries were meant for the workflows that have had it.
                let names: BTreeSet<_> = page.items.iter().map(|it| &it.event.workflow).collect();
                let mut clues = Vec::new();
                for name in names {
                    clues.extend(self.clues(Some(name), query).await?);
                }
                clues
            }
            FoundBy::Nothing => {
                let others = self.clues(query.workflow.as_ref(), query).await?;
                self.waiting_clue(query).await?.into_iter().chain(others).collect()
            }
            _ => self.clues(query.workflow.as_ref(), query).await?,
        };
        if may_hide_a_later_one(&clues, &page.items) {
            summary += " A later delivery may have been turned away, and those are not kept.";
        }
        let Page { items, next } = page;
        Ok(Why { id: query.id.clone(), found_by, summary, items, next, clues })
    }

    /// An event that is to be tried again holds up the later ones of its key, which have no record.
    async fn waiting_clue(&self, query: &WhyQuery) -> Result<Option<Clue>> {
        let (workflow, outcome) = (query.workflow.clone(), Some(Outcome::Error));
        let filter = EventFilter { workflow, outcome, ..EventFilter::default() };
        let found = self.history.search(self.history.event_search(&filter).await?, 1).await?;
        let Some(keyed) = found.items.first() else { return Ok(None) };
        let (origin, event) = (&keyed.entry.origin, keyed.event()?);
        Ok(Some(Clue {
            kind: ClueKind::Problem,
            workflow: origin.workflow.clone(),
            trigger: Some(origin.trigger.clone()),
            at: None,
            message: "An event is waiting for another try. Later ones of its key are listed only \
                after it"
                .to_owned(),
            advice: Some(format!("See why with `tripline explain {}`.", event.id)),
        }))
    }

    /// Whether a workflow that was deleted, and whose name another now has, had the id.
    async fn deleted_workflow_had(&self, query: &WhyQuery) -> Result<bool> {
        let Some(name) = &query.workflow else { return Ok(false) };
        let Some(record) = self.records.cached_workflow(name).await? else { return Ok(false) };
        let no_filter = EventFilter::default();
        let anywhere = self.history.event_search(&no_filter).await?;
        let found =
            self.history.search(anywhere.with_source_id(query.id.trim()), MAX_EXPLAINED).await?;
        let mut origins = found.items.iter().map(|keyed| &keyed.entry.origin);
        Ok(origins.any(|origin| origin.workflow == *name && origin.workflow_id != record.id))
    }

    async fn find_explained(
        &self,
        query: &WhyQuery,
        size: usize,
        cursor: Option<String>,
    ) -> Result<(FoundBy, Page<Explanation>)> {
        let (workflow, trigger) = (query.workflow.clone(), query.trigger.clone());
        let filter = EventFilter { workflow, trigger, ..EventFilter::default() };
        let (scope, trimmed) = (self.history.event_search(&filter).await?, query.id.trim());
        if EventId::parse(trimmed).is_some() {
            match self.explain(trimmed).await {
                Ok(one) => return Ok((FoundBy::EventId, Page { items: vec![one], next: None })),
                Err(Error::NotFound(_)) => {}
                Err(error) => return Err(error),
            }
        }
        let found_before = cursor.as_deref().and_then(|cursor| cursor.strip_suffix(FOUND_BEFORE));
        let cursor = found_before.or(cursor.as_deref());

        // A later page must be of the same kind as the first, so the first is always looked up.
        let mut ids = vec![query.id.as_str(), trimmed];
        ids.dedup();
        for id in ids {
            let by_id = scope.clone().with_source_id(id);
            let mut found = self.history.search(by_id.clone(), size).await?;
            if found.items.is_empty() {
                continue;
            }
            if cursor.is_some() {
                found = self.history.search(by_id.after(cursor)?, size).await?;
            }
            return Ok((FoundBy::SourceId, fill(&found, |keyed| self.explanation(keyed)).await?));
        }
        let found = self.history.search(scope.with_text(trimmed).after(cursor)?, size).await?;
        let page = fill(&found, |keyed| self.explanation(keyed)).await?;
        if page.items.is_empty() && found_before.is_none() {
            return Ok((FoundBy::Nothing, page));
        }
        let next = page.next.map(|next| next + FOUND_BEFORE);
        Ok((FoundBy::Payload, Page { items: page.items, next }))
    }

    /// Clues from the triggers' present states, followed by the newest clues from their logs.
    async fn clues(&self, workflow: Option<&String>, query: &WhyQuery) -> Result<Vec<Clue>> {
        let filter = TriggerFilter { workflow: workflow.cloned(), state: None };
        let paging = Paging { limit: Some(MAX_TRIGGERS), cursor: None };
        let mut views = self.triggers.list(&filter, &paging).await?.items;
        views.retain(|view| query.trigger.as_ref().is_none_or(|name| *name == view.name));

        let (mut clues, mut reading) = (Vec::<Clue>::new(), Vec::new());
        for views in views.chunk_by(|a, b| a.workflow == b.workflow) {
            let mut states: Vec<_> = views.iter().filter_map(state_clue).collect();
            states.sort_by(|a, b| a.trigger.cmp(&b.trigger));
            states.dedup_by(|a, b| a.trigger == b.trigger);
            clues.extend(states);
            let workflow = views[0].workflow.as_str();
            let triggers = views.iter().map(|view| Some(view.name.as_str()));
            reading.extend(triggers.chain([None]).map(|name| self.logged_clues(workflow, name)));
        }
        let mut logged = try_join_all(reading).await?.concat();
        logged.sort_by_key(|clue| std::cmp::Reverse(clue.at));
        clues.extend(logged.into_iter().take(LINES_SHOWN));
        Ok(clues)
    }

    /// From a trigger's log or, with no trigger, from the workflow's pauses.
    async fn logged_clues(&self, workflow: &str, trigger: Option<&str>) -> Result<Vec<Clue>> {
        let Some(record) = self.records.cached_workflow(workflow).await? else {
            return Ok(Vec::new());
        };
        let log = keys::trigger_log(&record.id, trigger.unwrap_or(keys::WHOLE_WORKFLOW));
        let range = Range::first(log, LINES_READ).order(Order::Descending);
        let (lines, _) = self.records.peek_range::<LogLine>(&range).await?;
        Ok(lines.into_iter().filter_map(|(_, line)| log_clue(workflow, trigger, line)).collect())
    }
}
