//! Every connector that needs no AWS SDK. The local server and the Lambda functions share this list.

use std::sync::Arc;

use tripline_connectors::feed::FeedSource;
use tripline_connectors::http::{HttpAction, HttpApp, HttpSource};
use tripline_mail::{ImapApp, MailSource};
use tripline_outbound::{Client, Guard};
use tripline_ports::Connectors;
use tripline_sql::{SqlApp, SqlSource};

/// Call it once for each process: connectors keep their sockets and tokens.
pub fn connectors(guard: Guard) -> Connectors {
    let client = Client::new(guard.clone());
    let [postgres, mysql, sqlserver] = SqlApp::all(&guard).map(Arc::new);
    Connectors {
        actions: vec![Arc::new(HttpAction::new(client.clone()))],
        sources: vec![
            Arc::new(HttpSource::new(client.clone())),
            Arc::new(FeedSource::new(client.clone())),
            Arc::new(MailSource::new(guard.clone())),
            Arc::new(SqlSource::new(guard.clone())),
        ],
        apps: vec![
            Arc::new(HttpApp::new(client.clone())),
            Arc::new(ImapApp::new(guard)),
            postgres,
            mysql,
            sqlserver,
        ],
        subscribers: Vec::new(),
    }
    .and(tripline_apps::all(client))
}
