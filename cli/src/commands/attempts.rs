//! Prints a run's failed attempts.

use std::collections::BTreeMap;

use anyhow::Result;
use tripline_engine::wire::{FailedAttempt, Page};

use crate::client::Client;
use crate::output::{Format, count, one_line, time};

pub async fn show(run: &str, format: Format) -> Result<()> {
    // A run keeps fewer than a page holds.
    let page: Page<FailedAttempt> = Client::connect()?.get(&["runs", run, "attempts"]).await?;
    format.show(&page, |page| describe_all(&page.items))
}

fn describe_all(attempts: &[FailedAttempt]) -> String {
    if attempts.is_empty() {
        return "No failed attempts.".into();
    }
    let (mut parts, mut next) = (Vec::new(), 1);
    for attempt in attempts {
        if attempt.number > next {
            parts.push(format!("({} not kept)", count(attempt.number - next, "attempt")));
        }
        parts.push(describe(attempt));
        next = attempt.number + 1;
    }
    parts.join("\n\n")
}

fn describe(attempt: &FailedAttempt) -> String {
    let FailedAttempt { number, step, item, at, duration_ms, request, response, error } = attempt;
    let item = item.map(|item| format!(", item {item}")).unwrap_or_default();
    let mut lines =
        vec![format!("#{number}  {step}{item}  {}  {duration_ms} ms", time(*at)), one_line(error)];
    if let Some(it) = request {
        lines.extend(quoted('>', format!("{} {}", it.method, it.url), &it.headers, &it.body));
    }
    if let Some(it) = response {
        lines.extend(quoted('<', it.status.to_string(), &it.headers, &it.body));
    }
    lines.join("\n")
}

/// Each line has the mark, so that a body cannot pass itself off as another attempt.
fn quoted(
    mark: char,
    first: String,
    headers: &BTreeMap<String, String>,
    body: &str,
) -> Vec<String> {
    let head = headers.iter().map(|(name, value)| format!("{name}: {value}"));
    let mut lines = Vec::from_iter([first].into_iter().chain(head).map(|line| one_line(&line)));
    if !body.is_empty() {
        lines.extend([""].into_iter().chain(body.lines()).map(str::to_owned));
    }
    lines.iter().map(|line| format!("{mark} {line}").trim_end().to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_attempt_is_printed_as_it_went_over_the_wire() {
        let attempt = json!({
            "number": 3, "step": "send", "item": 0, "at": "2027-01-01T00:00:00Z", "duration_ms": 12,
            "request": {"method": "GET", "url": "http://a/", "headers": {"b": "c"}, "body": ""},
            "response": {"status": 500, "headers": {}, "body": "no\n#4"}, "error": "it failed",
        });
        let attempt: FailedAttempt = serde_json::from_value(attempt).unwrap();
        let head =
            format!("(2 attempts not kept)\n\n#3  send, item 0  {}  12 ms", time(attempt.at));
        let rest = "it failed\n> GET http://a/\n> b: c\n< 500\n<\n< no\n< #4";
        assert_eq!(describe_all(&[attempt]), format!("{head}\n{rest}"));
    }
}
