//! A passphrase, from the first line of a file.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use zeroize::Zeroizing;

/// As in gocryptfs.
const MAX_LEN: usize = 2048;

pub(super) const BOM: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone)]
pub struct Passphrase(Zeroizing<Vec<u8>>);

impl Passphrase {
    pub fn read(path: &Path) -> io::Result<Self> {
        // Never moved, so that no copy escapes the wiping.
        let mut text = Zeroizing::new([0; MAX_LEN + 1]);
        let (mut file, mut len) = (File::open(path)?, 0);
        while !text[..len].contains(&b'\n') {
            match file.read(&mut text[len..])? {
                0 => break,
                count => len += count,
            }
        }
        Self::new(&text[..len])
    }

    pub fn new(text: &[u8]) -> io::Result<Self> {
        let line = text.split(|byte| *byte == b'\n').next().unwrap_or_default();
        let passphrase = Self(Zeroizing::new(line.to_vec()));
        if passphrase.clean().is_empty() {
            Err(io::Error::other("its first line is empty"))
        } else if line.len() > MAX_LEN {
            Err(io::Error::other(format!("its first line is longer than {MAX_LEN} bytes")))
        } else {
            Ok(passphrase)
        }
    }

    /// Whether it has no byte-order mark or carriage return, which gocryptfs takes for part of it.
    pub fn is_clean(&self) -> bool {
        self.clean().len() == self.0.len()
    }

    pub(super) fn clean(&self) -> &[u8] {
        let line = self.0.strip_prefix(BOM).unwrap_or(&self.0);
        line.strip_suffix(b"\r").unwrap_or(line)
    }

    /// Ours, and then gocryptfs's if that differs.
    pub(super) fn readings(&self) -> impl Iterator<Item = &[u8]> {
        [self.clean()].into_iter().chain((!self.is_clean()).then_some(&**self.0))
    }
}
