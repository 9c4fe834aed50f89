//! Decides what request, if any, follows a redirect.
//!
//! Invariant: no credential passes to another origin, and nothing is posted to one address twice.

use http::header::{CONTENT_ENCODING, CONTENT_TYPE, LOCATION};
use http::{HeaderMap, HeaderName, Method, StatusCode};
use url::{Position, Url};

use crate::error::host_of;
use crate::{Error, Request};

pub(crate) const MAX_REDIRECTS: usize = 5;

/// Any other header might be a credential, whatever it is called.
const HARMLESS_HEADERS: [&str; 9] = [
    "accept",
    "accept-language",
    "content-encoding",
    "content-type",
    "idempotency-key",
    "tripline-hops",
    "tripline-run",
    "tripline-trigger",
    "user-agent",
];

/// The redirects of one request so far.
#[derive(Default)]
pub(crate) struct Redirects {
    /// The addresses that were sent something other than a GET or a HEAD.
    written_to: Vec<Url>,
    /// The status of the one that was followed with a GET in place of the request's own method.
    pub turned_to_get: Option<StatusCode>,
}

impl Redirects {
    pub fn follow_a_write(&self) -> bool {
        !self.written_to.is_empty()
    }
}

/// Points `request` at the redirect's target. `false` means that the answer is no redirect.
pub(crate) fn follow(
    request: &mut Request,
    so_far: &mut Redirects,
    status: StatusCode,
    headers: &HeaderMap,
) -> Result<bool, Error> {
    let (301..=303 | 307 | 308, Some(location)) = (status.as_u16(), headers.get(LOCATION)) else {
        return Ok(false);
    };
    let from = &request.url;
    let target = str::from_utf8(location.as_bytes())
        .ok()
        .and_then(|location| from.join(location).ok())
        .filter(|target| matches!(target.scheme(), "http" | "https"))
        .ok_or_else(|| refuse(from, "its Location is not an http or https URL"))?;
    if from.scheme() == "https" && target.scheme() == "http" {
        return Err(refuse(from, "it leads from https to http"));
    }
    let writes = !matches!(request.method, Method::GET | Method::HEAD);
    so_far.written_to.extend(writes.then(|| from.clone()));
    let becomes_get = match status {
        StatusCode::SEE_OTHER => writes,
        StatusCode::FOUND => request.method == Method::POST && !has_moved(so_far, from, &target),
        _ => false,
    };
    let same = |url: &Url| url[..Position::AfterQuery] == target[..Position::AfterQuery];
    if !becomes_get && writes && so_far.written_to.iter().any(same) {
        return Err(refuse(
            from,
            format!("it would send the {} to one address twice", request.method),
        ));
    }
    if target.origin() != from.origin() {
        let harmful = |name: &&HeaderName| !HARMLESS_HEADERS.contains(&name.as_str());
        let harmful: Vec<_> = request.headers.keys().filter(harmful).cloned().collect();
        // A secret in the address or the body does not go on with a GET. One in a header was a
        // sign-in, and the redirect may be to a sign-in page, which is no success.
        if request.confidential && !(becomes_get && harmful.is_empty()) {
            let origin = target.origin().ascii_serialization();
            let cause = format!("the request holds a secret, and {origin} is another origin");
            return Err(refuse(from, format!("{cause}; call the final address directly")));
        }
        for name in harmful {
            request.headers.remove(name);
        }
    }
    if becomes_get {
        so_far.turned_to_get = Some(status);
        request.method = Method::GET;
        request.body.clear();
        request.headers.remove(CONTENT_TYPE);
        request.headers.remove(CONTENT_ENCODING);
    }
    request.url = target;
    Ok(true)
}

/// Whether a 302 says that the same resource is elsewhere, rather than where the result of a POST is.
fn has_moved(so_far: &Redirects, from: &Url, target: &Url) -> bool {
    let is_target = |url: &Url| url.origin() == target.origin() && url.path() == target.path();
    from.path().trim_end_matches('/') == target.path().trim_end_matches('/')
        && !so_far.written_to.iter().any(is_target)
}

pub(crate) fn refuse(from: &Url, cause: impl Into<String>) -> Error {
    Error::Redirect { host: host_of(from).into(), cause: cause.into() }
}
