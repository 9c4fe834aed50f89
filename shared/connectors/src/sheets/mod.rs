//! Google Sheets: reads a whole sheet in one call, so that no row can move between two calls.

mod columns;
mod rows;
mod waiting;

use async_trait::async_trait;
use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use tripline_ports::{
    Ask, Connection, Connectors, Contents, Failure, Listing, MAX_PAGE_BYTES, Subscribed,
    Subscription, permanent, transient,
};
use url::Url;

use self::rows::{Memo, Selection, Sifted, Table, is_header_loading};
use crate::common::Network;
use crate::common::app::adapter::Adapter;
use crate::common::app::api::{Api, ApiFault, Body, Dialect};
use crate::common::app::filter::{self, Filter};
use crate::common::app::google::{self, ASK_AGAIN, OAUTH, OFFLINE, complaint};
use crate::common::app::json::{list, scalar, text};
use crate::common::app::service::{Readable, Service, Sites, base_url};

describe!();

pub(crate) fn connect(network: &Network) -> Connectors {
    Adapter::<Sheets>::connect(&network.client, |ports, app| ports.sources.push(app))
}

/// Where publishing looks for the header. Blank rows may come before it.
const TOP_ROWS: &str = "1:20";

pub(crate) struct Sheets;

#[async_trait]
impl Service for Sheets {
    const DESCRIPTION: &'static crate::Described = &DESCRIPTION;
    const DIALECT: &'static Dialect = &Dialect { headers: &[], complaint };
    const CONSENT: &'static [(&'static str, &'static str)] =
        &[("scope", "https://www.googleapis.com/auth/spreadsheets.readonly"), OFFLINE, ASK_AGAIN];

    fn sites(connection: &Connection) -> Result<Sites, String> {
        Ok(google::sites(connection, "https://sheets.googleapis.com"))
    }

    /// Every call of the Sheets API needs a spreadsheet, so this asks about the token instead.
    async fn identify(api: &Api, connection: &Connection) -> Result<String, ApiFault> {
        let url = Url::parse(&format!("{}/tokeninfo", base_url(connection).unwrap_or(OAUTH)));
        let url = url.map_err(|_| permanent("the connection's address is not a URL"))?;
        let token = api.send(Method::POST, url, Body::Form(&[])).await?.json;
        let scopes = text(&token["scope"]);
        if !["/auth/spreadsheets", "/auth/drive"].iter().any(|scope| scopes.contains(scope)) {
            return Err(permanent("the token has no scope for Google Sheets").into());
        }
        Ok("Google, with a token that may read spreadsheets".into())
    }

    async fn subscribe(api: &Api, subscription: &Subscription) -> Result<Subscribed, ApiFault> {
        let wanted = Wanted::read(&subscription.filter)?;
        let mut cells = wanted.cells(api, Some(TOP_ROWS)).await?;
        // A column with no name may have its first cell further down.
        if wanted.table(&cells).is_err() && wanted.names_a_letter() {
            cells = wanted.cells(api, None).await?;
        }
        wanted.table(&cells)?;
        Ok(Subscribed::default())
    }
}

#[async_trait]
impl Readable for Sheets {
    async fn read(api: &Api, _: &str, filter: &Filter, ask: &Ask) -> Result<Listing, ApiFault> {
        let wanted = Wanted::read(filter)?;
        let cells = wanted.cells(api, None).await?;
        let table = wanted.table(&cells)?;
        // Such a row could not be noted, and would count as new once it had loaded.
        if let Some(row) = table.first_unknown().filter(|_| ask.is_baseline) {
            return Err(loading(&format!("row {row}")));
        }
        let earlier = ask.memo.as_ref().and_then(|memo| Memo::deserialize(memo).ok());
        let Sifted { ready, stuck, memo } = table.sift(earlier.as_ref(), ask.is_baseline);
        let listed = ask.resume.as_ref().and_then(Value::as_u64).unwrap_or_default() as usize;
        let (items, has_more) = table.page(ready.get(listed..).unwrap_or_default(), MAX_PAGE_BYTES);
        let next = has_more.then(|| json!(listed + items.len()));
        let contents = match stuck {
            Some(row) => {
                Contents::Partial { items, problem: format!("row {row} is still loading") }
            }
            None => Contents::Items(items),
        };
        Ok(Listing { contents, next, memo: Some(json!(memo)) })
    }
}

