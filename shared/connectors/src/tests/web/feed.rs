use super::*;
use crate::feed::FeedSource;

const RSS: &str = r#"<?xml version="1.0" encoding="UTF-8"?>
<rss version="2.0" xmlns:content="http://purl.org/rss/1.0/modules/content/"><channel>
<title>News</title><item><guid isPermaLink="false">7</guid><title>Café &amp; 5 €</title>
<link>https://example.com/7</link><pubDate>Mon, 03 May 2027 06:30:00 -0400</pubDate>
<description>Short</description><content:encoded><![CDATA[<p>Long</p>]]></content:encoded>
</item></channel></rss>"#;

const ATOM: &str = r#"<feed xmlns="http://www.w3.org/2005/Atom" xml:base="https://example.com/">
<title>News</title><entry><id>7</id><title>Caf&#233; &amp; 5 &#x20AC;</title>
<link rel="edit" href="edit/7"/><link href="7"/><published>2027-05-03T12:30:00+02:00</published>
<updated>2027-05-03T10:30:00Z</updated><summary>Short</summary>
<content type="html">&lt;p&gt;Long&lt;/p&gt;</content></entry></feed>"#;

const JSON_FEED: &str = r#"{"version": "https://jsonfeed.org/version/1.1", "items": [{"id": 7,
"title": "Café & 5 €", "url": "https://example.com/7", "summary": "Short",
"date_published": "2027-05-03T10:30:00Z", "date_modified": "2027-05-03T10:30:00Z",
"content_html": "<p>Long</p>"}]}"#;

fn the_entry() -> Value {
    json!({
        "id": "7", "title": "Café & 5 €", "link": "https://example.com/7",
        "published": "2027-05-03T10:30:00Z", "updated": "2027-05-03T10:30:00Z",
        "summary": "Short", "content": "<p>Long</p>",
        "enclosure": null, "enclosures": [], "media_description": null,
    })
}

async fn served(kind: &str, bytes: impl Into<Vec<u8>>) -> Result<Vec<Value>, Failure> {
    let server = Server::always(200, &[("content-type", kind)], bytes).await;
    let listing = FeedSource(client()).read(&ask(&server.url)).await?;
    let Contents::Items(items) = listing.contents else { panic!("{listing:?}") };
    let event = |item: tripline_ports::Polled| {
        let event: Value = serde_json::from_str(&item.json).unwrap();
        assert_eq!(item.id.as_ref(), event.get("id"));
        event
    };
    Ok(items.into_iter().map(event).collect())
}

async fn rss(items: &[impl AsRef<str>]) -> Vec<Value> {
    let items: String =
        items.iter().map(|item| format!("<item>{}</item>", item.as_ref())).collect();
    let feed = format!("<rss version=\"2.0\"><channel>{items}</channel></rss>");
    served("text/xml", feed).await.unwrap()
}

async fn ids(items: &[impl AsRef<str>]) -> Vec<String> {
    rss(items).await.iter().map(|entry| entry["id"].as_str().unwrap().into()).collect()
}

#[tokio::test]
async fn every_format_gives_the_same_event() {
    for feed in [RSS, ATOM, JSON_FEED] {
        assert_eq!(served("text/html", feed).await.unwrap(), [the_entry()], "{feed}");
    }
}

#[tokio::test]
async fn rss_one_is_read() {
    let feed = r#"<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"
        xmlns="http://purl.org/rss/1.0/" xmlns:dc="http://purl.org/dc/elements/1.1/">
        <channel><title>News</title></channel><item rdf:about="https://example.com/7">
        <title>One</title><link>https://example.com/7</link><dc:date>2027-05-03</dc:date>
        </item></rdf:RDF>"#;
    let entry = &served("application/rdf+xml", feed).await.unwrap()[0];
    assert_eq!(entry["id"], "https://example.com/7");
    assert_eq!(entry["published"], "2027-05-03T00:00:00Z");
}

