//! The `save_attachments` step, where it saves to S3. Another attempt writes the same keys again.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_s3::Client;
use aws_sdk_s3::operation::put_object::PutObjectError;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};
use tripline_ports::{Action, ActionCall, Failure, Progress, permanent, transient};

use super::{Reach, home, judged, sent, settings};
use tripline_aws::sdk::{ProvideErrorMetadata, SdkError, SdkFault, describe};

const MAX_CONTENT_TYPE_BYTES: usize = 255;

/// How S3 says that a bucket is in another region.
const ELSEWHERE: [&str; 4] = [
    "PermanentRedirect",
    "TemporaryRedirect",
    "AuthorizationHeaderMalformed",
    "IllegalLocationConstraintException",
];

#[derive(Deserialize)]
struct Settings {
    to: String,
    files: Vec<File>,
}

#[derive(Deserialize)]
struct File {
    name: String,
    content_type: Option<String>,
    base64: String,
}

struct Object {
    name: String,
    key: String,
    content_type: String,
    content: Bytes,
}

pub(super) struct SaveToS3(pub Arc<Reach>);

#[async_trait]
impl Action for SaveToS3 {
    fn kind(&self) -> &'static str {
        "save_attachments"
    }

    /// `target` is as much of `to` as is known at publish. Each key is checked again at the call.
    fn check_target(&self, target: Option<&str>) -> Result<(), String> {
        let (bucket, prefix) = place(target.unwrap_or_default())?;
        self.permit(bucket, &prefix, "*")
    }

    async fn call(&self, call: ActionCall) -> Result<Progress, Failure> {
        let Settings { to, files } = settings(&call.input)?;
        let (bucket, prefix) = place(&to).map_err(permanent)?;
        let mut objects = Vec::new();
        for File { name, content_type: sent, base64 } in files {
            self.permit(bucket, &prefix, &name).map_err(permanent)?;
            let not_base64 = |_| permanent(format!("the content of {name} is not base64"));
            let content = BASE64_STANDARD.decode(base64).map_err(not_base64)?.into();
            let key = format!("{prefix}{name}");
            objects.push(Object { name, key, content_type: content_type(sent), content });
        }
        let saved = tokio::time::timeout(call.timeout, self.save(bucket, &objects, call.timeout));
        let late = |_| transient(format!("could not save to {to} within {:?}", call.timeout));
        saved.await.map_err(late)??;
        let view = |Object { name, key, content, .. }: &Object| json!({"name": name, "path": format!("s3://{bucket}/{key}"), "size": content.len()});
        Ok(Progress::Done(json!({"files": Value::from_iter(objects.iter().map(view))})))
    }
}

impl SaveToS3 {
    /// With `*` as the name, it asks for all under the prefix.
    fn permit(&self, bucket: &str, prefix: &str, name: &str) -> Result<(), String> {
        // A bucket's address does not name its partition.
        let folder = format!("arn:{}:s3:::{bucket}/{prefix}", home(self.0.home_region()).0);
        self.0.targets.check(&format!("{folder}{name}"), '/', &format!("{folder}*"))
    }

    async fn save(
        &self,
        bucket: &str,
        objects: &[Object],
        timeout: Duration,
    ) -> Result<(), Failure> {
        let client_in = |region: &str| Client::new(&self.0.config(region, timeout));
        let mut client = client_in(self.0.home_region());
        for (saved, object) in objects.iter().enumerate() {
            let mut answer = put(&client, bucket, object).await;
            if answer.as_ref().is_err_and(|error| is_elsewhere(error))
                && let Some(region) = region_of(&client, bucket).await
            {
                client = client_in(&region);
                answer = put(&client, bucket, object).await;
            }
            answer.map_err(|error| {
                let path = format!("s3://{bucket}/{}", object.key);
                let message = format!("could not save {path}: {}", describe(&error));
                let mut failure =
                    judged(Failure::new(SdkFault::of(&error).severity(), message), &error);
                failure.is_unavailable &= saved == 0;
                failure.with_request(sent("PutObject", path, &Value::Null))
            })?;
        }
        Ok(())
    }
}

type PutError = SdkError<PutObjectError>;

async fn put(client: &Client, bucket: &str, object: &Object) -> Result<(), Box<PutError>> {
    let request = client.put_object().bucket(bucket).key(&object.key);
    // The sender chose the type, so a browser must not show the file as a page of the bucket's.
    let request = request.content_type(&object.content_type).content_disposition("attachment");
    request.body(object.content.clone().into()).send().await.map(drop).map_err(Box::new)
}

/// A bucket's address names no region, and the SDK does not follow S3's redirects.
fn is_elsewhere(error: &PutError) -> bool {
    error.code().is_some_and(|code| ELSEWHERE.contains(&code))
}

/// S3 names the region even when it refuses this call.
async fn region_of(client: &Client, bucket: &str) -> Option<String> {
    match client.head_bucket().bucket(bucket).send().await {
        Ok(answer) => answer.bucket_region,
        Err(error) => error.raw_response()?.headers().get("x-amz-bucket-region").map(str::to_owned),
    }
}

/// The bucket, and a prefix that is empty or ends in a slash.
fn place(to: &str) -> Result<(&str, String), String> {
    let path = to.strip_prefix("s3://").ok_or("`to` must start with `s3://`")?;
    let (bucket, prefix) = path.split_once('/').unwrap_or((path, ""));
    let slash = if prefix.is_empty() || prefix.ends_with('/') { "" } else { "/" };
    Ok((bucket, format!("{prefix}{slash}")))
}

/// A type that no header can carry must not cost the file.
fn content_type(sent: Option<String>) -> String {
    let fits = |sent: &String| {
        (1..=MAX_CONTENT_TYPE_BYTES).contains(&sent.len())
            && sent.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic())
    };
    sent.filter(fits).unwrap_or_else(|| "application/octet-stream".into())
}
