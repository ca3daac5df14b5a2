//! One connection of a client. The thread that waits for a response also reads it.

use std::error::Error;
use std::time::{Duration, Instant};

use http_body_util::{BodyExt, Full};
use hyper::Request;
use hyper::body::{Body, Bytes};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use tokio::time::timeout_at;
use tokio_rustls::TlsConnector;

use super::Url;
use crate::Response;

/// For reaching the server, and again for the handshake.
const GREETING: Duration = Duration::from_secs(10);

pub(super) type Fault = Box<dyn Error + Send + Sync>;

/// What a response may cost.
#[derive(Clone, Copy)]
pub struct Bounds {
    /// Of its body.
    pub bytes: usize,
    /// For all of the exchange, and the longest silence within it.
    pub patience: Duration,
    /// Each time that this many bytes of the body arrive, the exchange may take a second longer.
    pub slowest_rate: Option<u32>,
}

impl Bounds {
    fn deadline(self, start: Instant, received: usize) -> Instant {
        let earned = |rate| Duration::from_secs(received as u64) / rate;
        let credit = self.slowest_rate.map(earned).unwrap_or_default();
        (start + credit).min(Instant::now()) + self.patience
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the response has more than {0} bytes")]
pub(super) struct TooLarge(usize);

pub(super) struct Connection {
    sender: SendRequest<Full<Bytes>>,
    task: JoinHandle<hyper::Result<()>>,
    runtime: Runtime,
}

impl Connection {
    pub(super) fn open(
        url: &Url,
        connector: Option<&TlsConnector>,
        deadline: Instant,
    ) -> Result<Self, Fault> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let soon = || deadline.min(Instant::now() + GREETING);
        let opened = runtime.block_on(async {
            let stream = by(soon(), TcpStream::connect((&*url.host.to_str(), url.port))).await??;
            stream.set_nodelay(true)?;
            match connector {
                Some(tls) => speak(by(soon(), tls.connect(url.host.clone(), stream)).await??).await,
                None => speak(stream).await,
            }
        });
        match opened {
            Ok((sender, task)) => Ok(Self { sender, task, runtime }),
            Err(fault) => {
                // Otherwise it would wait for a name look-up that it has given up on.
                runtime.shutdown_background();
                Err(fault)
            }
        }
    }

    pub(super) fn is_open(&self) -> bool {
        !self.sender.is_closed()
    }

    /// The time that `bounds` allow counts from `start`. After a failure the connection is useless.
    pub(super) fn exchange(
        &mut self,
        request: Request<Full<Bytes>>,
        bounds: Bounds,
        start: Instant,
    ) -> Result<Response, Fault> {
        let Self { sender, task, runtime } = self;
        runtime.block_on(async {
            let ask = async {
                let send = async {
                    sender.ready().await?;
                    sender.send_request(request).await
                };
                match send.await {
                    // An alert that came before the request left is known only to the connection.
                    Err(error) => Err(task.await.ok().and_then(Result::err).unwrap_or(error)),
                    response => response,
                }
            };
            let (head, mut incoming) = by(bounds.deadline(start, 0), ask).await??.into_parts();
            let announced = usize::try_from(incoming.size_hint().lower()).ok();
            let announced = announced.filter(|&bytes| bytes <= bounds.bytes);
            let mut body = Vec::with_capacity(announced.ok_or(TooLarge(bounds.bytes))?);
            while let Some(frame) = by(bounds.deadline(start, body.len()), incoming.frame()).await?
            {
                let data = frame?.into_data().unwrap_or_default();
                if body.len() + data.len() > bounds.bytes {
                    return Err(TooLarge(bounds.bytes).into());
                }
                body.extend_from_slice(&data);
            }
            Ok(Response::from_parts(head, body))
        })
    }
}

async fn speak(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> Result<(SendRequest<Full<Bytes>>, JoinHandle<hyper::Result<()>>), Fault> {
    let (sender, connection) = handshake(TokioIo::new(stream)).await?;
    Ok((sender, tokio::spawn(connection)))
}

async fn by<T>(deadline: Instant, step: impl Future<Output = T>) -> Result<T, Fault> {
    timeout_at(deadline.into(), step).await.map_err(|_| "the server is too slow".into())
}
