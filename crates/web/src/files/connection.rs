//! Answering the requests of one connection, in turn.

use std::fs::File;
use std::io::{self, IoSliceMut};
use std::num::NonZero;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use hyper::StatusCode;
use rustix::fs::{Advice, fadvise};
use rustix::io::{Errno, ReadWriteFlags, preadv2};
use tokio::task::spawn_blocking;

use super::conditions::Verdict;
use super::head::{Head, date};
use super::request::{Manner, Request};
use super::socket::Socket;
use super::{Body, Piece, ReadPart, ReadRange, Refusal, Site};

/// The most of a [`Body::Ranges`] that a connection holds in memory.
const PIECE_BYTES: u64 = 128 << 10;
/// The most of a file that is asked of the disk at one time.
const STRETCH_BYTES: u64 = 4 << 20;

pub(super) async fn serve(mut socket: Socket, site: &Arc<dyn Site>) -> io::Result<()> {
    while let Some(request) = socket.next_request().await? {
        let manner = request.as_ref().map_or(Manner::FINAL, |request| request.manner);
        let reply = Reply { socket: &socket, manner };
        let sent = match request {
            Ok(request) => reply.answer(request, site).await,
            Err(refusal) => Err(refusal.into()),
        };
        match sent {
            Ok(()) => {}
            Err(Fault::Refused(refusal)) => reply.refuse(refusal).await?,
            Err(Fault::Broken(error)) => return Err(error),
        }
        if manner.is_last {
            return socket.part().await;
        }
    }
    Ok(())
}

enum Fault {
    /// Nothing has been sent yet.
    Refused(Refusal),
    Broken(io::Error),
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Broken(error)
    }
}

struct Reply<'a> {
    socket: &'a Socket,
    manner: Manner,
}

