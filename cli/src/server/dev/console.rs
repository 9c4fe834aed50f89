//! What `dev` prints: its own messages, and a line for each of the engine's events, runs and errors.
//!
//! Invariant: no text from a file or an event can move the cursor or restyle the terminal.

use std::fmt::Debug;
use std::io::Write;

use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

const EVENTS: &str = "tripline::event";
const RUNS: &str = "tripline::run";
const TRIGGERS: &str = "tripline::trigger";

pub fn install(quiet: bool) -> anyhow::Result<()> {
    let mut targets = Targets::new().with_default(Level::WARN);
    if !quiet {
        targets = targets.with_targets([EVENTS, RUNS, TRIGGERS].map(|it| (it, Level::DEBUG)));
    }
    Ok(tracing_subscriber::registry().with(targets).with(Console).try_init()?)
}

pub fn say(text: &str) {
    print(std::io::stdout(), text);
}

pub fn print_error(text: &str) {
    print(std::io::stderr(), text);
}

fn print(mut output: impl Write, text: &str) {
    let text: String = text.lines().map(|line| sanitize(line) + "\n").collect();
    // The server goes on when whatever was reading its output has gone.
    let _ = output.write_all(text.as_bytes());
}

/// `text` on one line, with each control character spelt out.
fn sanitize(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || reorders_text {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

struct Console;

impl<S: Subscriber> Layer<S> for Console {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let (target, time) =
            (event.metadata().target(), jiff::Zoned::now().strftime("%T").to_string());
        match activity(target, &fields) {
            Some(line) => say(&format!("{time} {line}")),
            None => print_error(&format!("{time} {} {}", event.metadata().level(), fields.all())),
        }
    }
}

/// The line for one of the engine's own reports.
fn activity(target: &str, fields: &Fields) -> Option<String> {
    let get = |name| fields.get(name).unwrap_or_default();
    let after = |lead, name| fields.get(name).map_or(String::new(), |it| format!("{lead}{it}"));
    let (workflow, trigger) = (get("workflow"), get("trigger"));
    Some(match target {
        EVENTS => {
            let (run, reason) = (after(" ", "run"), after(": ", "reason"));
            format!("{workflow}/{trigger} {} {}{run}{reason}", get("event"), get("outcome"))
        }
        RUNS => format!("{workflow} {} {}{}", get("run"), get("status"), after(": ", "error")),
        TRIGGERS => format!("{workflow}/{trigger} {}", get("message")),
        _ => return None,
    })
}

#[derive(Default)]
struct Fields(Vec<(&'static str, String)>);

impl Fields {
    fn get(&self, name: &str) -> Option<&str> {
        let mut fields = self.0.iter().filter(|(_, value)| !value.is_empty());
        fields.find(|(field, _)| *field == name).map(|(_, value)| value.as_str())
    }

    fn all(&self) -> String {
        let rest = self.0.iter().filter(|(name, _)| *name != "message");
        let rest: String = rest.map(|(name, value)| format!("; {name}: {value}")).collect();
        format!("{}{rest}", self.get("message").unwrap_or_default())
    }
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.push((field.name(), sanitize(value)));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn control_characters_are_spelt_out() {
        let shown = super::sanitize("é\u{1b}[2J\r\n\u{9b}\u{202e}\\ok");
        assert_eq!(shown, r"é\u{1b}[2J\r\n\u{9b}\u{202e}\ok");
    }
}
