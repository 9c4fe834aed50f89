//! The attempts of one run that are under way.
//!
//! Invariant: they are polled whenever their run waits for anything. One may hold a lock or memory
//! that the run needs, and each has a time limit that goes on running.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::future::{BoxFuture, poll_fn};
use futures::stream::{FuturesUnordered, StreamExt};

use super::attempt::{Attempt, Outcome};
use crate::memory::Account;

pub(super) struct Landing<'e> {
    pub attempt: Attempt<'e>,
    pub outcome: Outcome,
    /// The room that its answer takes until that is committed.
    pub account: Arc<Account>,
}

#[derive(Default)]
pub(super) struct Flights<'e> {
    /// Most runs have one at a time, and the set would have their task polled twice for each wake.
    first: Option<BoxFuture<'e, Landing<'e>>>,
    others: FuturesUnordered<BoxFuture<'e, Landing<'e>>>,
    landed: Vec<Landing<'e>>,
}

impl<'e> Flights<'e> {
    pub fn launch(&mut self, mut attempt: Attempt<'e>) {
        let account = attempt.runner.memory.answers.account(&attempt.origin().workflow);
        let flight = Box::pin(async move {
            let outcome = account.count(attempt.make()).await;
            Landing { attempt, outcome, account }
        });
        match self.first {
            None if self.others.is_empty() => self.first = Some(flight),
            _ => self.others.push(flight),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.first.is_none() && self.others.is_empty() && self.landed.is_empty()
    }

    pub fn has_landed(&self) -> bool {
        !self.landed.is_empty()
    }

    pub fn take_landed(&mut self) -> Vec<Landing<'e>> {
        std::mem::take(&mut self.landed)
    }

    fn poll_all(&mut self, context: &mut Context<'_>) {
        if let Some(Poll::Ready(landing)) = self.first.as_mut().map(|it| it.as_mut().poll(context))
        {
            self.first = None;
            self.landed.reserve_exact(1);
            self.landed.push(landing);
        }
        while !self.others.is_empty()
            && let Poll::Ready(Some(landing)) = self.others.poll_next_unpin(context)
        {
            self.landed.push(landing);
        }
    }

    /// Waits for `work`, while the attempts go on.
    pub async fn alongside<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|context| {
            self.poll_all(context);
            work.as_mut().poll(context)
        })
        .await
    }

    /// Returns once one has landed, or none is under way.
    pub async fn landing(&mut self) {
        poll_fn(|context| {
            self.poll_all(context);
            if self.has_landed() || self.is_empty() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await
    }

    /// Lets each end, so that it gives back its pass, and forgets what came of it.
    pub async fn discard(&mut self) {
        while !self.is_empty() {
            self.landed.clear();
            self.landing().await;
        }
    }
}
