//! Hotkeys on Windows and macOS.
//!
//! Both deliver presses through an event loop on the thread that registered them, and on macOS that
//! must be the main thread. So everything but `lend_main_thread` and `spawn` runs there.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use global_hotkey::hotkey::HotKey;
use global_hotkey::{GlobalHotKeyEvent, GlobalHotKeyManager, HotKeyState};
use parking_lot::Mutex;
use winit::application::ApplicationHandler;
use winit::event::WindowEvent;
use winit::event_loop::{ActiveEventLoop, DeviceEvents, EventLoop};
use winit::platform::pump_events::EventLoopExtPumpEvents;
use winit::window::WindowId;

use super::GrabError;

type Job = Box<dyn FnOnce() + Send>;

static MAIN_THREAD: Mutex<Option<Sender<Job>>> = Mutex::new(None);

thread_local! {
    /// A process may make only one, so it outlives each `Desktop`.
    static EVENT_LOOP: RefCell<Option<EventLoop<()>>> = const { RefCell::new(None) };
}

/// Calls `work` on another thread. Wrap `main` in it: hotkeys borrow the main thread meanwhile.
pub fn lend_main_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    struct Loan;
    impl Drop for Loan {
        fn drop(&mut self) {
            MAIN_THREAD.lock().take();
        }
    }
    let (sender, jobs) = mpsc::channel();
    *MAIN_THREAD.lock() = Some(sender);
    std::thread::scope(|scope| {
        let worker = scope.spawn(|| {
            let _loan = Loan;
            work()
        });
        jobs.into_iter().for_each(|job| job());
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

pub fn spawn(serve: impl FnOnce() + Send + 'static) -> Result<(), String> {
    let sent = MAIN_THREAD.lock().as_ref().and_then(|main| main.send(Box::new(serve)).ok());
    sent.ok_or_else(|| "this program does not lend its main thread to hotkeys".to_owned())
}

pub struct Desktop {
    manager: GlobalHotKeyManager,
    grabbed: BTreeMap<String, HotKey>,
}

impl Desktop {
    pub fn open(_display: Option<&str>) -> Result<Self, String> {
        EVENT_LOOP.with_borrow_mut(|slot| {
            if slot.is_none() {
                slot.insert(event_loop()?).listen_device_events(DeviceEvents::Never);
            }
            Ok::<_, String>(())
        })?;
        let manager = GlobalHotKeyManager::new().map_err(|error| error.to_string())?;
        Ok(Self { manager, grabbed: BTreeMap::new() })
    }

    pub(super) fn grab(&mut self, keys: &str) -> Result<(), GrabError> {
        let hotkey = keys.replace("Win+", "Super+").parse();
        let hotkey =
            hotkey.map_err(|_| GrabError::Other("this agent does not know the key".into()))?;
        self.manager.register(hotkey).map_err(|error| match error {
            global_hotkey::Error::AlreadyRegistered(_) => GrabError::Held,
            error => GrabError::Other(error.to_string()),
        })?;
        self.grabbed.insert(keys.to_owned(), hotkey);
        Ok(())
    }

    pub fn release(&mut self, keys: &str) {
        if let Some(hotkey) = self.grabbed.remove(keys) {
            _ = self.manager.unregister(hotkey);
        }
    }

    /// The combinations pressed since the last call.
    pub fn presses(&mut self) -> Result<Vec<String>, String> {
        EVENT_LOOP.with_borrow_mut(|slot| {
            slot.as_mut().map(|events| events.pump_app_events(Some(Duration::ZERO), &mut NoWindows))
        });
        let events = GlobalHotKeyEvent::receiver().try_iter();
        let presses = events.filter(|event| event.state == HotKeyState::Pressed);
        let named = |id| self.grabbed.iter().find(|(_, hotkey)| hotkey.id() == id);
        Ok(presses.filter_map(|event| Some(named(event.id)?.0.clone())).collect())
    }
}

impl Drop for Desktop {
    fn drop(&mut self) {
        self.grabbed.values().for_each(|hotkey| _ = self.manager.unregister(*hotkey));
    }
}

#[cfg(windows)]
fn event_loop() -> Result<EventLoop<()>, String> {
    EventLoop::new().map_err(|error| error.to_string())
}

#[cfg(target_os = "macos")]
fn event_loop() -> Result<EventLoop<()>, String> {
    use winit::platform::macos::{ActivationPolicy, EventLoopBuilderExtMacOS};
    // Outside a signed-in session, AppKit may end the process rather than return an error.
    let session = std::process::Command::new("/bin/launchctl").arg("managername").output();
    if session.map_err(|error| error.to_string())?.stdout.trim_ascii() != b"Aqua" {
        return Err("it was not started in a graphical session".to_owned());
    }
    EventLoop::builder()
        .with_activation_policy(ActivationPolicy::Accessory)
        .with_activate_ignoring_other_apps(false)
        .with_default_menu(false)
        .build()
        .map_err(|error| error.to_string())
}

struct NoWindows;

impl ApplicationHandler for NoWindows {
    fn resumed(&mut self, _: &ActiveEventLoop) {}

    fn window_event(&mut self, _: &ActiveEventLoop, _: WindowId, _: WindowEvent) {}
}
