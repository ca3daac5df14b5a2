//! Random steps, in words that every protocol can put its own way.

use std::fmt;

use fastrand::Rng;

use super::survey::{CLOCK, File, Survey, join, split};

/// Both users take their names from these, so each often tries one that the other has.
const NAMES: [&str; 10] = ["a", "A", "b", "dir", "den", "DEN", "secret", "Secret", "x", "link"];
/// None leads upward, so no link leaves the folder.
const TARGETS: [&str; 8] = ["a", "A", "dir", "den", "den/inside", "secret", "SECRET", "link"];
/// Bob never has this name, however Alice has reached its directory.
const UNCONTESTED: &str = "new";
const MAX_DEPTH: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verb {
    Stat,
    List,
    Read,
    Write,
    Resize,
    SetMode,
    Acl,
    Xattr,
    Lock,
    Volume,
    Mount,
    Create,
    MakeDir,
    Symlink,
    Link,
    Rename,
    Remove,
    RemoveDir,
}

use Verb::*;

/// The commoner ones are here twice.
const VERBS: [Verb; 23] = [
    Stat, Stat, List, List, List, Read, Write, Resize, SetMode, Acl, Xattr, Lock, Volume, Mount,
    Create, Create, MakeDir, Symlink, Link, Rename, Rename, Remove, RemoveDir,
];

pub(super) struct Step {
    pub verb: Verb,
    pub path: String,
    /// The new name, or a link's target.
    pub other: String,
    /// Picks a file that the client has met before, to use in place of `path`.
    pub earlier: Option<usize>,
    /// For the choices that only a protocol can make.
    pub seed: u64,
}

impl Step {
    /// She aims at her own files, at Bob's as if she had guessed them, and at nothing.
    pub(super) fn of_alice(dice: &mut Rng, files: &Survey) -> Self {
        let verb = pick(dice, VERBS);
        let suits = |file: &File| match verb {
            List | Mount | RemoveDir => file.is_dir || file.is_link,
            Read | Write | Resize | Lock | Link => !file.is_dir,
            _ => true,
        };
        let mut path = match dice.u8(..10) {
            0..6 => any(dice, files, |file| file.is_visible() && suits(file)),
            6..9 => any(dice, files, |file| !file.is_visible()),
            _ => join(&any(dice, files, File::is_visible), pick(dice, TARGETS)),
        };
        if dice.u8(..5) == 0 {
            path = if dice.bool() { path.to_uppercase() } else { path.to_lowercase() };
        }
        let claim = match dice.u8(..6) {
            0 => join(&any(dice, files, |file| file.is_dir || file.is_link), UNCONTESTED),
            _ => new_name(dice, files, File::is_visible),
        };
        // The file would take the old spelling of the name, where the new one is Bob's.
        let is_respelling = files.alike(&claim).any(File::is_visible)
            && files.find(&claim).is_some_and(|file| file.is_bobs);
        if is_respelling && matches!(verb, Link | Rename) {
            return Self::of_alice(dice, files);
        }
        let earlier = (dice.u8(..6) == 0).then(|| dice.u16(..).into());
        Self { earlier, ..Self::new(dice, verb, path, claim) }
    }

    /// He changes only his own files, and takes only names that are free.
    pub(super) fn of_bob(dice: &mut Rng, files: &Survey) -> Self {
        let verb = pick(dice, VERBS);
        let path = any(dice, files, |file| match verb {
            Stat | List | Volume => file.is_bobs || file.is_dir,
            Remove | Rename => file.is_bobs,
            RemoveDir => file.is_bobs && file.is_dir,
            _ => file.is_bobs && !file.is_link,
        });
        let claim = new_name(dice, files, |_| true);
        if verb == Mount || path.is_empty() || files.find(&claim).is_some() {
            return Self::of_bob(dice, files);
        }
        Self::new(dice, verb, path, claim)
    }

    fn new(dice: &mut Rng, verb: Verb, path: String, claim: String) -> Self {
        let (path, other) = match verb {
            Create | MakeDir | Symlink => (claim, pick(dice, TARGETS).into()),
            _ => (path, claim),
        };
        Self { verb, path, other, earlier: None, seed: dice.u64(..) }
    }

    fn claim(&self) -> Option<&str> {
        match self.verb {
            Create | MakeDir | Symlink => Some(&self.path),
            Link | Rename => Some(&self.other),
            _ => None,
        }
    }

    /// Whether a server that folds case and follows links could take Bob to a visible file.
    pub(super) fn could_reach_another_file(&self, files: &Survey) -> bool {
        self.claim().is_some_and(|claim| files.alike(claim).next().is_some())
            || files.find(&self.path).is_some_and(|file| file.is_link)
    }

    /// The leak of a guessed name.
    pub(super) fn claims_hidden_name(&self, files: &Survey) -> bool {
        self.claim().and_then(|it| files.find(it)).is_some_and(|it| it.is_bobs && !it.is_buried)
    }

    /// The leak of a directory that only seems empty.
    pub(super) fn removes_hidden_entries(&self, files: &Survey) -> bool {
        let name = match self.verb {
            Remove | RemoveDir => split(&self.path).1,
            Rename => split(&self.other).1,
            _ => return false,
        };
        let is_named = |dir: &&File| split(&dir.path).1.eq_ignore_ascii_case(name);
        files.0.iter().filter(|dir| dir.is_visible()).filter(is_named).any(|dir| {
            let entries = Vec::from_iter(files.entries(&dir.path));
            !entries.is_empty() && entries.iter().all(|entry| entry.is_bobs)
        })
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {:?}", self.verb, self.path)?;
        if matches!(self.verb, Symlink | Link | Rename) {
            write!(f, " {:?}", self.other)?;
        }
        self.earlier.iter().try_for_each(|_| write!(f, ", or by an earlier handle"))
    }
}

pub(super) fn pick<T: Copy, const N: usize>(dice: &mut Rng, among: [T; N]) -> T {
    among[usize::from(dice.u8(..)) % N]
}

/// Mostly one that keeps the file usable. None hands a directory's group down to Bob's files.
pub(super) fn any_mode(dice: &mut Rng) -> u32 {
    pick(dice, [0o777, 0o777, 0o777, 0o777, 0o1777, 0o755, 0o700, 0o644, 0o311])
}

pub(super) fn any_data(dice: &mut Rng) -> Vec<u8> {
    vec![dice.u8(..); dice.u8(1..40).into()]
}

/// The root, if none is wanted.
fn any(dice: &mut Rng, files: &Survey, is_wanted: impl Fn(&File) -> bool) -> String {
    let wanted = Vec::from_iter(files.0.iter().filter(|it| it.path != CLOCK && is_wanted(it)));
    dice.choice(wanted).map(|file| file.path.clone()).unwrap_or_default()
}

fn new_name(dice: &mut Rng, files: &Survey, is_wanted: impl Fn(&File) -> bool) -> String {
    let has_room = |dir: &File| dir.is_dir && dir.path.split('/').count() < MAX_DEPTH;
    join(&any(dice, files, |dir| has_room(dir) && is_wanted(dir)), pick(dice, NAMES))
}
