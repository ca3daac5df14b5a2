//! An encrypted folder, whose storage is in the hands of someone without the key.

use std::ops::ControlFlow;
use std::sync::Arc;

use drivers::Memory;
use layers::encrypted::{COSTS, Encrypted, Passphrase, SetupError, prepare};
use vfs::conformance::Actor;
use vfs::{At, Caller, Cookie, Detail, Name, Node, SetAttrs, Stability, XattrEdit};

use super::{Outcome, text};
use crate::input::{join, steps};

const CONFIG: &str = "gocryptfs.conf";
const FILLING: u8 = b'x';

fn passphrase() -> Passphrase {
    Passphrase::new(b"secret").expect("a sound passphrase")
}

fn prepared() -> Arc<Memory> {
    let below = Arc::new(Memory::new(1 << 20));
    prepare(&*below, Caller::ROOT, &passphrase(), *COSTS.start()).expect("an empty folder");
    below
}

/// The folder lacks another file, so scrypt, which may rightly take a gigabyte, is never run.
pub(super) fn config(bytes: &[u8]) -> Outcome {
    let below = Arc::new(Memory::new(1 << 20));
    let root = Actor::new(&*below, Caller::ROOT);
    root.file(CONFIG, 0o400);
    root.write(CONFIG, 0, bytes).map_err(text)?;
    match Encrypted::open(below.clone(), &passphrase()).err().expect("a refusal") {
        SetupError::File(name, _) if name != CONFIG => Ok(()),
        why => Err(text(why)),
    }
}

pub(super) fn config_seed() -> Vec<u8> {
    Actor::new(&*prepared(), Caller::ROOT).cat(CONFIG).expect("a key").into()
}

/// A step is a stored file, a kind of damage, an offset and some bytes. Data may then be refused,
/// cut short or turned into a hole, but nothing else may come of it.
pub(super) fn contents(bytes: &[u8]) -> Outcome {
    let below = prepared();
    let folder = Encrypted::open(below.clone(), &passphrase()).expect("the right passphrase");
    let (above, below) = (Actor::new(&folder, Caller::ROOT), Actor::new(&*below, Caller::ROOT));
    let long_name = "n".repeat(200);
    above.dir("dir", 0o755);
    above.symlink("link", "file");
    for path in ["file", "dir/inner", &long_name] {
        above.file(path, 0o644);
        above.write(path, 0, &[FILLING; 5000]).expect("room");
        above.set_xattr(path, "colour", XattrEdit::Set(b"green")).expect("room");
    }
    for step in steps(bytes) {
        damage(&below, step);
    }
    for (dir, name, node) in walk(&above) {
        let (fs, cx, mut data) = (above.fs, &above.cx, Vec::new());
        fs.read(cx, &node, 0, 1 << 16, &mut data).ok();
        assert!(data.iter().all(|byte| [FILLING, 0].contains(byte)), "data that nobody wrote");
        fs.read_link(cx, &node).ok();
        for name in fs.xattr_names(cx, &node).unwrap_or_default() {
            fs.xattr(cx, &node, &name).ok();
        }
        fs.write(cx, &node, 4090, &[FILLING; 10], Stability::Unstable).ok();
        fs.remove(cx, &node, At { dir: &dir, name: Name::new(&name).map_err(text)? }).ok();
    }
    Ok(())
}

pub(super) fn contents_seed() -> Vec<u8> {
    join(
        &[[4, 0, 0, 20, 1, 2], [5, 1, 16, 40, 0, 0], [6, 2, 0, 0, b'a', b'b'], [4, 3, 0, 0, 1, 2]]
            .map(Vec::from),
    )
}

fn damage(below: &Actor, step: &[u8]) -> Option<()> {
    let (&[which, how, high, low], bytes) = step.split_first_chunk()?;
    let (all, offset) = (walk(below), u16::from_be_bytes([high, low]).into());
    let ((dir, name, node), fs, cx) = (&all[usize::from(which) % all.len()], below.fs, &below.cx);
    let at = |name| Name::new(name).ok().map(|name| At { dir, name });
    let resized = SetAttrs { size: Some(offset), ..SetAttrs::default() };
    match how % 4 {
        0 => fs.write(cx, node, offset, bytes, Stability::Unstable).map(drop),
        1 => fs.set_attrs(cx, node, &resized, None).map(drop),
        2 => fs.rename(cx, node, at(name)?, at(bytes)?, None).map(drop),
        _ => {
            let name = fs.xattr_names(cx, node).ok()?.pop()?;
            fs.set_xattr(cx, node, &name, XattrEdit::Set(bytes)).map(drop)
        }
    }
    .ok()
}

/// All that can be listed and looked up, each with its directory and its name.
fn walk(actor: &Actor) -> Vec<(Node, Vec<u8>, Node)> {
    let (fs, cx) = (actor.fs, &actor.cx);
    let (mut dirs, mut all) = (Vec::from_iter(fs.root(cx)), Vec::new());
    while let Some(dir) = dirs.pop() {
        let mut names = Vec::new();
        let mut note = |entry: &vfs::Listed| {
            names.push(entry.name.as_bytes().to_vec());
            ControlFlow::Continue(())
        };
        fs.list(cx, &dir, Cookie::START, Detail::AttributesAndIds, &mut note).ok();
        for name in names {
            let found = Name::new(&name).and_then(|name| fs.lookup(cx, At { dir: &dir, name }));
            let Ok(node) = found else { continue };
            dirs.extend(node.attrs.is_dir().then(|| node.clone()));
            all.push((dir.clone(), name, node));
        }
    }
    all
}
