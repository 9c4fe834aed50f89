//! Blobs on S3. The bucket's lifecycle rule deletes those in transit.

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_s3::Client;
use aws_sdk_s3::types::{Delete, Object, ObjectIdentifier};
use bytes::Bytes;
use tripline_ports::{Blobs, Error};

use crate::sdk::{ProvideErrorMetadata, port_error};

const READING: &str = "could not read a blob";
const DELETING: &str = "could not delete blobs";

pub struct S3Blobs {
    client: Client,
    bucket: String,
}

impl S3Blobs {
    pub fn new(config: &SdkConfig, bucket: impl Into<String>) -> Self {
        Self { client: Client::new(config), bucket: bucket.into() }
    }

    /// One page of a listing is at most 1,000 objects, as many as one call deletes.
    async fn delete_page(&self, page: Vec<Object>) -> Result<(), Error> {
        let delete = page
            .into_iter()
            .map(|object| ObjectIdentifier::builder().set_key(object.key).build())
            .collect::<Result<_, _>>()
            .and_then(|objects| Delete::builder().set_objects(Some(objects)).quiet(true).build())
            .map_err(|error| Error::unavailable(DELETING, error))?;
        let answer = self.client.delete_objects().bucket(&self.bucket).delete(delete).send().await;
        match answer.map_err(|error| port_error(DELETING, &error))?.errors().first() {
            Some(failure) => Err(Error::unavailable(DELETING, failure.code().unwrap_or("refused"))),
            None => Ok(()),
        }
    }
}

#[async_trait]
impl Blobs for S3Blobs {
    async fn put(&self, name: &str, content: Bytes) -> Result<(), Error> {
        let request = self.client.put_object().bucket(&self.bucket).key(name);
        let answer = request.body(content.into()).send().await;
        answer.map(drop).map_err(|error| port_error("could not write a blob", &error))
    }

    async fn get(&self, name: &str) -> Result<Option<Bytes>, Error> {
        let body = match self.client.get_object().bucket(&self.bucket).key(name).send().await {
            Ok(answer) => answer.body,
            Err(error) if error.code() == Some("NoSuchKey") => return Ok(None),
            Err(error) => return Err(port_error(READING, &error)),
        };
        let content = body.collect().await.map_err(|error| Error::unavailable(READING, error))?;
        Ok(Some(content.into_bytes()))
    }

    async fn delete_under(&self, prefix: &str) -> Result<(), Error> {
        let listing = self.client.list_objects_v2().bucket(&self.bucket).prefix(prefix);
        let mut pages = listing.into_paginator().send();
        while let Some(page) = pages.next().await {
            let page = page.map_err(|error| port_error(DELETING, &error))?;
            if let Some(objects) = page.contents.filter(|objects| !objects.is_empty()) {
                self.delete_page(objects).await?;
            }
        }
        Ok(())
    }
}
