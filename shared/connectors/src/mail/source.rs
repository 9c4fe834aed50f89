//! The `mail` source: a folder's new and unread mail that matches the filters, oldest first.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;
use tripline_outbound::Guard;
use tripline_ports::{Ask, Connection, Contents, Failure, Listing, Source, permanent};

use crate::mail::folder::{Access, BATCH, Folder};
use crate::mail::page::{Mark, Page, Wanted};
use crate::mail::position::Position;
use crate::mail::sign_in;

/// Reads `{folder, from, subject}`, all optional.
pub struct MailSource(pub Guard);

#[derive(Deserialize)]
pub(crate) struct Input {
    folder: Option<String>,
    from: Option<String>,
    subject: Option<String>,
}

impl Input {
    fn of(ask: &Ask) -> Result<(Self, &Connection), Failure> {
        let input = Self::deserialize(&ask.input)
            .map_err(|_| permanent("`folder`, `from` and `subject` must be text"))?;
        let connection = ask.connection.as_ref();
        Ok((input, connection.ok_or_else(|| permanent("mail needs an imap connection"))?))
    }

    fn folder(&self) -> &str {
        self.folder.as_deref().unwrap_or("INBOX")
    }
}

#[async_trait]
impl Source for MailSource {
    fn kind(&self) -> &'static str {
        "mail"
    }

    async fn read(&self, ask: &Ask) -> Result<Listing, Failure> {
        let (input, connection) = Input::of(ask)?;
        let started = Instant::now();
        let visit = sign_in::visit(&self.0, connection, ask.timeout, async |session| {
            let mut folder = Folder::open(session, input.folder(), Access::Read).await?;
            if ask.is_baseline {
                let position = Position::at_end(&mut folder, ask.now).await?;
                return Ok((Contents::Items(Vec::new()), position));
            }
            let position = Position::resumed(&mut folder, ask).await?;
            let unread = folder.unread(position.floor()).await?;
            let mut listed = [&unread[..], &folder.all(position.arrivals_floor()).await?].concat();
            listed.retain(|uid| !position.withheld.contains(uid));
            listed.sort_unstable();
            listed.dedup();
            let due = position.due(&listed);
            let [from, subject] =
                [&input.from, &input.subject].map(|f| f.as_deref().unwrap_or_default());
            let wanted = Wanted { from, subject, position: &position, unread: &unread };
            let mut page = Page::new(wanted, started, ask.timeout);
            let done = page.fill(&mut folder, &due).await?;
            let (contents, withheld) = page.finish();
            let mut position = position.after(&listed, &due[..done]);
            position.withheld = withheld;
            Ok((contents, position))
        });
        let (contents, position) = visit.await?;
        Ok(Listing { contents, next: None, memo: Some(json!(position)) })
    }

    async fn acknowledge(&self, ask: &Ask, marks: &[Value]) -> Result<(), Failure> {
        if marks.is_empty() {
            return Ok(());
        }
        let (input, connection) = Input::of(ask)?;
        let visit = sign_in::visit(&self.0, connection, ask.timeout, async |session| {
            let mut folder = Folder::open(session, input.folder(), Access::Write).await?;
            for batch in uids(marks, folder.validity).chunks(BATCH) {
                folder.mark_read(batch).await?;
            }
            Ok(())
        });
        visit.await
    }
}

/// In a rebuilt folder an old mark's UID is some other mail's, so it is left out.
fn uids(marks: &[Value], validity: u32) -> Vec<u32> {
    let marks = marks.iter().filter_map(|mark| Mark::deserialize(mark).ok());
    marks.filter(|mark| mark.uidvalidity == validity).map(|mark| mark.uid).collect()
}
