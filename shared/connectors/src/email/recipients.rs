//! Checks and renders `to` and `cc`.
//!
//! Invariant: the file and its vars decide how many recipients there are. Any other value fills one
//! name or one address.

use lettre::Address;
use lettre::message::{Mailbox, Mailboxes};
use serde_json::{Value, json};
use tripline_workflow::EvalError;
use tripline_workflow::syntax::{
    Binding, Checker, Context, Field, Flaw, Part, Renderer, Text, all, into_text,
};

enum Recipient {
    /// It may be several.
    Settled(Text),
    One(Text),
    Named {
        name: Text,
        address: Text,
    },
}

pub(super) fn check(checker: &mut Checker, field: Field, context: Context) -> Option<Binding> {
    let recipient = |element: Field| {
        let text = checker.filled_text(element, context)?;
        let literal = text.literal().map_or(Ok(Vec::new()), several);
        checker.accept(element, literal.map_err(Flaw::new))?;
        let separates = |part: &Part| matches!(part, Part::Literal(it) if it.contains(','));
        let recipient = Recipient::new(text);
        if let Recipient::One(Text(parts)) | Recipient::Named { address: Text(parts), .. } =
            &recipient
            && parts.iter().any(separates)
        {
            let flaw = Flaw::new("an entry with a value from a run holds one address");
            return checker.accept(element, Err(flaw.help("write a list, with an entry for each")));
        }
        Some(recipient)
    };
    let recipients =
        all(field.elements().unwrap_or_else(|| vec![field]).into_iter().map(recipient))?;
    let key = field.name.to_owned();
    Some(Binding::new(move |renderer| {
        let mut rendered = Vec::new();
        for recipient in &recipients {
            let found = recipient
                .render(renderer)?
                .map_err(|why| EvalError::new(format!("`{key}`: {why}")))?;
            rendered.extend(
                found
                    .into_iter()
                    .map(|it| json!({"name": it.name, "address": it.email.to_string()})),
            );
        }
        if rendered.is_empty() && key == "to" {
            return Err(EvalError::new("`to` gives no address"));
        }
        Ok(rendered.into())
    }))
}

fn not_an_address(text: &str) -> String {
    let shown: String = text.chars().take(100).collect();
    format!("{shown:?} is not one address, such as ana@example.com or Ana <ana@example.com>")
}

fn several(text: &str) -> Result<Vec<Mailbox>, String> {
    text.trim().parse::<Mailboxes>().map(Vec::from).map_err(|_| not_an_address(text))
}

impl Recipient {
    /// `NAME <ADDRESS>` is split where the file has its brackets, whatever the values hold.
    fn new(text: Text) -> Self {
        if text.is_settled() {
            return Self::Settled(text);
        }
        let opening = text.0.iter().enumerate().find_map(|(at, part)| match part {
            Part::Literal(literal) => literal.split_once('<').map(|halves| (at, halves)),
            _ => None,
        });
        let Some((at, (before, after))) = opening else { return Self::One(text) };
        let mut name = Text([&text.0[..at], &[Part::Literal(before.into())]].concat());
        // The file's own quotes around a name are no part of it.
        for part in &mut name.0 {
            if let Part::Literal(literal) = part {
                *literal = literal.replace('"', "");
            }
        }
        Self::Named {
            name,
            address: Text([&[Part::Literal(after.into())], &text.0[at + 1..]].concat()),
        }
    }

    fn render(&self, renderer: &Renderer<'_>) -> Result<Result<Vec<Mailbox>, String>, EvalError> {
        let joined = |text| {
            renderer.escaped(
                text,
                |_, value| if value.is_null() { String::new() } else { into_text(value) },
            )
        };
        Ok(match self {
            Self::Settled(text) => match renderer.typed(text)? {
                Value::Null => Ok(Vec::new()),
                Value::Array(list) => {
                    several(&Vec::from_iter(list.into_iter().map(into_text)).join(", "))
                }
                value => several(&into_text(value)),
            },
            Self::One(text) => match joined(text)?.trim() {
                "" => Ok(Vec::new()),
                text => text.parse().map(|one| vec![one]).map_err(|_| not_an_address(text)),
            },
            Self::Named { name, address } => {
                let (name, address) =
                    (joined(name)?.replace(char::is_control, " "), joined(address)?);
                let address = address.trim().strip_suffix('>').unwrap_or(&address).trim();
                let name = Some(name.trim().to_owned()).filter(|name| !name.is_empty());
                address
                    .parse::<Address>()
                    .map(|it| vec![Mailbox::new(name, it)])
                    .map_err(|_| not_an_address(address))
            }
        })
    }
}
