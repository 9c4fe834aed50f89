//! A command that sends a sample event to a webhook.
//!
//! Invariant: whatever the file holds, a shell reads the command as one call of `curl`.

use serde_json::{Value, json};
use tripline_workflow::{Provider, SourceKind, Trigger, Webhook, Workflow};

/// A line about the hook and, unless a provider must sign the request, the command.
pub fn describe(workflow: &Workflow, name: &str, url: &str, token: Option<&str>) -> String {
    let Some(trigger @ Trigger { source: SourceKind::Webhook(webhook), .. }) =
        workflow.listener(name)
    else {
        return format!("  {name} listens at {url}");
    };
    let Webhook { provider, secrets, .. } = webhook;
    let from_shell = r#" -H "X-Tripline-Token: $TOKEN""#.to_owned();
    let (advice, header) = match (provider, token, secrets.first()) {
        (Provider::Preset(provider), ..) => {
            return format!("  {name} listens at {url} for requests that {provider} signs");
        }
        (Provider::Hmac(hmac), ..) => {
            return format!("  {name} listens at {url} for requests signed in {}", hmac.header);
        }
        (Provider::None, ..) => (String::new(), String::new()),
        (Provider::Token, Some(token), _) => {
            let header = quoted(&format!("X-Tripline-Token: {token}"));
            (" (its token is shown only now)".into(), format!(" -H {header}"))
        }
        (Provider::Token, None, Some(secret)) => {
            (format!(" (set TOKEN to the value of the secret {secret})"), from_shell)
        }
        (Provider::Token, None, None) => {
            let rotate = format!("tripline trigger token {} {name}", workflow.name);
            (format!(" (set TOKEN to its token; `{rotate}` makes a new one)"), from_shell)
        }
    };
    let (url, body) = (quoted(url), quoted(&sample(workflow, trigger).to_string()));
    format!(
        "  Try {name}{advice}:\n    curl {url}{header} -H 'Content-Type: application/json' -d {body}"
    )
}

fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// A body with each field of the event that the file reads, set to 1.
fn sample(workflow: &Workflow, trigger: &Trigger) -> Value {
    let overlap = trigger.overlap.as_ref().or(workflow.overlap.as_ref());
    let keys = [overlap.map(|it| &it.key), trigger.bucket.as_ref().map(|it| &it.key)];
    let own = [&trigger.id, &trigger.modified, &trigger.when, &trigger.key];
    let expressions = own.into_iter().chain(keys.into_iter().flatten()).flatten();
    let mut item = json!({});
    for path in expressions.flat_map(|it| it.reads()).chain(&workflow.step_reads) {
        if let [variable, fields @ ..] = path.as_slice()
            && variable == "event"
        {
            add_field(&mut item, fields);
        }
    }
    let items = trigger.items.as_ref().and_then(|items| plain_names(items.source()));
    items.map_or(item.clone(), |names| {
        names.iter().rev().fold(json!([item]), |inner, name| json!({*name: inner}))
    })
}

fn add_field(value: &mut Value, path: &[String]) {
    let Some((name, rest)) = path.split_first() else { return };
    if !value.is_object() {
        *value = json!({});
    }
    if value[name].is_null() {
        value[name] = json!(1);
    }
    add_field(&mut value[name], rest);
}

/// The names in a JSONPath such as `$.data.orders[*]`.
fn plain_names(path: &str) -> Option<Vec<&str>> {
    let path = path.strip_suffix("[*]").unwrap_or(path);
    let names: Vec<_> = path.strip_prefix('$')?.split('.').collect();
    let is_name =
        |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    let (first, names) = names.split_first()?;
    (first.is_empty() && names.iter().all(is_name)).then(|| names.to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(trigger: &str, token: Option<&str>, want: &str) {
        let file = format!(
            "name: w\ntriggers:\n  t: {trigger}\nsteps: [{{name: s, log: '{{{{ event.who }}}}'}}]"
        );
        let text = describe(
            &Workflow::parse(&file, &tripline_connectors::catalogue()).unwrap(),
            "t",
            "http://h/t",
            token,
        );
        assert!(text.contains(want), "{text}");
    }

    #[test]
    fn says_how_to_authenticate() {
        check("{webhook: {}}", Some("abc"), "curl 'http://h/t' -H 'X-Tripline-Token: abc' -H");
        check("{webhook: {}}", None, "`tripline trigger token w t`");
        check("{webhook: {secret: HOOK}}", None, "the secret HOOK");
        check("{webhook: {provider: none}}", None, "curl 'http://h/t' -H 'Content-Type");
        check("{webhook: {provider: github, secret: HOOK}}", None, "requests that github signs");
    }

    #[test]
    fn the_sample_has_the_fields_that_are_read() {
        check("{webhook: {}, id: event.order.no}", None, r#"-d '{"order":{"no":1},"who":1}'"#);
        check("{webhook: {}, items: '$.a.b[*]'}", None, r#"-d '{"a":{"b":[{"who":1}]}}'"#);
        check(r#"{webhook: {}, id: "event[\"it's\"]"}"#, None, r#"-d '{"it'\''s":1,"who":1}'"#);
    }
}
