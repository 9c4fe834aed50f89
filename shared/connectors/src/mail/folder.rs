//! What a check asks of an open folder. Mail is always named by UID, and fetched with PEEK.

use async_imap::imap_proto::{AttributeValue, MailboxDatum, Response, ResponseCode};
use base64::engine::general_purpose::NO_PAD;
use base64::engine::{Engine, GeneralPurpose};
use jiff::Timestamp;
use tripline_ports::{Failure, permanent};

use crate::mail::session::{Session, Trouble, quoted};

const NAME_BASE64: GeneralPurpose = GeneralPurpose::new(&base64::alphabet::IMAP_MUTF7, NO_PAD);

/// The UIDs in one command, which keeps it well within the line that servers accept.
pub(crate) const BATCH: usize = 250;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Read,
    Write,
}

pub(crate) struct Folder<'a> {
    session: &'a mut Session,
    /// UIDs mean nothing once this changes.
    pub validity: u32,
    /// The least UID that new mail can get, if the server says.
    next_uid: Option<u32>,
}

/// What is known of a mail before it is downloaded.
#[derive(Clone, Default)]
pub(crate) struct Summary {
    pub uid: u32,
    pub size: usize,
    pub received: Option<Timestamp>,
    /// Its From and Subject.
    pub headers: Vec<u8>,
}

impl<'a> Folder<'a> {
    pub async fn open(
        session: &'a mut Session,
        name: &str,
        access: Access,
    ) -> Result<Self, Failure> {
        let verb = if access == Access::Write { "SELECT" } else { "EXAMINE" };
        let command = format!("{verb} {}", quoted(&wire_name(name)));
        let (mut validity, mut next_uid, mut is_read_only) = (None, None, false);
        let opening = session.run(&command, |answer| {
            if let Response::Data { outcome, .. } | Response::Done { outcome, .. } = answer {
                match outcome.code {
                    Some(ResponseCode::UidValidity(number)) => validity = Some(number),
                    Some(ResponseCode::UidNext(number)) => next_uid = Some(number),
                    Some(ResponseCode::ReadOnly) => is_read_only = true,
                    _ => {}
                }
            }
        });
        opening.await.map_err(|trouble| trouble.doing(&format!("to open the folder {name:?}")))?;
        if is_read_only && access == Access::Write {
            return Err(permanent(format!("mail cannot be marked read: {name:?} is read-only")));
        }
        let validity = validity.ok_or_else(|| {
            permanent(format!("the mail server gave no UIDVALIDITY for {name:?}"))
        })?;
        Ok(Self { session, validity, next_uid })
    }

    pub async fn next_uid(&mut self) -> Result<u32, Failure> {
        Ok(match self.next_uid {
            Some(next) => next,
            None => self.all(1).await?.last().map_or(1, |last| last.saturating_add(1)),
        })
    }

    /// The UIDs of unread mail from `floor` on, in the order in which it arrived.
    pub async fn unread(&mut self, floor: u32) -> Result<Vec<u32>, Failure> {
        self.search("UNSEEN UNDELETED", floor).await
    }

    /// The same, whether it is read or not.
    pub async fn all(&mut self, floor: u32) -> Result<Vec<u32>, Failure> {
        self.search("UNDELETED", floor).await
    }

    /// Those of `uids` that are still there, in the same order.
    pub async fn existing(&mut self, mut uids: Vec<u32>) -> Result<Vec<u32>, Failure> {
        if !uids.is_empty() {
            let found = self.search(&format!("UNDELETED UID {}", set(&uids)), 1).await?;
            uids.retain(|uid| found.contains(uid));
        }
        Ok(uids)
    }

    /// The UID that follows the last mail to arrive before `time`.
    pub async fn first_uid_since(&mut self, time: Timestamp) -> Result<u32, Failure> {
        for batch in self.all(1).await?.rchunks(BATCH) {
            let (command, mut last) = (format!("UID FETCH {} (INTERNALDATE)", set(batch)), None);
            let fetch = self.session.run(&command, |answer| {
                if let Response::Fetch(_, attributes) = answer {
                    let mail = summary(attributes);
                    last = last.max(mail.received.filter(|at| *at < time).map(|_| mail.uid));
                }
            });
            match fetch.await {
                Err(Trouble::Broken(failure)) => return Err(failure),
                // What the server will not date may be old too.
                Err(Trouble::Refused(_)) => last = batch.last().copied(),
                Ok(()) => {}
            }
            if let Some(last) = last {
                return Ok(last.saturating_add(1));
            }
        }
        Ok(1)
    }

