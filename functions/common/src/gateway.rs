//! Serves a router behind API Gateway. The query and the body reach it as the gateway gave them.

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use lambda_http::request::LambdaRequest;
use lambda_http::tower::ServiceExt;
use lambda_http::{Adapter, Body, Error, LambdaEvent, Request, lambda_runtime, service_fn};
use mime::Mime;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use tripline_engine::{MAX_ANSWER_BYTES, answer_bytes};
use tripline_web::Problem;

/// What a URI's query cannot hold raw, and lambda_http would panic on.
const NOT_IN_A_QUERY: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'<').add(b'>');

const MANGLED: &str =
    "API Gateway took the body for UTF-8 text and damaged it; send it as uncompressed UTF-8";
const TOO_LARGE: &str = "the request was carried out, but its answer is over Lambda's limit of 6 MB; \
    ask for fewer items with `limit`, or read a large value in pieces with `offset`";

pub async fn serve(router: Router) -> Result<(), Error> {
    let service = service_fn(|request| answer(router.clone(), request));
    lambda_runtime::run(Adapter::from(service).map_request(with_valid_query)).await
}

async fn answer(router: Router, request: Request) -> Result<Response, Error> {
    if is_mangled(&request) {
        return Ok(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, MANGLED).into_response());
    }
    within_limit(router.oneshot(request).await?).await
}

/// The gateway reads a body whose content type is text as UTF-8, whatever its headers say, and
/// replaces the bytes that are not. They cannot be had back.
fn is_mangled(request: &Request) -> bool {
    let Body::Text(text) = request.body() else { return false };
    let headers = request.headers();
    let media =
        headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.parse::<Mime>().ok());
    let charset = media.as_ref().and_then(|media| media.get_param(mime::CHARSET));
    let is_not_utf8 =
        headers.contains_key(CONTENT_ENCODING) || charset.is_some_and(|name| name != mime::UTF_8);
    is_not_utf8 && text.contains(char::REPLACEMENT_CHARACTER)
}

/// Lambda refuses a larger answer, and the gateway then gives a bare 500.
async fn within_limit(response: Response) -> Result<Response, Error> {
    let (head, body) = response.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await?;
    // What is not text travels in base64.
    let is_text = str::from_utf8(&body).is_ok();
    let bytes = if is_text { answer_bytes(&body) } else { body.len().div_ceil(3) * 4 };
    Ok(if bytes > MAX_ANSWER_BYTES {
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, TOO_LARGE).into_response()
    } else {
        Response::from_parts(head, body.into())
    })
}

fn with_valid_query(mut event: LambdaEvent<LambdaRequest>) -> LambdaEvent<LambdaRequest> {
    if let LambdaRequest::ApiGatewayV2(request) = &mut event.payload
        && let Some(query) = &mut request.raw_query_string
    {
        *query = utf8_percent_encode(query, NOT_IN_A_QUERY).to_string();
    }
    event
}

#[cfg(test)]
mod tests {
    use lambda_http::Context;
    use serde_json::json;

    use super::*;

    fn request(query: &str, body: &str, is_base64: bool) -> Request {
        let event = json!({
            "version": "2.0",
            "rawPath": "/hooks/orders/new",
            "rawQueryString": query,
            "headers": {"host": "example.com", "stripe-signature": "t=1,v1=a"},
            "cookies": ["theme=dark", "tripline_session=abc"],
            "requestContext": {"stage": "$default", "timeEpoch": 0, "http": {"method": "POST"}},
            "body": body,
            "isBase64Encoded": is_base64,
        });
        let payload = serde_json::from_str(&event.to_string()).unwrap();
        with_valid_query(LambdaEvent::new(payload, Context::default())).payload.into()
    }

    #[test]
    fn what_a_signature_covers_is_unchanged() {
        let query = "b=2&a=1%2c+x&a=%7E&flag&j={a}|[b]";
        let text = request(query, "\u{feff}{ \"a\": 1 }\r\n", false);
        assert_eq!((text.uri().path(), text.uri().query()), ("/hooks/orders/new", Some(query)));
        assert_eq!(text.headers()["stripe-signature"], "t=1,v1=a");
        assert_eq!(text.body().as_ref(), "\u{feff}{ \"a\": 1 }\r\n".as_bytes());
        assert_eq!(request("", "H4v/AA==", true).body().as_ref(), [0x1f, 0x8b, 0xff, 0]);
    }

    #[tokio::test]
    async fn an_answer_that_lambda_would_refuse_is_a_problem() {
        for (byte, megabytes, want) in
            [(b'a', 5, 200), (b'a', 6, 413), (b'"', 3, 413), (0xff, 5, 413)]
        {
            let answer = within_limit(vec![byte; megabytes << 20].into_response()).await.unwrap();
            assert_eq!(answer.status(), want);
            let is_problem = answer.headers()[CONTENT_TYPE] == "application/problem+json";
            assert_eq!(is_problem, want == 413);
        }
    }

    #[test]
    fn cookies_reach_the_router_as_a_header() {
        assert_eq!(request("", "", false).headers()["cookie"], "theme=dark; tripline_session=abc");
    }

    #[test]
    fn a_query_that_is_no_uri_keeps_its_meaning() {
        assert_eq!(
            request("q=<\"é\"> #", "", false).uri().query(),
            Some("q=%3C%22%C3%A9%22%3E%20%23")
        );
    }

    #[test]
    fn only_a_body_that_lost_bytes_is_refused() {
        let latin = ("content-type", "text/plain; charset=iso-8859-15");
        for ((name, value), body, want) in [
            (latin, Body::from("5 \u{fffd}"), true),
            (latin, Body::from("5 EUR"), false),
            (latin, Body::from(&b"5 \xa4"[..]), false),
            (("content-encoding", "gzip"), Body::from("\u{1f}\u{fffd}"), true),
            (("content-type", "text/plain; charset=UTF-8"), Body::from("\u{fffd}"), false),
            (("content-type", "application/json"), Body::from("\"\u{fffd}\""), false),
        ] {
            let request = axum::http::Request::builder().header(name, value).body(body).unwrap();
            assert_eq!(is_mangled(&request), want, "{request:?}");
        }
    }
}
