//! The ports that hold records, and what a process keeps of them in memory. None of that is
//! needed after a crash.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tripline_ports::{Blobs, Clock, Entropy, Queue, Secrets, Store};
use tripline_rules::{Lease, after, digest};
use tripline_workflow::Catalogue;

use crate::cache::Caches;
use crate::key_locks::KeyLocks;
use crate::watching::Watchers;

pub struct Settings {
    /// What webhook addresses start with, with no final slash.
    pub public_url: String,
    /// Needed only where the API is served.
    pub owner_key: Option<String>,
    /// No other process uses the store. Caches are then dropped instead of waited out, and an
    /// earlier process's leases are known to be dead.
    pub sole_process: bool,
    /// What workflow files may use. It is known even to a process that has no connector to call.
    pub catalogue: Arc<Catalogue>,
}

pub struct Records {
    pub store: Arc<dyn Store>,
    pub queue: Arc<dyn Queue>,
    pub blobs: Arc<dyn Blobs>,
    pub(crate) secrets: Arc<dyn Secrets>,
    pub clock: Arc<dyn Clock>,
    pub entropy: Arc<dyn Entropy>,
    pub settings: Settings,
    /// Names this process in leases.
    process: String,
    pub(crate) caches: Caches,
    pub(crate) key_locks: KeyLocks,
    pub(crate) watchers: Watchers,
}

impl Records {
    pub fn new(
        store: Arc<dyn Store>,
        queue: Arc<dyn Queue>,
        blobs: Arc<dyn Blobs>,
        secrets: Arc<dyn Secrets>,
        clock: Arc<dyn Clock>,
        entropy: Arc<dyn Entropy>,
        settings: Settings,
    ) -> Self {
        let process = random_text(entropy.as_ref())[..10].to_owned();
        let (caches, key_locks, watchers) = (Caches::default(), KeyLocks::new(), Watchers::new());
        Self {
            store,
            queue,
            blobs,
            secrets,
            clock,
            entropy,
            settings,
            process,
            caches,
            key_locks,
            watchers,
        }
    }

    pub fn public_url(&self) -> &str {
        &self.settings.public_url
    }

    pub fn catalogue(&self) -> &Catalogue {
        &self.settings.catalogue
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub fn draw(&self) -> u64 {
        self.entropy.draw()
    }

    pub fn nonce(&self) -> String {
        random_text(self.entropy.as_ref())
    }

    /// A lease of this process, from now on.
    pub fn lease(&self, length: Duration) -> Lease {
        Lease {
            until: after(self.now(), length),
            holder: self.process.clone(),
            timed_by_message: false,
        }
    }

    /// This process's name, if no other uses the store.
    pub fn sole_process(&self) -> Option<&str> {
        self.settings.sole_process.then_some(&*self.process)
    }

    pub fn is_dead(&self, lease: &Lease) -> bool {
        lease.until <= self.now() || (self.settings.sole_process && lease.holder != self.process)
    }

    pub fn hook_url(&self, workflow: &str, trigger: &str) -> String {
        format!("{}/hooks/{workflow}/{trigger}", self.settings.public_url)
    }
}

/// 160 unpredictable bits, as 32 letters and digits.
pub fn random_text(entropy: &dyn Entropy) -> String {
    digest(&[&format!("{:x}-{:x}-{:x}", entropy.draw(), entropy.draw(), entropy.draw())])
}
