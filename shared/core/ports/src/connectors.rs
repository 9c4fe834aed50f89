//! Everything through which a host reaches users' other systems.

use std::sync::Arc;

use crate::{Action, ConnectionApp, Scripts, Source, Subscriber};

/// A workflow that needs one that is not here cannot be published.
#[derive(Clone, Default)]
pub struct Connectors {
    pub actions: Vec<Arc<dyn Action>>,
    pub sources: Vec<Arc<dyn Source>>,
    pub apps: Vec<Arc<dyn ConnectionApp>>,
    pub subscribers: Vec<Arc<dyn Subscriber>>,
    pub scripts: Option<Arc<dyn Scripts>>,
}

impl Connectors {
    pub fn and(mut self, others: Self) -> Self {
        self.actions.extend(others.actions);
        self.sources.extend(others.sources);
        self.apps.extend(others.apps);
        self.subscribers.extend(others.subscribers);
        self.scripts = others.scripts.or(self.scripts);
        self
    }

    pub fn action(&self, kind: &str) -> Option<&dyn Action> {
        self.actions.iter().map(Arc::as_ref).find(|action| action.kind() == kind)
    }

    pub fn source(&self, kind: &str) -> Option<&dyn Source> {
        self.sources.iter().map(Arc::as_ref).find(|source| source.kind() == kind)
    }

    pub fn app(&self, name: &str) -> Option<&dyn ConnectionApp> {
        self.apps.iter().map(Arc::as_ref).find(|app| app.name() == name)
    }

    pub fn subscriber(&self, kind: &str) -> Option<&dyn Subscriber> {
        self.subscribers.iter().map(Arc::as_ref).find(|subscriber| subscriber.kind() == kind)
    }
}
