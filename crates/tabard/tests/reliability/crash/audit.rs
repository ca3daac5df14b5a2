//! Holds a server to a ledger.

use std::collections::BTreeMap;
use std::fmt::{self, Debug};

use testkit::client::nfs3::{Error, Handle, Nfs3};

use super::ledger::{BLOCK_LEN, Block, Body, Ledger, Object, Promise};
use super::machine::Volume;
use crate::{patiently, stamped};

#[derive(Default)]
pub(super) struct Findings {
    pub checked: BTreeMap<Promise, usize>,
    pub broken: Vec<(Promise, String)>,
    /// Blocks that were acknowledged as unstable, and how many of them the cuts took.
    unstable: usize,
    pub unstable_lost: usize,
}

impl Findings {
    /// Handles come first, since looking a name up would tell the server where its file is.
    pub(super) fn audit(&mut self, ledger: &Ledger, nfs: &Nfs3, volume: &Volume) {
        for object in &ledger.objects {
            self.audit_object(object, nfs, volume);
        }
        for (place, (object, promise)) in &ledger.names {
            let found = patiently(|| nfs.lookup(&ledger.objects[place.dir].handle, &place.name));
            let found = match found {
                Err(Error::NoEnt | Error::Stale) => Ok(None),
                found => found.map(|entry| Some(entry.handle)),
            };
            let due = object.map(|object| ledger.objects[object].handle.clone());
            self.expect(*promise, &place.name, found, &[Ok(due)]);
        }
    }

    fn audit_object(&mut self, object: &Object, nfs: &Nfs3, volume: &Volume) {
        let (Some((exists, promise)), handle) = (object.exists, &object.handle) else { return };
        let attrs = patiently(|| nfs.getattr(handle));
        let due = if exists { Ok(()) } else { Err(Error::Stale) };
        self.expect(promise, "an old handle", attrs.map(drop), &[due]);
        let Some(attrs) = attrs.ok().filter(|_| exists) else { return };
        if let Some((mode, promise)) = object.mode {
            self.expect(promise, "a mode", attrs.mode, &[mode]);
        }
        if let Some((time, promise)) = object.mtime {
            self.expect(promise, "a time", attrs.mtime.seconds, &[time]);
        }
        match &object.body {
            Body::File(blocks) => self.audit_data(blocks, handle, nfs, volume),
            Body::Directory => {}
            Body::Symlink(target) => {
                self.expect(
                    promise,
                    "a target",
                    nfs.readlink(handle),
                    &[Ok(target.clone().into())],
                );
            }
        }
    }

    fn audit_data(&mut self, blocks: &[Block], file: &Handle, nfs: &Nfs3, volume: &Volume) {
        let read = |first: usize, count: usize| {
            let (offset, len) = (first * BLOCK_LEN, count * BLOCK_LEN);
            nfs.read(file, offset as u64, len.try_into().unwrap()).map(|(data, _)| data)
        };
        let whole = read(0, blocks.len());
        for (index, block) in blocks.iter().enumerate() {
            let found = match &whole {
                Ok(data) => stamp_of(data.chunks(BLOCK_LEN).nth(index).unwrap_or_default()),
                Err(_) => read(index, 1).map_err(Fault::Refused).and_then(|data| stamp_of(&data)),
            };
            let mut allowed: Vec<_> = block.states.iter().copied().map(Ok).collect();
            if block.is_unstable {
                self.unstable += 1;
                self.unstable_lost += usize::from(allowed.last() != Some(&found));
            }
            // An encrypted block spans two pages, and a cut can fall between them.
            if volume.is_encrypted() && allowed.len() > 1 {
                allowed.push(Err(Fault::Refused(Error::Io)));
            }
            self.expect(block.promise, &format!("block {index} of {file:?}"), found, &allowed);
        }
    }

    fn expect<T: PartialEq + Debug>(&mut self, promise: Promise, what: &str, found: T, due: &[T]) {
        *self.checked.entry(promise).or_default() += 1;
        if !due.contains(&found) {
            self.broken.push((promise, format!("{what} is {found:?}, and not one of {due:?}")));
        }
    }
}

#[derive(Debug, PartialEq)]
enum Fault {
    Refused(Error),
    /// No write has had these bytes.
    Garbled,
}

fn stamp_of(data: &[u8]) -> Result<Option<u64>, Fault> {
    match data.first_chunk().copied().map(u64::from_le_bytes) {
        None if data.is_empty() => Ok(None),
        Some(stamp) if data == stamped(stamp, BLOCK_LEN) => Ok(Some(stamp)),
        _ => Err(Fault::Garbled),
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (checks, broken) = (self.checked.values().sum::<usize>(), self.broken.len());
        let Self { unstable, unstable_lost, .. } = self;
        writeln!(f, "{broken} of {checks} checks failed")?;
        writeln!(f, "  {unstable_lost} of {unstable} unstable blocks were lost")?;
        self.checked.iter().try_for_each(|(promise, checks)| {
            let broken = self.broken.iter().filter(|(it, _)| it == promise).count();
            writeln!(f, "  {} by {:?}: {broken} of {checks}", promise.kind, promise.protocol)
        })
    }
}
