//! One workflow's receiver hangs under a large backlog, and the others must not notice.

use std::future::pending;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use axum::routing::post;
use axum::{Json, Router};
use futures::future::try_join_all;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::Setup;
use crate::report::{Report, percentile};
use crate::server::{Hook, Server};

const BACKLOG: usize = 100_000;
const ITEMS_A_DELIVERY: usize = 10_000;
const A_SECOND: u32 = 200;
/// The first covers the backlog's arrival and the calls that hang, and the second the outage.
const PHASES: [(&str, u32); 2] =
    [("as the backlog comes and its calls hang", 30), ("from then on", 40)];

/// The milliseconds from each body's `field` to its arrival.
type Delays = Arc<Mutex<Vec<f64>>>;

async fn serve(servers: &mut JoinSet<std::io::Result<()>>, routes: Router) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/", listener.local_addr()?);
    servers.spawn(axum::serve(listener, routes).into_future());
    Ok(url)
}

fn timing(field: &'static str, delays: &Delays) -> Router {
    let delays = delays.clone();
    let note = move |Json(body): Json<Value>| async move {
        let at = body[field].as_str().and_then(|at| at.parse::<Timestamp>().ok());
        let delay = at.map(|at| Timestamp::now().duration_since(at).as_secs_f64() * 1e3);
        delays.lock().push(delay.unwrap_or(f64::INFINITY));
    };
    Router::new().route("/", post(note))
}

fn relay(name: &str, trigger: Value, url: &str) -> Value {
    json!({"name": name, "triggers": {"in": trigger}, "steps": [{"name": "send", "http": url}]})
}

/// Sends at a steady pace, whether or not earlier requests have been answered.
async fn send_steadily(server: &Server, hook: &Hook, count: u32) -> Result<()> {
    let began_at = Instant::now();
    let send = async |number: u32| {
        let due = began_at + Duration::from_secs(1) * number / A_SECOND;
        tokio::time::sleep_until(due.into()).await;
        server.deliver(hook, &json!({"sent_at": Timestamp::now()})).await
    };
    try_join_all((0..count).map(send)).await.map(drop)
}

pub async fn run(setup: &Setup, report: &mut Report) -> Result<()> {
    let (server, mut sinks) = (Server::new(setup).await?, JoinSet::new());
    let (events, fires) = (Delays::default(), Delays::default());
    let webhook = || json!({"webhook": {}});
    let url = serve(&mut sinks, Router::new().route("/", post(pending::<()>))).await?;
    let hanging =
        server.publish_hook(&relay("hanging", json!({"webhook": {}, "items": "$"}), &url)).await?;
    let url = serve(&mut sinks, timing("sent_at", &events)).await?;
    let healthy = server.publish_hook(&relay("healthy", webhook(), &url)).await?;
    let url = serve(&mut sinks, timing("scheduled_at", &fires)).await?;
    server.publish(&relay("clock", json!({"schedule": {"every": "1s"}}), &url)).await?;

    let mut backlog = setup.size(BACKLOG);
    for (phase, seconds) in PHASES {
        let numbers = Vec::from_iter(0..std::mem::take(&mut backlog));
        let flood = async {
            for items in numbers.chunks(ITEMS_A_DELIVERY) {
                server.deliver(&hanging, &items.iter().map(|n| json!({"n": n})).collect()).await?;
            }
            Ok(())
        };
        let count = seconds * A_SECOND;
        tokio::try_join!(flood, send_steadily(&server, &healthy, count))?;
        tokio::time::sleep(Duration::from_secs(1)).await;

        let (events, fires) =
            (std::mem::take(&mut *events.lock()), std::mem::take(&mut *fires.lock()));
        ensure!(
            events.len() == count as usize,
            "{} of {count} events were delivered",
            events.len()
        );
        ensure!(fires.len() >= seconds as usize, "{} fires in {seconds} seconds", fires.len());
        let (p50, p99) = (percentile(events.clone(), 0.5), percentile(events, 0.99));
        let what = format!("{phase}, from send to sink");
        report.verdict(
            &what,
            format!("p50 {p50:.1} ms, p99 {p99:.1} ms"),
            "p99 under 50",
            p99 < 50.0,
        );
        let latest = percentile(fires, 1.0);
        let what = format!("{phase}, the latest fire's call");
        report.verdict(&what, format!("{latest:.0} ms"), "under 1,000", latest < 1000.0);
    }
    let waiting = &server.get("/v1/receivers").await?["items"][0]["waiting"];
    // Those whose calls timed out before all stopped may still be waiting for their own next try.
    let is_all =
        waiting.as_u64().is_some_and(|count| count as usize * 10 >= setup.size(BACKLOG) * 9);
    report.verdict(
        "runs that wait for the receiver",
        waiting,
        "nine tenths of the backlog",
        is_all,
    );
    report.figure("peak memory", format!("{:.0} MiB", server.peak_mib()?));
    Ok(())
}
