//! Keeps one listener going for each watch, and leaves alone those whose watch is unchanged.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use serde_json::Value;
use tripline_protocol::{AgentEvent, Subject, TriggerProblem, Watch};

use crate::context::Context;
use crate::files;
use crate::hotkeys::Hotkeys;

pub struct Listener {
    pub watch: Watch,
    problem: Mutex<Option<String>>,
    retired: AtomicBool,
}

impl Listener {
    pub fn set_problem(&self, problem: Option<String>) {
        let mut current = self.problem.lock();
        if *current == problem {
            return;
        }
        let Watch { workflow, trigger, .. } = &self.watch;
        match &problem {
            Some(problem) => tracing::warn!("{workflow}/{trigger}: {problem}"),
            None => tracing::info!("{workflow}/{trigger}: listening again"),
        }
        *current = problem;
    }

    pub fn is_retired(&self) -> bool {
        self.retired.load(Ordering::Relaxed)
    }

    pub fn event(&self, id: String, event: Value) -> AgentEvent {
        let Watch { workflow, trigger, since, .. } = &self.watch;
        let (workflow, trigger, since) = (workflow.clone(), trigger.clone(), *since);
        AgentEvent { id, workflow, trigger, since, event, changed_at: None, is_late: false }
    }
}

/// Retires its listener when dropped. Nothing waits for the thread, which a dead share may hold.
struct Running {
    listener: Arc<Listener>,
    thread: Option<std::thread::Thread>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.listener.retired.store(true, Ordering::Relaxed);
        if let Some(thread) = &self.thread {
            thread.unpark();
        }
    }
}

pub struct Listeners {
    context: Arc<Context>,
    running: Vec<Running>,
    hotkeys: Hotkeys,
}

impl Listeners {
    pub fn new(context: Arc<Context>) -> Self {
        Self { hotkeys: Hotkeys::new(context.clone()), context, running: Vec::new() }
    }

    pub fn follow(&mut self, watches: Vec<Watch>) {
        self.running.retain(|running| watches.contains(&running.listener.watch));
        for watch in watches {
            if !self.running.iter().any(|running| running.listener.watch == watch) {
                self.start(watch);
            }
        }
        self.hotkeys.follow(self.running.iter().map(|running| &running.listener));
    }

    fn start(&mut self, watch: Watch) {
        let listener = Arc::new(Listener { watch, problem: None.into(), retired: false.into() });
        let thread = match &listener.watch.subject {
            Subject::File { folder, pattern, recursive, settle_ms } => {
                let rules =
                    files::WatchRules::new(folder, pattern.as_deref(), *recursive, *settle_ms);
                files::spawn(self.context.clone(), listener.clone(), rules)
            }
            Subject::Hotkey { .. } => None,
        };
        self.running.push(Running { listener, thread });
    }

    pub fn problems(&self) -> Vec<TriggerProblem> {
        let reported = |Running { listener, .. }: &Running| {
            let problem = listener.problem.lock().clone()?;
            let Watch { workflow, trigger, .. } = &listener.watch;
            Some(TriggerProblem { workflow: workflow.clone(), trigger: trigger.clone(), problem })
        };
        self.running.iter().filter_map(reported).collect()
    }
}
