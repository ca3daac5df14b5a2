//! The values of options that take one word.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rules::MAX_ID;

use super::report::{Fault, Input, Report};
use super::scanner::Word;
use super::text::suggest;
use super::upstream;
use crate::{Fsid, Rate, Source};

/// What the kernel accepts.
const MAX_PATH: usize = 4095;

/// One of `known`, in any letter case.
pub(super) fn keyword(
    word: &Word,
    what: &str,
    known: &[&'static str],
    report: &mut Report,
) -> Result<&'static str, Fault> {
    let found = known.iter().find(|known| word.is(known));
    let found = *found.ok_or_else(|| word.is_not(what, suggest(&word.bytes, known)))?;
    if word.bytes != found.as_bytes() {
        report.linux(word.span, "would stop reading the file here: it wants this in lower case");
    }
    Ok(found)
}

/// Negative numbers count down from 2^32, as they do for the Linux server.
pub(super) fn anonymous_id(word: &Word) -> Result<u32, Fault> {
    let id = word.parse::<u32>().or_else(|| word.parse::<i32>().map(i32::cast_unsigned));
    let help = "write a decimal number, such as 65534; `id NAME` shows those of a user";
    id.filter(|&id| id <= MAX_ID).ok_or_else(|| word.is_not("an id", help))
}

pub(super) fn rate(word: &Word) -> Result<Rate, Fault> {
    String::from_utf8_lossy(&word.bytes).parse().map_err(|help: &str| word.is_not("a rate", help))
}

pub(super) fn fsid(word: &Word, so_far: Fsid) -> Result<Fsid, Fault> {
    let text = String::from_utf8_lossy(&word.bytes).to_ascii_lowercase();
    if let Some(number) = if text == "root" { Some(0) } else { c_number(&text) } {
        return Ok(Fsid { number: Some(number), ..so_far });
    }
    let digits: String = text.chars().filter(char::is_ascii_hexdigit).collect();
    match u128::from_str_radix(&digits, 16) {
        Ok(uuid) if digits.len() == 32 => Ok(Fsid { uuid: Some(uuid), ..so_far }),
        _ => Err(word.is_not("an fsid", "write `root`, a number, or a UUID with 32 hex digits")),
    }
}

/// The low 32 bits of a decimal, octal or hexadecimal number.
fn c_number(text: &str) -> Option<u32> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (digits, radix) = match unsigned.strip_prefix("0x") {
        Some(digits) => (digits, 16),
        None => (unsigned, if unsigned.starts_with('0') { 8 } else { 10 }),
    };
    let number = u32::try_from(u64::from_str_radix(digits, radix).ok()? % (1 << 32)).ok()?;
    Some(if text.starts_with('-') { number.wrapping_neg() } else { number })
}

pub(super) fn source(word: &Word, input: Input) -> Result<Source, Fault> {
    if word.is("mem:") {
        return Ok(Source::Memory);
    }
    if word.bytes.starts_with(b"/") {
        return absolute_path(word).map(Source::Local);
    }
    if after_scheme(word, upstream::SCHEME).is_some() {
        return upstream::read(word).map(Source::Nfs);
    }
    if word.is("auto:") && input == Input::CommandLine {
        return Ok(Source::Automount(Default::default()));
    }
    // In other sources, an `@` could only follow the colon of their scheme.
    if word.bytes.iter().find(|byte| b"@:".contains(byte)) == Some(&b'@') {
        return Ok(Source::Snapshot { address: text(word)?, reading: Default::default() });
    }
    let message = format!("the `source` {} is not supported in this version", word.cited());
    let help = "write a directory's absolute path, `mem:`, `nfs://HOST/path`, `plugin:/path/lib.so`, \
                or a snapshot's `KEY.NAME@URL`";
    Err(Fault::new(word.span, message, help))
}

pub(super) fn after_scheme<'w>(word: &'w Word, scheme: &str) -> Option<&'w [u8]> {
    let (start, rest) = word.bytes.split_at_checked(scheme.len())?;
    start.eq_ignore_ascii_case(scheme.as_bytes()).then_some(rest)
}

/// What comes before the first `?`, and what after.
pub(super) fn split_at_query(text: &[u8]) -> (&[u8], Option<&[u8]>) {
    let mut parts = text.splitn(2, |&byte| byte == b'?');
    (parts.next().unwrap_or_default(), parts.next())
}

pub(super) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// An address or a URL.
pub(super) fn text(word: &Word) -> Result<String, Fault> {
    let text = path(word)?.to_str().map(String::from);
    text.ok_or_else(|| word.is_not("UTF-8", "write other bytes as in a URL, such as `%ff`"))
}

pub(super) fn absolute_path(word: &Word) -> Result<PathBuf, Fault> {
    if !word.path().is_absolute() {
        return Err(word.is_not("an absolute path", "start it with `/`"));
    }
    Ok(path(word)?.components().collect())
}

pub(super) fn path(word: &Word) -> Result<&Path, Fault> {
    if word.bytes.len() > MAX_PATH {
        let message = format!("the path is longer than {MAX_PATH} bytes");
        return Err(Fault::new(word.span, message, "look for a stray quote"));
    }
    if word.bytes.contains(&0) {
        return Err(Fault::new(word.span, "a path cannot hold a NUL byte", "remove the `\\000`"));
    }
    Ok(word.path())
}