    async fn search(&mut self, criteria: &str, floor: u32) -> Result<Vec<u32>, Failure> {
        let range = if floor > 1 { format!(" UID {floor}:*") } else { String::new() };
        let command = format!("UID SEARCH {criteria}{range}");
        let mut uids = Vec::new();
        let search = self.session.run(&command, |answer| {
            if let Response::MailboxData(MailboxDatum::Search(found)) = answer {
                // `n:*` includes the newest mail even when its UID is below n.
                uids.extend(found.iter().filter(|uid| **uid >= floor));
            }
        });
        search.await.map_err(|trouble| trouble.doing("to search for mail"))?;
        uids.sort_unstable();
        uids.dedup();
        Ok(uids)
    }

    /// A server may answer for some mail, and then refuse the rest (RFC 2180).
    pub async fn summaries(&mut self, uids: &[u32]) -> (Vec<Summary>, Result<(), Trouble>) {
        let items = "UID RFC822.SIZE INTERNALDATE BODY.PEEK[HEADER.FIELDS (FROM SUBJECT)]";
        let command = format!("UID FETCH {} ({items})", set(uids));
        let mut mails = Vec::new();
        let fetch = self.session.run(&command, |answer| {
            if let Some((summary, headers)) = fetched(answer)
                && uids.contains(&summary.uid)
            {
                mails.push(Summary { headers: headers.unwrap_or_default().into(), ..summary });
            }
        });
        let outcome = fetch.await;
        // Empty headers are then the server's stand-in for those that it could not read.
        mails.retain(|mail| outcome.is_ok() || !mail.headers.is_empty());
        (mails, outcome)
    }

    /// What `read` makes of a mail, or of its first `limit` bytes. `None` means that it is gone.
    pub async fn download<T: Send>(
        &mut self,
        uid: u32,
        limit: Option<usize>,
        read: impl Fn(&[u8]) -> T + Send + Sync,
    ) -> Result<Option<T>, Trouble> {
        let part = limit.map(|limit| format!("<0.{limit}>")).unwrap_or_default();
        let command = format!("UID FETCH {uid} (UID BODY.PEEK[]{part})");
        let mut mail = None;
        let fetch = self.session.run(&command, |answer| {
            if let Some((summary, Some(raw))) = fetched(answer)
                && summary.uid == uid
            {
                mail = Some(read(raw));
            }
        });
        fetch.await?;
        Ok(mail)
    }

    pub async fn mark_read(&mut self, uids: &[u32]) -> Result<(), Failure> {
        let command = format!("UID STORE {} +FLAGS.SILENT (\\Seen)", set(uids));
        let marking = self.session.run(&command, |_| {});
        marking.await.map_err(|trouble| trouble.doing("to mark mail read"))
    }
}

/// An answer to a FETCH of some content. News of changed flags comes unasked, and has none.
fn fetched<'r>(answer: &'r Response<'_>) -> Option<(Summary, Option<&'r [u8]>)> {
    let Response::Fetch(_, attributes) = answer else { return None };
    let content = attributes.iter().find_map(|attribute| match attribute {
        AttributeValue::BodySection { data, .. } => Some(data.as_deref()),
        _ => None,
    });
    Some((summary(attributes), content?))
}

fn summary(attributes: &[AttributeValue<'_>]) -> Summary {
    let mut summary = Summary::default();
    for attribute in attributes {
        match attribute {
            AttributeValue::Uid(uid) => summary.uid = *uid,
            AttributeValue::Rfc822Size(size) => summary.size = *size as usize,
            AttributeValue::InternalDate(date) => {
                summary.received = Timestamp::strptime("%d-%b-%Y %H:%M:%S %z", date.trim()).ok();
            }
            _ => {}
        }
    }
    summary
}

fn set(uids: &[u32]) -> String {
    uids.iter().map(u32::to_string).collect::<Vec<_>>().join(",")
}

/// A folder's name in modified UTF-7 (RFC 3501), which also leaves no control character in it.
pub(crate) fn wire_name(name: &str) -> String {
    let is_plain = |unit: &u16| (0x20..0x7f).contains(unit);
    let units: Vec<u16> = name.encode_utf16().collect();
    let runs = units.chunk_by(|a, b| is_plain(a) == is_plain(b)).map(|run| {
        if run.iter().all(is_plain) {
            return String::from_utf16_lossy(run).replace('&', "&-");
        }
        let bytes: Vec<u8> = run.iter().flat_map(|unit| unit.to_be_bytes()).collect();
        format!("&{}-", NAME_BASE64.encode(bytes))
    });
    runs.collect()
}
