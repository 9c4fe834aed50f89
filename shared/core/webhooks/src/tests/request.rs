//! Tokens, and what is recorded of a request.

use http::Method;
use serde_json::{Value, json};

use super::headers;
use crate::{Delivery, describe_request, presented_tokens};

#[track_caller]
fn check_tokens(pairs: &[(&str, &str)], query: &str, want: &[&str]) {
    let delivery = Delivery { method: &Method::POST, headers: &headers(pairs), query, raw: b"" };
    assert_eq!(presented_tokens(&delivery), want);
}

#[test]
fn tokens_come_from_three_places() {
    let both = [("X-Tripline-Token", "a"), ("Authorization", "bearer  b")];
    check_tokens(&both, "x=1&token=c%2B&token=d", &["a", "b", "c+"]);
    for pair in ["dXNlcjpj", "Yzo="] {
        check_tokens(&[("Authorization", &format!("Basic {pair}"))], "", &["c"]);
    }
    check_tokens(&[], "token=c?event=paid", &["c"]);
    check_tokens(&[], "token=a+b/%20", &["a b/ ", "a+b"]);
    check_tokens(&[("Authorization", "Basic b"), ("X-Tripline-Token", "")], "token=", &[]);
    check_tokens(&[("Authorization", "Bearer")], "mytoken=a", &[]);
}

#[test]
fn f15_the_query_is_readable_and_credentials_are_not() {
    let mut pairs = vec![
        ("Accept", "a"),
        ("Accept", "b"),
        ("Idempotency-Key", "k"),
        ("X-Event-Key", "repo:push"),
        ("X-Author", "ann"),
        ("X-Original-URI", "/hooks/a/b?token=hush"),
        ("X-Forwarded-Uri", "/hooks/a/b?job=7&client%5Fsecret=hush"),
        ("X-Original-Query", "password=hush"),
        ("X-Escaped", "/login?rd=%2Fhooks%3Fa%3D1%26token%3Dhush"),
        ("X-In-Html", "/hooks?a=1&amp;secret=hush"),
        ("X-In-Json", r#"{"uri": "/hooks?a=1\u0026secret=hush"}"#),
        ("X-Original-URL", "https://any:hush@a.test/hooks/a/b"),
        ("Referer", "https://a.test/?page_token=2"),
    ];
    let credentials = "Authorization Proxy-Authorization Cookie X-Tripline-Token X-Api-Key api_key \
        X-Hub-Signature-256 X-Gitlab-Token X-Shopify-Hmac-Sha256 X-Hook-Secret X-Auth";
    pairs.extend(credentials.split(' ').map(|name| (name, "hush")));
    let query = "job=7&tag=a&tok%65n=hush&tag=b+c&api_key=hush&page_token=2&n=M%FCller&n=M%C3%BCller\
        &clientSecret=hush&access-token=hush&secret%5B%5D=hush&x-api-key=hush&a=1?secret=hush";
    let delivery = Delivery { method: &Method::POST, headers: &headers(&pairs), query, raw: b"" };
    let want = json!({
        "method": "POST",
        "headers": {
            "accept": "a, b",
            "idempotency-key": "k",
            "x-event-key": "repo:push",
            "x-author": "ann",
            "referer": "https://a.test/?page_token=2",
        },
        "query": {"job": "7", "tag": ["a", "b c"], "page_token": "2", "n": ["Müller", "Müller"]},
    });
    assert_eq!(Value::from(describe_request(&delivery, |_| false)), want);
}
