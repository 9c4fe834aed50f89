//! The order in which an SQS fair queue hands out messages: quiet tenants' first, and then those of
//! the noisy tenant with the fewest in flight.
//!
//! Invariant: it throttles nobody. Whoever asks gets a message if there is one.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use jiff::Timestamp;

use crate::scenario::secs;

const NOISY_IN_FLIGHT: usize = 30;
/// AWS does not say how recent the processing time is that it counts.
const HALF_LIFE: Duration = secs(30);

pub struct FairQueue<T> {
    tenants: BTreeMap<String, Tenant<T>>,
    serial: u64,
    halved_at: Timestamp,
}

struct Tenant<T> {
    ready: VecDeque<(u64, T)>,
    in_flight: usize,
    busy: Duration,
    is_noisy: bool,
}

impl<T> Default for FairQueue<T> {
    fn default() -> Self {
        Self { tenants: BTreeMap::new(), serial: 0, halved_at: Timestamp::UNIX_EPOCH }
    }
}

impl<T> FairQueue<T> {
    pub fn is_empty(&self) -> bool {
        self.tenants.values().all(|tenant| tenant.ready.is_empty())
    }

    pub fn push(&mut self, tenant: &str, message: T) {
        let new =
            || Tenant { ready: VecDeque::new(), in_flight: 0, busy: secs(0), is_noisy: false };
        self.serial += 1;
        let tenant = self.tenants.entry(tenant.to_owned()).or_insert_with(new);
        tenant.ready.push_back((self.serial, message));
    }

    /// The message is in flight until it is [finished](Self::finish).
    pub fn pop(&mut self) -> Option<(String, T)> {
        let in_flight: usize = self.tenants.values().map(|tenant| tenant.in_flight).sum();
        let busy: Duration = self.tenants.values().map(|tenant| tenant.busy).sum();
        for tenant in self.tenants.values_mut() {
            let crowds = tenant.in_flight >= NOISY_IN_FLIGHT && tenant.in_flight * 10 > in_flight;
            tenant.is_noisy |= crowds || tenant.busy * 10 > busy;
            tenant.is_noisy &= !tenant.ready.is_empty();
        }
        let waiting = self.tenants.iter_mut().filter(|(_, tenant)| !tenant.ready.is_empty());
        let (name, tenant) =
            waiting.min_by_key(|(_, it)| (it.is_noisy.then_some(it.in_flight), it.ready[0].0))?;
        tenant.in_flight += 1;
        Some((name.clone(), tenant.ready.pop_front()?.1))
    }

    pub fn finish(&mut self, tenant: &str, received_at: Timestamp, now: Timestamp) {
        if self.halved_at + HALF_LIFE <= now {
            self.halved_at = now;
            self.tenants.values_mut().for_each(|tenant| tenant.busy /= 2);
        }
        let tenant = self.tenants.get_mut(tenant).expect("a message in flight");
        tenant.in_flight -= 1;
        tenant.busy += now.duration_since(received_at).unsigned_abs();
    }
}

#[test]
fn a_noisy_tenant_goes_last_but_still_fills_idle_consumers() {
    let mut queue = FairQueue::default();
    (0..40).for_each(|_| queue.push("noisy", ()));
    queue.push("quiet", ());
    let order: Vec<_> = std::iter::from_fn(|| queue.pop()).map(|(tenant, ())| tenant).collect();
    assert_eq!((order.iter().position(|it| it == "quiet"), order.len()), (Some(30), 41));
}
