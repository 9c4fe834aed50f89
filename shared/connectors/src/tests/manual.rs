//! Makes the manual's reference page from the descriptions.

use serde_json::json;
use tripline_workflow::catalogue::{App, Argument, ConnectionKind, Operation, Polling};
use tripline_workflow::{OnResume, Start, format_duration};

use crate::catalogue;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/connectors.md");
const REWRITE: &str = "TRIPLINE_WRITE_DOCS=1 cargo test -p tripline-connectors --lib manual";

const TYPES: &str = "\
| Type | Takes |
|---|---|
| text | text that is not empty |
| words | one text, or a list of them |
| map | names, each with a text |
| json | any value, which is sent as JSON |
| object | a map, which is sent as JSON |
| message | a string, which is sent as it is, or anything else as JSON |
| connection | the name of a [connection](connections.md) |
| section | a map of the keys below it |";

#[test]
fn the_reference_page_is_up_to_date() {
    let page = page();
    if std::env::var_os("TRIPLINE_WRITE_DOCS").is_some() {
        std::fs::write(PAGE, &page).unwrap();
    }
    let committed = std::fs::read_to_string(PAGE).unwrap_or_default();
    let difference = committed.lines().zip(page.lines()).find(|(old, new)| old != new);
    assert!(committed == page, "docs/connectors.md is stale; run `{REWRITE}`\n{difference:#?}");
}

fn page() -> String {
    let catalogue = catalogue();
    let mut blocks = vec![
        format!("<!-- Made from the connector.yaml files by: {REWRITE} -->"),
        "# Connector reference".into(),
        "The keys of each step, polled source and app event, and the fields of each kind of connection. \
         [The workflow file](workflow-file.md) says where they go.".into(),
        TYPES.into(),
        "## Steps".into(),
    ];
    blocks.extend(
        catalogue.actions().flat_map(|it| operation(it, format!("Its output is {}.", it.output))),
    );
    blocks.push("## Polled sources".into());
    blocks.extend(catalogue.sources().flat_map(|it| operation(it, defaults(&it.poll))));
    blocks.push("## App events".into());
    blocks.extend(catalogue.apps().flat_map(app));
    blocks.push("## Connections".into());
    blocks.extend(catalogue.connections().flat_map(connection));
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n") + "\n"
}

fn operation(operation: &Operation, more: String) -> [String; 3] {
    let request =
        if operation.is_request { " It takes a [request](workflow-file.md#requests)." } else { "" };
    let about = format!("{}{request} {more}", operation.description);
    [format!("### `{}`", operation.name), about, arguments("Key", &operation.arguments)]
}

fn defaults(poll: &Polling) -> String {
    let start = if poll.start == Start::All { "all" } else { "now" };
    let on_resume = if poll.on_resume == OnResume::CatchUp { "catch_up" } else { "skip" };
    let every = format_duration(poll.every());
    format!("Its defaults are `every: {every}`, `start: {start}` and `on_resume: {on_resume}`.")
}

fn arguments<'a>(heading: &str, all: impl IntoIterator<Item = &'a Argument>) -> String {
    let row = |prefix: &str, it: &Argument| {
        let kind = json!(it.kind).as_str().unwrap().to_owned();
        let kind = if it.required { kind + ", required" } else { kind };
        [format!("`{prefix}{}`", it.name), kind, it.description.clone()]
    };
    let with_inner = |outer: &'a Argument| {
        let inner = outer.arguments.iter().map(move |it| row(&format!("{}.", outer.name), it));
        std::iter::once(row("", outer)).chain(inner)
    };
    table([heading, "Type", "Meaning"], all.into_iter().flat_map(with_inner))
}

fn app(app: &App) -> [String; 5] {
    let how = app
        .poll
        .as_ref()
        .map_or("It pushes its events.".into(), |it| format!("It is polled. {}", defaults(it)));
    let events = app.events.iter().map(|event| {
        let actions = code(&event.actions);
        let actions =
            if actions.is_empty() { actions } else { format!(" Its actions: {actions}.") };
        let filters = code(event.filters.iter().map(|filter| &filter.name));
        [format!("`{}`", event.name), event.description.clone() + &actions, filters]
    });
    let mut seen = std::collections::HashSet::new();
    let filters = app.events.iter().flat_map(|it| &it.filters).filter(|it| seen.insert(&it.name));
    let (own, filters) = (arguments("Key", &app.arguments), arguments("Filter", filters));
    [
        format!("### {}", app.title),
        how,
        own,
        table(["Event", "Meaning", "Filters"], events),
        filters,
    ]
}

fn connection(kind: &ConnectionKind) -> [String; 2] {
    let fields = kind.fields.iter().map(|field| {
        let secret = if field.secret { "yes" } else { "" };
        [format!("`{}`", field.name), secret.into(), field.description.clone()]
    });
    [format!("### `--app {}`", kind.name), table(["Field", "Credential", "Meaning"], fields)]
}

fn code<'a>(words: impl IntoIterator<Item = &'a String>) -> String {
    words.into_iter().map(|word| format!("`{word}`")).collect::<Vec<_>>().join(", ")
}

/// Empty if there are no rows.
fn table(heading: [&str; 3], rows: impl Iterator<Item = [String; 3]>) -> String {
    match rows.map(|cells| format!("\n| {} |", cells.join(" | "))).collect::<String>() {
        rows if rows.is_empty() => rows,
        rows => format!("| {} |\n|---|---|---|{rows}", heading.join(" | ")),
    }
}
