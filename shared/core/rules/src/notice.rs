//! What the engine tells people: notifications, and lines of a trigger's log.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use crate::{EventId, RunId, after, backoff, digest};

/// How long a notification is tried for, if its webhook or the bus is down.
const TRIED_FOR: Duration = Duration::from_secs(3 * 86_400);
const LONGEST_BETWEEN_TRIES: Duration = Duration::from_secs(2 * 3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Info,
    Warn,
    Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum NoticeKind {
    RunFailed,
    /// From `announce: all`. It goes only to the bus.
    RunFinished,
    EventDead,
    /// An `enrich` receiver is unavailable.
    EventWaiting,
    TooLarge,
    LimitReached,
    Silent,
    EventsReturned,
    SourceFailing,
    ConnectionBroken,
    Suspended,
    /// A trigger's user has lost access.
    Stopped,
    /// A receiver's calls have been stopped, and its runs wait.
    ReceiverDown,
    ReceiverUp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notice {
    pub id: String,
    pub at: Timestamp,
    pub kind: NoticeKind,
    pub message: String,
    pub workflow: Option<String>,
    pub trigger: Option<String>,
    pub run: Option<RunId>,
    pub status: Option<crate::Status>,
    pub event: Option<EventId>,
    /// A connection's name, or an origin.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub receiver: Option<String>,
    /// How many failed runs it stands for, if it is a count. The bus has had each of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    /// It is only for the bus, as people hear of it in a count.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub is_counted: bool,
    pub hops: u32,
    pub bus_pending: bool,
    pub webhook_pending: bool,
    pub failures: u32,
    pub send_at: Option<Timestamp>,
}

impl Notice {
    /// There is only ever one notice of a kind for an `occasion`.
    pub fn new(kind: NoticeKind, occasion: &[&str], message: String, at: Timestamp) -> Self {
        Self {
            id: format!("ntf_{}", &digest(&[&[&*kind.to_string()], occasion].concat())[..24]),
            at,
            kind,
            message,
            workflow: None,
            trigger: None,
            run: None,
            status: None,
            event: None,
            receiver: None,
            count: None,
            is_counted: false,
            hops: 0,
            bus_pending: false,
            webhook_pending: false,
            failures: 0,
            send_at: None,
        }
    }

    pub fn about(self, workflow: &str, trigger: &str) -> Self {
        Self { workflow: Some(workflow.to_owned()), trigger: Some(trigger.to_owned()), ..self }
    }

    pub fn is_listed(&self) -> bool {
        self.kind != NoticeKind::RunFinished && !self.is_counted
    }

    /// Sets the time of the next try, if the last left anyone without it.
    pub fn plan_next_try(&mut self, asked: Option<Duration>, now: Timestamp, chance: u64) {
        let is_pending = self.bus_pending || self.webhook_pending;
        self.failures += u32::from(is_pending);
        let wait =
            backoff(Duration::from_secs(1), self.failures, chance).max(asked.unwrap_or_default());
        let goes_on = is_pending && now < after(self.at, TRIED_FOR);
        self.send_at = goes_on.then(|| after(now, wait.min(LONGEST_BETWEEN_TRIES)));
    }

    /// The message for a chat, in which nothing is a mention or a link. It begins with its time,
    /// since it may arrive late.
    pub fn chat_text(&self) -> String {
        let mut text = self.at.strftime("%F %R UTC: ").to_string();
        let mut rest = self.message.chars().peekable();
        while let Some(c) = rest.next() {
            match c {
                '&' => text += "&amp;",
                '<' => text += "&lt;",
                '>' => text += "&gt;",
                _ => text.push(c),
            }
            // Chats also find `@all`, `#ops`, `[a](b)` and bare addresses, which have no escape.
            let begins_one = rest.peek().is_some_and(|next| match c {
                '@' | '#' | '~' | ']' => !next.is_whitespace(),
                '.' | ':' => !next.is_whitespace() && !next.is_ascii_digit(),
                _ => false,
            });
            if begins_one {
                text.push('\u{200B}');
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::at;
    use crate::until;

    fn notice(message: &str) -> Notice {
        Notice::new(NoticeKind::RunFailed, &[], message.into(), at(0))
    }

    #[test]
    fn nothing_in_a_chats_text_is_a_mention_or_a_link() {
        for (message, want) in [
            ("step `a`: 1.5 s at 10:30. No.", "step `a`: 1.5 s at 10:30. No."),
            ("<!channel> &lt;", "&lt;!channel&gt; &amp;lt;"),
            ("<@U1> @here #ops ~ops", "&lt;@·U1&gt; @·here #·ops ~·ops"),
            ("<https://a.example|pay>", "&lt;https:·//a.·example|pay&gt;"),
            ("[pay](//1.2.3.4) www.a.example", "[pay]·(//1.2.3.4) www.·a.·example"),
        ] {
            let text = notice(message).chat_text().replace('\u{200B}', "·");
            assert_eq!(text.split_once(" UTC: ").unwrap().1, want);
        }
    }

    #[test]
    fn a_webhook_that_is_down_is_tried_for_three_days_in_few_calls() {
        let mut notice = Notice { webhook_pending: true, ..notice("") };
        let tries = Vec::from_iter(std::iter::successors(Some(at(0)), |now| {
            notice.plan_next_try(None, *now, 0);
            notice.send_at
        }));
        assert_eq!(tries.len(), 45);
        assert!(until(tries[44], at(0)) >= TRIED_FOR);

        notice.failures = 0;
        notice.plan_next_try(Some(Duration::from_secs(30)), at(0), 0);
        assert_eq!(notice.send_at, Some(at(30)));
    }
}
