//! A directory as a page of HTML. Names are any bytes, and a publisher may have chosen them to harm.

use std::fmt::{self, Display, Write};
use std::ops::ControlFlow;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use snapshot::read::{Result, Snapshot};
use snapshot::{Directory, Entry, Node, Root};

/// How many entries are held in memory and sent together.
const ROWS_IN_A_PART: u64 = 64;
/// All but what RFC 3986 calls unreserved.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const STYLE: &str = ":root{color-scheme:light dark}body{font-family:sans-serif}\
    td,th{padding-right:2em;text-align:left}td:first-child{white-space:pre-wrap}";

pub(super) const HEADERS: [(&str, &str); 2] = [
    ("content-type", "text/html; charset=utf-8"),
    ("content-security-policy", "default-src 'none'; style-src 'unsafe-inline'"),
];

pub(super) struct Listing {
    pub directory: Directory,
    /// Decoded, and with a slash at each end.
    pub path: Vec<u8>,
}

impl Listing {
    /// Empty after the last.
    pub(super) fn part(&self, snapshot: &Snapshot, index: u64) -> Result<String> {
        let (first, entries) = (index * ROWS_IN_A_PART, self.directory.entries);
        let mut html = String::new();
        if index == 0 {
            html = self.opening();
        } else if first >= entries {
            return Ok(html);
        }
        let end = entries.min(first + ROWS_IN_A_PART);
        let mut add = |at, entry: &Entry| {
            html += &row(entry);
            if at + 1 < end { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        snapshot.list(&self.directory, first, &mut add, &|| {})?;
        if end == entries {
            html += "</table>\n";
        }
        Ok(html)
    }

    fn opening(&self) -> String {
        let path = Escaped(&self.path);
        let up = if self.path == b"/" { "" } else { "<tr><td><a href=\"../\">../</a>\n" };
        format!(
            "<!doctype html>\n<meta name=\"viewport\" content=\"width=device-width\">\n\
             <title>{path}</title>\n<style>{STYLE}</style>\n<h1>{path}</h1>\n\
             <table>\n<tr><th>Name<th>Bytes<th>Modified\n{up}"
        )
    }
}

fn row(entry: &Entry) -> String {
    let (slash, target, size) = match &entry.node {
        Node::Directory { .. } => ("/", String::new(), String::new()),
        Node::Symlink { target } => ("", format!(" → {}", Escaped(target)), String::new()),
        Node::File { content, .. } => ("", String::new(), content.size.to_string()),
    };
    let (link, name) = (encoded(&entry.name), Escaped(&entry.name));
    let time = modified(entry).map(|time| humantime::format_rfc3339_seconds(time).to_string());
    let time = time.unwrap_or_default();
    format!("<tr><td><a href=\"{link}{slash}\">{name}{slash}</a>{target}<td>{size}<td>{time}\n")
}

/// A name as a relative URL. Its colons are encoded too, so it cannot pass for a scheme.
pub(crate) fn encoded(name: &[u8]) -> impl Display {
    percent_encode(name, RESERVED)
}

/// `None` before 1970 and after 9999.
pub(super) fn modified(entry: &Entry) -> Option<SystemTime> {
    let seconds = entry.modified.secs.try_into().ok().filter(|&secs| secs <= Root::MAX_TIME)?;
    Some(UNIX_EPOCH + Duration::from_secs(seconds))
}

/// Text for HTML. What is not UTF-8, or would hide or reorder other text, shows as an escape.
struct Escaped<'a>(&'a [u8]);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for letter in chunk.valid().chars() {
                match letter {
                    '&' | '<' | '>' | '"' | '\'' => write!(f, "&#{};", u32::from(letter))?,
                    '\\' | '\0'..='\x1f' | '\x7f'..='\u{9f}' => letter.escape_default().fmt(f)?,
                    '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                        letter.escape_unicode().fmt(f)?;
                    }
                    _ => f.write_char(letter)?,
                }
            }
            chunk.invalid().escape_ascii().fmt(f)?;
        }
        Ok(())
    }
}
