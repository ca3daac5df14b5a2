//! From the path in a URL to an entry of one snapshot.

use percent_encoding::percent_decode_str;
use snapshot::read::Snapshot;
use snapshot::{Entry, Node};
use web::files::Refusal;
use web::http::StatusCode;

/// As on Linux.
const MAX_LINKS: usize = 40;
/// For one request, counting the names in links' targets.
const MAX_LOOKUPS: usize = 1024;

#[derive(Debug, thiserror::Error)]
pub(super) enum Miss {
    #[error("the snapshot has no such file")]
    Absent,
    #[error("a symbolic link leads out of the snapshot")]
    Outside,
    #[error("the way there has more than {MAX_LINKS} symbolic links or {MAX_LOOKUPS} names")]
    TooFar,
    #[error(transparent)]
    Unread(#[from] snapshot::read::Error),
}

/// The decoded names in a path. A browser has dealt with `.` and `..` already.
pub(crate) fn names(path: &str) -> Result<Vec<Vec<u8>>, Refusal> {
    let path = path.strip_suffix('/').unwrap_or(path);
    let decode = |name| match Vec::from_iter(percent_decode_str(name)) {
        name if matches!(&name[..], b"" | b"." | b"..") => {
            Err(Refusal::new(StatusCode::BAD_REQUEST, "a name may not be empty, `.` or `..`"))
        }
        name => Ok(name),
    };
    path.split('/').skip(1).map(decode).collect()
}

/// A place in a snapshot, reached as the kernel would reach it.
pub(super) struct Walk<'a> {
    snapshot: &'a Snapshot,
    /// Never a link.
    pub here: Entry,
    above: Vec<Entry>,
    links: usize,
    lookups: usize,
}

impl<'a> Walk<'a> {
    pub(super) fn from_top(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, here: snapshot.top(), above: Vec::new(), links: 0, lookups: 0 }
    }

    /// Goes to `name`, and on to where it leads if it is a link.
    pub(super) fn step(&mut self, name: &[u8]) -> Result<(), Miss> {
        let Node::Directory { directory, .. } = &self.here.node else { return Err(Miss::Absent) };
        match name {
            b"" | b"." => {}
            b".." => self.here = self.above.pop().ok_or(Miss::Outside)?,
            _ if self.lookups == MAX_LOOKUPS => return Err(Miss::TooFar),
            _ => {
                self.lookups += 1;
                match self.snapshot.lookup(directory, name, &|| {})?.ok_or(Miss::Absent)? {
                    Entry { node: Node::Symlink { target }, .. } => self.follow(&target)?,
                    entry => self.above.push(std::mem::replace(&mut self.here, entry)),
                }
            }
        }
        Ok(())
    }

    fn follow(&mut self, target: &[u8]) -> Result<(), Miss> {
        if target.starts_with(b"/") {
            return Err(Miss::Outside);
        }
        if self.links == MAX_LINKS {
            return Err(Miss::TooFar);
        }
        self.links += 1;
        target.split(|&byte| byte == b'/').try_for_each(|name| self.step(name))
    }
}
