//! A web server for a folder that counts what it sends, and misbehaves on demand.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;
use std::{fs, thread};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::certificates::Identity;

const DRIP: Duration = Duration::from_millis(50);

/// How one request is answered.
#[derive(Clone, Debug)]
pub enum Conduct {
    Honest,
    /// Honest, and then it closes the connection without having said so.
    Curt,
    /// One bit differs.
    Alter,
    /// Half of the file, as if that were all.
    Truncate,
    /// Half of the file, and the connection ends.
    HangUp,
    /// Announces a terabyte, and sends zeros.
    Oversize,
    /// Announces no length, and sends zeros for ever.
    Flood,
    /// Sends header lines for ever.
    FloodHeaders,
    /// These bytes in place of the file.
    Replace(Vec<u8>),
    /// 404.
    Withhold,
    /// 503.
    Refuse,
    /// Sends a byte now and then, for ever.
    Drip,
    /// Never answers.
    Stall,
    Redirect(String),
}

/// What a mirror has done since it was last asked.
#[derive(Debug, Default)]
pub struct Traffic {
    pub connections: usize,
    /// Without the leading slash, in the order of arrival.
    pub paths: Vec<String>,
    /// The sizes of the files that were asked for.
    pub bytes: usize,
}

type Policy = Box<dyn FnMut(&str) -> Conduct + Send>;

/// Listens on a free port of 127.0.0.1 until it is dropped.
pub struct MockMirror {
    address: SocketAddr,
    shared: Arc<Shared>,
}

struct Shared {
    folder: PathBuf,
    tls: Option<Arc<ServerConfig>>,
    policy: Mutex<Policy>,
    traffic: Mutex<Traffic>,
    has_ended: AtomicBool,
}

impl MockMirror {
    /// It is honest at first.
    pub fn start(folder: impl Into<PathBuf>) -> Self {
        Self::listen(folder.into(), None)
    }

    pub fn start_tls(folder: impl Into<PathBuf>, identity: &Identity) -> Self {
        let chain = CertificateDer::pem_slice_iter(identity.chain.as_bytes()).flatten().collect();
        let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).expect("a key");
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config = (ServerConfig::builder_with_provider(provider))
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
        Self::listen(folder.into(), Some(Arc::new(config.expect("a key that fits"))))
    }

    pub fn url(&self) -> String {
        let scheme = if self.shared.tls.is_some() { "https" } else { "http" };
        format!("{scheme}://{}", self.address)
    }

    /// `policy` gets each path, such as `root`, without the leading slash.
    pub fn behave(&self, policy: impl FnMut(&str) -> Conduct + Send + 'static) {
        *lock(&self.shared.policy) = Box::new(policy);
    }

    /// Treats the paths that start with `prefix` so, and is honest about the others.
    pub fn spoil(&self, prefix: &str, conduct: Conduct) {
        let prefix = prefix.to_owned();
        self.behave(
            move |path| if path.starts_with(&prefix) { conduct.clone() } else { Conduct::Honest },
        );
    }

    pub fn take_traffic(&self) -> Traffic {
        std::mem::take(&mut lock(&self.shared.traffic))
    }

    fn listen(folder: PathBuf, tls: Option<Arc<ServerConfig>>) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free port");
        let shared = Arc::new(Shared {
            folder,
            tls,
            policy: Mutex::new(Box::new(|_| Conduct::Honest)),
            traffic: Mutex::default(),
            has_ended: AtomicBool::new(false),
        });
        let mirror =
            Self { address: listener.local_addr().expect("a port"), shared: Arc::clone(&shared) };
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| shared.is_running()) {
                lock(&shared.traffic).connections += 1;
                let shared = Arc::clone(&shared);
                thread::spawn(move || shared.greet(stream));
            }
        });
        mirror
    }
}

impl Drop for MockMirror {
    fn drop(&mut self) {
        self.shared.has_ended.store(true, Ordering::SeqCst);
        // Wakes the listener.
        TcpStream::connect(self.address).ok();
    }
}

impl Shared {
    fn is_running(&self) -> bool {
        !self.has_ended.load(Ordering::SeqCst)
    }

    fn greet(&self, stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let Some(config) = &self.tls else { return self.serve(stream) };
        let tls = ServerConnection::new(Arc::clone(config)).map_err(io::Error::other)?;
        self.serve(StreamOwned::new(tls, stream))
    }

    fn serve(&self, stream: impl Read + Write) -> io::Result<()> {
        let mut stream = BufReader::new(stream);
        loop {
            let head: Vec<String> = (stream.by_ref().lines().map_while(Result::ok))
                .take_while(|line| !line.is_empty())
                .collect();
            let path = head.first().and_then(|line| line.strip_prefix("GET /")?.split(' ').next());
            let Some(path) = path.filter(|_| self.is_running()) else { return Ok(()) };
            self.answer(path, stream.get_mut())?;
        }
    }

    /// An error ends the connection.
    fn answer(&self, path: &str, out: &mut (impl Read + Write)) -> io::Result<()> {
        let file = fs::read(self.folder.join(path));
        let mut traffic = lock(&self.traffic);
        traffic.paths.push(path.to_owned());
        traffic.bytes += file.as_ref().map_or(0, Vec::len);
        drop(traffic);

        let conduct = lock(&self.policy)(path);
        let Ok(mut file) = file else { return send(out, "404 Not Found", 0, b"") };
        let (whole, half) = (file.len(), file.len() / 2);
        let hang_up = || Err(io::ErrorKind::ConnectionAborted.into());
        match conduct {
            Conduct::Honest => send(out, OK, whole, &file),
            Conduct::Curt => send(out, OK, whole, &file).and(hang_up()),
            Conduct::Alter => {
                file[half] ^= 1;
                send(out, OK, whole, &file)
            }
            Conduct::Truncate => send(out, OK, half, &file[..half]),
            Conduct::HangUp => send(out, OK, whole, &file[..half]).and(hang_up()),
            Conduct::Oversize => {
                send(out, OK, 1 << 40, &file)?;
                repeat(out, &[0; 4096], Duration::ZERO)
            }
            Conduct::Flood => {
                out.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
                repeat(out, &[0; 4096], Duration::ZERO)
            }
            Conduct::FloodHeaders => {
                out.write_all(b"HTTP/1.1 200 OK\r\n")?;
                repeat(out, &b"More: to come\r\n".repeat(256), Duration::ZERO)
            }
            Conduct::Replace(bytes) => send(out, OK, bytes.len(), &bytes),
            Conduct::Withhold => send(out, "404 Not Found", 0, b""),
            Conduct::Refuse => send(out, "503 Service Unavailable", 0, b""),
            Conduct::Drip => {
                out.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
                repeat(out, &[0], DRIP)
            }
            Conduct::Stall => io::copy(out, &mut io::sink()).and(hang_up()),
            Conduct::Redirect(to) => {
                send(out, &format!("302 Found\r\nLocation: {to}/{path}"), 0, b"")
            }
        }
    }
}

const OK: &str = "200 OK";

fn send(out: &mut impl Write, status: &str, length: usize, body: &[u8]) -> io::Result<()> {
    out.write_all(format!("HTTP/1.1 {status}\r\nContent-Length: {length}\r\n\r\n").as_bytes())?;
    out.write_all(body)?;
    out.flush()
}

/// Until the client goes away.
fn repeat(out: &mut impl Write, bytes: &[u8], pause: Duration) -> io::Result<()> {
    loop {
        out.write_all(bytes)?;
        out.flush()?;
        thread::sleep(pause);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no thread of the mirror panics")
}
