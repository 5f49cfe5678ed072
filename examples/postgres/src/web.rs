//! The routes. A client may repeat any request.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;

use crate::{Shop, front_page, orders};

pub fn router(shop: Shop) -> Router {
    Router::new()
        .route("/", get(takings))
        .route("/orders/{id}", get(state).put(place).delete(cancel))
        .with_state(shop)
}

#[derive(Deserialize)]
struct NewOrder {
    amount: u16,
}

async fn takings(State(shop): State<Shop>) -> Result<Json<i32>, Failure> {
    Ok(Json(front_page::takings(&shop.db).await?))
}

async fn state(State(shop): State<Shop>, Path(id): Path<i32>) -> Result<String, Failure> {
    Ok(orders::state(&shop.db, id).await?)
}

async fn place(
    State(shop): State<Shop>,
    Path(id): Path<i32>,
    Json(order): Json<NewOrder>,
) -> Result<StatusCode, Failure> {
    orders::place(&shop, id, order.amount.into()).await?;
    Ok(StatusCode::CREATED)
}

async fn cancel(State(shop): State<Shop>, Path(id): Path<i32>) -> Result<StatusCode, Failure> {
    match &*orders::cancel(&shop.db, id).await? {
        "cancelled" => Ok(StatusCode::NO_CONTENT),
        _ => Ok(StatusCode::CONFLICT),
    }
}

pub struct Failure(anyhow::Error);

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        if let Some(sqlx::Error::RowNotFound) = self.0.downcast_ref() {
            return StatusCode::NOT_FOUND.into_response();
        }
        tracing::error!("a request failed: {:#}", self.0);
        StatusCode::INTERNAL_SERVER_ERROR.into_response()
    }
}
