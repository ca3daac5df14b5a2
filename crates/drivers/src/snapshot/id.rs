//! Ids, which depend on nothing but a file's path and version.
//!
//! Clients keep them across upgrades, so this layout and these hashes must stay as they are.
//!
//! | Bits | Holds |
//! |---|---|
//! | 64 | The stamp: a hash of the path, and of the version unless it is a directory |
//! | 54 | The route: the bits are shared out among the path's names, each giving some of its hash |
//! | 9 | How many names the path has |
//! | 1 | Whether it is a directory |
//!
//! The route leads a search from the top to the file, past nearly everything else.

use snapshot::{Entry, Node};

const ROUTE_BITS: u32 = 54;
const DEPTH_BITS: u32 = 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Id {
    pub stamp: u64,
    pub rest: u64,
}

impl Id {
    pub(super) fn is_dir(self) -> bool {
        self.rest & 1 == 1
    }

    pub(super) fn depth(self) -> u32 {
        (self.rest >> 1 & ((1 << DEPTH_BITS) - 1)) as u32
    }

    /// Whether the file's path may have this name at `level`, which is below its depth.
    pub(super) fn may_pass(self, level: u32, name: &[u8]) -> bool {
        let share = share(level, self.depth());
        (self.rest ^ hash(name)) & share == 0
    }
}

/// The bits of the route that belong to the name at `level`.
fn share(level: u32, depth: u32) -> u64 {
    let below = |level: u32| u64::MAX >> (level * ROUTE_BITS / depth);
    below(level) ^ below(level + 1)
}

pub(crate) fn hash(bytes: &[u8]) -> u64 {
    first_word(blake3::hash(bytes).as_bytes())
}

pub(super) fn first_word(hash: &[u8; 32]) -> u64 {
    u64::from_be_bytes(std::array::from_fn(|index| hash[index]))
}

/// Names from the top down, each after a slash. That of the top is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Path(Box<[u8]>);

impl Path {
    pub(super) fn join(&self, name: &[u8]) -> Self {
        Self([&self.0, &b"/"[..], name].concat().into())
    }

    pub(super) fn parent(&self) -> Option<Self> {
        Some(Self(self.0[..self.0.iter().rposition(|byte| *byte == b'/')?].into()))
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.0.split(|byte| *byte == b'/').skip(1)
    }

    pub(super) fn depth(&self) -> u32 {
        self.0.iter().map(|byte| u32::from(*byte == b'/')).sum()
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The id of a directory here. `seed` tells apart the snapshots of one file system.
    pub(super) fn directory_id(&self, seed: u64) -> Id {
        Id { stamp: first_word(self.hasher(seed).finalize().as_bytes()), rest: self.route() | 1 }
    }

    pub(super) fn id(&self, seed: u64, entry: &Entry) -> Id {
        let mut hasher = self.hasher(seed);
        match &entry.node {
            Node::Directory { .. } => return self.directory_id(seed),
            Node::Symlink { target } => hasher.update(b"\0l").update(target),
            Node::File { content, executable } => hasher
                .update(if *executable { b"\0x" } else { b"\0f" })
                .update(&content.id.0)
                .update(&content.size.to_be_bytes()),
        };
        hasher.update(&entry.modified.secs.to_be_bytes());
        hasher.update(&entry.modified.nanos.to_be_bytes());
        Id { stamp: first_word(hasher.finalize().as_bytes()), rest: self.route() }
    }

    fn hasher(&self, seed: u64) -> blake3::Hasher {
        let mut hasher = blake3::Hasher::new();
        hasher.update(&seed.to_be_bytes()).update(&self.0);
        hasher
    }

    fn route(&self) -> u64 {
        let depth = self.depth();
        let parts = self.names().zip(0..).map(|(name, level)| hash(name) & share(level, depth));
        parts.fold(u64::from(depth) << 1, |route, part| route | part)
    }
}

#[cfg(test)]
mod tests {
    use snapshot::{Content, ObjectId, Totals};
    use vfs::Time;

    use super::*;

    #[test]
    fn ids_stay_as_they_are() {
        let content = Content { id: ObjectId([7; 32]), level: 0, size: 3 };
        let entry = |node| Entry { name: [].into(), modified: Time { secs: 1, nanos: 2 }, node };
        let path = Path::default().join(b"usr").join(b"x");
        let ids = [
            path.directory_id(0),
            path.id(0, &entry(Node::File { content, executable: false })),
            path.id(0, &entry(Node::Symlink { target: b"y"[..].into() })),
        ];
        assert_eq!(
            ids.map(|Id { stamp, rest }| format!("{stamp:016x}{rest:016x}")),
            [
                "2d52cdcdb8da79b9b7446f05f6789805",
                "ef259723427070e0b7446f05f6789804",
                "876c9e8071bfd678b7446f05f6789804"
            ]
        );
    }

    #[test]
    fn a_route_admits_its_own_path_at_any_depth_and_few_others() {
        let mut path = Path::default();
        for depth in 1..=u32::from(Totals::MAX_DEPTH) + 1 {
            path = path.join(format!("name{depth}").as_bytes());
            let id = path.directory_id(0);
            assert_eq!((id.depth(), id.is_dir()), (depth, true));
            assert!(path.names().zip(0..).all(|(name, level)| id.may_pass(level, name)));
            if depth <= 6 {
                let others = (0..1000).filter(|n| id.may_pass(0, format!("other{n}").as_bytes()));
                assert!(others.count() < 10);
            }
        }
    }
}
