//! X11's numbers for the keys, from `keysymdef.h`.

/// The keysym of a W3C key code.
pub fn keysym(code: &str) -> Option<u32> {
    let numbered = |prefix: &str| code.strip_prefix(prefix)?.parse::<u32>().ok();
    if let Some(&[letter @ b'A'..=b'Z']) = code.strip_prefix("Key").map(str::as_bytes) {
        return Some(letter.to_ascii_lowercase().into());
    }
    if let Some(digit @ 0..=9) = numbered("Digit") {
        return Some(0x30 + digit);
    }
    if let Some(digit @ 0..=9) = numbered("Numpad") {
        return Some(0xffb0 + digit);
    }
    if let Some(number @ 1..=24) = numbered("F") {
        return Some(0xffbd + number);
    }
    Some(match code {
        "Space" => ' '.into(),
        "Quote" => '\''.into(),
        "Comma" => ','.into(),
        "Minus" => '-'.into(),
        "Period" => '.'.into(),
        "Slash" => '/'.into(),
        "Semicolon" => ';'.into(),
        "Equal" => '='.into(),
        "BracketLeft" => '['.into(),
        "Backslash" => '\\'.into(),
        "BracketRight" => ']'.into(),
        "Backquote" => '`'.into(),
        "Backspace" => 0xff08,
        "Tab" => 0xff09,
        "Enter" => 0xff0d,
        "Pause" => 0xff13,
        "ScrollLock" => 0xff14,
        "Escape" => 0xff1b,
        "Home" => 0xff50,
        "ArrowLeft" => 0xff51,
        "ArrowUp" => 0xff52,
        "ArrowRight" => 0xff53,
        "ArrowDown" => 0xff54,
        "PageUp" => 0xff55,
        "PageDown" => 0xff56,
        "End" => 0xff57,
        "PrintScreen" => 0xff61,
        "Insert" => 0xff63,
        "NumpadEnter" => 0xff8d,
        "NumpadMultiply" => 0xffaa,
        "NumpadAdd" => 0xffab,
        "NumpadSubtract" => 0xffad,
        "NumpadDecimal" => 0xffae,
        "NumpadDivide" => 0xffaf,
        "Delete" => 0xffff,
        _ => return None,
    })
}
