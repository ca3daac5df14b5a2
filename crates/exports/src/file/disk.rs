//! Finding and reading files, and resolving the paths in them.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::report::Report;
use super::scanner::Scanner;

/// Of an exports file or a map file.
const MAX_FILE_MIB: u64 = 64;

/// The file itself, or a folder's `*.exports` in version order.
pub(super) fn files(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut names = Vec::new();
    for entry in fs::read_dir(path)? {
        let name = entry?.file_name();
        let bytes = name.as_bytes();
        if bytes.ends_with(b".exports") && !bytes.starts_with(b".") && !path.join(&name).is_dir() {
            names.push(name);
        }
    }
    names.sort_by_cached_key(|name| version_key(name.as_bytes()));
    Ok(names.iter().map(|name| path.join(name)).collect())
}

/// Orders as strverscmp(3): longer numbers come later, and leading zeros make a fraction.
fn version_key(name: &[u8]) -> Vec<u8> {
    let mut key = Vec::new();
    for run in name.chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit()) {
        let zeros = run.iter().take_while(|&&byte| byte == b'0').count();
        // A file name has at most 255 bytes.
        let length = |count| u8::try_from(count).unwrap_or(u8::MAX);
        match run[0] {
            b'0' => key.extend([b'0', !length(zeros), u8::from(zeros == run.len())]),
            b'1'..=b'9' => key.extend([b'1', length(run.len())]),
            _ => {}
        }
        key.extend(run);
    }
    key
}

pub(super) fn read(path: &Path) -> io::Result<Vec<u8>> {
    read_open(File::open(path)?)
}

pub(super) fn read_open(file: File) -> io::Result<Vec<u8>> {
    let (limit, mut text) = (MAX_FILE_MIB << 20, Vec::new());
    if file.take(limit + 1).read_to_end(&mut text)? as u64 > limit {
        return Err(io::Error::other(format!("it is larger than {MAX_FILE_MIB} MiB")));
    }
    Ok(text)
}

/// Does not wait for a pipe or a device.
pub(super) fn read_regular(path: &Path) -> io::Result<Vec<u8>> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    read(path)
}

pub(super) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Starts on the contents of a file, unless they are not text.
pub(super) fn open(path: &Path, text: &[u8], report: &mut Report) -> Option<Scanner> {
    let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
    let scanner = report.open(path.as_os_str().as_bytes(), text);
    let first = |wanted: u8| text.iter().position(|&byte| byte == wanted);
    let (at, message, help) = match (first(0), first(b'\r'), first(b'\n')) {
        (Some(at), ..) => {
            (at, "the file holds a NUL byte", "save the file as plain text in UTF-8, not UTF-16")
        }
        // It would read as one line, and perhaps as one comment.
        (None, Some(at), None) if !text[at..].trim_ascii().is_empty() => {
            (at, "the lines end in CR alone", "save the file with LF or CRLF line ends")
        }
        _ => return Some(scanner),
    };
    report.error(scanner.span(at, at + 1), message, help);
    None
}

pub(super) fn real_directory(path: &Path) -> io::Result<PathBuf> {
    let real = fs::canonicalize(path)?;
    if fs::metadata(&real)?.is_dir() { Ok(real) } else { Err(io::ErrorKind::NotADirectory.into()) }
}

/// Resolves as much of the path as exists.
pub fn real_so_far(path: &Path) -> PathBuf {
    let resolve = |known| Some(fs::canonicalize(known).ok()?.join(path.strip_prefix(known).ok()?));
    path.ancestors().find_map(resolve).as_deref().unwrap_or(path).components().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_sort_in_version_order() {
        // The numbers at the start are the example in strverscmp(3).
        let names = "000 00 01 010 09 0 1 9 10 10-a 10-b a a2 a10 b";
        let mut sorted: Vec<_> = names.split(' ').rev().collect();
        sorted.sort_by_key(|name| version_key(name.as_bytes()));
        assert_eq!(sorted.join(" "), names);
    }
}
