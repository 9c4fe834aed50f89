//! Hotkey triggers. One thread serves them all, and the desktop is not touched until there is one.

#[cfg(any(windows, target_os = "macos"))]
#[path = "native.rs"]
mod desktop;
#[cfg(not(any(windows, target_os = "macos")))]
#[path = "x11.rs"]
mod desktop;
#[cfg(not(any(windows, target_os = "macos")))]
mod keysyms;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use serde_json::json;
use tripline_protocol::{Subject, Watch};

use crate::context::{Context, random_id};
use crate::listeners::Listener;
use desktop::Desktop;
pub use desktop::lend_main_thread;

const RETRY_PAUSE: Duration = Duration::from_secs(1);
const POLL_PAUSE: Duration = Duration::from_millis(40);

/// Each key combination, with the listener that it is assigned to.
type Wanted = BTreeMap<String, Arc<Listener>>;

enum GrabError {
    Held,
    Other(String),
}

pub struct Hotkeys {
    context: Arc<Context>,
    thread: Option<Sender<Wanted>>,
}

impl Hotkeys {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, thread: None }
    }

    pub fn follow<'a>(&mut self, listeners: impl Iterator<Item = &'a Arc<Listener>>) {
        let wanted = assign_keys(listeners.collect());
        if self.thread.is_none() && !wanted.is_empty() {
            let (context, (sender, orders)) = (self.context.clone(), mpsc::channel());
            match desktop::spawn(move || serve(&context, &orders)) {
                Ok(()) => self.thread = Some(sender),
                Err(problem) => report_to_all(&wanted, &problem),
            }
        }
        if let Some(thread) = &self.thread {
            _ = thread.send(wanted);
        }
    }
}

/// Gives each combination to the trigger that has wanted it longest.
fn assign_keys(mut listeners: Vec<&Arc<Listener>>) -> Wanted {
    listeners.sort_by_key(|one| (one.watch.since, &one.watch.workflow, &one.watch.trigger));
    let mut wanted = Wanted::new();
    for listener in listeners {
        let Subject::Hotkey { keys } = &listener.watch.subject else { continue };
        let holder = wanted.entry(keys.clone()).or_insert_with(|| listener.clone());
        if !Arc::ptr_eq(holder, listener) {
            let Watch { workflow, trigger, .. } = &holder.watch;
            let problem = format!("{keys} is held by the trigger `{trigger}` of `{workflow}`");
            listener.set_problem(Some(problem));
        }
    }
    wanted
}

fn serve(context: &Context, orders: &Receiver<Wanted>) {
    let (mut wanted, mut grabs) = (Wanted::new(), None);
    let mut next_try = Instant::now();
    loop {
        match orders.recv_timeout(if grabs.is_some() { POLL_PAUSE } else { RETRY_PAUSE }) {
            Ok(newer) => (wanted, next_try) = (newer, Instant::now()),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        let Some(held) =
            grabs.take().filter(|_| !wanted.is_empty()).or_else(|| open(context, &wanted))
        else {
            continue;
        };
        let held = grabs.insert(held);
        if next_try <= Instant::now() {
            held.reconcile(&wanted);
            next_try = Instant::now() + RETRY_PAUSE;
        }
        match held.desktop.presses() {
            Ok(presses) => {
                for (keys, listener) in presses.iter().filter_map(|keys| wanted.get_key_value(keys))
                {
                    record(context, listener, keys);
                }
            }
            Err(problem) => {
                report_to_all(&wanted, &problem);
                grabs = None;
            }
        }
    }
}

struct Grabs {
    desktop: Desktop,
    held: BTreeSet<String>,
    /// The X11 display is Xwayland's, which is given only the keys meant for its own windows.
    is_wayland: bool,
}

fn open(context: &Context, wanted: &Wanted) -> Option<Grabs> {
    if wanted.is_empty() {
        return None;
    }
    let desktop = Desktop::open(context.settings.display.as_deref()).inspect_err(|cause| {
        report_to_all(wanted, &format!("the agent has no desktop; is anyone signed in? ({cause})"));
    });
    let is_wayland = context.settings.display.is_none()
        && std::env::var_os("WAYLAND_DISPLAY").is_some_and(|name| !name.is_empty());
    Some(Grabs { desktop: desktop.ok()?, held: BTreeSet::new(), is_wayland })
}

impl Grabs {
    fn reconcile(&mut self, wanted: &Wanted) {
        for keys in self.held.extract_if(.., |keys| !wanted.contains_key(keys)) {
            self.desktop.release(&keys);
        }
        for (keys, listener) in wanted {
            let grabbed = if self.held.contains(keys) { Ok(()) } else { self.desktop.grab(keys) };
            if grabbed.is_ok() {
                self.held.insert(keys.clone());
            }
            let refusal = grabbed.err().map(|refusal| match refusal {
                GrabError::Held => format!("{keys} is held by another program"),
                GrabError::Other(cause) => format!("cannot listen for {keys}: {cause}"),
            });
            let workflow = &listener.watch.workflow;
            listener.set_problem(refusal.or(self.is_wayland.then(|| {
                format!(
                    "Wayland hides {keys} from the agent unless an X11 window has the focus; bind \
                     `tripline run {workflow}` in the desktop's own shortcut settings"
                )
            })));
        }
    }
}

fn record(context: &Context, listener: &Listener, keys: &str) {
    let now = context.now();
    let event = listener.event(random_id(), json!({"keys": keys, "pressed_at": now}));
    match context.store.spool(&event, now) {
        Ok(()) => context.spooled.notify_one(),
        Err(error) => {
            let cause = error.about(&context.settings.state);
            listener.set_problem(Some(format!("a press was lost: {cause}")));
        }
    }
}

fn report_to_all(wanted: &Wanted, problem: &str) {
    wanted.values().for_each(|listener| listener.set_problem(Some(problem.to_owned())));
}
