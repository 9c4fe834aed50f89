//! The web console: static files, served at `/` and under `/assets`.
//!
//! Invariant: the console is a client of the public API, so nothing here sees data or a key.

use axum::Router;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

/// Each file's name, media type and text.
const ASSETS: &[(&str, &str, &str)] = include!(concat!(env!("OUT_DIR"), "/assets.rs"));
/// Part of every asset's address, so that a browser keeps them for good yet never mixes releases.
const EDITION: &str = env!("EDITION");
const PAGE: &str = include_str!("../index.html");

/// With Trusted Types required and no policy allowed, the browser refuses to parse text as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const PROTECTION: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    // Under `no-referrer` a browser may send `Origin: null`, which the API refuses for a write.
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
];

/// The console's routes, to merge with the API's.
pub fn routes() -> Router {
    Router::new().route("/", get(page)).route("/assets/{edition}/{*name}", get(asset))
}

async fn page() -> Response {
    let headers = [(CONTENT_TYPE, "text/html; charset=utf-8"), (CACHE_CONTROL, "no-cache")];
    (PROTECTION, headers, PAGE.replace("EDITION", EDITION)).into_response()
}

async fn asset(Path((edition, name)): Path<(String, String)>) -> Response {
    match ASSETS.iter().find(|(known, ..)| edition == EDITION && *known == name) {
        Some(&(_, media_type, text)) => {
            let for_good = "public, max-age=31536000, immutable";
            (PROTECTION, [(CONTENT_TYPE, media_type), (CACHE_CONTROL, for_good)], text)
                .into_response()
        }
        None => (StatusCode::NOT_FOUND, PROTECTION, "There is no such file.").into_response(),
    }
}

#[cfg(test)]
mod tests {
    use axum::body::{Body, to_bytes};
    use axum::http::Request;
    use tower::ServiceExt;

    use super::*;

    async fn fetch(path: &str) -> Response {
        let response = routes().oneshot(Request::get(path).body(Body::empty()).unwrap());
        let response = response.await.unwrap();
        assert_eq!(response.headers()["content-security-policy"], POLICY, "{path}");
        response
    }

    #[tokio::test]
    async fn the_page_is_never_stale_and_its_files_are_kept_for_good() {
        let page = fetch("/").await;
        assert_eq!(page.headers()[CACHE_CONTROL], "no-cache");
        let page = to_bytes(page.into_body(), usize::MAX).await.unwrap();
        let page = String::from_utf8(page.to_vec()).unwrap();
        let files: Vec<_> = page.split('"').filter(|part| part.starts_with("assets/")).collect();
        assert!(files.iter().any(|file| file.ends_with("main.js")), "{files:?}");
        for file in files {
            let response = fetch(&format!("/{file}")).await;
            assert_eq!(response.status(), StatusCode::OK, "{file}");
            assert!(response.headers()[CACHE_CONTROL].to_str().unwrap().contains("immutable"));
        }
    }

    #[tokio::test]
    async fn other_files_and_other_editions_are_not_found() {
        for path in ["/assets/0/main.js", &format!("/assets/{EDITION}/../index.html")] {
            let response = fetch(path).await;
            assert_eq!(response.status(), StatusCode::NOT_FOUND, "{path}");
            assert!(!response.headers().contains_key(CACHE_CONTROL));
        }
    }
}
