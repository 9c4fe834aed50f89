//! `/hooks/{workflow}/{checkpoint}/{choice}/{token}`: the page on which a person answers a run.
//!
//! Mail scanners follow links, so GET only shows a button, and POST answers.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY};
use axum::http::{Method, StatusCode, Uri};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use tripline_engine::{Click, Engine, LinkState};

use crate::problem::Problem;

const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'";

pub(crate) fn routes(engine: Arc<Engine>) -> Router {
    let route = "/hooks/{workflow}/{checkpoint}/{choice}/{token}";
    Router::new().route(route, get(click).post(click)).with_state(engine)
}

async fn click(
    State(engine): State<Arc<Engine>>,
    method: Method,
    uri: Uri,
) -> Result<Response, Problem> {
    let mut parts = uri.path().split('/').skip(2);
    let [workflow, checkpoint, choice, token] =
        std::array::from_fn(|_| parts.next().unwrap_or_default());
    // A link at the end of a sentence often takes the full stop with it.
    let token = token.trim_end_matches(['.', ',', ';', ':', '!', ')']);
    let (links, click) = (&engine.runtime.links, Click { workflow, checkpoint, choice, token });
    let state = if method == Method::POST {
        links.answer(&click).await?
    } else {
        links.state(&click).await?
    };
    // Only a signed address is repeated on the page, and its names hold nothing to escape.
    let (status, title, text) = match state {
        LinkState::Open => (
            StatusCode::OK,
            "Confirm your answer",
            format!(
                "Your answer to <b>{workflow}</b> will be <b>{choice}</b>.</p><form method=\"post\"><button>{choice}</button></form><p>You can answer once."
            ),
        ),
        LinkState::Taken => {
            (StatusCode::OK, "Thank you", format!("Your answer, <b>{choice}</b>, is recorded."))
        }
        LinkState::Sent => (
            StatusCode::ACCEPTED,
            "Your answer is on its way",
            "It counts unless somebody answered first. Open the link again to see.".to_owned(),
        ),
        LinkState::Used(first) => (
            StatusCode::CONFLICT,
            "This link has been used",
            format!("The answer was <b>{first}</b>. Nothing has changed."),
        ),
        LinkState::Expired => (
            StatusCode::GONE,
            "This link has expired",
            "The run no longer waits for an answer. Nothing has changed.".to_owned(),
        ),
        LinkState::Off => (
            StatusCode::SERVICE_UNAVAILABLE,
            "Answers are switched off for now",
            "Nothing has changed. Try the link again later.".to_owned(),
        ),
        LinkState::Forged => (
            StatusCode::NOT_FOUND,
            "This link is not valid",
            "Check that you have all of it. Nothing has changed.".to_owned(),
        ),
    };
    let page = include_str!("link.html").replace("{title}", title).replace("{text}", &text);
    let headers = [
        (CACHE_CONTROL, "no-store"),
        (REFERRER_POLICY, "no-referrer"),
        (CONTENT_SECURITY_POLICY, POLICY),
    ];
    Ok((status, headers, Html(page)).into_response())
}
