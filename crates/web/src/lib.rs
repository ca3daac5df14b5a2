//! HTTPS in both directions, bounded in size, time and connections.
//!
//! It is HTTP/1.1 with one request to a connection. Async stays inside: a [`Service`] and the
//! [`Client`] are synchronous.

mod client;
mod seats;
mod server;

pub use client::{Client, Credentials, Failure, Url};
pub use hyper::http;
pub use server::{Limits, Peer, Server, Service};

pub type Head = http::request::Parts;
pub type Response = http::Response<Vec<u8>>;

const ALPN: &[u8] = b"http/1.1";
