//! Turns what a source has listed into items, with secrets masked.

use serde_json::{Value, json};
use tripline_mask::Mask;
use tripline_ports::Polled;
use tripline_rules::{Hints, Obstacle, Outcome, content};

use super::check::Checker;

#[derive(Default)]
pub(super) struct Listed {
    pub polled: Polled,
    /// Why it cannot start a run.
    pub fault: Option<Obstacle>,
    /// Its text as release 0.1.0 made it, where that differs.
    former_json: Option<String>,
}

impl Listed {
    /// An item of an API's answer.
    pub(super) fn masked(json: String, mask: &Mask) -> Self {
        let former_json = mask.formerly(&json);
        let polled = Polled { json: mask.json(json), ..Polled::default() };
        Self { polled, former_json, ..Self::default() }
    }

    pub(super) fn hints(&self) -> Hints {
        let Polled { id, fingerprint, modified, date, .. } = &self.polled;
        let (id, fingerprint, modified) = (id.clone(), fingerprint.clone(), modified.clone());
        Hints { id, fingerprint, modified, date: *date }
    }
}

impl Checker<'_> {
    /// A source's own entries, rows or mails, or what `items` finds in each of them.
    pub(super) fn items_of(&mut self, listed: Vec<Polled>, mask: &Mask) -> Vec<Listed> {
        let mut items = Vec::new();
        for polled in listed {
            let mut entry = Listed { polled, ..Listed::default() };
            if !self.poll.source.polling.exact_items {
                let Polled { json, id, former_id, .. } = &mut entry.polled;
                entry.former_json = mask.formerly(json);
                let masked = id.as_ref().and_then(|id| mask.formerly(&id.to_string()));
                *former_id = former_id.take().or_else(|| serde_json::from_str(&masked?).ok());
                *json = mask.json(std::mem::take(json));
                *id = id.take().map(|id| mask.value(id));
            }
            items.extend(self.split(entry));
        }
        items
    }

    fn split(&mut self, mut entry: Listed) -> Vec<Listed> {
        let Some(path) = &self.arrival.trigger.items else { return vec![entry] };
        let body: Value = match serde_json::from_str(&entry.polled.json) {
            Ok(body) => body,
            Err(error) => {
                let reason = format!("The trigger's `items` cannot read it: {error}.");
                entry.fault = Some(Obstacle { outcome: Outcome::Failed, reason });
                entry.polled.json = Value::from(entry.polled.json).to_string();
                return vec![entry];
            }
        };
        let parts: Vec<_> = path.split(&body).into_iter().map(Value::to_string).collect();
        // The source is about to mark it as taken, so it must leave an event.
        if parts.is_empty() && entry.polled.mark.is_some() {
            let reason = "The trigger's `items` found nothing in it.".to_owned();
            entry.fault = Some(Obstacle { outcome: Outcome::Filtered, reason });
            return vec![entry];
        }
        let Listed { polled: entry, former_json, .. } = entry;
        let former: Option<Value> = former_json.and_then(|json| serde_json::from_str(&json).ok());
        let former_parts = former.as_ref().map(|body| path.split(body)).unwrap_or_default();
        // A source is told nothing until every item of the check is queued.
        self.marks.extend(entry.mark);
        let ids = entry.id.as_ref().map(|id| content::part_ids(id, &parts));
        let (mut ids, former_id) = (ids.into_iter().flatten(), entry.former_id.or(entry.id));
        let part = |(position, json): (usize, String)| Listed {
            polled: Polled {
                json,
                id: ids.next(),
                former_id: former_id.as_ref().map(|id| json!([id, position])),
                fingerprint: entry.fingerprint.clone(),
                predates_fingerprint: entry.predates_fingerprint,
                is_preexisting: entry.is_preexisting,
                modified: entry.modified.clone(),
                date: entry.date,
                ..Polled::default()
            },
            former_json: former_parts.get(position).map(|part| part.to_string()),
            fault: None,
        };
        parts.into_iter().enumerate().map(part).collect()
    }

    /// The item as release 0.1.0 saw it, since seen sets hold the names that it made from that.
    pub(super) fn formerly(&self, item: &Listed) -> Option<(String, Hints)> {
        let json = item.former_json.as_ref().unwrap_or(&item.polled.json);
        // It could not parse an item with half an emoji, and took it for null.
        if json.contains("\\ufffd") {
            return Some(("null".into(), Hints::default()));
        }
        let mut event = content::with_doubles(serde_json::from_str(json).ok()?);
        let known = &self.poll.source.polling.former_fields;
        let is_whole_event = !known.is_empty() && self.arrival.trigger.items.is_none();
        if let Some(fields) = event.as_object_mut().filter(|_| is_whole_event) {
            fields.retain(|name, _| known.contains(name));
        }
        let Hints { id, fingerprint, modified, date } = item.hints();
        let hints = Hints {
            id: item.polled.former_id.clone().or(id).map(content::with_doubles),
            fingerprint: fingerprint.filter(|_| !item.polled.predates_fingerprint),
            modified: modified.map(content::with_doubles),
            date,
        };
        Some((event.to_string(), hints))
    }
}
