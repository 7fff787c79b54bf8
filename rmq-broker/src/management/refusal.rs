//! The ways in which a request fails, with RabbitMQ's status codes and error bodies. The two
//! spellings of "authorised" are its own.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::model::exception::{Code, Exception};

pub(super) type Result<T> = std::result::Result<T, Refusal>;

pub(super) enum Refusal {
    NoCredentials,
    WrongCredentials,
    Unauthorised(&'static str),
    Forbidden(&'static str),
    /// The path names nothing.
    Missing,
    /// Something that the request needs is not there.
    NotFound(&'static str),
    Bad(Value),
    /// What would have closed a client's channel.
    Engine(Exception),
    Other(StatusCode, &'static str, String),
}

pub(super) fn bad(reason: impl Into<Value>) -> Refusal {
    Refusal::Bad(reason.into())
}

/// How an exception is reported when it interrupts a publish or a get.
pub(super) fn with_code(exception: Exception) -> Refusal {
    bad(format!("{} {}", exception.code as u16, exception.text))
}

impl From<Exception> for Refusal {
    fn from(exception: Exception) -> Self {
        Self::Engine(exception)
    }
}

impl Refusal {
    pub(super) fn reason(&self) -> Value {
        match self {
            Self::NoCredentials | Self::WrongCredentials => "Not_Authorized".into(),
            Self::Missing => "Not Found".into(),
            Self::Unauthorised(why) | Self::Forbidden(why) | Self::NotFound(why) => (*why).into(),
            Self::Bad(reason) => reason.clone(),
            Self::Engine(Exception { text, .. }) => text
                .split_once(" - ")
                .map_or(&**text, |(_, detail)| detail)
                .into(),
            Self::Other(_, _, reason) => reason.as_str().into(),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (status, error) = match &self {
            Self::NoCredentials => {
                let challenge = [(
                    header::WWW_AUTHENTICATE,
                    r#"Basic realm="RabbitMQ Management""#,
                )];
                return (StatusCode::UNAUTHORIZED, challenge).into_response();
            }
            Self::Engine(exception) if exception.code == Code::AccessRefused => {
                return Self::Unauthorised("Access refused.").into_response();
            }
            Self::WrongCredentials => (StatusCode::UNAUTHORIZED, "not_authorized"),
            Self::Unauthorised(_) => (StatusCode::UNAUTHORIZED, "not_authorised"),
            Self::Forbidden(_) => (StatusCode::FORBIDDEN, "forbidden"),
            Self::Missing => (StatusCode::NOT_FOUND, "Object Not Found"),
            Self::NotFound(_)
            | Self::Engine(Exception {
                code: Code::NotFound,
                ..
            }) => (StatusCode::NOT_FOUND, "not_found"),
            Self::Bad(_) | Self::Engine(_) => (StatusCode::BAD_REQUEST, "bad_request"),
            Self::Other(status, error, _) => (*status, *error),
        };
        (
            status,
            Json(json!({ "error": error, "reason": self.reason() })),
        )
            .into_response()
    }
}