#[tokio::test]
async fn charsets_and_untidy_files_change_nothing() {
    let latin = |text: &str| encoding_rs::ISO_8859_15.encode(text).0.into_owned();
    let wide = format!("\u{feff}{}", RSS.replace("UTF-8", "UTF-16"));
    let mut feeds = vec![
        ("text/xml", latin(&RSS.replace("UTF-8", "ISO-8859-15"))),
        ("text/xml; charset=utf-8", latin(&RSS.replace("UTF-8", "iso-8859-15"))),
        ("text/xml; charset=ISO-8859-15", latin(RSS)),
        ("text/xml", wide.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("text/xml", wide.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        ("text/xml; charset=ISO-8859-1", RSS.into()),
        ("text/xml; charset=ISO-8859-1", ATOM.into()),
        ("text/xml; charset=ISO-8859-1", format!("\u{feff}{RSS}").into()),
    ];
    let untidy = [
        format!("\u{feff}{JSON_FEED}"),
        format!("\r\n\r\n{}\r\n<!-- cached -->", RSS.replace('\n', "\r\n")),
        format!("\u{feff}\n\u{feff}{RSS}"),
        format!("{RSS}<script>if (a < b) track()</script><br>"),
        RSS.replace("&amp;", "&"),
        RSS.replace("é", "&eacute;").replace("€", "&euro;"),
        RSS.replace("?>", "?><?xml-stylesheet href=\"a.xsl\"?><!DOCTYPE rss>"),
        RSS.replace("<item>", "<item><enclosure length=\"\" type=\"mp3\"/><author/>"),
        RSS.replace("version=\"2.0\"", "version=\"0.91\""),
        RSS.replace("version=\"2.0\"", ""),
        RSS.replace("Short", "\n\t Short \n"),
        ATOM.replace("<title>", "<title type='text/plain'>"),
        RSS.replace(
            "</item>",
            "<media:content><media:title>b</media:title></media:content></item>",
        ),
        RSS.replace("<rss ", "<rss xmlns=\"http://backend.userland.com/rss2\" "),
        RSS.replace("content:", "c:").replace(":content", ":c"),
        RSS.replace("<item>", "<description>a<br>b <p>c < d's</description><item><br>"),
        RSS.replace(
            "</item>",
            "<category>a<b's</category><source><title>b</title></source></item>",
        ),
        ATOM.replace("</entry>", "<source><id>8</id><title>Other</title></source></entry>"),
        ATOM.replace("http://www.w3.org/2005/Atom", "http://purl.org/atom/ns#")
            .replace("published>", "issued>")
            .replace("updated>", "modified>")
            .replace("<summary>Short", "<summary mode='base64'>U2hvcnQ="),
        ATOM.replace("<title>News", "<subtitle type=\"text/plain\">a</subtitle><title>News"),
    ];
    feeds.extend(untidy.map(|feed| ("text/xml", feed.into())));
    let mut misread = Vec::new();
    for (kind, feed) in feeds {
        let got = served(kind, feed.clone()).await;
        if got != Ok(vec![the_entry()]) {
            misread.push(format!("{}\n{got:?}", String::from_utf8_lossy(&feed)));
        }
    }
    assert!(misread.is_empty(), "{}", misread.join("\n\n"));
}

#[tokio::test]
async fn markup_that_was_not_escaped_stays_in_the_text() {
    let text = "a <b class=\"x\">bold</b><br/> &unheard; end";
    let entries = rss(&[format!("<description>{text}</description><guid>1</guid>")]).await;
    assert_eq!([&entries[0]["summary"], &entries[0]["id"]], [text, "1"]);

    let div = "<div xmlns=\"http://www.w3.org/1999/xhtml\"><p>Long</p></div>";
    let feed = ATOM.replace("\"html\">&lt;p&gt;Long&lt;/p&gt;", &format!("\"xhtml\">{div}"));
    let entries = served("text/xml", feed).await.unwrap();
    assert_eq!(entries[0]["content"], "<p>Long</p>");
}

#[tokio::test]
async fn one_odd_entry_stops_no_other() {
    for (odd, title) in [
        (&b"It\x92s</title>"[..], "It\u{fffd}s"),
        (b"a<br>b</title>", "a<br>b"),
        (b"x<y, isn't it</title>", "x<y, isn't it"),
        (b"&#xD83D; <b>cut</title>", "\u{fffd} <b>cut"),
        (b"never closed<link>/a</link>", "never closed"),
        (b"a<!-- b</title>", "a<!-- b"),
        (b"<![CDATA[cut short</title>", "cut short"),
        (b"&#xD83D;&#56832;</title>", "😀"),
    ] {
        let start = b"<rss><channel><item><guid>1</guid><title>";
        let end = b"</item><item><guid>2</guid><title><![CDATA[It's]]><!-- c --></title></item></channel></rss>";
        let entries = served("text/xml", [start, odd, end].concat()).await.unwrap();
        let titles: Vec<_> = entries.iter().map(|entry| &entry["title"]).collect();
        assert_eq!(titles, [title, "It's"]);
    }
    let odd = JSON_FEED.replace("[{", r#"[{"id": 6, "title": 1984, "summary": "\ud83d"}, {"#);
    let entries = served("application/json", odd).await.unwrap();
    assert_eq!([&entries[0]["title"], &entries[0]["summary"]], ["1984", "\u{fffd}"]);
    assert_eq!(entries[1], the_entry());
}

#[tokio::test]
async fn a_field_that_is_never_closed_hides_no_other() {
    let entry =
        &rss(&["<title>two<link>https://example.com/2<enclosure url=''/><guid>g2</guid>"]).await[0];
    assert_eq!(
        [&entry["title"], &entry["link"], &entry["id"]],
        ["two", "https://example.com/2", "g2"]
    );
    assert_eq!(entry["enclosure"], Value::Null);
}

#[test]
fn an_entry_that_takes_the_place_of_another_is_new() {
    let base = "https://example.com/".parse().unwrap();
    let undated = |title, text| {
        format!("<link>/</link><title>{title}</title><description>{text}</description>")
    };
    let daily = |day, text| format!("{}<pubDate>{day} May 2027</pubDate>", undated("Report", text));
    let news = |file| format!("<title>News</title><enclosure url='/{file}'/>");
    for (first, second, is_new) in [
        (undated("Outage", "Down"), undated("Resolved", "Up"), true),
        (undated("Outage", "Down"), undated("Outage", "Still down"), false),
        (daily(1, "Rain"), daily(2, "Sun"), true),
        (daily(1, "Rain"), daily(2, "Rain"), false),
        (news("a.mp3"), news("b.mp3"), true),
        (news("a.mp3?t=1"), news("a.mp3?t=2"), false),
    ] {
        let mut remembered = String::new();
        let ids = [&first, &second, &second].map(|item| {
            let feed = format!("<rss><item>{item}</item></rss>");
            let (mut items, next) = crate::feed::parse(&feed, &base, &remembered).unwrap();
            remembered = next;
            items.remove(0).id
        });
        assert_eq!((ids[0] != ids[1], &ids[1]), (is_new, &ids[2]), "{second}");
    }
}

#[tokio::test]
async fn an_rss_one_item_needs_no_link() {
    let feed = r#"<rdf:RDF xmlns="http://purl.org/rss/1.0/"><channel/>
        <item rdf:about="urn:news:7"><title>One</title></item></rdf:RDF>"#;
    let entries = served("text/xml", feed).await.unwrap();
    assert_eq!([&entries[0]["id"], &entries[0]["title"]], ["urn:news:7", "One"]);
}

#[tokio::test]
async fn an_entry_has_its_files_and_their_description() {
    let url = "https://example.com/7.mp3?a=1&b";
    let file = json!({"url": url, "content_type": "audio/mpeg", "size": 12});
    let media = "<media:group><media:description>About it</media:description></media:group>";
    let url = url.replace('&', "&amp;");
    let in_rss = format!("<enclosure url='{url}' type='audio/mpeg' length='12'/>{media}</item>");
    let in_atom = format!(
        "<link rel='enclosure' href='{url}' type='audio/mpeg' length='12'/>{media}</entry>"
    );
    for feed in [RSS.replace("</item>", &in_rss), ATOM.replace("</entry>", &in_atom)] {
        let mut want = the_entry();
        (want["enclosure"], want["enclosures"]) = (file.clone(), json!([file]));
        want["media_description"] = "About it".into();
        assert_eq!(served("text/xml", feed).await.unwrap(), [want]);
    }
    let attachments = json!([{"url": file["url"], "mime_type": "audio/mpeg", "size_in_bytes": 12}]);
    let feed = JSON_FEED.replace("[{", &format!("[{{\"attachments\": {attachments},"));
    assert_eq!(served("application/json", feed).await.unwrap()[0]["enclosure"], file);
}

#[test]
fn an_id_stays_as_entries_with_its_link_come_and_go() {
    let (base, mut remembered) = ("https://example.com/".parse().unwrap(), String::new());
    let mut ids = |entries: &[(&str, u8)]| {
        let item = |(title, day): &(&str, u8)| {
            format!(
                "<item><title>{title}</title><link>/</link><pubDate>{day} May 2027</pubDate></item>"
            )
        };
        let feed = format!("<rss>{}</rss>", entries.iter().map(item).collect::<String>());
        let (items, next) = crate::feed::parse(&feed, &base, &remembered).unwrap();
        remembered = next;
        items.into_iter().map(|item| item.id.unwrap()).collect::<Vec<_>>()
    };
    let first = ids(&[("Rain", 1)]);
    assert_eq!(ids(&[("Rain, corrected", 1)]), first);
    let both = ids(&[("Sun", 2), ("Rain, corrected", 1)]);
    assert!(both[1] == first[0] && both[0] != first[0], "{both:?}");
    assert_eq!(ids(&[("Sun", 2)]), both[..1]);
    assert!(!both.contains(&ids(&[("Snow", 3)])[0]));
}

#[tokio::test]
async fn odd_dates() {
    let same = [
        "Mon, 3 May 2027 6:30 EDT",
        "Tue, 03 May 27 10:30:00 GMT",
        "Monday, 03 May 2027 12:30:00 +02:00",
        "03 May 2027 16:00:00 GMT+0530",
        "Lun, 03 May 2027 11:30:00 GMT+1",
        "3 May 2027 11:30 +01",
        "3 May 2027 11:30 BST",
        "May 3rd, 2027 10:30 AM",
        "Mon, 03 May 2027 12:30:00 +0200 (CEST)",
        "Mon, 03-May-2027 10:30:00 UTC",
        "Mon May 03 10:30:00 +0000 2027",
        "Mon,\u{a0}03\u{a0}May 2027 10:30 GMT",
        "2027-05-03 10:30:00",
        "2027-05-03 06:30:00 -0400",
        " 2027-05-03T10:30:00.000Z ",
    ];
    let none = ["03/05/2027", "yesterday", "", "31 Feb 2027 10:30 GMT", "3 May 2027 10:30 IST"];
    let cases = same.map(|date| (date, Some("2027-05-03T10:30:00Z")));
    for (date, want) in cases.into_iter().chain(none.map(|date| (date, None))) {
        let entries = rss(&[format!("<guid>1</guid><pubDate>{date}</pubDate>")]).await;
        assert_eq!(entries[0]["published"].as_str(), want, "{date}");
    }
}

#[tokio::test]
async fn f11_ids_outlast_rewording_without_a_guid() {
    let link = |n: u8| format!("<title>{n}</title><link>https://example.com/{n}</link>");
    let one_link = |n: u8| format!("<title>{n}</title><link>https://example.com/</link>");
    let no_link = |n: u8| format!("<title>{n}</title>");
    for heading in [link, one_link, no_link] {
        let item = |n, text| format!("{}<description>{text} {n}</description>", heading(n));
        let before = ids(&[3, 2, 1].map(|n| item(n, "first"))).await;
        let after = ids(&[4, 3, 2, 1].map(|n| item(n, "reworded"))).await;
        assert_eq!(after[1..], before);
        assert_eq!(after.iter().collect::<std::collections::HashSet<_>>().len(), 4);
    }
}

#[tokio::test]
async fn an_entry_listed_twice_has_one_id() {
    let ids = ids(&["a", "b", "a"].map(|text| format!("<description>{text}</description>"))).await;
    assert!(ids[0] == ids[2] && ids[0] != ids[1] && !ids[0].is_empty(), "{ids:?}");
}

#[tokio::test]
async fn an_unchanged_feed_is_not_fetched_again() {
    const DATE: &str = "Mon, 03 May 2027 10:30:00 GMT";
    let server = Server::start(|seen| {
        match (seen.header("if-none-match"), seen.header("if-modified-since")) {
            ("W/\"v1\"", DATE) => reply(304, &[], ""),
            _ => reply(200, &[("etag", "W/\"v1\""), ("last-modified", DATE)], RSS),
        }
    })
    .await;
    let source = FeedSource(client());
    let first = ask(&format!("{}/?key=hush", server.url));
    let memo = source.read(&first).await.unwrap().memo;
    assert!(!json!(memo).to_string().contains("hush"));
    let again = Ask { memo: memo.clone(), ..first };
    assert!(matches!(source.read(&again).await.unwrap().contents, Contents::Unchanged));
    for ask in [Ask { in_full: true, ..again }, Ask { memo, ..ask(&server.url) }] {
        assert!(matches!(source.read(&ask).await.unwrap().contents, Contents::Items(_)));
    }
}

#[tokio::test]
async fn what_is_not_a_whole_feed_is_named() {
    let deep = format!("<rss>{}", "<a>".repeat(100_000));
    let many = format!("<rss>{}</rss>", "<item/>".repeat(100_001));
    for (bytes, words) in [
        (&b"<!doctype html><html><br></html>"[..], "an HTML page"),
        (b"", "other than RSS"),
        (b"Not found: <b>feed</b>", "other than RSS"),
        (b"<orders/>", "other than RSS"),
        (b"{\"items\": []}", "not a JSON Feed"),
        (RSS.trim_end_matches("</channel></rss>").as_bytes(), "ends too soon"),
        (deep.as_bytes(), "nested deeper"),
        (many.as_bytes(), "100000 entries"),
    ] {
        assert_says(&served("text/xml", bytes).await.unwrap_err(), words);
    }
}

#[tokio::test]
async fn a_number_that_is_an_id_keeps_its_spelling() {
    for id in ["1e3", "1.50", "98765432109876543210"] {
        let feed = JSON_FEED.replace(r#""id": 7"#, &format!(r#""id": {id}"#));
        assert_eq!(served("application/feed+json", feed).await.unwrap()[0]["id"], id);
    }
}
