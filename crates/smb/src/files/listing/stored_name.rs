//! The case in which a name is stored.

use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;

use vfs::{At, Cookie, Detail, Error, Node};

use crate::call::Call;
use crate::spelling::{self, is_alike};
use crate::status::Result;

/// How a listing shows the name by which a look-up has found `node`.
pub(in crate::files) fn stored_name(call: &Call, at: At, node: &Node) -> Result<String> {
    let asked = spelling::shown(at.name.as_bytes());
    if !call.export.flavour().casefold {
        return Ok(asked.into());
    }
    // This fails to tell only for links, and for storage that is not the server's.
    let path = call.fs.local_path(node).ok().flatten().unwrap_or_default();
    let last = spelling::shown(path.file_name().unwrap_or_default().as_bytes());
    if is_alike(&last, &asked) {
        return Ok(last.into());
    }
    let mut alike = None;
    let scanned = call.fs.list(&call.cx, at.dir, Cookie::START, Detail::Names, &mut |listed| {
        let name = spelling::shown(listed.name.as_bytes());
        if is_alike(&name, &asked) && (alike.is_none() || name == asked) {
            alike = Some(name.to_string());
        }
        if name == asked { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    match scanned {
        Ok(_) | Err(Error::Denied) => Ok(alike.unwrap_or_else(|| asked.into())),
        Err(error) => Err(error.into()),
    }
}
