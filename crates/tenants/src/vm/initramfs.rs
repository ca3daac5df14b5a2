//! All the files that a guest starts with: the program, its libraries, and the kernel's modules.
//!
//! The format is in the kernel's Documentation/driver-api/early-userspace/buffer-format.rst.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::errors::Step;

pub(super) const INIT: &str = "/init";
/// They are loaded in the order of their names.
pub(super) const MODULES: &str = "/modules";

/// The server looks for these by itself, so no list of the program's has them.
const ON_DEMAND: [&str; 3] = [sys::gss::SONAME, "libnss_files.so.2", "libnss_dns.so.2"];

const FOLDER: u32 = 0o040_755;
const PROGRAM: u32 = 0o100_755;

/// Pairs of a path in the guest, and the host's file.
pub(super) struct Contents(Vec<(PathBuf, PathBuf)>);

impl Contents {
    pub(super) fn gather(program: &Path, modules: &[PathBuf]) -> io::Result<Self> {
        let mut files = vec![(INIT.into(), program.into())];
        files.extend(libraries_of(program)?.into_iter().map(|path| (path.clone(), path)));
        files.extend(modules.iter().enumerate().map(|(place, module)| {
            let name = module.file_name().unwrap_or_default().display();
            (format!("{MODULES}/{place:03}-{name}").into(), module.clone())
        }));
        Ok(Self(files))
    }

    /// Changes whenever one of the files does.
    pub(super) fn fingerprint(&self) -> io::Result<String> {
        let mut hasher = blake3::Hasher::new();
        for (place, file) in &self.0 {
            let it = fs::metadata(file).step(format_args!("use {file:?}"))?;
            let version = (it.dev(), it.ino(), it.len(), it.ctime(), it.ctime_nsec());
            writeln!(hasher, "{place:?} {version:?}")?;
        }
        Ok(hasher.finalize().to_hex()[..16].into())
    }

    pub(super) fn pack(&self, to: impl Write) -> io::Result<()> {
        let mut archive = BufWriter::new(to);
        let above = self.0.iter().flat_map(|(place, _)| place.ancestors().skip(1));
        for folder in BTreeSet::from_iter(above).into_iter().filter(|it| it.parent().is_some()) {
            append(&mut archive, folder, FOLDER, 0, io::empty())?;
        }
        for (place, path) in &self.0 {
            let file = File::open(path).step(format_args!("read {path:?}"))?;
            let whole = file.metadata()?.len();
            let needed = (place == Path::new(INIT)).then(|| mapped_length(&file)).flatten();
            append(&mut archive, place, PROGRAM, needed.unwrap_or(whole), file)?;
        }
        append(&mut archive, Path::new("TRAILER!!!"), 0, 0, io::empty())?;
        archive.flush()
    }
}

/// With that variable set, the system's loader lists what it would load, and runs nothing.
fn libraries_of(program: &Path) -> io::Result<BTreeSet<PathBuf>> {
    let mut loader = Command::new(program);
    loader.env_clear().env("LD_TRACE_LOADED_OBJECTS", "1").env("LD_PRELOAD", ON_DEMAND.join(" "));
    let listing = loader.stdin(Stdio::null()).output().step("list the program's libraries")?.stdout;
    let listing = String::from_utf8_lossy(&listing);
    Ok(listing.split_whitespace().filter(|word| word.starts_with('/')).map(Into::into).collect())
}

/// Where the last segment of a 64-bit ELF file ends. The symbols after it would only fill the guest.
fn mapped_length(file: &File) -> Option<u64> {
    let number = |at: u64, width: usize| {
        let mut bytes = [0; 8];
        file.read_exact_at(&mut bytes[..width], at).ok().map(|()| u64::from_le_bytes(bytes))
    };
    let (table, entry_size, entries) = (number(32, 8)?, number(54, 2)?, number(56, 2)?);
    (0..entries).try_fold(0, |end: u64, index| {
        let entry = table.checked_add(index * entry_size)?;
        Some(end.max(number(entry + 8, 8)?.checked_add(number(entry + 32, 8)?)?))
    })
}

fn append(
    archive: &mut impl Write,
    place: &Path,
    mode: u32,
    length: u64,
    contents: impl Read,
) -> io::Result<()> {
    let name = place.strip_prefix("/").unwrap_or(place).as_os_str().as_encoded_bytes();
    let size = u32::try_from(length).map_err(io::Error::other)?;
    let name_size = u32::try_from(name.len() + 1).map_err(io::Error::other)?;
    let (inode, owner, links, time, device, checksum) = (0, 0, 1, 0, 0, 0);
    let fields = [inode, mode, owner, owner, links, time, size].into_iter();
    let fields = fields.chain([device; 4]).chain([name_size, checksum]);
    let mut head =
        fields.fold("070701".to_owned(), |all, it| format!("{all}{it:08x}")).into_bytes();
    head.extend(name);
    head.resize((head.len() + 1).next_multiple_of(4), 0);
    archive.write_all(&head)?;
    if io::copy(&mut contents.take(length), archive)? != length {
        return Err(io::Error::other(format!("{place:?} was changed while it was read")));
    }
    archive.write_all(&[0; 3][..(size.wrapping_neg() % 4) as usize])
}
