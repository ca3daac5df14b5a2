//! Gathering what it takes to describe a file, and no more.

use exports::{Admitted, Handle, PseudoDir};
use rpc::xdr::Encoder;
use vfs::{Attrs, Cx, NodeId, Position, Volume};

use super::numbers::{ACL, CLONE_BLKSIZE, OF_VOLUME, served};
use super::{Bitmap, put_each};
use crate::turns::Visit;
use crate::v4::compound::Compound;
use crate::v4::objects::acl::Aces;
use crate::v4::objects::current::Object;
use crate::v4::status::{Outcome, Status};

/// What pseudo directories are kept on.
const NO_VOLUME: Volume = Volume {
    total_bytes: 0,
    free_bytes: 0,
    available_bytes: 0,
    total_files: 0,
    free_files: 0,
    max_file_size: vfs::extent::MAX_OFFSET,
    max_links: 1,
    max_name_len: 255,
    max_target_len: vfs::New::MAX_TARGET_LEN,
    max_xattr_name_len: vfs::xattr::MAX_NAME_LEN,
    has_acls: false,
    has_xattrs: false,
    can_clone: false,
    immutable: false,
};

pub(in crate::v4::objects) struct Subject<'a> {
    pub(super) home: Home<'a>,
    pub(super) attrs: Attrs,
    pub(super) skew: u32,
    pub(super) mounted_on: u64,
    /// The true one only if an attribute that needs it was asked for.
    pub(super) volume: Volume,
    pub(super) acl: Aces,
}

pub(super) enum Home<'a> {
    Pseudo(PseudoDir<'a>),
    Export(Admitted<'a>, NodeId),
}

impl<'a> Subject<'a> {
    pub(super) fn current(compound: &Compound<'a>, asked: Bitmap) -> Outcome<Self> {
        Self::of(compound, compound.object()?, asked, Visit::Glance)
    }

    /// An entry of the directory that is being listed.
    pub(in crate::v4::objects) fn mentioned(
        compound: &Compound<'a>,
        object: &Object<'a>,
        asked: Bitmap,
    ) -> Outcome<Self> {
        Self::of(compound, object, asked, Visit::Mention)
    }

    /// The same from the listing alone, which is not enough for [`OF_VOLUME`].
    pub(in crate::v4::objects) fn listed(
        compound: &Compound,
        export: Admitted<'a>,
        id: NodeId,
        attrs: Attrs,
    ) -> Self {
        let skew = compound.skew(&export, &id, &attrs, Visit::Mention);
        Self::new(Home::Export(export, id), attrs, skew)
    }

    fn new(home: Home<'a>, attrs: Attrs, skew: u32) -> Self {
        Self {
            home,
            attrs,
            skew,
            mounted_on: attrs.file_id,
            volume: NO_VOLUME,
            acl: Aces::default(),
        }
    }

    fn of(
        compound: &Compound<'a>,
        object: &Object<'a>,
        asked: Bitmap,
        visit: Visit,
    ) -> Outcome<Self> {
        if let Object::Pseudo(dir) = object {
            return Ok(Self::new(Home::Pseudo(*dir), dir.attrs(), 0));
        }
        let file = object.file(Status::IsDir)?;
        let (export, node) = (file.export, &file.node);
        let skew = compound.skew(&export, &node.id, &node.attrs, visit);
        let mut subject = Self::new(Home::Export(export, node.id), node.attrs, skew);
        match node.position {
            Position::Root => subject.mounted_on = export.mounted_on(),
            // The tops of many file systems have the same number.
            Position::MountPoint(_) if export.options().crossmnt => {
                subject.mounted_on = node.attrs.fs_id;
            }
            _ => {}
        }
        if asked.meets(OF_VOLUME) {
            subject.volume = export.fs.volume(&Cx { mounting: true, ..file.cx }, node)?;
            subject.volume.has_acls &= export.options().acl;
        }
        if asked.contains(ACL) && subject.volume.has_acls {
            subject.acl = Aces::of(&file)?;
        }
        Ok(subject)
    }

    pub(super) fn supported(&self, minor: u32) -> Bitmap {
        let unless = |has, number| if has { Bitmap::default() } else { Bitmap::of(&[number]) };
        served(minor)
            - unless(self.volume.has_acls, ACL)
            - unless(self.volume.can_clone, CLONE_BLKSIZE)
    }

    pub(super) fn handle(&self) -> Handle {
        match &self.home {
            Home::Pseudo(dir) => dir.handle(),
            Home::Export(export, id) => export.handle(id),
        }
    }

    /// `fattr4`, without the attributes that are not supported.
    pub(in crate::v4::objects) fn put(
        &self,
        compound: &Compound,
        asked: Bitmap,
        out: &mut Encoder,
    ) -> Outcome {
        let which = asked & self.supported(compound.minor);
        put_each(which, out, |number, out| self.put_value(compound, number, out))
    }
}
