//! A hotkey's combination.
//!
//! Invariant: all ways to write one combination give equal values.

use std::fmt;

use crate::problem::{Flaw, closest, quoted};

/// In the order in which they are shown, each with the words for it.
const MODIFIERS: [&[&str]; 4] = [
    &["Ctrl", "Control"],
    &["Alt", "Option"],
    &["Shift"],
    &["Win", "Windows", "Super", "Meta", "Cmd", "Command"],
];

/// A W3C key code, then other words for that key.
#[rustfmt::skip]
const NAMED_KEYS: &[&[&str]] = &[
    &["Pause", "Break"], &["PrintScreen", "PrtSc", "PrtScn", "Print"], &["ScrollLock"],
    &["Space"], &["Enter", "Return"], &["Tab"], &["Escape", "Esc"], &["Backspace"],
    &["Insert", "Ins"], &["Delete", "Del"], &["Home"], &["End"],
    &["PageUp", "PgUp"], &["PageDown", "PgDn"],
    &["ArrowUp", "Up"], &["ArrowDown", "Down"], &["ArrowLeft", "Left"], &["ArrowRight", "Right"],
    &["Minus", "-"], &["Equal", "="], &["Comma", ","], &["Period", "."], &["Slash", "/"],
    &["Backslash", "\\"], &["Semicolon", ";"], &["Quote", "'"], &["Backquote", "`"],
    &["BracketLeft", "["], &["BracketRight", "]"],
    &["NumpadAdd"], &["NumpadSubtract"], &["NumpadMultiply"], &["NumpadDivide"], &["NumpadDecimal"],
];

/// Shown as people write it: `Ctrl+Alt+A`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct KeyCombo {
    /// Each with a `+` after it.
    modifiers: String,
    key: String,
}

impl KeyCombo {
    /// Those of `Ctrl`, `Alt`, `Shift` and `Win` that apply, then a W3C key code: `Ctrl+Alt+KeyA`.
    pub fn code(&self) -> String {
        format!("{}{}", self.modifiers, self.key)
    }

    pub(crate) fn parse(text: &str) -> Result<Self, Flaw> {
        let example = "write modifiers and one key, like `Ctrl+Shift+F9`";
        let mut held = [false; MODIFIERS.len()];
        let mut key = None;
        for word in text.split('+').map(str::trim) {
            if let Some(index) = MODIFIERS.iter().position(|words| is_among(word, words)) {
                held[index] = true;
            } else if word.is_empty() {
                let help = format!("{example}; the plus key is `Equal` or `NumpadAdd`");
                return Err(Flaw::new("a key is missing in `keys`").help(help));
            } else if key.replace(key_code(word).ok_or_else(|| unknown(word))?).is_some() {
                return Err(Flaw::new("`keys` has two keys that are not modifiers").help(example));
            }
        }
        let key = key.ok_or_else(|| Flaw::new("`keys` has only modifiers").help(example))?;
        let modifiers = MODIFIERS.iter().zip(held).filter(|(_, is_held)| *is_held);
        let modifiers = modifiers.flat_map(|(words, _)| [words[0], "+"]).collect();
        let keys = KeyCombo { modifiers, key };
        let stands_alone = matches!(keys.key.as_str(), "Pause" | "PrintScreen")
            || keys.key.strip_prefix('F').is_some_and(|number| number.parse::<u8>().is_ok());
        if keys.modifiers.is_empty() && !stands_alone {
            let help = format!(
                "only F-keys, Pause and PrintScreen work alone; write it like `Ctrl+Alt+{keys}`"
            );
            return Err(Flaw::new(format!("`{keys}` needs Ctrl, Alt, Shift or Win")).help(help));
        }
        Ok(keys)
    }
}

impl fmt::Display for KeyCombo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let short = ["Key", "Digit", "Arrow"].iter().find_map(|kind| self.key.strip_prefix(kind));
        write!(f, "{}{}", self.modifiers, short.unwrap_or(&self.key))
    }
}

fn is_among(word: &str, words: &[&str]) -> bool {
    words.iter().any(|known| known.eq_ignore_ascii_case(word))
}

fn key_code(word: &str) -> Option<String> {
    let word = word.to_ascii_uppercase().replace(' ', "");
    match word.as_bytes() {
        [letter @ b'A'..=b'Z'] | [b'K', b'E', b'Y', letter @ b'A'..=b'Z'] => {
            Some(format!("Key{}", char::from(*letter)))
        }
        [digit @ b'0'..=b'9'] | [b'D', b'I', b'G', b'I', b'T', digit @ b'0'..=b'9'] => {
            Some(format!("Digit{}", char::from(*digit)))
        }
        _ => (1..=24)
            .map(|number| format!("F{number}"))
            .chain((0..=9).map(|digit| format!("Numpad{digit}")))
            .find(|code| code.eq_ignore_ascii_case(&word))
            .or_else(|| Some(NAMED_KEYS.iter().find(|words| is_among(&word, words))?[0].into())),
    }
}

fn unknown(word: &str) -> Flaw {
    let known = MODIFIERS.iter().chain(NAMED_KEYS).flat_map(|words| words.iter().copied());
    let meant = closest(word, known.filter(|known| known.len() > 1));
    let help = match meant.filter(|_| !word.contains(['-', ' '])) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => "join keys with `+`, and use A to Z, a digit, F1 to F24 or a name such as `Space`"
            .into(),
    };
    Flaw::new(format!("unknown key {} in `keys`", quoted(word))).help(help)
}
