use serde_json::json;

use super::*;

const ODD: &str = "a b/\"c";
const LONG_NUMBER: &str = "471147114711";

fn mask(secrets: &[&str]) -> Mask {
    Mask::new(secrets.iter().map(|it| it.to_string()).collect::<Vec<_>>().iter())
}

fn signed_in(settings: Value, credentials: Value) -> Mask {
    let [settings, credentials] = [settings, credentials].map(|it| it.as_object().unwrap().clone());
    Mask::of(&Connection { settings, credentials, ..Connection::default() })
}

#[test]
fn a_secret_is_masked_however_it_comes_back() {
    let echoed = json!({
        "url": "/x?k=a%20b%2F%22c",
        "mixed": "/x?k=a%20b/%22c&again=a%2520b%252f%2522c",
        "form": "k=a+b%2F%22c",
        "raw": r#"{"k":"a b/\"c"}"#,
        "twice": r#"{"k":"a b/\\\"c"}"#,
        "coded": r#"{"k":"a b\/\u0022c"}"#,
        "a b/\"c": [471147114711_u64, 47, 4711471147119_u64],
    });
    let masked = json!({
        "url": "/x?k=[secret]",
        "mixed": "/x?k=[secret]&again=[secret]",
        "form": "k=[secret]",
        "raw": r#"{"k":"[secret]"}"#,
        "twice": r#"{"k":"[secret]"}"#,
        "coded": r#"{"k":"[secret]"}"#,
        "[secret]": ["[secret]", 47, 4711471147119_u64],
    });
    let mask = mask(&[ODD, LONG_NUMBER]);
    assert_eq!(mask.json(echoed.to_string()), masked.to_string());
    assert_eq!(mask.value(echoed), masked);
}

