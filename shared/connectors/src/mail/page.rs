//! Gathers the mail that one check takes.
//!
//! Invariant: a mail that the server will not give holds up no other, and is not forgotten.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::{Instant, timeout_at};
use tripline_ports::{Contents, Failure, MAX_PAGE_BYTES, Polled, hold_bytes, transient};

use crate::mail::charset;
use crate::mail::folder::{BATCH, Folder, Summary};
use crate::mail::message::{self, Heading, START_BYTES};
use crate::mail::position::Position;
use crate::mail::session::Trouble;

const MAX_MAILS: usize = 20;

/// With more mail withheld than this the folder is at fault, and the check fails.
const MAX_WITHHELD: usize = 200;

/// Enough of a mail to hold its headers and those of its first text.
const HEADERS_BYTES: usize = 64 * 1024;

#[derive(Deserialize, Serialize)]
pub(crate) struct Mark {
    pub uidvalidity: u32,
    pub uid: u32,
}

/// Which mail a check takes.
pub(crate) struct Wanted<'a> {
    pub from: &'a str,
    pub subject: &'a str,
    pub position: &'a Position,
    /// In rising order.
    pub unread: &'a [u32],
}

pub(crate) struct Page<'a> {
    wanted: Wanted<'a>,
    items: Vec<Polled>,
    room: usize,
    /// No download begins after this, but for the first.
    closes_at: Instant,
    /// A large download is given up at this time, while the check can still end well.
    gives_up_at: Instant,
    has_downloaded: bool,
    /// The session cannot go on. Dovecot, for one, hangs up when it cannot read a mail.
    is_broken: bool,
    /// The UIDs to ask for again, the next one first.
    withheld: Vec<u32>,
    problem: Option<String>,
}

/// The mail that was read, with the `problem` of the first of `count` that were not.
pub fn with_withheld(items: Vec<Polled>, problem: Option<String>, count: usize) -> Contents {
    let Some(problem) = problem else { return Contents::Items(items) };
    let problem = if count == 1 { problem } else { format!("{problem} ({count} mails wait)") };
    Contents::Partial { items, problem }
}

impl<'a> Page<'a> {
    pub fn new(wanted: Wanted<'a>, started: Instant, timeout: Duration) -> Self {
        Self {
            items: Vec::new(),
            room: MAX_PAGE_BYTES,
            // Stopping early keeps what is done. A timeout would lose it, at every check.
            closes_at: started + timeout / 2,
            gives_up_at: started + timeout / 10 * 9,
            has_downloaded: false,
            is_broken: false,
            withheld: wanted.position.withheld.clone(),
            problem: None,
            wanted,
        }
    }

    /// Goes through `due`, and says how many it dealt with. Then it tries the withheld mail again,
    /// last because that may end the session.
    pub async fn fill(&mut self, folder: &mut Folder<'_>, due: &[u32]) -> Result<usize, Failure> {
        let mut done = 0;
        for batch in due.chunks(BATCH) {
            let dealt_with = self.take_from(folder, batch).await?;
            done += dealt_with;
            if dealt_with < batch.len() || self.is_closed() {
                break;
            }
        }
        for _ in 0..self.wanted.position.withheld.len() {
            if self.is_closed() {
                break;
            }
            let uid = self.withheld.remove(0);
            if self.take_from(folder, &[uid]).await? == 0 && !self.withheld.contains(&uid) {
                self.withheld.push(uid);
            }
        }
        Ok(done)
    }

    /// The mail, and the UIDs of what is still withheld.
    pub fn finish(self) -> (Contents, Vec<u32>) {
        let Self { items, withheld, problem, .. } = self;
        let unread = |uid| format!("the mail with UID {uid} is not read yet");
        let problem = withheld.first().map(|uid| problem.unwrap_or_else(|| unread(uid)));
        (with_withheld(items, problem, withheld.len()), withheld)
    }

    fn is_closed(&self) -> bool {
        self.is_broken || self.items.len() >= MAX_MAILS || Instant::now() >= self.closes_at
    }

