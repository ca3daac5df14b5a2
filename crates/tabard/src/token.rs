//! Files of bearer tokens, one to a line. No message shows any part of one.

use std::fs::File;
use std::io::Read;
use std::ops::RangeInclusive;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use web::Head;
use web::http::header::AUTHORIZATION;

/// In hex, the shortest has 128 bits.
const TOKEN_BYTES: RangeInclusive<usize> = 32..=1024;
const MAX_FILE_BYTES: u64 = 64 << 10;

/// There is at least one.
pub(crate) fn read(path: &Path) -> Result<Vec<String>, String> {
    read_checked(path).map_err(|why| format!("cannot use the token file {path:?}: {why}"))
}

/// `blake3::Hash` compares in constant time, and hashing first hides the tokens' lengths.
pub(crate) fn is_among(offered: &[u8], tokens: &[String]) -> bool {
    let offered = blake3::hash(offered);
    tokens.iter().fold(false, |found, token| found | (blake3::hash(token.as_bytes()) == offered))
}

/// The scheme's letter case does not matter (RFC 9110, section 11.1).
pub(crate) fn bearer(head: &Head) -> Option<&[u8]> {
    let (scheme, token) = head.headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim_start().as_bytes())
}

fn read_checked(path: &Path) -> Result<Vec<String>, Box<dyn std::error::Error>> {
    sys::credentials::act_as_server()?;
    let file = File::open(path)?;
    if file.metadata()?.mode() & 0o006 != 0 {
        return Err("it is open to all users; chmod o-rw it".into());
    }
    let mut text = String::new();
    if file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text)? as u64 > MAX_FILE_BYTES {
        return Err(format!("it is larger than {MAX_FILE_BYTES} bytes").into());
    }
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let tokens: Vec<String> = lines.map(String::from).collect();
    let is_sound = |token: &String| {
        TOKEN_BYTES.contains(&token.len()) && token.bytes().all(|byte| byte.is_ascii_graphic())
    };
    if tokens.is_empty() || !tokens.iter().all(is_sound) {
        let (least, most) = TOKEN_BYTES.into_inner();
        let mend = "`openssl rand -hex 32` makes one";
        return Err(format!("a token is a word of {least} to {most} characters; {mend}").into());
    }
    Ok(tokens)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_and_their_file_are_limited_in_size() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let is_taken = |(token, size)| {
            std::fs::write(&file, "x".repeat(token) + &" ".repeat(size - token)).unwrap();
            read(file.path()).is_ok()
        };
        assert_eq!([(32, 32), (1024, 65_536)].map(is_taken), [true; 2]);
        assert_eq!([(31, 32), (1025, 65_536), (1024, 65_537)].map(is_taken), [false; 3]);
    }
}
