use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::rejection::{BytesRejection, PathRejection};
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use pilum::{Dataset, Error};
use pilum_core::{Budget, pool};
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::reply::{self, ARROW, JSON};
use crate::requests::{Changes, Count, Get, Nearest, Query, Request, Search, Take};
use crate::{Shared, guard, metrics};

pub(crate) const HEALTH: &str = "/health";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const VERSION: HeaderName = HeaderName::from_static("pilum-version");

pub(crate) fn router(shared: Arc<Shared>) -> Router {
    Router::new()
        .route(HEALTH, get(async || Json(json!({ "status": "ok" }))))
        .route(
            "/metrics",
            get(async |State(shared): State<Arc<Shared>>| {
                ([(header::CONTENT_TYPE, OPEN_METRICS)], metrics::text(&shared))
            }),
        )
        .route("/openapi.json", get(async || ([(header::CONTENT_TYPE, JSON)], include_str!("openapi.json"))))
        .route("/v1/datasets", get(list))
        .route("/v1/datasets/{name}/query", post(answer::<Query>))
        .route("/v1/datasets/{name}/take", post(answer::<Take>))
        .route("/v1/datasets/{name}/get", post(answer::<Get>))
        .route("/v1/datasets/{name}/changes", post(answer::<Changes>))
        .route("/v1/datasets/{name}/count", post(answer::<Count>))
        .route("/v1/datasets/{name}/search", post(answer::<Search>))
        .route("/v1/datasets/{name}/nearest", post(answer::<Nearest>))
        .fallback(async || Failure(StatusCode::NOT_FOUND, "no such route; /openapi.json lists them".into()))
        .method_not_allowed_fallback(async || {
            Failure(StatusCode::METHOD_NOT_ALLOWED, "this route takes another method; see /openapi.json".into())
        })
        .layer(DefaultBodyLimit::max(shared.options.max_body_bytes))
        .layer(middleware::from_fn_with_state(shared.clone(), guard::guard))
        .with_state(shared)
}

async fn list(State(shared): State<Arc<Shared>>) -> Json<Value> {
    let describe = |(name, dataset): (&str, Dataset)| {
        let columns = dataset
            .schema()
            .fields()
            .iter()
            .map(|field| json!({ "name": field.name(), "type": field.data_type().to_string() }));
        json!({ "name": name, "version": dataset.version(), "rows": dataset.num_rows(), "columns": Vec::from_iter(columns) })
    };
    Json(json!({ "datasets": Vec::from_iter(shared.datasets.current().map(describe)) }))
}

async fn answer<R: Request>(
    State(shared): State<Arc<Shared>>,
    name: Result<Path<String>, PathRejection>,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Result<Response, Failure> {
    let Path(name) = name.map_err(|refusal| Failure::bad_request(refusal.body_text()))?;
    let body = body.map_err(|refusal| match refusal.status() {
        large @ StatusCode::PAYLOAD_TOO_LARGE => {
            Failure(large, format!("the body has more than {} bytes", shared.options.max_body_bytes))
        }
        status => Failure(status, refusal.body_text()),
    })?;

    let busy = |_| {
        Failure(
            StatusCode::SERVICE_UNAVAILABLE,
            "the server has all the queries that it takes at once; try again".into(),
        )
    };
    let permit = shared.queries.clone().try_acquire_owned().map_err(busy)?;

    let as_arrow = headers
        .get(header::ACCEPT)
        .and_then(|accept| accept.to_str().ok())
        .is_some_and(|accept| accept.contains(ARROW));

    // A timeout, or a client that leaves, drops this function, and with it the guard and the task.
    let (budget, _stops_the_work) = Budget::new(shared.options.memory_bytes());
    // On Pilum's threads, so that no query delays a timeout or a health check.
    pool::spawn(async move {
        let _held_until_the_work_ends = permit;
        let served = shared
            .datasets
            .get(&name)
            .ok_or_else(|| Failure(StatusCode::NOT_FOUND, format!("no dataset {name:.200?} is served")))?;
        let request: R = serde_json::from_slice(&body)
            .map_err(|cause| Failure::bad_request(format!("the body is no valid request: {cause}")))?;

        let mut dataset = served.current();
        let mut outcome = run(request.clone(), &dataset, as_arrow, &budget, &shared).await;
        // A cleanup removed the version, or a table's vacuum removed a file that a later version does without.
        let may_be_vacuumed = matches!(outcome, Err(Error::CorruptData { .. })) && dataset.source().is_some();
        if matches!(outcome, Err(Error::NotFound(_))) || may_be_vacuumed {
            outcome = match served.refresh().await {
                Ok(latest) => {
                    dataset = latest;
                    run(request, &dataset, as_arrow, &budget, &shared).await
                }
                Err(error) => Err(error),
            };
        }

        match outcome {
            Ok(response) => Ok(response),
            Err(error) => Err(Failure::of(error, &dataset).await),
        }
    })
    .await
}

async fn run(
    request: impl Request,
    dataset: &Dataset,
    as_arrow: bool,
    budget: &Budget,
    shared: &Shared,
) -> pilum::Result<Response> {
    let work = request.work(dataset, budget, shared.options.max_rows)?;
    let (media_type, body) = reply::body(work, dataset.version(), as_arrow, &shared.options).await?;
    Ok(([(header::CONTENT_TYPE, media_type.into()), (VERSION, dataset.version().to_string())], body).into_response())
}
