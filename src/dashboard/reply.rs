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

/// Why a request did nothing, in a sentence.
pub(super) struct Refusal {
    status: StatusCode,
    message: String,
    /// The form's field that the message belongs beside.
    field: Option<&'static str>,
    /// The queue that the page may offer to make.
    create: Option<String>,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self {
            status,
            message: message.into(),
            field: None,
            create: None,
        }
    }

    /// The backend is not as the request took it to be.
    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }

    pub fn new_queue(name: &str) -> Self {
        Self {
            create: Some(name.to_owned()),
            ..Self::bad("queue", format!("There is no queue “{name}”."))
        }
    }

    pub fn bad(field: &'static str, message: impl Into<String>) -> Self {
        Self {
            field: Some(field),
            ..Self::new(StatusCode::UNPROCESSABLE_ENTITY, message)
        }
    }

    /// The backend's error, put beside `field` if it is about the input.
    pub fn of(field: &'static str, error: crate::Error) -> Self {
        match error {
            crate::Error::Invalid(cause) => Self::bad(field, sentence(&cause)),
            crate::Error::UnknownQueue(_) => Self::bad(field, sentence(&error.to_string())),
            crate::Error::Disconnected => {
                Self::conflict("The broker refuses this during an outage.")
            }
            _ => Self::conflict(sentence(&error.to_string())),
        }
    }
}

impl From<Refusal> for Reply {
    fn from(refusal: Refusal) -> Self {
        let Refusal {
            status,
            message,
            field,
            create,
        } = refusal;
        let body = json!({ "message": message, "field": field, "create": create });
        reply(status, "application/json", body.to_string())
    }
}

fn sentence(clause: &str) -> String {
    let mut characters = clause.chars();
    let first = characters.next().into_iter().flat_map(char::to_uppercase);
    first.chain(characters).chain(['.']).collect()
}
