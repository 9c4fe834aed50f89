//! The `http` source: one page of a JSON API.
//!
//! The body stays text, so its numbers keep their digits and a large page is never a tree.

use async_trait::async_trait;
use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use tripline_outbound::{Client, Response};
use tripline_ports::{Ask, Contents, Failure, Listing, MAX_PAGE_BYTES, Source, permanent};
use tripline_text::UTF_8;
use url::Url;

use super::cookies::Cookies;
use super::resume::{Resume, keep_keys};
use super::{answer, caller, link, request};

const MAX_NEXT_URL: usize = 8 * 1024;

/// What the engine says of a page after the first, besides its address.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Circumstances {
    is_guess: bool,
    session: Option<Cookies>,
    secrets: Vec<String>,
}

/// Reads the same request as [`super::HttpAction`] sends, by GET unless it has a method.
pub struct HttpSource(pub Client);

#[async_trait]
impl Source for HttpSource {
    fn kind(&self) -> &'static str {
        "http"
    }

    async fn read(&self, ask: &Ask) -> Result<Listing, Failure> {
        let told = ask.resume.as_ref().and_then(|resume| Circumstances::deserialize(resume).ok());
        let Circumstances { is_guess, session, secrets } = told.unwrap_or_default();
        let mut request = request::for_page(ask, "application/json, */*;q=0.1")?;
        let (first, mut cookies) = (request::for_first_page(ask)?.url, session.unwrap_or_default());
        keep_keys(&mut request.url, &first, &secrets);
        cookies.add_to(&mut request)?;
        let mut response =
            caller::send(&self.0, &mut request, ask.connection.as_ref(), ask.now).await?;
        if is_guess && is_past_the_end(&response) {
            response.status = StatusCode::NO_CONTENT;
        }
        answer::check(&response, MAX_PAGE_BYTES, ask.now)?;
        cookies.take_from(&response);
        let refuse = |fault| permanent(format!("{} answered with {fault}", response.host));
        let headers = Value::from(answer::headers(&response.headers));
        let next = next_page(&response, &headers, &first).map_err(refuse)?;
        let contents = Contents::Response {
            status: response.status.as_u16(),
            headers,
            body: json_text(&response).map_err(refuse)?,
            address: json!(Resume::of(&response.url, &first)),
            session: json!(cookies),
        };
        Ok(Listing { contents, next, memo: None })
    }
}

/// How APIs answer for a page number after their last: WordPress with 400, Django with 404.
fn is_past_the_end(response: &Response) -> bool {
    matches!(response.status.as_u16(), 400 | 404 | 416)
        || (response.status.is_success() && response.body.trim_ascii().is_empty())
}

fn next_page(response: &Response, headers: &Value, first: &Url) -> Result<Option<Value>, String> {
    let Some(target) = headers["link"].as_str().and_then(link::next) else { return Ok(None) };
    let url = response.url.join(target).ok().filter(|url| url.as_str().len() <= MAX_NEXT_URL);
    let url = url.ok_or("a link to the next page that is not a URL of at most 8 KB")?;
    Ok(Some(json!(Resume::of(&url, first))))
}

fn json_text(response: &Response) -> Result<String, String> {
    if response.status == StatusCode::NO_CONTENT {
        return Ok("[]".into());
    }
    // A broken character in one item must not hold up the others.
    let text = answer::decode(response, Some(UTF_8)).text;
    let text = text.trim_ascii();
    if text.is_empty() {
        return Err("an empty body, not JSON".into());
    }
    if text.starts_with('<') {
        let excerpt = answer::excerpt(response);
        return Err(format!("HTML or XML, not JSON; check the URL and the sign-in: {excerpt}"));
    }
    if text.len() > MAX_PAGE_BYTES {
        return Err(format!("a body over the limit of {} MB as UTF-8", MAX_PAGE_BYTES >> 20));
    }
    tripline_text::json::salvage(text)
        .map_err(|error| format!("text that is not JSON ({error}): {}", answer::excerpt(response)))
}
