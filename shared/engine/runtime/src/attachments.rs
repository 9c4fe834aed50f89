//! Finds the files for an action that takes an event's attachments.
//!
//! A multipart delivery has them in its event. A polled item's, such as a mail's, are too large for that,
//! and wait in a blob.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tripline_ports::Severity;
use tripline_records::{Document, Error, Records, Result, keys, transit_folder};
use tripline_rules::attachments::file_name;
use tripline_rules::{RETENTION, after, digest};
use tripline_workflow::catalogue::AttachmentFields;
use wildmatch::WildMatch;

use crate::connect::CallError;

/// How many mails with one id are told apart when an event has lost some of its fields.
const MAX_NAMESAKES: usize = 100;

#[derive(Deserialize)]
struct Attachment {
    name: Option<String>,
    content_type: Option<String>,
    base64: String,
}

fn canonical(value: &Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    value.to_string()
}

/// The blob of a mail's files. Some senders give many mails one id, so more goes into its name.
fn files_blob(fields: &AttachmentFields, workflow_id: &str, mail: &Value) -> String {
    let traits: Vec<_> = fields.named_by.iter().map(|field| canonical(&mail[field])).collect();
    let traits = traits.join(" ") + mail["fingerprint"].as_str().unwrap_or_default();
    transit_folder("attachments") + &digest(&[workflow_id, &traits])
}

/// Names the mails of a workflow that have this one's id.
fn id_hash(workflow_id: &str, mail: &Value) -> String {
    let id = mail["id"].as_str().map_or_else(|| mail["id"].to_string(), str::to_owned);
    digest(&[workflow_id, "id", &id])
}

/// The mails with one id. It is a record, as several polls may add to it at once.
#[derive(Default, Serialize, Deserialize)]
struct Namesakes {
    /// One for each, the latest last: the name of its [`files_blob`] and then its [`marks`], with
    /// spaces between.
    lines: Vec<String>,
    keep_until: Timestamp,
}

impl Document for Namesakes {
    fn expires(&self) -> Option<Timestamp> {
        Some(self.keep_until)
    }
}

/// A mark for each field that can tell a mail from others with its id.
fn marks(fields: &AttachmentFields, mail: &Value) -> Vec<String> {
    let mark = |field: &String| digest(&[field, &canonical(&mail[field])])[..10].to_owned();
    fields.told_apart_by.iter().map(mark).collect()
}

/// The files of the mail that is most like one with these marks, and of the latest if several are.
fn likeliest<'a>(namesakes: &'a str, marks: &[String]) -> Option<&'a str> {
    let likeness =
        |line: &&str| line.split(' ').filter(|word| marks.iter().any(|it| it == word)).count();
    namesakes.lines().max_by_key(likeness)?.split(' ').next()
}

#[derive(Clone)]
pub struct Attachments {
    pub(crate) records: Arc<Records>,
}

impl Attachments {
    /// Absent if no action takes attachments, and then none is kept.
    fn fields(&self) -> Option<&AttachmentFields> {
        self.records.catalogue().actions().find_map(|it| it.capabilities.attachments.as_ref())
    }

    pub(crate) async fn keep(&self, workflow_id: &str, event: &str, files: String) -> Result<()> {
        let Some(fields) = self.fields() else { return Ok(()) };
        let event: Value = serde_json::from_str(event)?;
        let name = files_blob(fields, workflow_id, &event);
        self.records.blobs.put(&name, files.into()).await?;
        let own = format!("{name} {}", marks(fields, &event).join(" "));
        let add = |earlier: Option<Namesakes>| {
            let mut lines = earlier.unwrap_or_default().lines;
            lines.retain(|line| *line != own);
            lines.push(own.clone());
            lines.drain(..lines.len().saturating_sub(MAX_NAMESAKES));
            Some(Namesakes { lines, keep_until: after(self.records.now(), RETENTION) })
        };
        self.records.update(&keys::namesakes(&id_hash(workflow_id, &event)), add).await.map(drop)
    }

