//! A feed's entries, whatever its format.

use jiff::Timestamp;
use serde::Serialize;
use tripline_ports::{MAX_PAGE_BYTES, Polled};

/// Keeps one entry from costing time or memory out of all proportion.
const MAX_ENCLOSURES: usize = 100;

/// The event.
#[derive(Default, Serialize)]
pub(super) struct Entry {
    /// Empty when the feed gives none.
    pub id: String,
    /// Release 0.1.0 did not tell entries apart by their enclosures, and gave it this id.
    #[serde(skip)]
    pub former_id: Option<String>,
    pub title: Option<String>,
    pub link: Option<String>,
    pub published: Option<Timestamp>,
    pub updated: Option<Timestamp>,
    pub summary: Option<String>,
    pub content: Option<String>,
    /// The first of `enclosures`, which for a podcast is the only one.
    pub enclosure: Option<Enclosure>,
    pub enclosures: Vec<Enclosure>,
    pub media_description: Option<String>,
}

/// A file that comes with an entry.
#[derive(Clone, Serialize)]
pub(super) struct Enclosure {
    pub url: String,
    pub content_type: Option<String>,
    pub size: Option<u64>,
}

impl Entry {
    pub fn enclose(&mut self, file: Option<Enclosure>) {
        let is_new = |file: &Enclosure| self.enclosures.iter().all(|other| other.url != file.url);
        let file = file.filter(|file| self.enclosures.len() < MAX_ENCLOSURES && is_new(file));
        self.enclosures.extend(file);
        self.enclosure = self.enclosures.first().cloned();
    }

    pub fn trim(&mut self) {
        self.id = self.id.trim().into();
        let Self { title, link, summary, content, media_description, .. } = self;
        for text in [title, link, summary, content, media_description] {
            let clean = text.take().map(|text| text.trim().replace("\r\n", "\n"));
            *text = clean.filter(|text| !text.is_empty());
        }
    }
}

pub(super) fn list(entries: Vec<Entry>) -> Result<Vec<Polled>, String> {
    let mut size = 0;
    let polled = entries.into_iter().map(|entry| {
        let json = serde_json::to_string(&entry).expect("an entry is text and times");
        size += json.len();
        if size > MAX_PAGE_BYTES {
            return Err(format!("entries over the limit of {} MB", MAX_PAGE_BYTES >> 20));
        }
        let date = entry.published.or(entry.updated);
        let (id, former_id) = (Some(entry.id.into()), entry.former_id.map(Into::into));
        Ok(Polled { json, id, former_id, date, ..Polled::default() })
    });
    polled.collect()
}
