//! The server that tenants run, as the node sees it. Nothing that it says is trusted.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tenants::sandbox::{CODE_SUFFIX, RESOLVER, printable};
use tenants::{Contact, FileName, Program, Terms, vm};

use crate::confined::SETTINGS;
use crate::control::{Order, Reply, SOCKET};
use crate::monitor::Report;

/// A reload may have host names to look up.
pub(crate) const RELOAD_PATIENCE: Duration = Duration::from_secs(30);

/// A way to a tenant's sockets.
pub(crate) trait Reach {
    /// As [`Contact::ask`].
    fn ask(&self, socket: &str, order: &[u8], patience: Duration) -> io::Result<Vec<u8>>;
}

impl Reach for Contact {
    fn ask(&self, socket: &str, order: &[u8], patience: Duration) -> io::Result<Vec<u8>> {
        self.ask(socket, order, patience)
    }
}

/// Holds the path of this program.
pub(super) struct Server(pub PathBuf, pub vm::Options);

impl Program for Server {
    fn path(&self) -> &Path {
        &self.0
    }

    fn to_serve(&self, terms: &Terms) -> Vec<OsString> {
        let listen = format!("--listen={}", terms.listen);
        let memory = terms.memory.map(|bytes| format!("--confined-memory={bytes}"));
        let usual = ["serve", "--confined", &listen].into_iter();
        let in_guest = (!terms.isolation.is_sandbox()).then_some("--confined-in-guest");
        usual.chain(memory.as_deref()).chain(in_guest).map(Into::into).collect()
    }

    fn machines(&self) -> vm::Options {
        self.1.clone()
    }

    fn to_check(&self) -> Vec<OsString> {
        ["check", "--confined"].map(Into::into).into()
    }

    fn rereads(&self, file: &FileName) -> bool {
        ![SETTINGS, RESOLVER].contains(&file.as_str()) && !file.as_str().ends_with(CODE_SUFFIX)
    }

    fn reload(&self, contact: &Contact) -> io::Result<Option<String>> {
        match control(contact, Order::Reload, RELOAD_PATIENCE)? {
            Reply::Reloaded { .. } => Ok(None),
            Reply::NotReloaded { mistakes } => Ok(Some(mistakes)),
            _ => Err(senseless()),
        }
    }
}

/// The reply's text is safe to print.
pub(crate) fn control(contact: &dyn Reach, order: Order, patience: Duration) -> io::Result<Reply> {
    let reply = exchange(contact, SOCKET, &order, patience)?;
    let reply =
        escape(&reply, !matches!(order, Order::Status | Order::Top)).ok_or_else(senseless)?;
    // To tell which kind of `Reply` it is, serde too would build a tree.
    match order {
        Order::Status => parse(&reply).map(Reply::Status),
        Order::Control { .. } => parse(&reply).map(Reply::Answered),
        Order::Top => parse(&reply).map(Reply::Top),
        Order::Metrics => parse(&reply).map(Report::bounded).map(Reply::Metrics),
        Order::Reload => match parse(&reply)? {
            AfterReload { mistakes: Some(mistakes), .. } => Ok(Reply::NotReloaded { mistakes }),
            AfterReload { exports: Some(exports), warnings: Some(warnings), .. } => {
                Ok(Reply::Reloaded { exports, warnings })
            }
            AfterReload { .. } => Err(senseless()),
        },
    }
}

/// All tenants are asked at once, so each may say far less than to one command.
pub(super) fn report(contact: &Contact, patience: Duration) -> io::Result<Report> {
    let order = serde_json::to_string(&Order::Metrics)? + "\n";
    let reply = contact.ask_briefly(SOCKET, order.as_bytes(), patience, Report::MAX_BYTES)?;
    parse(&reply).map(Report::bounded)
}

#[derive(Deserialize)]
struct AfterReload {
    exports: Option<usize>,
    warnings: Option<Vec<String>>,
    mistakes: Option<String>,
}

pub(crate) fn ask<R: DeserializeOwned>(
    contact: &dyn Reach,
    socket: &str,
    order: &impl Serialize,
    patience: Duration,
) -> io::Result<R> {
    parse(&exchange(contact, socket, order, patience)?)
}

fn exchange(
    contact: &dyn Reach,
    socket: &str,
    order: &impl Serialize,
    patience: Duration,
) -> io::Result<Vec<u8>> {
    contact.ask(socket, (serde_json::to_string(order)? + "\n").as_bytes(), patience)
}

fn parse<R: DeserializeOwned>(reply: &[u8]) -> io::Result<R> {
    // The parser's own message would quote the tenant.
    serde_json::from_slice(reply).map_err(|_| senseless())
}

pub(crate) fn senseless() -> io::Error {
    io::Error::other("its answer is not one that this version reads")
}

/// Rewrites each string of `json`. A tree of its values could take a hundred times the room.
fn escape(mut json: &[u8], may_have_lines: bool) -> Option<Vec<u8>> {
    let mut escaped = Vec::new();
    while let Some(quote) = json.iter().position(|byte| *byte == b'"') {
        let (before, rest) = json.split_at(quote);
        let mut strings = serde_json::Deserializer::from_slice(rest).into_iter::<String>();
        let text = printable(strings.next()?.ok()?.as_bytes());
        let text = if may_have_lines { text } else { text.replace('\n', "\\n") };
        escaped.extend_from_slice(before);
        serde_json::to_writer(&mut escaped, &text).ok()?;
        json = &rest[strings.byte_offset()..];
    }
    escaped.extend_from_slice(json);
    Some(escaped)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn text_is_escaped_at_every_depth() {
        let reply = json!({"exports": [{"path": "/a\u{1b}[2J\n\"b\\"}], "\u{9b}": 1});
        let escaped = escape(reply.to_string().as_bytes(), false).unwrap();
        assert_eq!(
            parse::<Value>(&escaped).unwrap(),
            json!({"exports": [{"path": "/a\\u{1b}[2J\\n\"b\\"}], "\\u{9b}": 1})
        );
        assert_eq!(escape(br#"["unfinished"#, false), None);
    }
}
