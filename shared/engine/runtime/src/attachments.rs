//! Finds the files that a `save_attachments` step is about.
//!
//! A multipart delivery has them in its event. A mail's are too large for that, and wait in a blob.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use tripline_ports::Severity;
use tripline_records::{Error, Records, Result, transit_folder};
use tripline_rules::attachments::file_name;
use tripline_rules::digest;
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
fn files_blob(workflow_id: &str, mail: &Value) -> String {
    let traits = ["id", "subject", "date", "attachments"].map(|field| canonical(&mail[field]));
    let traits = traits.join(" ") + mail["fingerprint"].as_str().unwrap_or_default();
    transit_folder("attachments") + &digest(&[workflow_id, &traits])
}

/// The blob that lists the mails with this id, a line for each and the latest last. A line is the
/// name of the mail's [`files_blob`] and then its [`marks`], with spaces between.
fn id_blob(workflow_id: &str, mail: &Value) -> String {
    let id = mail["id"].as_str().map_or_else(|| mail["id"].to_string(), str::to_owned);
    transit_folder("attachments") + &digest(&[workflow_id, "id", &id])
}

/// A mark for each field that can tell a mail from others with its id.
fn marks(mail: &Value) -> [String; 7] {
    ["fingerprint", "from", "to", "subject", "date", "text", "attachments"]
        .map(|field| digest(&[field, &canonical(&mail[field])])[..10].to_owned())
}

/// The files of the mail that is most like `event`, and of the latest if several are.
fn likeliest<'a>(namesakes: &'a str, event: &Value) -> Option<&'a str> {
    let marks = marks(event);
    let likeness =
        |line: &&str| line.split(' ').filter(|word| marks.iter().any(|it| it == word)).count();
    namesakes.lines().max_by_key(likeness)?.split(' ').next()
}

#[derive(Clone)]
pub struct Attachments {
    pub(crate) records: Arc<Records>,
}

impl Attachments {
    pub(crate) async fn keep(&self, workflow_id: &str, event: &str, files: String) -> Result<()> {
        let event: Value = serde_json::from_str(event)?;
        let name = files_blob(workflow_id, &event);
        self.records.blobs.put(&name, files.into()).await?;
        let (earlier, own) = (self.namesakes(workflow_id, &event).await?, marks(&event).join(" "));
        let own = format!("{name} {own}");
        let lines: Vec<_> = earlier.lines().filter(|line| *line != own).chain([&*own]).collect();
        let lines = lines[lines.len().saturating_sub(MAX_NAMESAKES)..].join("\n");
        Ok(self.records.blobs.put(&id_blob(workflow_id, &event), lines.into()).await?)
    }

    async fn namesakes(&self, workflow_id: &str, mail: &Value) -> Result<String> {
        let stored = self.records.blobs.get(&id_blob(workflow_id, mail)).await?;
        Ok(stored.map(|lines| String::from_utf8_lossy(&lines).into_owned()).unwrap_or_default())
    }

    /// KeyLocks the step's rendered `{id, to, pattern}` into `{to, files}`, or says why it cannot.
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
            match self.attachments_of(workflow_id, event).await? {
                Some(found) => attachments.extend(found),
                None => {
                    return Err(CallError::failed(
                        Severity::Permanent,
                        format!(
                            "the attachments of the mail with the id {} are not stored: this workflow \
                         has not polled it in the last 30 days, or it has none",
                            event["id"]
                        ),
                    ));
                }
            }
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
        let blobs = &self.records.blobs;
        let mut stored = blobs.get(&files_blob(workflow_id, event)).await?;
        // `select`, or a step's own `id`, may leave little more than the id to go by.
        if stored.is_none()
            && let Some(name) = likeliest(&self.namesakes(workflow_id, event).await?, event)
        {
            stored = blobs.get(name).await?;
        }
        match stored {
            Some(stored) => Ok(Some(serde_json::from_slice(&stored)?)),
            None => Ok(listed.is_none().then(Vec::new)),
        }
    }
}
