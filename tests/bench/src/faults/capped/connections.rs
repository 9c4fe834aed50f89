//! Loads that would leave more connections open than the server may have files.

use anyhow::Result;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::faults::sink::Sink;
use crate::faults::trial::{Trial, workflow};

/// A burst to each of several receivers, none of which ever closes a connection.
pub async fn keep_alive(trial: &Trial<'_>) -> Result<()> {
    let (count, mut sinks) = (trial.size(600), Vec::new());
    for number in 0..8 {
        let (sink, name) = (Sink::start().await?, format!("burst{number}"));
        let hook = trial.publish(&workflow(&name, [sink.step(&name, 300)])).await?;
        trial.send_together(&hook, count).await?;
        trial.delivered(&sink, &name, count).await?;
        sinks.push(sink);
    }
    Ok(())
}

/// Clients that say nothing, or stop in their headers or their body.
pub async fn idle(trial: &Trial<'_>) -> Result<()> {
    let beginnings = [
        "",
        "POST /hooks/plain/in HTTP/1.1\r\nhost: loc",
        "POST /hooks/plain/in HTTP/1.1\r\nhost: localhost\r\ncontent-length: 100\r\n\r\n{",
    ];
    let (address, mut held) = (trial.rig.server.url().trim_start_matches("http://"), Vec::new());
    for beginning in beginnings.iter().cycle().take(trial.size(5000)) {
        let mut stream = TcpStream::connect(address).await?;
        stream.write_all(beginning.as_bytes()).await?;
        held.push(stream);
    }
    trial.probe().await
}
