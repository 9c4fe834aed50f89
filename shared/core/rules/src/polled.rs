//! Says which item a polled source has listed, and how old it is.

pub mod content;
mod times;

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tripline_workflow::{Expr, Scope};

use crate::screening::{Splitter, trigger_error};
use crate::{ClaimId, Item, Mark, Receipt, Screening, SeenValue, Times, digest};

/// What a source itself knows about an item.
#[derive(Clone, Debug, Default)]
pub struct Hints {
    pub id: Option<Value>,
    pub fingerprint: Option<String>,
    pub modified: Option<Value>,
    pub date: Option<Timestamp>,
}

#[derive(Clone, Debug)]
pub struct Identity {
    /// Names the item, with its `modified` value, in the seen set.
    pub name: String,
    /// The same, with any time in that value as it was written.
    pub literal_name: String,
    /// The name of the seen record that all values of its id share, if it has a `modified`.
    pub id_record: Option<String>,
    /// Its `modified`, if that is a time.
    pub time: Option<Timestamp>,
    /// Its `modified`, else its source's date, else null.
    pub age: Value,
    /// What it offers for `poll.latest`: its `modified`, else its id.
    pub latest: Value,
    /// Its id and its `modified` as keys, or its trigger error.
    pub keys: Result<(String, String), String>,
    /// Neither its trigger nor its source gave it an id, so its `id` field counts.
    pub is_known_by_a_field: bool,
    payload: Arc<str>,
    fingerprint: Option<String>,
    date: Option<Timestamp>,
}

/// A new item, until it is queued.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PolledItem {
    pub item: Item,
    #[serde(flatten)]
    pub mark: Mark,
    /// Its [`Identity::age`].
    pub age: Value,
}

fn marked(key: &str, fingerprint: Option<&str>) -> String {
    fingerprint.map_or_else(|| key.to_owned(), |fingerprint| digest(&[key, fingerprint]))
}

impl Identity {
    pub fn payload(&self) -> &Arc<str> {
        &self.payload
    }

    /// For a change, the time of creation is left out, since it does not say when the change came.
    pub fn times(&self, is_change: bool) -> Times {
        let created = || self.date.or_else(|| times::created(&self.payload));
        let changed = self.id_record.as_ref().and_then(|_| times::instant(&self.age));
        Times { created: if is_change { None } else { created() }, changed }
    }
}

impl Splitter<'_> {
    pub(crate) fn scope_of(&self, payload: &Arc<str>) -> Scope {
        let mut scope = self.scope.clone();
        scope.set_json("event", payload.clone());
        scope
    }

    pub fn identify_polled(&self, payload: Arc<str>, hints: Hints) -> Identity {
        let scope = self.scope_of(&payload);
        let evaluate = |key: &str, expr: &Option<Expr>| {
            let both = |expr: &Expr| Ok((expr.eval_key(&scope)?, expr.eval(&scope)?));
            expr.as_ref().map(both).transpose().map_err(|error| trigger_error(key, &error))
        };
        let keyed = |value: Value| (content::key(&value), value);
        let is_unnamed = self.trigger.id.is_none() && hints.id.is_none();
        let identity = evaluate("id", &self.trigger.id).and_then(|id| {
            let id = id.or_else(|| hints.id.or_else(|| content::id_field(&payload)).map(keyed));
            let modified = evaluate("modified", &self.trigger.modified)?;
            Ok((
                id.unwrap_or_else(|| (content::hash(&payload), Value::Null)),
                modified.or(hints.modified.map(keyed)).unwrap_or_default(),
            ))
        });
        let fingerprint = hints.fingerprint.filter(|_| self.trigger.id.is_none());
        let (keys, id, modified) = match identity {
            Ok(((id_key, id), (modified_key, modified))) => {
                (Ok((id_key, modified_key)), id, modified)
            }
            Err(error) => (Err(error), Value::Null, Value::Null),
        };
        let time = times::instant_or_local(&modified);
        let (name, literal_name, id_record) = match &keys {
            Ok((id, value)) => {
                let id = marked(id, fingerprint.as_deref());
                let id_record = (!value.is_empty()).then(|| digest(&[&id, "", "values"]));
                let literal = digest(&[&id, value]);
                let normal =
                    time.map(|_| digest(&[&id, &content::key(&times::normalized(&modified))]));
                (normal.unwrap_or_else(|| literal.clone()), literal, id_record)
            }
            Err(_) => {
                let name = content::hash(&payload);
                (name.clone(), name, None)
            }
        };
        let is_known_by_a_field = is_unnamed && !id.is_null();
        let date = hints.date.map_or(Value::Null, |date| date.to_string().into());
        let (age, latest) =
            if modified.is_null() { (date, id) } else { (modified.clone(), modified) };
        Identity {
            name,
            literal_name,
            id_record,
            time,
            age,
            latest,
            keys,
            is_known_by_a_field,
            payload,
            fingerprint,
            date: hints.date,
        }
    }

    /// What `when` will say of the item. Absent if that depends on `enrich`.
    pub fn screening(&self, item: &Identity) -> Option<Screening> {
        let Some(when) = &self.trigger.when else { return Some(Screening::Passed) };
        let enrich = &self.trigger.enrich;
        let is_enriched = |path: &Vec<String>| {
            path[0] == "event"
                && path.get(1).map_or(!enrich.is_empty(), |it| enrich.contains_key(it))
        };
        let verdict = || match when.eval_bool(&self.scope_of(&item.payload)) {
            Ok(true) => Screening::Passed,
            Ok(false) => Screening::Filtered(content::hash(&item.payload)),
            Err(_) => Screening::Failed(content::hash(&item.payload)),
        };
        (!when.reads().iter().any(is_enriched)).then(verdict)
    }

    /// The id as it is shown, and its claim. Ids of another `basis` are other items.
    pub fn polled_claim(
        &self,
        basis: &str,
        item: &Identity,
        round: u32,
    ) -> Result<(String, ClaimId), String> {
        let (id, modified) = item.keys.as_ref().map_err(String::clone)?;
        let kind = marked(basis, item.fingerprint.as_deref());
        Ok(self.claim(&if round == 0 { kind } else { format!("{kind} {round}") }, id, modified))
    }

    /// `delivery` must stay the same until a check completes: an item that is queued twice before
    /// then is a redelivery. `version` tells a second look at an item from the first.
    pub fn polled(&self, basis: &str, item: &Identity, memory: &SeenValue, version: &str) -> Item {
        // The receipt of an item that `when` held back includes its content. If the item changes
        // and passes `when` before the check completes, it is then not taken for a redelivery.
        let version = match &memory.screening {
            Screening::Filtered(content) | Screening::Failed(content) => content,
            Screening::Passed | Screening::Unknown => version,
        };
        let round = memory.round;
        let receipt = Receipt::new(&format!("{} {}{version}", self.delivery, item.name), round);
        let claim = self.polled_claim(basis, item, round).map(Some);
        self.assemble(claim, receipt, 0, item.payload.clone(), item.payload.len())
    }
}
