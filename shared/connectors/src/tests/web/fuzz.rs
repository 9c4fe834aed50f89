//! Damaged headers, dates and feeds are refused or read, and never panic.

use tripline_test_fuzz::fuzz_text;
use url::Url;

use crate::common::dates;
use crate::feed;
use crate::http::link;

#[test]
fn link_headers() {
    let samples = [
        r#"<https://example.com/?page=1>; rel="prev", </items?page=3,4>; title="a, \"b\""; rel=next"#,
        "<b> ; REL = 'last next'",
    ];
    fuzz_text("Link headers", &samples, 2000, |header| {
        link::next(header).inspect(|target| assert!(!target.contains('>'))).is_some()
    });
}

#[test]
fn dates() {
    let samples = [
        "Sun, 14 Mar 2027 02:30:00 GMT",
        "14 March 27 2:30 EST",
        "2027-03-14T02:30:00.123+05:30",
        "2027-03-14 02:30:00",
        "2027-03-14",
    ];
    fuzz_text("dates", &samples, 5000, |text| dates::parse(text).is_some());
}

#[test]
fn feeds() {
    let samples = [
        "<?xml version='1.0'?><rss version='2.0'><channel><title>T</title><item><title>A &nbsp;&amp; é\
         </title><link>/a</link><pubDate>Sun, 14 Mar 2027 02:30:00 GMT</pubDate>\
         <description><![CDATA[<p>x</p>]]></description></item></channel></rss>",
        "<feed xmlns='http://www.w3.org/2005/Atom'><!-- c --><entry><id>1</id><link href='b?x=1&amp;y'/>\
         <updated>2027-03-14T02:30:00Z</updated><content type='html'>&lt;p&gt;</content></entry></feed>",
        r#"{"version": "https://jsonfeed.org/version/1.1", "title": "T",
            "items": [{"id": 1, "content_text": "x", "date_published": "2027-03-14T02:30:00Z"}]}"#,
    ];
    let base = Url::parse("https://example.com/feed").unwrap();
    fuzz_text("feeds", &samples, 1500, |text| feed::parse(text, &base, "").is_ok());
}
