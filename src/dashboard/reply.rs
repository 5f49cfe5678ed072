//! What is sent back.

use http_body_util::Full;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Response, StatusCode};
use serde_json::json;

use crate::Bytes;

pub(super) type Reply = Response<Full<Bytes>>;

pub(super) fn reply(status: StatusCode, media_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Response::new(Full::new(body.into()));
    *reply.status_mut() = status;
    (reply.headers_mut()).insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    reply
}

/// What an action did, in a sentence.
pub(super) struct Notice {
    pub message: String,
    /// Where to see the result.
    pub link: Option<String>,
}

impl From<String> for Notice {
    fn from(message: String) -> Self {
        let link = None;
        Self { message, link }
    }
}

impl From<Notice> for Reply {
    fn from(Notice { message, link }: Notice) -> Self {
        let body = json!({ "message": message, "link": link });
        reply(StatusCode::OK, "application/json", body.to_string())
    }
}

pub(super) struct FieldError {
    pub field: &'static str,
    pub message: String,
}

/// Why a request did nothing, in a sentence.
pub(super) struct Refusal {
    status: StatusCode,
    message: String,
    /// What belongs beside the form's fields, in their order.
    errors: Vec<FieldError>,
    /// The queue that the page may offer to make.
    create: Option<String>,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self {
            status,
            message: message.into(),
            errors: Vec::new(),
            create: None,
        }
    }

    /// The backend is not as the request took it to be.
    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }

    pub fn new_queue(name: &str) -> Self {
        let (field, message) = ("queue", format!("There is no queue “{name}”."));
        Self {
            create: Some(name.to_owned()),
            ..Self::bad(vec![FieldError { field, message }])
        }
    }

    pub fn bad(errors: Vec<FieldError>) -> Self {
        let message = Vec::from_iter(errors.iter().map(|error| &*error.message)).join(" ");
        Self {
            errors,
            ..Self::new(StatusCode::UNPROCESSABLE_ENTITY, message)
        }
    }
}

impl From<crate::Error> for Refusal {
    fn from(error: crate::Error) -> Self {
        let status = match error {
            crate::Error::Invalid(_) | crate::Error::UnknownQueue(_) => {
                StatusCode::UNPROCESSABLE_ENTITY
            }
            _ => StatusCode::CONFLICT,
        };
        Self::new(status, explain(error))
    }
}

impl From<Refusal> for Reply {
    fn from(refusal: Refusal) -> Self {
        let Refusal {
            status,
            message,
            errors,
            create,
        } = refusal;
        let describe =
            |FieldError { field, message }| json!({ "field": field, "message": message });
        let errors = Vec::from_iter(errors.into_iter().map(describe));
        let body = json!({ "message": message, "errors": errors, "create": create });
        reply(status, "application/json", body.to_string())
    }
}

/// The backend's error, in a sentence.
pub(super) fn explain(error: crate::Error) -> String {
    let clause = match error {
        crate::Error::Invalid(cause) => cause,
        crate::Error::Disconnected => "the broker refuses this during an outage".to_owned(),
        _ => error.to_string(),
    };
    let mut characters = clause.chars();
    let first = characters.next().into_iter().flat_map(char::to_uppercase);
    first.chain(characters).chain(['.']).collect()
}
