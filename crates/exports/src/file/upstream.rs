//! `nfs://HOST[:PORT]/path[?mountport=N]`.

use std::net::Ipv6Addr;
use std::num::NonZeroU16;
use std::path::{Component, Path};

use super::report::Fault;
use super::scanner::Word;
use super::values;
use crate::Upstream;

pub(super) const SCHEME: &str = "nfs://";
/// RFC 1813, 5.1.2.
const MAX_PATH: usize = 1024;
const MAX_HOST: usize = 253;

/// `word` starts with [`SCHEME`].
pub(super) fn read(word: &Word) -> Result<Upstream, Fault> {
    values::path(word)?;
    parse(&word.bytes[SCHEME.len()..]).map_err(|help| word.is_not("an NFS server's address", help))
}

fn parse(text: &[u8]) -> Result<Upstream, &'static str> {
    let (text, query) = values::split_at_query(text);
    let slash = text.iter().position(|&byte| byte == b'/');
    let (server, path) = text.split_at(slash.ok_or("write `nfs://HOST/path`")?);
    let (host, port) = host_and_port(&String::from_utf8_lossy(server))?;
    let path = values::as_path(path);
    if path.as_os_str().len() > MAX_PATH || path.components().any(|c| c == Component::ParentDir) {
        return Err("write a path of up to 1024 bytes, without `..`");
    }
    let mount_port = query.map(|query| {
        let query = String::from_utf8_lossy(query).to_ascii_lowercase();
        port_number(query.strip_prefix("mountport=").ok_or("only `mountport=N` may follow `?`")?)
    });
    let path = Path::components(path).collect();
    Ok(Upstream { host, port, path, mount_port: mount_port.transpose()? })
}

fn host_and_port(server: &str) -> Result<(String, Option<u16>), &'static str> {
    const BRACKETS: &str = "write an IPv6 address in brackets: `nfs://[2001:db8::1]/path`";
    let (host, rest) = match server.strip_prefix('[') {
        Some(rest) => {
            let (address, rest) = rest.split_once(']').ok_or(BRACKETS)?;
            (address.parse::<Ipv6Addr>().map_err(|_| BRACKETS)?.to_string(), rest)
        }
        None if server.matches(':').count() > 1 => return Err(BRACKETS),
        None => {
            let (name, rest) = server.split_at(server.find(':').unwrap_or(server.len()));
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
            if name.is_empty() || name.len() > MAX_HOST || !name.chars().all(is_plain) {
                return Err("after `nfs://`, write a host's name or address");
            }
            (name.to_ascii_lowercase(), rest)
        }
    };
    match rest {
        "" => Ok((host, None)),
        _ => Ok((host, Some(port_number(rest.strip_prefix(':').ok_or(BRACKETS)?)?))),
    }
}

fn port_number(text: &str) -> Result<u16, &'static str> {
    text.parse().map(NonZeroU16::get).map_err(|_| "write a port from 1 to 65535")
}
