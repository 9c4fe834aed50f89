//! XML bodies.

use serde_json::json;

use super::{check, check_refused, send};

const XML: &str = "text/xml";

#[test]
fn f16_xml_is_parsed_and_its_text_kept() {
    let text = r#"<Order ref="007"><SKU>a&amp;b</SKU></Order>"#;
    for content_type in [XML, "application/xml", "application/soap+xml; charset=utf-8"] {
        check(content_type, text, json!({"Order": {"@ref": "007", "SKU": "a&b"}}));
        assert_eq!(send(content_type, text).unwrap().text.as_deref(), Some(text));
    }
}

#[test]
fn shapes() {
    check(XML, "<a><b>1</b><c/><b> 2 </b></a>", json!({"a": {"b": ["1", " 2 "], "c": ""}}));
    check(XML, "<s:a k='&lt;&#10;'>x</s:a>", json!({"s:a": {"@k": "<\n", "#text": "x"}}));
    check(XML, "<a>&#x20AC; <![CDATA[<&e;>]]><!-- no --></a>", json!({"a": "€ <&e;>"}));
    check(
        XML,
        "\u{feff}<?xml version='1.0'?>\r\n<a>\r\n <b k='1\r\n2'>1\r\n2</b>\r\n</a>\r\n",
        json!({"a": {"b": {"@k": "1 2", "#text": "1\n2"}}}),
    );
}

#[test]
fn charsets() {
    let declared = |label: &str, text: &[u8]| {
        [format!("<?xml version='1.0' encoding='{label}'?><a>").as_bytes(), text, b"</a>"].concat()
    };
    check(XML, declared("ISO-8859-15", b"\xA4"), json!({"a": "€"}));
    check(XML, declared("utf-16", "€".as_bytes()), json!({"a": "€"}));
    check("text/xml; charset=utf-8", declared("ISO-8859-15", "€".as_bytes()), json!({"a": "€"}));
    assert!(send(XML, declared("klingon", b"x")).unwrap().json.starts_with(r#"{"base64":"#));
}

#[test]
fn declared_entities_are_never_expanded() {
    let dtd = "<!DOCTYPE a [<!ENTITY e 'grown'>]>";
    check(XML, format!("{dtd}<a>plain</a>"), json!({"a": "plain"}));
    check_refused(XML, format!("{dtd}<a>&e;</a>"), "`&e;` is not a predefined entity");
    check_refused(XML, format!("{dtd}<a k='&e;'/>"), "entity");
}

#[test]
fn malformed_documents() {
    check_refused(XML, "<a><b></a>", "at byte 6");
    check_refused(XML, "<a><b>", "`<b>` is never closed");
    check_refused(XML, "<a/><a/>", "more than one root");
    check_refused(XML, "{}", "no root");
    check_refused(XML, "<a/>x", "outside the root");
    check_refused(XML, "<a k='1' k='2'/>", "twice");
    check_refused(XML, "<a><@k/></a>", "not a valid tag");
}

#[test]
fn xml_nests_64_deep() {
    let nested = |levels| "<a k=''>".repeat(levels) + &"</a>".repeat(levels);
    assert!(send(XML, nested(64)).is_ok());
    check_refused(XML, nested(65), "64 levels");
    check_refused(XML, nested(100_000), "64 levels");
    // A list at each level doubles the depth of the JSON.
    check_refused(XML, "<a><a/>".repeat(63) + &"</a>".repeat(63), "nested deeper");
}
