//! Users' secrets as SecureString parameters, under one prefix for each stack.

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_ssm::Client;
use aws_sdk_ssm::types::{ParameterTier, ParameterType};
use base64::prelude::{BASE64_STANDARD, Engine};
use tripline_ports::{Error, MAX_SECRET_BYTES, Secrets};

use crate::sdk::{ProvideErrorMetadata, port_error};

const READING: &str = "could not read a secret";
const WRITING: &str = "could not write a secret";
const NOT_FOUND: Option<&str> = Some("ParameterNotFound");
/// Marks a value that is stored in base64, because SSM refuses any that holds `{{...}}`.
const ENCODED: &str = "tripline-base64:";

pub struct SsmSecrets {
    client: Client,
    prefix: String,
}

impl SsmSecrets {
    /// `prefix` begins and ends with a slash.
    pub fn new(config: &SdkConfig, prefix: impl Into<String>) -> Self {
        Self { client: Client::new(config), prefix: prefix.into() }
    }

    fn parameter(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }
}

#[async_trait]
impl Secrets for SsmSecrets {
    async fn get(&self, name: &str) -> Result<Option<String>, Error> {
        let request = self.client.get_parameter().name(self.parameter(name));
        match request.with_decryption(true).send().await {
            Ok(answer) => answer.parameter.and_then(|found| found.value).map(decode).transpose(),
            Err(error) if error.code() == NOT_FOUND => Ok(None),
            Err(error) => Err(port_error(READING, &error)),
        }
    }

    async fn put(&self, name: &str, value: &str) -> Result<(), Error> {
        if !(1..=MAX_SECRET_BYTES).contains(&value.len()) {
            return Err(Error::Refused(format!("a secret takes 1 to {MAX_SECRET_BYTES} bytes")));
        }
        let request = self
            .client
            .put_parameter()
            .name(self.parameter(name))
            .value(encode(value))
            .r#type(ParameterType::SecureString)
            // The free tier, unless encoding takes the value past its 4 KB.
            .tier(ParameterTier::IntelligentTiering)
            .overwrite(true);
        request.send().await.map(drop).map_err(|error| match error.code() {
            // The message of this error may quote the value.
            Some("ValidationException") => Error::Refused(format!("{WRITING}: SSM refused it")),
            _ => port_error(WRITING, &error),
        })
    }

    async fn delete(&self, name: &str) -> Result<(), Error> {
        match self.client.delete_parameter().name(self.parameter(name)).send().await {
            Err(error) if error.code() != NOT_FOUND => {
                Err(port_error("could not delete a secret", &error))
            }
            _ => Ok(()),
        }
    }
}

fn encode(value: &str) -> String {
    if value.contains("{{") || value.starts_with(ENCODED) {
        format!("{ENCODED}{}", BASE64_STANDARD.encode(value))
    } else {
        value.to_owned()
    }
}

fn decode(stored: String) -> Result<String, Error> {
    let Some(encoded) = stored.strip_prefix(ENCODED) else { return Ok(stored) };
    let value =
        BASE64_STANDARD.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    value.ok_or_else(|| Error::Refused(format!("{READING}: it is damaged; set it again")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_awkward_values_are_encoded_and_all_come_back() {
        for (value, plain) in
            [("hunter2", true), ("{a}}", true), ("a{{b}}", false), ("tripline-base64:YQ==", false)]
        {
            let stored = encode(value);
            assert_eq!(stored == value, plain, "{value}");
            assert!(!stored.contains("{{"));
            assert_eq!(decode(stored).unwrap(), value);
        }
    }
}
