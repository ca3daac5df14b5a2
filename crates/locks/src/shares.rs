//! Share reservations: what each open does to a file, and what it forbids the others.

use vfs::Rights;

const SHARED_RIGHTS: [Rights; 2] = [Rights::READ, Rights::WRITE];

/// What a reservation's denials apply to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    Opens,
    OpensAndIo,
    /// The same, for an open that is no stranger to the file's [`crate::Cache`].
    Caching,
}

#[derive(Clone, Copy)]
pub(crate) struct Share {
    pub access: Rights,
    pub deny: Rights,
}

impl Share {
    pub(crate) const NONE: Self = Self { access: Rights::empty(), deny: Rights::empty() };
    /// A delegate lets its programs read without asking, and trusts that nobody writes.
    pub(crate) const OF_DELEGATE: Self = Self { access: Rights::READ, deny: Rights::WRITE };

    pub(crate) fn conflicts_with(self, other: Self) -> bool {
        self.access.intersects(other.deny) || self.deny.intersects(other.access)
    }
}

/// How many opens of a file use, and deny, each of [`SHARED_RIGHTS`].
#[derive(Clone, Copy, Default)]
pub(crate) struct Shares {
    access: [isize; 2],
    deny: [isize; 2],
}

impl Shares {
    pub(crate) fn with(self, share: Share) -> Self {
        self.counting(share, 1)
    }

    pub(crate) fn without(self, share: Share) -> Self {
        self.counting(share, -1)
    }

    pub(crate) fn union(self) -> Share {
        let counted = |counts: [isize; 2]| {
            let rights = SHARED_RIGHTS.into_iter().zip(counts);
            rights.filter(|(_, count)| *count > 0).map(|(right, _)| right).collect()
        };
        Share { access: counted(self.access), deny: counted(self.deny) }
    }

    fn counting(mut self, share: Share, step: isize) -> Self {
        for (index, right) in SHARED_RIGHTS.into_iter().enumerate() {
            self.access[index] += step * isize::from(share.access.contains(right));
            self.deny[index] += step * isize::from(share.deny.contains(right));
        }
        self
    }
}
