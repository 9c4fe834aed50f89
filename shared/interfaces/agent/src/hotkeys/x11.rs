//! Hotkeys on X11, spoken directly so that no display library is linked.
//!
//! `global-hotkey` is not used here: it reports success when there is no display, or no longer one.

use std::collections::BTreeMap;
use std::fmt::Display;

use x11rb::connection::Connection;
use x11rb::errors::ReplyError;
use x11rb::protocol::xproto::{ConnectionExt, GrabMode, Keycode, Mapping, ModMask, Window};
use x11rb::protocol::{ErrorKind, Event};
use x11rb::rust_connection::RustConnection;

use super::GrabError;
use super::keysyms::keysym;

const MODIFIERS: [(&str, ModMask); 4] = [
    ("Ctrl", ModMask::CONTROL),
    ("Alt", ModMask::M1),
    ("Shift", ModMask::SHIFT),
    ("Win", ModMask::M4),
];

/// Calls `work`. Wrap `main` in it: on Windows and macOS, hotkeys borrow the main thread meanwhile.
pub fn lend_main_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    work()
}

pub fn spawn(serve: impl FnOnce() + Send + 'static) -> Result<(), String> {
    let thread = std::thread::Builder::new().spawn(serve);
    thread.map(drop).map_err(|error| format!("cannot start listening: {error}"))
}

#[derive(PartialEq)]
struct Chord {
    modifiers: u16,
    keycodes: Vec<Keycode>,
}

pub struct Desktop {
    connection: RustConnection,
    root: Window,
    grabbed: BTreeMap<String, Chord>,
    last_release: Option<(Keycode, u32)>,
}

impl Desktop {
    pub fn open(display: Option<&str>) -> Result<Self, String> {
        let (connection, screen) = x11rb::connect(display).map_err(|error| error.to_string())?;
        let root = connection.setup().roots.get(screen).ok_or("the display has no screen")?.root;
        Ok(Self { connection, root, grabbed: BTreeMap::new(), last_release: None })
    }

    pub(super) fn grab(&mut self, keys: &str) -> Result<(), GrabError> {
        let chord = self.chord(keys).map_err(GrabError::Other)?;
        let grabbed = chord.variants().try_for_each(|(keycode, modifiers)| {
            let mode = GrabMode::ASYNC;
            self.connection.grab_key(false, self.root, modifiers, keycode, mode, mode)?.check()
        });
        self.grabbed.insert(keys.to_owned(), chord);
        grabbed.map_err(|error| {
            self.release(keys);
            match error {
                ReplyError::X11Error(error) if error.error_kind == ErrorKind::Access => {
                    GrabError::Held
                }
                error => GrabError::Other(error.to_string()),
            }
        })
    }

    pub fn release(&mut self, keys: &str) {
        for (keycode, modifiers) in self.grabbed.remove(keys).iter().flat_map(Chord::variants) {
            // This fails only with the connection, which `presses` then reports.
            _ = self.connection.ungrab_key(keycode, self.root, modifiers).map(|sent| sent.check());
        }
    }

    /// The combinations pressed since the last call. After an error, open the desktop again.
    pub fn presses(&mut self) -> Result<Vec<String>, String> {
        let mut presses = Vec::new();
        while let Some(event) = self.connection.poll_for_event().map_err(lost)? {
            match event {
                Event::KeyRelease(key) => self.last_release = Some((key.detail, key.time)),
                Event::KeyPress(key) if !self.is_repeat(key.detail, key.time) => {
                    let all = MODIFIERS.iter().fold(0, |all, (_, mask)| all | u16::from(*mask));
                    let down = u16::from(key.state) & all;
                    let pressed = self.grabbed.iter().find(|(_, chord)| {
                        chord.modifiers == down && chord.keycodes.contains(&key.detail)
                    });
                    presses.extend(pressed.map(|(keys, _)| keys.clone()));
                }
                Event::MappingNotify(change) if change.request == Mapping::KEYBOARD => {
                    let moved = |(keys, was): (&String, _)| self.chord(keys).as_ref() != Ok(was);
                    if self.grabbed.iter().any(moved) {
                        return Err("the keyboard's layout has just changed".to_owned());
                    }
                }
                _ => {}
            }
        }
        Ok(presses)
    }

    /// A key that is held down is released and pressed again within the same instant.
    fn is_repeat(&self, keycode: Keycode, time: u32) -> bool {
        self.last_release.is_some_and(|(key, at)| key == keycode && time.wrapping_sub(at) <= 1)
    }

    fn chord(&self, keys: &str) -> Result<Chord, String> {
        let mut names = keys.rsplit('+');
        let symbol = names.next().and_then(keysym).ok_or("this agent does not know the key")?;
        let mut modifiers = 0;
        for name in names {
            let known = MODIFIERS.iter().find(|(known, _)| *known == name);
            modifiers |= u16::from(known.ok_or("this agent does not know a modifier")?.1);
        }
        let (first, last) =
            (self.connection.setup().min_keycode, self.connection.setup().max_keycode);
        let count = last.saturating_sub(first).saturating_add(1);
        let layout = self.connection.get_keyboard_mapping(first, count).map_err(lost)?;
        let layout = layout.reply().map_err(lost)?;
        let levels = usize::from(layout.keysyms_per_keycode).max(1);
        // The keys that give the symbol most plainly: on some layouts digits need Shift.
        let at_level = |level: usize| -> Vec<Keycode> {
            let keys = (first..=last).zip(layout.keysyms.chunks_exact(levels));
            keys.filter(|(_, symbols)| symbols[level] == symbol).map(|(key, _)| key).collect()
        };
        let keycodes = (0..levels).map(at_level).find(|keycodes| !keycodes.is_empty());
        Ok(Chord { modifiers, keycodes: keycodes.ok_or("the keyboard's layout has no such key")? })
    }
}

impl Chord {
    /// X11 counts Caps Lock and Num Lock as modifiers, so each of their states needs its own grab.
    fn variants(&self) -> impl Iterator<Item = (Keycode, ModMask)> {
        let locks = [ModMask::default(), ModMask::LOCK, ModMask::M2, ModMask::LOCK | ModMask::M2];
        self.keycodes.iter().flat_map(move |key| locks.map(|lock| (*key, lock | self.modifiers)))
    }
}

fn lost(error: impl Display) -> String {
    format!("the agent has no desktop any more ({error})")
}
