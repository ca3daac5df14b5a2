//! What an order is answered with, whether it came by a socket or by HTTPS.

use std::fmt::Display;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use web::http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use web::http::{HeaderValue, StatusCode};
use web::{Peer, Response};

use crate::failure::Failure;

pub(crate) const JSON: HeaderValue = HeaderValue::from_static("application/json");

/// Strangers must not be able to fill the log.
const TIME_BETWEEN_WARNINGS: Duration = Duration::from_secs(10);

/// An HTTP status and a body of JSON, also on the socket.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Answer {
    pub status: u16,
    pub body: String,
}

#[derive(Serialize, Deserialize)]
struct Problem {
    error: String,
}

impl Answer {
    pub(crate) fn new(status: StatusCode, body: &impl Serialize) -> Self {
        // No type that is sent can fail to become JSON.
        Self { status: status.as_u16(), body: serde_json::to_string(body).unwrap_or_default() }
    }

    pub(crate) fn refusal(status: StatusCode, why: impl Display) -> Self {
        Self::new(status, &Problem { error: why.to_string() })
    }

    /// Why the order was not carried out.
    pub(crate) fn complaint(&self) -> String {
        match serde_json::from_str(&self.body) {
            Ok(Problem { error }) => error,
            Err(_) => format!("the server answered with HTTP status {}", self.status),
        }
    }

    /// The body, if the order was carried out.
    pub(crate) fn accepted(self) -> Result<String, Failure> {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::BAD_GATEWAY);
        if status == StatusCode::OK {
            return Ok(self.body);
        }
        let why = self.complaint();
        let lines: Vec<_> = why.lines().map(|line| line.replace(char::is_control, " ")).collect();
        Err(match status {
            StatusCode::BAD_REQUEST => Failure::Usage(lines.join(" ")),
            StatusCode::UNPROCESSABLE_ENTITY => Failure::Located(lines.join("\n")),
            _ => Failure::Failed(lines.join(" ")),
        })
    }
}

pub(crate) fn respond(Answer { status, body }: Answer) -> Response {
    let mut response = Response::new((body + "\n").into_bytes());
    *response.status_mut() = status.try_into().unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response.headers_mut().insert(CONTENT_TYPE, JSON);
    response
}

pub(crate) fn unauthorized(why: &str) -> Response {
    let mut response = respond(Answer::refusal(StatusCode::UNAUTHORIZED, why));
    response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    response
}

/// Logs those who fail to authenticate, but not too often.
#[derive(Default)]
pub(crate) struct Strangers {
    warned: Mutex<Option<Instant>>,
}

impl Strangers {
    pub(crate) fn note(&self, peer: &Peer, door: &str, why: &str) {
        let mut warned = self.warned.lock();
        if warned.is_none_or(|last| last.elapsed() >= TIME_BETWEEN_WARNINGS) {
            *warned = Some(Instant::now());
            tracing::warn!("refused {} at {door}: {why}", peer.address.ip());
        }
    }
}
