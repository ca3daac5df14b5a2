//! DOS attributes (MS-FSCC 2.6).

use vfs::Attrs;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct Attributes: u32 {
        const READONLY = 0x1;
        const HIDDEN = 0x2;
        const SYSTEM = 0x4;
        const DIRECTORY = 0x10;
        const ARCHIVE = 0x20;
        /// Stands for the lack of all others.
        const NORMAL = 0x80;
        const TEMPORARY = 0x100;
        const SPARSE = 0x200;
        const OFFLINE = 0x1000;
        const NOT_CONTENT_INDEXED = 0x2000;
    }
}

impl Attributes {
    /// Those that a client chooses freely (MS-FSA 2.1.5.15.2).
    pub(crate) const SETTABLE: Self =
        Self::all().difference(Self::DIRECTORY.union(Self::NORMAL).union(Self::SPARSE));

    /// What a new file has. Having just these takes no storage.
    pub(super) fn usual(attrs: &Attrs) -> Self {
        if attrs.is_dir() { Self::empty() } else { Self::ARCHIVE }
    }
}
