//! Opening `owners=xattr`.

use std::sync::Arc;

use exports::Source;
use layers::Owners;
use sys::credentials::server;
use vfs::{Caller, Cx, Fs};

pub(crate) fn open(driver: Arc<dyn Fs>, source: &Source) -> Result<Arc<dyn Fs>, String> {
    let server = server();
    let cx = Cx::new(Caller { uid: server.uid, gid: server.gid, groups: &server.groups });
    let has_xattrs = match source {
        Source::Nfs(_) | Source::Snapshot { .. } | Source::Automount(_) => false,
        // One that is not there yet may have them. If not, nothing can be made in it.
        Source::Local(_) | Source::Memory | Source::Plugin(_) => {
            let volume = driver.root(&cx).and_then(|root| driver.volume(&cx, &root));
            volume.ok().is_none_or(|volume| volume.has_xattrs)
        }
    };
    if !has_xattrs {
        return Err(format!("{source} cannot hold `user.` extended attributes"));
    }
    Ok(Arc::new(Owners::new(driver, cx.caller)))
}
