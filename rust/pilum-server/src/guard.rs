//! The middleware of every request: authentication, the timeout and the metrics.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

use crate::Shared;
use crate::failure::Failure;
use crate::routes::HEALTH;

pub(crate) async fn guard(State(shared): State<Arc<Shared>>, request: Request, next: Next) -> Response {
    let started = Instant::now();
    let matched = request.extensions().get::<MatchedPath>().cloned();
    let route = matched.as_ref().map_or("other", MatchedPath::as_str);
    let timeout = shared.options.timeout;

    let response = match admit(shared.options.token.as_deref(), request.headers()) {
        Err(refusal) if route != HEALTH => refusal.into_response(),
        _ => tokio::time::timeout(timeout, next.run(request)).await.unwrap_or_else(|_| {
            Failure(StatusCode::GATEWAY_TIMEOUT, format!("the request took more than {timeout:?}")).into_response()
        }),
    };
    shared.metrics.record(route, response.status().as_u16(), started.elapsed());
    response
}

fn admit(token: Option<&str>, headers: &HeaderMap) -> Result<(), Failure> {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let Some(token) = token else {
        // A web page can point a name of its own at the loopback address, and would then be let in.
        let is_local = |host: Authority| {
            host.host().eq_ignore_ascii_case("localhost")
                || host.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        };
        let refusal =
            || Failure(StatusCode::FORBIDDEN, "without a token, the host must be localhost or an address".into());
        return text(header::HOST)
            .is_none_or(|host| host.parse().is_ok_and(is_local))
            .then_some(())
            .ok_or_else(refusal);
    };
    match text(header::AUTHORIZATION).and_then(|value| value.split_once(' ')) {
        Some((scheme, given))
            if scheme.eq_ignore_ascii_case("bearer") && given.as_bytes().ct_eq(token.as_bytes()).into() =>
        {
            Ok(())
        }
        _ => Err(Failure(
            StatusCode::UNAUTHORIZED,
            "the request needs the header Authorization: Bearer, with the server's token".into(),
        )),
    }
}
