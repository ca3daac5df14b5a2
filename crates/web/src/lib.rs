//! HTTP and HTTPS in both directions, bounded in size, time and connections.
//!
//! [`Server`] takes one request to a connection, over HTTPS, and [`files`] serves downloads. Async
//! stays inside: a [`Service`], a [`files::Site`] and the [`Client`] are synchronous.

mod client;
pub mod files;
mod seats;
mod server;

pub use client::{Bounds, Client, Credentials, Failure, Url};
pub use hyper::body::Bytes;
pub use hyper::http;
pub use server::{Limits, Peer, Server, Service};

pub type Head = http::request::Parts;
pub type Response = http::Response<Vec<u8>>;

const ALPN: &[u8] = b"http/1.1";