impl Reply<'_> {
    async fn answer(&self, request: Request, site: &Arc<dyn Site>) -> Result<(), Fault> {
        let Request { path, conditions, .. } = request;
        let content = match site.find_at_once(&path) {
            Some(found) => found?,
            None => waiting(site, move |site| site.find(&path)).await??,
        };
        let size = match &content.body {
            Body::Bytes(bytes) => Some(bytes.len() as u64),
            Body::File { size, .. } | Body::Ranges { size, .. } => Some(*size),
            Body::Parts(_) => None,
        };
        let modified = content.modified.and_then(date);
        let start = |status| {
            let mut head = Head::new(status, self.manner);
            content.headers.iter().for_each(|(name, value)| head.add(name, value));
            head.add("etag", format_args!("\"{}\"", content.tag));
            modified.iter().for_each(|date| head.add("last-modified", date));
            head
        };
        let all = size.unwrap_or(0);
        let (mut head, range) = match conditions.judge(&content.tag, modified, size) {
            Verdict::Whole => (start(StatusCode::OK), 0..all),
            Verdict::Part(range) => {
                let mut head = start(StatusCode::PARTIAL_CONTENT);
                let (first, last) = (range.start, range.end - 1);
                head.add("content-range", format_args!("bytes {first}-{last}/{all}"));
                (head, range)
            }
            Verdict::NotModified => {
                return Ok(self.socket.send(&start(StatusCode::NOT_MODIFIED).before(&[])).await?);
            }
            Verdict::Failed => {
                return Err(Refusal::new(StatusCode::PRECONDITION_FAILED, "it has changed").into());
            }
            Verdict::PastTheEnd => {
                let refusal = Refusal::new(StatusCode::RANGE_NOT_SATISFIABLE, "it is not so long");
                return Err(refusal.with("content-range", format!("bytes */{all}")).into());
            }
        };
        if size.is_some() {
            head.add("accept-ranges", "bytes");
            head.add("content-length", range.end - range.start);
        } else if self.manner.knows_chunks {
            head.add("transfer-encoding", "chunked");
        }
        if !self.manner.wants_body || size == Some(0) {
            return Ok(self.socket.send(&head.before(&[])).await?);
        }
        match &content.body {
            Body::Bytes(bytes) => {
                let part = &bytes[in_memory(range.start)..in_memory(range.end)];
                Ok(self.socket.send(&head.before(part)).await?)
            }
            Body::File { file, .. } => Ok(self.send_file(head, file, range).await?),
            Body::Ranges { read, .. } => self.send_ranges(head, read, range).await,
            Body::Parts(read) => self.send_parts(head, read).await,
        }
    }

    async fn send_file(&self, head: Head, file: &Arc<File>, range: Range<u64>) -> io::Result<()> {
        self.socket.send_ahead(&head.before(&[])).await?;
        for stretch in split(range, STRETCH_BYTES) {
            // sendfile would wait for the disk, and with it all of this thread's connections.
            if is_on_disk(file, stretch.end - 1) {
                let (start, end) = (stretch.start, stretch.end);
                waiting(file, move |file| load(file, start..end)).await??;
            }
            self.socket.send_file(file, stretch).await?;
        }
        Ok(())
    }

    async fn send_ranges(
        &self,
        head: Head,
        read: &Arc<ReadRange>,
        range: Range<u64>,
    ) -> Result<(), Fault> {
        let mut head = Some(head);
        for Range { start, end } in split(range, PIECE_BYTES) {
            let count = in_memory(end - start);
            let piece = waiting(read, move |read| read(start, count)).await?;
            if piece.as_ref().is_ok_and(|piece| piece.len() != count) {
                return Err(io::Error::other("the content does not have its size").into());
            }
            self.send_piece(head.take(), piece).await?;
        }
        Ok(())
    }

    async fn send_parts(&self, head: Head, read: &Arc<ReadPart>) -> Result<(), Fault> {
        let mut head = Some(head);
        for index in 0.. {
            let mut part = waiting(read, move |read| read(index)).await?;
            let is_end = part.as_ref().is_ok_and(Vec::is_empty);
            if self.manner.knows_chunks {
                part = part
                    .map(|it| [format!("{:x}\r\n", it.len()).as_bytes(), &it, b"\r\n"].concat());
            }
            self.send_piece(head.take(), part).await?;
            if is_end {
                break;
            }
        }
        Ok(())
    }

    /// The head waits for the first piece, so that an early failure can still be explained.
    async fn send_piece(&self, head: Option<Head>, piece: Piece) -> Result<(), Fault> {
        let bytes = match head {
            Some(head) => head.before(&piece?),
            None => piece.map_err(|refusal| io::Error::other(refusal.why))?,
        };
        Ok(self.socket.send(&bytes).await?)
    }

    async fn refuse(&self, Refusal { status, why, header }: Refusal) -> io::Result<()> {
        let text = format!("{status}: {why}\n");
        let mut head = Head::new(status, self.manner);
        head.add("content-type", "text/plain; charset=utf-8");
        head.add("cache-control", "no-store");
        head.add("content-length", text.len());
        header.iter().for_each(|(name, value)| head.add(name, value));
        let body = if self.manner.wants_body { text.as_bytes() } else { &[] };
        self.socket.send(&head.before(body)).await
    }
}

/// Runs `work` on a thread that may wait.
async fn waiting<S: ?Sized + Send + Sync + 'static, T: Send + 'static>(
    subject: &Arc<S>,
    work: impl FnOnce(&S) -> T + Send + 'static,
) -> io::Result<T> {
    let subject = Arc::clone(subject);
    Ok(spawn_blocking(move || work(&subject)).await?)
}

fn split(Range { start, end }: Range<u64>, most: u64) -> impl Iterator<Item = Range<u64>> {
    (start..end).step_by(in_memory(most)).map(move |at| at..end.min(at.saturating_add(most)))
}

/// For a count of bytes that are, or fit, in memory.
fn in_memory(count: u64) -> usize {
    count.try_into().unwrap_or(usize::MAX)
}

/// False also where the file system cannot tell.
fn is_on_disk(file: &File, offset: u64) -> bool {
    let read = preadv2(file, &mut [IoSliceMut::new(&mut [0])], offset, ReadWriteFlags::NOWAIT);
    read == Err(Errno::AGAIN)
}

fn load(file: &File, Range { start, end }: Range<u64>) -> io::Result<()> {
    fadvise(file, start, NonZero::new(end - start), Advice::WillNeed)?;
    file.read_exact_at(&mut [0], end - 1)
}
