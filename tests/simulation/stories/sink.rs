//! The stories' receivers: one that answers, one that hangs, and one that is down for a time.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tripline_ports::{Action, ActionCall, Failure, Progress, transient, unavailable};

use crate::world::World;

pub const HEALTHY: &str = "http://127.0.0.1:1/";
pub const HANGING: &str = "http://127.0.0.1:2/";
pub const MENDED: &str = "http://127.0.0.1:3/";
pub const LONGEST_ANSWER: Duration = Duration::from_millis(40);

pub struct Sink {
    world: Arc<World>,
    pub mended_at: Mutex<Timestamp>,
    pub calls: Mutex<Vec<Call>>,
}

pub struct Call {
    pub receiver: &'static str,
    pub at: Timestamp,
    pub until: Timestamp,
    pub is_answered: bool,
    pub body: Body,
}

/// The fields of an event, a schedule's fire or a notification that a story reads.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Body {
    pub number: u32,
    pub key: u32,
    pub sent_at: Option<Timestamp>,
    pub scheduled_at: Option<Timestamp>,
    pub kind: String,
}

impl Sink {
    pub fn new(world: Arc<World>) -> Self {
        Self { world, mended_at: Mutex::new(Timestamp::MAX), calls: Mutex::default() }
    }

    pub fn answered(&self, receiver: &str) -> usize {
        self.calls.lock().iter().filter(|it| it.is_answered && it.receiver == receiver).count()
    }
}

#[async_trait]
impl Action for Sink {
    fn kind(&self) -> &'static str {
        "http"
    }

    async fn call(&self, call: ActionCall) -> Result<Progress, Failure> {
        let (world, at) = (&self.world, self.world.now());
        let receiver = [HEALTHY, HANGING, MENDED].into_iter().find(|url| call.input["url"] == *url);
        let (receiver, quick) = (receiver.expect("a receiver"), world.up_to(LONGEST_ANSWER));
        let (takes, result) = match receiver {
            HANGING => (call.timeout, Err(transient("it timed out"))),
            MENDED if at < *self.mended_at.lock() => (quick, Err(unavailable("it refused"))),
            _ => (quick, Ok(Progress::Done(json!({"status": 200})))),
        };
        let body = serde_json::from_str(call.input["body"].as_str().expect("a body"));
        let (until, is_answered, body) = (at + takes, result.is_ok(), body.expect("JSON"));
        self.calls.lock().push(Call { receiver, at, until, is_answered, body });
        world.executor.sleep(takes).await;
        result
    }
}
