//! The arguments that `dev` and `serve` share.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use tripline_engine::wire::PublishOptions;
use tripline_outbound::Guard;
use tripline_ports::{Connectors, SystemClock};

use super::{Extras, Options, Server};

#[derive(Debug, clap::Args)]
pub struct SharedArgs {
    /// Workflow files, or folders of them, to publish
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// The port to listen on; 0 takes any free one
    #[arg(long, default_value_t = 7070)]
    pub port: u16,
    /// The folder that holds the data, the owner's key and client.json
    #[arg(long, value_name = "FOLDER", default_value = ".tripline")]
    pub data: PathBuf,
    /// The address at which senders reach this server, such as a proxy's or a tunnel's
    #[arg(long, value_name = "URL", value_parser = public_url)]
    pub public_url: Option<String>,
    /// An ARN that AWS steps may reach, with this machine's credentials; may be repeated
    #[cfg(feature = "aws")]
    #[arg(long, value_name = "ARN", value_delimiter = ',')]
    pub allow_arn: Vec<String>,
}

impl SharedArgs {
    pub async fn launch(
        &self,
        bind: SocketAddr,
        guard: Guard,
        check_host: bool,
    ) -> anyhow::Result<Server> {
        let (data, public_url) = (self.data.clone(), self.public_url.clone());
        let options = Options { data, bind, public_url, guard, clock: Arc::new(SystemClock) };
        #[cfg(feature = "aws")]
        let actions = tripline_aws_steps::local_steps(self.allow_arn.clone()).await;
        #[cfg(not(feature = "aws"))]
        let actions = Vec::new();
        let connectors = Connectors { actions, ..Connectors::default() };
        Server::launch(options, Extras { connectors, check_host, ..Extras::default() }).await
    }

    /// The files in PATH, but for the data folder's own `client.json`.
    pub fn files(&self) -> anyhow::Result<Vec<PathBuf>> {
        let mut files = crate::files::workflow_files(&self.paths)?;
        if let Ok(own) = super::credentials::client_file(&self.data).canonicalize() {
            files.retain(|file| !file.canonicalize().is_ok_and(|file| file == own));
        }
        Ok(files)
    }
}

/// Schedules that name no zone get this machine's.
pub fn publish_options() -> PublishOptions {
    let timezone = jiff::tz::TimeZone::system().iana_name().map(String::from);
    PublishOptions { timezone, dry_run: false }
}

fn public_url(text: &str) -> Result<String, &'static str> {
    let is_base = |url: &url::Url| {
        matches!(url.scheme(), "http" | "https")
            && url.query().or(url.fragment()).or(url.password()).is_none()
            && url.username().is_empty()
    };
    let url = url::Url::parse(text).ok().filter(is_base);
    url.map(String::from).ok_or("write it as https://hooks.example.com, with no query or password")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_public_url_is_a_plain_http_base() {
        for good in ["https://hooks.example.com", "http://10.0.0.1:8080/tripline/"] {
            assert!(super::public_url(good).is_ok(), "{good}");
        }
        for bad in ["example.com", "localhost:7070", "ftp://a", "https://a/?b", "https://me:pw@a"] {
            assert!(super::public_url(bad).is_err(), "{bad}");
        }
    }
}