    /// Release 0.1.0 kept the latest one's line in a blob.
    async fn namesakes(&self, workflow_id: &str, mail: &Value) -> Result<String> {
        let hash = id_hash(workflow_id, mail);
        if let Some(Namesakes { lines, .. }) = self.records.peek(&keys::namesakes(&hash)).await? {
            return Ok(lines.join("\n"));
        }
        let stored = self.records.blobs.get(&(transit_folder("attachments") + &hash)).await?;
        Ok(stored.map(|line| String::from_utf8_lossy(&line).into_owned()).unwrap_or_default())
    }

    /// Turns the step's rendered `{id, to, pattern}` into `{to, files}`, or says why it cannot.
    ///
    /// `subject` is the run's event, its bucket's list or its loop's item.
    pub(crate) async fn with_attachments(
        &self,
        workflow_id: &str,
        input: &Value,
        subject: &str,
        idempotency_key: &str,
    ) -> Result<Value, CallError> {
        let mut events = match serde_json::from_str(subject).map_err(Error::from)? {
            Value::Array(events) => events,
            event => vec![event],
        };
        if let Some(id) = input.get("id").filter(|id| !id.is_null()) {
            let own = events.into_iter().find(|event| event["id"] == *id);
            events = vec![own.unwrap_or_else(|| json!({"id": id, "attachments": null}))];
        }
        let mut attachments = Vec::new();
        for event in &events {
            let Some(found) = self.attachments_of(workflow_id, event).await? else {
                let message = format!(
                    "the attachments of the mail with the id {} are not stored: this workflow \
                     has not polled it in the last 30 days, or it has none",
                    event["id"]
                );
                return Err(CallError::failed(Severity::Permanent, message));
            };
            attachments.extend(found);
        }
        let pattern = WildMatch::new_case_insensitive(input["pattern"].as_str().unwrap_or("*"));
        let file = |(position, attachment): (usize, Attachment)| {
            let sent_as = attachment.name.unwrap_or_default();
            pattern.matches(&sent_as).then(|| {
                json!({
                    "name": file_name(&sent_as, &[idempotency_key, &position.to_string()]),
                    "content_type": attachment.content_type,
                    "base64": attachment.base64,
                })
            })
        };
        let files: Vec<_> = attachments.into_iter().enumerate().filter_map(file).collect();
        Ok(json!({"to": input["to"], "files": files}))
    }

    /// Absent when the event says that it has some, and they cannot be found.
    async fn attachments_of(
        &self,
        workflow_id: &str,
        event: &Value,
    ) -> Result<Option<Vec<Attachment>>> {
        let listed = event.get("attachments");
        if let Some(carried) = listed.and_then(|listed| Vec::deserialize(listed).ok()) {
            return Ok(Some(carried));
        }
        // With `items`, each file of a delivery may be an event of its own.
        if let Ok(itself) = Attachment::deserialize(event) {
            return Ok(Some(vec![itself]));
        }
        let (blobs, Some(fields)) = (&self.records.blobs, self.fields()) else { return Ok(None) };
        let mut stored = blobs.get(&files_blob(fields, workflow_id, event)).await?;
        // `select`, or a step's own `id`, may leave little more than the id to go by.
        if stored.is_none()
            && let Some(name) =
                likeliest(&self.namesakes(workflow_id, event).await?, &marks(fields, event))
        {
            stored = blobs.get(name).await?;
        }
        match stored {
            Some(stored) => Ok(Some(serde_json::from_slice(&stored)?)),
            None => Ok(listed.is_none().then(Vec::new)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Files that an earlier release has kept are found by these.
    #[test]
    fn the_names_of_kept_files_never_change() {
        let catalogue = tripline_connectors::catalogue();
        let fields =
            catalogue.actions().find_map(|it| it.capabilities.attachments.as_ref()).unwrap();
        let mail = json!({
            "id": "1", "subject": "s", "date": "d", "attachments": [{"size": 1, "name": "a"}],
            "fingerprint": "f", "from": "a", "to": ["b"], "text": "t",
        });
        assert_eq!(
            files_blob(fields, "w", &mail),
            transit_folder("attachments") + "4k71o0qv0mm67m5ebc3oadkpf65gro1v"
        );
        assert_eq!(
            marks(fields, &mail).join(" "),
            "eui9t0fncs 9487cvgecc vj55egfpa1 pngnocge5c qbjqbvobs3 cefdfbojtg ut45fba2rn"
        );
    }
}
