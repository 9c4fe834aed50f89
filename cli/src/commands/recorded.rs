//! Files of exported events, as JSON Lines: writing them, reading them and sending them on.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Serialize;
use serde_json::json;
use tripline_engine::wire::{Page, Paging, Recorded, SendCounts, SendRequest};
use tripline_web::MAX_BODY_BYTES;

use crate::client::Client;
use crate::output::{Format, count, note, one_line, stream};

const MAX_EVENTS: usize = 100_000;
const MAX_FILE_BYTES: u64 = 256 * 1024 * 1024;
/// What a request needs around its events.
const ENVELOPE_BYTES: usize = 1024;

pub async fn export(filter: &impl Serialize) -> Result<()> {
    let client = Client::connect()?;
    let (mut cursor, mut total) = (None, 0);
    loop {
        let paging = Paging { limit: Some(500), cursor };
        let page: Page<Recorded> = client.page(&["events", "export"], filter, &paging).await?;
        for mut event in page.items {
            let fields = (&mut event.payload, &mut event.request);
            client.complete_event(&event.id, &mut event.trace.omitted, fields).await?;
            if !stream(&serde_json::to_string(&event)?)? {
                return Ok(());
            }
            total += 1u64;
        }
        cursor = page.next;
        if cursor.is_none() {
            note(&format!("Exported {}.", count(total, "event")));
            return Ok(());
        }
    }
}

pub struct Line {
    pub number: usize,
    pub event: Recorded,
}

fn parse(line: &[u8]) -> Result<Option<Recorded>> {
    let text =
        str::from_utf8(line).map_err(|_| anyhow!("it is not UTF-8 text; save it as UTF-8"))?;
    // Files that were joined may have a byte order mark on any line.
    let text = text.trim_start_matches('\u{feff}').trim();
    if text.is_empty() {
        return Ok(None);
    }
    ensure!(text.starts_with('{'), "it is not a JSON object; each line must hold one event");
    serde_json::from_str(text).map(Some).map_err(|error| {
        let cause = error.to_string();
        let cause = cause.rsplit_once(" at line ").map_or(cause.as_str(), |(cause, _)| cause);
        let cure = "each line must hold one whole event, as `tripline events export` writes it";
        anyhow!("{} (column {}); {cure}", one_line(cause), error.column())
    })
}

/// Every event of a file, or of standard input for `-`. One bad line fails it all.
pub fn read(path: &Path) -> Result<Vec<Line>> {
    let name = one_line(&path.display().to_string());
    let unreadable = || format!("could not read {name}");
    let source: Box<dyn Read> = match path.to_str() {
        Some("-") => Box::new(std::io::stdin().lock()),
        _ => Box::new(File::open(path).with_context(unreadable)?),
    };
    let (mut lines, mut bytes) = (Vec::new(), 0);
    for (number, line) in (1..).zip(BufReader::new(source.take(MAX_FILE_BYTES + 1)).split(b'\n')) {
        let line = line.with_context(unreadable)?;
        bytes += line.len() as u64 + 1;
        let cure = "export a shorter time with --since and --until";
        ensure!(bytes <= MAX_FILE_BYTES, "{name} is over the limit of 256 MB; {cure}");
        let event = parse(&line).with_context(|| format!("{name}, line {number}"))?;
        lines.extend(event.map(|event| Line { number, event }));
        ensure!(lines.len() <= MAX_EVENTS, "{name} is over the limit of 100,000 events; {cure}");
    }
    Ok(lines)
}

#[derive(Debug, clap::Args)]
pub struct Send {
    /// A file from `tripline events export`, or - for standard input
    file: PathBuf,
    /// Send them all to this workflow, not each to the one that it came to
    #[arg(long, short, value_name = "NAME")]
    workflow: Option<String>,
    /// Send them all to this trigger
    #[arg(long, value_name = "NAME")]
    trigger: Option<String>,
}

/// Runs of lines that fit one request.
fn batches(lines: &[Line]) -> Result<Vec<&[Line]>> {
    let (mut batches, mut start, mut bytes) = (Vec::new(), 0, ENVELOPE_BYTES);
    for (at, Line { number, event }) in lines.iter().enumerate() {
        let size = serde_json::to_vec(event)?.len() + 1;
        let fits = |bytes| bytes + size <= MAX_BODY_BYTES;
        ensure!(fits(ENVELOPE_BYTES), "line {number} is over the limit of 4 MB for a request");
        let is_full = !fits(bytes) || at - start == SendRequest::MAX_EVENTS;
        if is_full || event.workflow != lines[start].event.workflow {
            batches.push(&lines[start..at]);
            (start, bytes) = (at, ENVELOPE_BYTES);
        }
        bytes += size;
    }
    batches.extend(Some(&lines[start..]).filter(|rest| !rest.is_empty()));
    Ok(batches)
}

impl Send {
    pub async fn execute(self, format: Format) -> Result<()> {
        let mut lines = read(&self.file)?;
        for Line { event, .. } in &mut lines {
            self.workflow.iter().for_each(|name| event.workflow.clone_from(name));
            self.trigger.iter().for_each(|name| event.trigger.clone_from(name));
        }
        let (client, mut total) = (Client::connect()?, SendCounts::default());
        for batch in batches(&lines)? {
            let events: Vec<_> = batch.iter().map(|line| &line.event).collect();
            let (path, body) =
                (["workflows", &events[0].workflow, "events"], json!({"events": events}));
            let counts: SendCounts = client.post(&path, &body).await.with_context(|| {
                let (first, last) = (batch[0].number, batch[batch.len() - 1].number);
                format!(
                    "stopped at lines {first} to {last} (sending the file again doubles nothing)"
                )
            })?;
            total.accepted += counts.accepted;
            total.known += counts.known;
        }
        let trimmed = lines.iter().filter(|line| line.event.trace.selected.is_some()).count();
        if trimmed > 0 {
            let events = count(trimmed as u64, "event");
            note(&format!("warning: {events} had only the fields that `select` kept"));
        }
        format.show(&total, |SendCounts { accepted, known }| {
            format!("Sent {}; {known} had come before.", count(*accepted as u64, "event"))
        })
    }
}
