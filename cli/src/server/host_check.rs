//! Keeps web pages out of `dev`'s API.
//!
//! A page can point its own name at 127.0.0.1 (DNS rebinding), but the browser still sends that
//! name as `Host`. Hooks are not checked, because they come through tunnels of any name.

use axum::Router;
use axum::extract::{Request, State};
use axum::http::uri::{Authority, Uri};
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use tripline_web::Problem;

const LOOPBACK_NAMES: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];

pub fn protect(api: Router, public_url: &str) -> Router {
    let public_host = public_url.parse::<Uri>().ok().and_then(|uri| uri.host().map(String::from));
    api.route_layer(from_fn_with_state(public_host, check))
}

async fn check(State(public): State<Option<String>>, request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok());
    if host.is_some_and(|host| is_own(host, public.as_deref())) {
        return next.run(request).await;
    }
    let detail = "the Host header must be localhost, 127.0.0.1 or the host of --public-url";
    Problem::new(StatusCode::FORBIDDEN, detail).into_response()
}

/// Any port will do, so that a forwarded one works.
fn is_own(host: &str, public: Option<&str>) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let mut names = LOOPBACK_NAMES.into_iter().chain(public);
        names.any(|name| name.eq_ignore_ascii_case(authority.host()))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_machines_own_names_and_the_public_one_pass() {
        let check = |host, want| assert_eq!(super::is_own(host, Some("t.example")), want, "{host}");
        for host in ["localhost", "LOCALHOST:7070", "127.0.0.1:1", "[::1]:7070", "t.example"] {
            check(host, true);
        }
        for host in ["", "other.example", "localhost.other.example:7070", "127.0.0.1.example"] {
            check(host, false);
        }
    }
}
