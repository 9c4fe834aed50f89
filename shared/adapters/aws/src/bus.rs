//! The stack's own EventBridge bus, and the reading of what any bus answers.

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_eventbridge::Client;
use aws_sdk_eventbridge::operation::put_events::PutEventsOutput;
use aws_sdk_eventbridge::types::PutEventsRequestEntry;
use tripline_ports::{Bus, Error};

use crate::sdk::{SdkFault, describe};

const SOURCE: &str = "tripline";
const ANNOUNCING: &str = "could not put an event on the stack's bus";

pub struct EventBus {
    client: Client,
    name: String,
}

impl EventBus {
    pub fn new(config: &SdkConfig, name: impl Into<String>) -> Self {
        Self { client: Client::new(config), name: name.into() }
    }
}

#[async_trait]
impl Bus for EventBus {
    async fn announce(&self, detail_type: &str, detail: String) -> Result<(), Error> {
        let event = PutEventsRequestEntry::builder()
            .event_bus_name(&self.name)
            .source(SOURCE)
            .detail_type(detail_type)
            .detail(detail);
        let answer = self.client.put_events().entries(event.build()).send().await;
        let answer = answer.map_err(|error| (SdkFault::of(&error), describe(&error)));
        match answer.and_then(|answer| event_id(&answer)) {
            Ok(_) => Ok(()),
            Err((SdkFault::Rejected, why)) => Err(Error::Refused(format!("{ANNOUNCING}: {why}"))),
            Err((_, why)) => Err(Error::unavailable(ANNOUNCING, why)),
        }
    }
}

/// The id of the one event that was put. An entry can fail inside an answer that succeeded.
pub fn event_id(answer: &PutEventsOutput) -> Result<String, (SdkFault, String)> {
    let Some(entry) = answer.entries().first() else {
        return Err((SdkFault::Unknown, "EventBridge did not answer for the event".into()));
    };
    let Some(code) = entry.error_code() else {
        return Ok(entry.event_id().unwrap_or_default().to_owned());
    };
    Err((
        SdkFault::of_entry(code),
        format!("{code}: {}", entry.error_message().unwrap_or_default()),
    ))
}