#[test]
fn json_without_a_secret_keeps_its_bytes() {
    let (mask, plain) = (mask(&[ODD, LONG_NUMBER]), r#"{ "a": 1.50, "b": "\u00e9" }"#);
    assert_eq!(mask.json(plain.to_owned()), plain);
    assert_eq!(mask.json(r#"["\u003471147114711"]"#.to_owned()), r#"["[secret]"]"#);
}

#[test]
fn a_word_or_number_is_left_in_data_and_nowhere_else() {
    for (secret, is_left) in [
        ("admin", true),
        ("admin\n", true),
        ("contraseña", true),
        ("abcdefghijk", true),
        ("12345678901", true),
        ("abcdefghijkl", false),
        ("123456789012", false),
        ("admin1", false),
        ("ad-min", false),
    ] {
        let (mask, text) = (mask(&[secret]), format!("is {}!", secret.trim()));
        let in_data = if is_left { &text } else { "is [secret]!" };
        assert_eq!(mask.text(text.clone()), "is [secret]!");
        assert_eq!(mask.json(json!([text]).to_string()), json!([in_data]).to_string());
        assert_eq!(
            mask.output(json!({"headers": {"x": text}, "body": text})),
            json!({"headers": {"x": "is [secret]!"}, "body": in_data})
        );
    }
}

#[test]
fn the_encoded_forms_of_a_word_are_masked_in_data() {
    let basic = signed_in(json!({"username": "ab"}), json!({"password": "admin"}));
    let echoed =
        json!({"mail": "admin@example.com", "is_admin": true, "got": "Basic YWI6YWRtaW4="});
    let masked = json!({"mail": "admin@example.com", "is_admin": true, "got": "Basic [secret]"});
    assert_eq!(basic.value(echoed), masked);
    assert_eq!(mask(&["contraseña"]).value(json!("k=contrase%C3%B1a")), "k=[secret]");
}

#[test]
fn masking_twice_changes_nothing() {
    let mask = mask(&["secret", "secret-and-more"]);
    let once = mask.text("secret-and-more, secret".into());
    assert_eq!([mask.text(once.clone()), once], ["[secret], [secret]"; 2]);
}

#[test]
fn what_is_hidden_can_be_revealed() {
    let turn = json!({"url": "/x?k=a%20b%2F%22c&n=4711"}).to_string();
    let hidden = mask(&[ODD, "4711"]).hide(turn.clone());
    assert!(!hidden.contains("4711") && !hidden.contains("%22c"), "{hidden}");
    assert_eq!(mask(&[ODD, "4711"]).reveal(&hidden), turn);
    let rotated = mask(&["n/w", "123456789"]).reveal(&hidden);
    assert_eq!(rotated, r#"{"url":"/x?k=n%2Fw&n=123456789"}"#);

    let (mask, turn) = (mask(&["hush/4711+x"]), json!({"cursor": "hush/4711%2bx"}).to_string());
    let hidden = mask.hide(turn.clone());
    assert!(!hidden.contains("hush") && !hidden.contains("4711"), "{hidden}");
    assert_eq!(mask.reveal(&hidden), turn);
}

#[test]
fn an_items_former_shape_is_given_only_where_it_differs() {
    let by_password = signed_in(json!({"username": "ann"}), json!({"password": "admin"}));
    let by_token = signed_in(json!({}), json!({"token": "hush-1"}));
    for (mask, item, former) in [
        (&by_password, r#"{"id":"admin@x"}"#, Some(r#"{"id":"[secret]@x"}"#)),
        (&by_password, r#"{"id":"ann@x"}"#, None),
        (&by_token, r#"{"url":"/a?k=hush-1"}"#, Some(r#"{"url":"/a?k=***"}"#)),
        (&mask(&["hush-1"]), r#"{"url":"/a?k=hush-1"}"#, None),
    ] {
        assert_eq!(mask.formerly(item).as_deref(), former);
    }
}

#[test]
fn an_address_is_shown_without_what_may_be_a_key() {
    for (url, shown) in [
        ("http://127.0.0.1:8080/services/oauth2/v2.0/", None),
        ("postgres://ann@db:5432/orders_2027?sslmode=require", None),
        ("https://id.example/token?key=a/b", Some("https://id.example/token?[secret]")),
        ("https://api.example/bot4711:AAbc/v1", Some("https://api.example/[secret]/v1")),
        ("https://a.example/x/AbCdEfGhIjKlMnOpQrSt", Some("https://a.example/x/[secret]")),
    ] {
        assert_eq!(url_without_keys(url), shown.unwrap_or(url));
    }
}

#[test]
fn a_likely_key_is_masked_in_messages_and_never_in_data() {
    let settings = json!({
        "base_url": "https://a.example/tenant4711/v1",
        "token_url": "https://a.example/token?key=hush%2F47&format=json",
    });
    let mask = signed_in(settings, json!({"token": "hush-1"}));
    for (message, masked) in [
        ("Cannot GET /tenant4711/v1/items", "Cannot GET /[secret]/v1/items"),
        ("/token?key=hush%2F47&format=json", "/token?key=[secret]&[secret]"),
        ("hush/47 is no key for application/json", "[secret] is no key for application/json"),
    ] {
        assert_eq!(mask.text(message.into()), masked);
    }
    let item = r#"{"id":"tenant4711"}"#;
    assert_eq!([mask.json(item.into()), mask.hide(item.into())], [item; 2]);
    assert_eq!(mask.formerly(item), None);
    let both = mask.formerly(r#"["tenant4711","hush-1"]"#);
    assert_eq!(both.as_deref(), Some(r#"["tenant4711","***"]"#));
    let output =
        |it| json!({"headers": {"location": it}, "body": "tenant4711", "redirect": {"url": it}});
    assert_eq!(mask.output(output("/tenant4711")), output("/[secret]"));
}

/// Gives the masked URL, request headers, answer headers, answer's body and message. The other side
/// says `echo` in the last two.
fn exchanged(mask: &Mask, url: &str, headers: [&[(&str, &str)]; 2], echo: &str) -> [String; 5] {
    use tripline_ports::{Answered, Content, Sent, permanent};
    let [sent, answered] = headers.map(|headers| Content {
        headers: headers
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_string()))
            .collect(),
        body: echo.into(),
    });
    let failure = permanent(echo)
        .with_request(Sent { method: "POST".into(), url: url.into(), content: sent })
        .with_response(Answered { status: 400, content: answered });
    let Failure { message, exchange, .. } = mask.failure(failure);
    let exchange = exchange.unwrap();
    let (request, response) = (exchange.request.unwrap(), exchange.response.unwrap().content);
    assert_eq!(request.content.body, response.body);
    let [sent, answered] = [request.content.headers, response.headers]
        .map(|all| Vec::from_iter(all.into_iter().map(|(_, value)| value)).join(" "));
    [request.url, sent, answered, response.body, message]
}

#[test]
fn what_is_named_like_a_credential_is_masked_wherever_it_is_repeated() {
    let sent = [
        ("authorization", "Basic YW5hOm9wZW4tc2VzYW1l"),
        ("cookie", "lang=en; id=first-cookie"),
        ("webhook-signature", "v1,c2lnbmVk/2l0"),
        ("x-shop-key", "abc"),
        ("idempotency-key", "run-1-send"),
        ("x-note", "for hush"),
    ];
    let answered = [
        ("set-cookie", "id=next-cookie; Domain=a.example"),
        ("location", "/in?sig=abc&page=2"),
        ("x-ratelimit-remaining-tokens", "0"),
    ];
    let url = "https://a.example/hush?n=1&api_key=in%2Bthe%2Bquery";
    let echo =
        r"en a.example: open-sesame first-cookie next-cookie c2lnbmVk\/2l0 in+the+query hush";
    let said = "en a.example: [secret] [secret] [secret] [secret] [secret] [secret]";
    assert_eq!(
        exchanged(&mask(&["hush"]), url, [&sent, &answered], echo),
        [
            "https://a.example/[secret]?n=1&api_key=[secret]",
            "[secret] [secret] [secret] [secret] run-1-send for [secret]",
            "[secret] /in?sig=[secret]&page=2 0",
            said,
            said
        ]
    );
}

#[test]
fn a_secret_address_is_masked_in_the_form_in_which_it_was_sent() {
    let mask = mask(&["https://Chat.example:443/in/T01/Abc", "Tenant"]);
    let [url, .., message] =
        exchanged(&mask, "https://chat.example/in/T01/Abc", [&[], &[]], "no /in/T01/Abc at tenant");
    assert_eq!([url, message], ["https://chat.example[secret]", "no [secret] at [secret]"]);
}

#[test]
fn a_secret_is_masked_in_a_web_page() {
    let page = "<p>s3&quot;c&amp;r&#039;e&#x2F;t&lt;9&#233;</p>".to_owned();
    assert_eq!(mask(&["s3\"c&r'e/t<9é"]).text(page), "<p>[secret]</p>");
}

#[test]
fn a_secret_that_is_only_an_origin_hides_its_host() {
    let secrets = ["https://k9f2.in.test/", "https://hooks.test/k9f2"].map(str::to_owned);
    let text = Mask::new(secrets.iter()).text("k9f2.in.test and hooks.test failed".into());
    assert_eq!(text, "[secret] and hooks.test failed");
}