    /// Says how many of `uids` it dealt with before it ran out of room or time.
    async fn take_from(&mut self, folder: &mut Folder<'_>, uids: &[u32]) -> Result<usize, Failure> {
        let (mails, outcome) = folder.summaries(uids).await;
        let answer = |uid: u32| mails.iter().find(|mail| mail.uid == uid);
        let mut refusal = match outcome {
            Ok(()) => None,
            Err(Trouble::Refused(reason)) => Some(reason),
            Err(broken) => {
                let Some(uid) = uids.iter().find(|uid| answer(**uid).is_none()) else {
                    return Err(broken.doing("to give the headers of mail"));
                };
                return self.withhold(*uid, None, broken).map(|()| 0);
            }
        };
        let (is_refused, last) = (refusal.is_some(), mails.iter().map(|mail| mail.uid).max());
        for (index, &uid) in uids.iter().enumerate() {
            let mut mail = answer(uid).cloned();
            // A server may stop at the first mail that it cannot read, so those after it are asked
            // for alone. One that it did refuse is not, since Dovecot hangs up at a second try.
            if mail.is_none() && is_refused {
                if let Some(reason) = refusal.clone() {
                    refusal = refusal.filter(|_| Some(uid) < last);
                    self.withhold(uid, None, Trouble::Refused(reason))?;
                    continue;
                }
                if self.must_wait() {
                    return Ok(index);
                }
                self.has_downloaded = true;
                match folder.summaries(&[uid]).await {
                    (mut alone, Ok(())) => mail = alone.pop(),
                    (_, Err(trouble)) => self.withhold(uid, None, trouble)?,
                }
            }
            if let Some(mail) = mail
                && !self.take(folder, &mail).await?
            {
                return Ok(index);
            }
        }
        Ok(uids.len())
    }

    fn must_wait(&self) -> bool {
        self.has_downloaded && self.is_closed()
    }

    /// `false` means that the mail must wait for the next check. The first one never does.
    async fn take(&mut self, folder: &mut Folder<'_>, mail: &Summary) -> Result<bool, Failure> {
        let Wanted { from, subject, position, unread } = self.wanted;
        let heading = Heading::of(&mail.headers);
        let is_unclear = charset::is_needed_for(&mail.headers) && [from, subject] != ["", ""];
        if position.passes_over(mail, unread.binary_search(&mail.uid).is_ok())
            || !(is_unclear || heading.matches(from, subject))
        {
            return Ok(true);
        }
        let limit = (mail.size > MAX_PAGE_BYTES).then_some(START_BYTES);
        if self.must_wait() || limit.unwrap_or(mail.size) > self.room {
            return Ok(false);
        }
        self.has_downloaded = true;
        // It is at once in the socket's buffer, in its parsed parts and in its item.
        hold_bytes(4 * limit.unwrap_or(mail.size)).await;
        let download = async {
            let matches = |start: &[u8]| Heading::of(start).matches(from, subject);
            if is_unclear
                && folder.download(mail.uid, Some(HEADERS_BYTES), matches).await? != Some(true)
            {
                return Ok(None);
            }
            let read = |raw: &[u8]| message::read(raw, limit.is_none(), mail.received);
            folder.download(mail.uid, limit, read).await
        };
        // A small mail that takes this long means a dead connection, which fails the check.
        let downloaded = if mail.size > START_BYTES {
            let slow = Trouble::Broken(transient("it takes longer than the poll's `timeout`"));
            timeout_at(self.gives_up_at, download).await.unwrap_or(Err(slow))
        } else {
            download.await
        };
        match downloaded {
            Ok(Some(polled)) => {
                let Some(room) = self.room.checked_sub(message::size(&polled)) else {
                    return Ok(false);
                };
                let mark = Some(json!(Mark { uidvalidity: folder.validity, uid: mail.uid }));
                let predates_fingerprint = position.predates_fingerprints(mail);
                self.items.push(Polled { mark, predates_fingerprint, ..polled });
                self.room = room;
            }
            Ok(None) => {}
            Err(trouble) => self.withhold(mail.uid, Some(&heading), trouble)?,
        }
        Ok(true)
    }

    fn withhold(
        &mut self,
        uid: u32,
        heading: Option<&Heading>,
        trouble: Trouble,
    ) -> Result<(), Failure> {
        match &trouble {
            Trouble::Refused(reason) if reason.starts_with("[EXPUNGEISSUED]") => return Ok(()),
            Trouble::Refused(_) => {}
            Trouble::Broken(_) => self.is_broken = true,
        }
        let failure = trouble.doing("to give it");
        let subject = heading.map(|it| format!(" and the subject \"{:.80}\"", it.subject));
        let subject = subject.unwrap_or_default();
        let message = format!("the mail with UID {uid}{subject} cannot be read: {failure}");
        let is_about_mailbox = failure.signed_out || failure.retry_after.is_some();
        if is_about_mailbox || self.withheld.len() >= MAX_WITHHELD {
            return Err(Failure { message, ..failure });
        }
        self.withheld.push(uid);
        self.problem.get_or_insert(message);
        Ok(())
    }
}
