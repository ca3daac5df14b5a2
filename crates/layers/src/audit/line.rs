//! One record, as a line of JSON. `docs/layers.md` describes the fields.

use std::fmt::Write;
use std::io;
use std::time::SystemTime;

use serde::ser::{SerializeMap, Serializer};
use serde_json::Value;
use vfs::{Caller, Cx, Error, Origin};

/// Changes if a field comes to mean something else. New fields may appear without that.
const VERSION: u32 = 1;

/// In the order in which they are written.
#[derive(Default)]
pub(super) struct Fields(Vec<(String, Value)>);

pub(super) struct Line<'a> {
    pub fields: &'a Fields,
    pub result: &'static str,
}

impl Fields {
    pub(super) fn of_caller(cx: &Cx, mapped: Option<(u32, u32)>) -> Self {
        let (protocol, client, login) = match cx.origin {
            Origin::Server => ("server", None, None),
            Origin::Fuse => ("fuse", None, None),
            Origin::Nfs(client, principal) => ("nfs", Some(client), principal),
            Origin::Smb(client, login) => ("smb", Some(client), Some(login)),
        };
        let shown = (cx.caller.uid != Caller::UNKNOWN.uid).then_some(cx.caller);
        let mut fields = Self::default();
        fields
            .add("protocol", protocol)
            .add("client", client.map(|address| address.to_canonical().to_string()))
            .add("login", login.filter(|login| !login.is_empty()))
            .add("uid", shown.map(|caller| caller.uid))
            .add("gid", shown.map(|caller| caller.gid))
            .add("as_uid", mapped.map(|(uid, _)| uid))
            .add("as_gid", mapped.map(|(_, gid)| gid));
        fields
    }

    pub(super) fn add(&mut self, name: &str, value: impl Into<Value>) -> &mut Self {
        self.0.push((name.into(), value.into()));
        self
    }

    pub(super) fn add_if(&mut self, name: &str, value: Option<impl Into<Value>>) -> &mut Self {
        self.0.extend(value.map(|value| (name.into(), value.into())));
        self
    }

    /// JSON has only Unicode, so other bytes come a second time, exactly, under `NAME_hex`.
    pub(super) fn add_text(&mut self, name: &str, bytes: &[u8]) -> &mut Self {
        let exact = str::from_utf8(bytes).is_err().then(|| data_encoding::HEXLOWER.encode(bytes));
        self.add(name, String::from_utf8_lossy(bytes)).add_if(&format!("{name}_hex"), exact)
    }
}

impl Line<'_> {
    /// With its newline. `lost` records could not be written before it.
    pub(super) fn text(&self, lost: u64) -> io::Result<String> {
        let mut json = serde_json::Serializer::new(Vec::new());
        let mut map = json.serialize_map(None)?;
        let time = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
        map.serialize_entry("time", &time)?;
        self.fields.0.iter().try_for_each(|(name, value)| map.serialize_entry(name, value))?;
        map.serialize_entry("result", self.result)?;
        if lost > 0 {
            map.serialize_entry("lost", &lost)?;
        }
        map.serialize_entry("version", &VERSION)?;
        map.end()?;

        let mut text = String::new();
        for character in String::from_utf8_lossy(&json.into_inner()).chars() {
            match misleads(character) {
                true => _ = write!(text, "\\u{:04x}", u32::from(character)),
                false => text.push(character),
            }
        }
        Ok(text + "\n")
    }
}

/// JSON lets these stand, but a terminal would act on them, or a reader end the line there.
fn misleads(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(character, '\u{2066}'..='\u{2069}')
}

pub(super) fn name_of(error: Error) -> &'static str {
    match error {
        Error::NotFound => "not_found",
        Error::Denied => "denied",
        Error::NotPermitted => "not_permitted",
        Error::Exists => "exists",
        Error::NotDirectory => "not_directory",
        Error::IsDirectory => "is_directory",
        Error::NotEmpty => "not_empty",
        Error::Invalid => "invalid",
        Error::NameTooLong => "name_too_long",
        Error::TooLarge => "too_large",
        Error::TooManyLinks => "too_many_links",
        Error::CrossDevice => "cross_device",
        Error::NoSpace => "no_space",
        Error::OverQuota => "over_quota",
        Error::ReadOnly => "read_only",
        Error::Unsupported => "unsupported",
        Error::Stale => "stale",
        Error::BadCookie => "bad_cookie",
        Error::Changed => "changed",
        Error::Locked => "locked",
        Error::NoAttribute => "no_attribute",
        Error::Delay => "delay",
        Error::Io => "io_error",
    }
}