struct Wanted {
    spreadsheet: String,
    sheet: Option<String>,
    selection: Selection,
}

impl Wanted {
    fn read(filter: &Filter) -> Result<Self, Failure> {
        let sheet = filter::optional(filter, "sheet")?;
        let spreadsheet =
            spreadsheet_id(&filter::required(filter, "spreadsheet")?, sheet.is_some())?;
        let sheet = sheet.map(|name| format!("'{}'", name.replace('\'', "''")));
        let (key, equal) = (filter::optional(filter, "key")?, conditions(filter)?);
        Ok(Self { spreadsheet, sheet, selection: Selection { key, equal } })
    }

    fn names_a_letter(&self) -> bool {
        let Selection { key, equal } = &self.selection;
        let mut names = key.iter().chain(equal.iter().map(|(name, _)| name));
        names.any(|name| name.len() <= 3 && name.bytes().all(|byte| byte.is_ascii_uppercase()))
    }

    /// These rows, or all of them.
    async fn cells(&self, api: &Api, rows: Option<&str>) -> Result<Value, ApiFault> {
        let range = match (&self.sheet, rows) {
            (Some(sheet), Some(rows)) => format!("{sheet}!{rows}"),
            (Some(sheet), None) => sheet.clone(),
            // A range that names no sheet is of the first visible one.
            (None, rows) => rows.unwrap_or("A:ZZZ").into(),
        };
        let path = ["v4", "spreadsheets", &self.spreadsheet, "values", &range];
        let answer = api.get(&path, &[("prettyPrint", "false")]).await?;
        // An empty sheet has no `values`, and so has any other JSON.
        if answer["range"].is_string() { Ok(answer) } else { Err(api.unexpected("range")) }
    }

    fn table<'a>(&'a self, cells: &'a Value) -> Result<Table<'a>, ApiFault> {
        let rows = list(&cells["values"]);
        if is_header_loading(rows) {
            return Err(loading("the sheet's header"));
        }
        Table::new(rows, &self.selection)
            .map_err(|message| ApiFault::Refused { status: 200, message })
    }
}

fn loading(what: &str) -> ApiFault {
    transient(format!("{what} has a formula that has not loaded")).into()
}

/// Takes the id, or the address that a browser shows.
fn spreadsheet_id(given: &str, names_sheet: bool) -> Result<String, Failure> {
    let given = given.trim();
    let rest = given.split_once("/d/").map(|(_, rest)| rest);
    let id = rest.and_then(|rest| rest.split(['/', '?', '#']).next()).unwrap_or(given);
    if id.is_empty() || !id.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
        return Err(permanent(format!("{given:?} is not the id or the URL of a spreadsheet")));
    }
    if !names_sheet && given.split_once("gid=").is_some_and(|(_, gid)| !gid.starts_with('0')) {
        return Err(permanent("the spreadsheet's URL is of one sheet; give its name as `sheet`"));
    }
    Ok(id.into())
}

fn conditions(filter: &Filter) -> Result<Vec<(String, String)>, Failure> {
    let pair = |(column, value): (&String, _)| Some((column.clone(), scalar(value)?));
    let pairs = match filter.get("where") {
        None | Some(Value::Null) => Some(Vec::new()),
        Some(given) => given.as_object().and_then(|given| given.iter().map(pair).collect()),
    };
    pairs.ok_or_else(|| permanent("the filter's `where` must give a text for each column's name"))
}
