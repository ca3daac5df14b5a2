//! The server that tenants run, as the node sees it. Nothing that it says is trusted.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tenants::sandbox::{RESOLVER, printable};
use tenants::{Contact, FileName, Program, Terms};

use crate::confined::SETTINGS;
use crate::control::{Order, Reply, SOCKET};

/// A reload may have host names to look up.
pub(crate) const RELOAD_PATIENCE: Duration = Duration::from_secs(30);

/// Holds the path of this program.
pub(super) struct Server(pub PathBuf);

impl Program for Server {
    fn path(&self) -> &Path {
        &self.0
    }

    fn to_serve(&self, terms: &Terms) -> Vec<OsString> {
        let listen = format!("--listen={}", terms.listen);
        let memory = terms.memory.map(|bytes| format!("--confined-memory={bytes}"));
        let usual = ["serve", "--confined", &listen].into_iter();
        usual.chain(memory.as_deref()).map(Into::into).collect()
    }

    fn to_check(&self) -> Vec<OsString> {
        ["check", "--confined"].map(Into::into).into()
    }

    fn rereads(&self, file: &FileName) -> bool {
        ![SETTINGS, RESOLVER].contains(&file.as_str())
    }

    fn reload(&self, contact: &Contact) -> io::Result<Option<String>> {
        match control(contact, Order::Reload, RELOAD_PATIENCE)? {
            Reply::Reloaded { .. } => Ok(None),
            Reply::NotReloaded { mistakes } => Ok(Some(mistakes)),
            Reply::Status(_) => Err(senseless()),
        }
    }
}

/// The reply's text is safe to print.
pub(crate) fn control(contact: &Contact, order: Order, patience: Duration) -> io::Result<Reply> {
    let mut reply = ask(contact, SOCKET, &order, patience)?;
    escape(&mut reply, matches!(order, Order::Reload));
    serde_json::from_value(reply).map_err(|_| senseless())
}

pub(crate) fn ask<R: DeserializeOwned>(
    contact: &Contact,
    socket: &str,
    order: &impl Serialize,
    patience: Duration,
) -> io::Result<R> {
    let reply = contact.ask(socket, (serde_json::to_string(order)? + "\n").as_bytes(), patience)?;
    // The parser's own message would quote the tenant.
    serde_json::from_slice(&reply).map_err(|_| senseless())
}

pub(super) fn senseless() -> io::Error {
    io::Error::other("its answer is not one that this version reads")
}

/// serde_json bounds the depth.
fn escape(value: &mut Value, may_have_lines: bool) {
    match value {
        Value::String(text) if may_have_lines => *text = printable(text.as_bytes()),
        Value::String(text) => *text = printable(text.as_bytes()).replace('\n', "\\n"),
        Value::Array(items) => items.iter_mut().for_each(|item| escape(item, may_have_lines)),
        Value::Object(fields) => fields.values_mut().for_each(|it| escape(it, may_have_lines)),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_is_escaped_at_every_depth() {
        let mut reply = json!({"exports": [{"path": "/a\u{1b}[2J\nb"}], "pid": 1});
        escape(&mut reply, false);
        assert_eq!(reply, json!({"exports": [{"path": "/a\\u{1b}[2J\\nb"}], "pid": 1}));
    }
}
