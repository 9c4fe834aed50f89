//! The deployed stack, as `template.yaml` describes it to a function in environment variables.
//!
//! Each part is built only on request, so a function links only the clients that it uses.

use std::fmt;

use aws_config::SdkConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_sdk_sqs::config::SharedCredentialsProvider;
use tripline_ports::Lane;

use crate::sdk::describe;
use crate::{BusRules, DynamoStore, EventBus, RuleSettings, S3Blobs, SqsQueues, SsmSecrets};

#[derive(thiserror::Error)]
pub enum SetupError {
    #[error("the environment variable {0} is not set; deploy this function with template.yaml")]
    Unset(&'static str),
    #[error("could not read the owner key from Secrets Manager: {0}")]
    OwnerKey(String),
}

/// A `main` that returns an error prints this form, and the operator needs the sentence.
impl fmt::Debug for SetupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

pub struct Stack {
    config: SdkConfig,
}

impl Stack {
    pub async fn from_env() -> Self {
        Self { config: crate::config_loader().load().await }
    }

    pub fn name(&self) -> Result<String, SetupError> {
        variable("TRIPLINE_STACK")
    }

    /// With no final slash.
    pub fn public_url(&self) -> Result<String, SetupError> {
        Ok(variable("TRIPLINE_PUBLIC_URL")?.trim_end_matches('/').to_owned())
    }

    pub fn store(&self) -> Result<DynamoStore, SetupError> {
        Ok(DynamoStore::new(&self.config, variable("TRIPLINE_TABLE")?))
    }

    pub fn queues(&self) -> Result<SqsQueues, SetupError> {
        let work = variable("TRIPLINE_WORK_QUEUE")?;
        let queues = SqsQueues::new(&self.config, work, variable("TRIPLINE_ORDERED_QUEUE")?);
        Ok(queues
            .with(Lane::Checks, variable("TRIPLINE_CHECKS_QUEUE")?)
            .with(Lane::Time, variable("TRIPLINE_TIME_QUEUE")?)
            .with(Lane::Calls, variable("TRIPLINE_CALLS_QUEUE")?))
    }

    pub fn dead_checks(&self) -> Result<SqsQueues, SetupError> {
        Ok(SqsQueues::only(&self.config, variable("TRIPLINE_CHECKS_DEAD_LETTERS")?))
    }

    pub fn dead_letters(&self) -> Result<SqsQueues, SetupError> {
        let work = variable("TRIPLINE_WORK_DEAD_LETTERS")?;
        Ok(SqsQueues::new(&self.config, work, variable("TRIPLINE_ORDERED_DEAD_LETTERS")?))
    }

    /// Where EventBridge puts the events that it could not hand over.
    pub fn undelivered(&self) -> Result<SqsQueues, SetupError> {
        Ok(SqsQueues::only(&self.config, variable("TRIPLINE_UNDELIVERED_QUEUE")?))
    }

    pub fn blobs(&self) -> Result<S3Blobs, SetupError> {
        Ok(S3Blobs::new(&self.config, variable("TRIPLINE_BUCKET")?))
    }

    pub fn secrets(&self) -> Result<SsmSecrets, SetupError> {
        Ok(SsmSecrets::new(&self.config, variable("TRIPLINE_SECRETS_PREFIX")?))
    }

    pub fn bus(&self) -> Result<EventBus, SetupError> {
        Ok(EventBus::new(&self.config, variable("TRIPLINE_BUS")?))
    }

    pub fn rules(&self) -> Result<BusRules, SetupError> {
        let settings = RuleSettings {
            stack: self.name()?,
            buses: list(&variable("TRIPLINE_TRIGGER_BUSES").unwrap_or_default()),
            queue_arn: variable("TRIPLINE_WORK_QUEUE_ARN")?,
            undelivered_arn: variable("TRIPLINE_UNDELIVERED_ARN")?,
        };
        Ok(BusRules::new(&self.config, settings))
    }

    /// The private addresses that the operator lets outbound calls reach.
    pub fn allowed_addresses(&self) -> Vec<String> {
        list(&variable("TRIPLINE_ALLOWED_ADDRESSES").unwrap_or_default())
    }

    /// Signs in as the role of the AWS steps, at its first use.
    pub async fn step_config(&self) -> Result<SdkConfig, SetupError> {
        let role = AssumeRoleProvider::builder(variable("TRIPLINE_STEP_ROLE")?)
            .session_name("tripline-step")
            .configure(&self.config)
            .build()
            .await;
        let config =
            self.config.to_builder().credentials_provider(SharedCredentialsProvider::new(role));
        Ok(config.build())
    }

    /// The ARNs that steps may call.
    pub fn step_targets(&self) -> Vec<String> {
        list(&variable("TRIPLINE_STEP_TARGETS").unwrap_or_default())
    }

    /// The stack's own ARNs, which no step may call.
    pub fn own_resources(&self) -> Result<Vec<String>, SetupError> {
        Ok(list(&variable("TRIPLINE_OWN_RESOURCES")?))
    }

    pub async fn owner_key(&self) -> Result<String, SetupError> {
        let client = aws_sdk_secretsmanager::Client::new(&self.config);
        let request = client.get_secret_value().secret_id(variable("TRIPLINE_OWNER_KEY_SECRET")?);
        let answer =
            request.send().await.map_err(|error| SetupError::OwnerKey(describe(&error)))?;
        // A key that was stored from a file ends in a line break, which no header can carry.
        let key = answer.secret_string().map(str::trim).filter(|key| !key.is_empty());
        key.map(str::to_owned).ok_or_else(|| SetupError::OwnerKey("it holds no text".into()))
    }
}

fn variable(name: &'static str) -> Result<String, SetupError> {
    std::env::var(name).map_err(|_| SetupError::Unset(name))
}

fn list(text: &str) -> Vec<String> {
    text.split(',').map(str::trim).filter(|entry| !entry.is_empty()).map(str::to_owned).collect()
}
