//! Reading directories.

use plugin::{Entries, Entry};
use vfs::{Cookie, Cx, Error, ListSink, Listed, Name, Node, Result};

use super::Driver;

/// How many entries are copied at a time. The sink may call the driver again, so it runs only once
/// the plug-in has returned, and holds no lock.
const BATCH: usize = 128;

const COOKIES_END: u64 = 1 << 63;

impl Driver {
    /// As [`vfs::Fs::list`] in full detail, for a caller who may.
    pub(super) fn entries(
        &self,
        cx: &Cx,
        dir: &Node,
        Cookie(mut after): Cookie,
        sink: ListSink,
    ) -> Result<bool> {
        let dir = self.own(dir)?;
        if after >= COOKIES_END {
            return Err(Error::BadCookie);
        }
        loop {
            let (mut batch, mut has_more) = (Vec::new(), false);
            let receive = |entry: &Entry| {
                has_more = batch.len() == BATCH;
                if !has_more {
                    let name = Name::new(&entry.name).map(|name| name.as_bytes().to_vec());
                    batch.push((name, entry.cookie, entry.node));
                }
                !has_more
            };
            Entries::with(receive, |out| self.ask(cx, |call| call.list(&dir, after, out)))?;

            for (name, cookie, node) in batch {
                let name = name.map_err(|_| self.plugin.fault("an impossible name"))?;
                if cookie <= after || cookie >= COOKIES_END {
                    return Err(self.plugin.fault("cookies that do not ascend from 1 to 2^63"));
                }
                let (id, attrs) = self.checked(&node)?;
                let listed = Listed {
                    name: Name::new(&name)?,
                    file_id: attrs.file_id,
                    cookie: Cookie(cookie),
                    attrs: Some(attrs),
                    id: Some(id),
                    next: None,
                };
                if sink(&listed).is_break() {
                    return Ok(false);
                }
                after = cookie;
            }
            if !has_more {
                return Ok(true);
            }
        }
    }
}
