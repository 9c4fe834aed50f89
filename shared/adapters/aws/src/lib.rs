//! The ports on AWS.
//!
//! [`Stack`] builds every adapter from a deployed function's environment.

mod backoff;
mod bus;
mod dynamo;
mod rules;
mod s3;
pub mod sdk;
mod sqs;
mod ssm;
mod stack;

pub use bus::{EventBus, event_id};
pub use dynamo::DynamoStore;
pub use rules::{BusRules, RuleSettings, undelivered_message};
pub use s3::S3Blobs;
pub use sdk::config_loader;
pub use sqs::{SqsMessage, SqsQueues};
pub use ssm::SsmSecrets;
pub use stack::{SetupError, Stack};
