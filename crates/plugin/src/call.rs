//! The calls. One list makes the trait, the table of C functions, and the ways between.

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{ptr, slice};

use crate::{
    Attrs, Bytes, Changes, Data, Edit, Entries, Error, Id, Lock, New, Node, Result, Set, Usage,
};

/// Who is asking, in the server's ids: mapping has been done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Caller<'a> {
    pub uid: u32,
    pub gid: u32,
    pub groups: &'a [u32],
}

impl<'a> Caller<'a> {
    #[inline]
    pub fn new(uid: u32, gid: u32, groups: &'a [u32]) -> Self {
        Self { uid, gid, groups }
    }
}

/// One request, addressed to one file system. Its methods are those of [`Plugin`], so a layer
/// passes a request on with `call.below().lookup(dir, name)`.
#[repr(C)]
pub struct Call<'a> {
    pub(crate) ops: &'a Ops,
    pub(crate) state: *const c_void,
    pub(crate) below: Option<&'a Call<'a>>,
    pub(crate) uid: u32,
    pub(crate) gid: u32,
    pub(crate) groups: *const u32,
    pub(crate) group_count: usize,
}

impl<'a> Call<'a> {
    /// Addresses `plugin` as the server would, but with none of its checks. For tests.
    #[inline]
    pub fn to<T: Plugin>(plugin: &'a T, caller: Caller<'a>, below: Option<&'a Self>) -> Self {
        Self::new(&OpsOf::<T>::OPS, ptr::from_ref(plugin).cast(), caller, below)
    }

    /// `state` must be what `ops` expect.
    #[inline]
    pub(crate) fn new(
        ops: &'a Ops,
        state: *const c_void,
        Caller { uid, gid, groups }: Caller<'a>,
        below: Option<&'a Self>,
    ) -> Self {
        Self { ops, state, below, uid, gid, groups: groups.as_ptr(), group_count: groups.len() }
    }

    pub fn caller(&self) -> Caller<'a> {
        // SAFETY: `new` took these from a slice.
        let groups = unsafe { slice::from_raw_parts(self.groups, self.group_count) };
        Caller { uid: self.uid, gid: self.gid, groups }
    }

    /// The same request, addressed to what lies below this layer.
    ///
    /// # Panics
    ///
    /// In a driver.
    pub fn below(&self) -> &'a Self {
        self.below.expect("nothing lies below a driver")
    }
}

/// A panic is an I/O error.
fn status(call: impl FnOnce() -> Result<()>) -> c_int {
    match catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(())) => 0,
        Ok(Err(Error(0))) | Err(_) => Error::IO.0,
        Ok(Err(Error(number))) => number,
    }
}

pub(crate) struct OpsOf<T>(PhantomData<T>);

macro_rules! last {
    ($only:ty) => {
        $only
    };
    ($first:ty, $second:ty) => {
        $second
    };
}

macro_rules! calls {
    ($(
        $(#[$doc:meta])*
        fn $name:ident($($arg:ident: $ty:ty $(as $in_c:ty)?),*) $(-> $out:ty)?;
    )*) => {
        /// A driver, which keeps files, or a layer, which stands in front of one. Any thread may
        /// call any method, and many do at once.
        ///
        /// Every method has a default. A layer's passes the call on, as far as its [`crate::flags`]
        /// allow. A driver must have `root`, `resolve`, `lookup`, `parent`, `list` and `read`.
        ///
        /// A driver checks nothing: the server has made sure of permissions, of kinds, that a new
        /// name is free and that a directory to be removed is empty. It makes one change to a node
        /// at a time. The driver keeps `links`, `mtime` and `ctime` up to date. A call that changes
        /// nothing may overlap a change, so its node may have shrunk or gone since the checks.
        #[allow(unused_variables, reason = "the names are documentation")]
        #[allow(clippy::too_many_arguments, reason = "each is a C function's")]
        pub trait Plugin {
            /// Any of [`crate::flags`].
            const FLAGS: u32 = 0;

            $($(#[$doc])*
            fn $name(&self, call: &Call, $($arg: $ty),*) -> Result<last!(() $(, $out)?)> {
                Err(Error::DEFAULT)
            })*
        }

        /// A missing function counts as one that answers [`Error::DEFAULT`].
        #[non_exhaustive]
        #[repr(C)]
        #[derive(Clone, Copy, Default)]
        pub struct Ops {
            $(pub $name: Option<
                unsafe extern "C" fn(&Call, $(last!($ty $(, $in_c)?),)* $(&mut $out)?) -> c_int
            >,)*
        }

        #[allow(clippy::useless_conversion, reason = "only slices need one")]
        #[allow(clippy::too_many_arguments, reason = "each is a C function's")]
        impl Call<'_> {
            $($(#[$doc])*
            #[inline]
            pub fn $name(&self, $($arg: $ty),*) -> Result<last!(() $(, $out)?)> {
                let function = self.ops.$name.ok_or(Error::DEFAULT)?;
                $(let mut out = <$out>::default();)?
                // SAFETY: the functions came with the state.
                match unsafe { function(self, $($arg.into(),)* $(&mut out as &mut $out)?) } {
                    0 => Ok(($(std::convert::identity::<$out>(out),)? (),).0),
                    number => Err(Error(number)),
                }
            })*
        }

        #[allow(clippy::useless_conversion, reason = "only slices need one")]
        impl<T: Plugin> OpsOf<T> {
            pub(crate) const OPS: Ops = Ops { $($name: Some(Self::$name),)* };

            $(unsafe extern "C" fn $name(
                call: &Call,
                $($arg: last!($ty $(, $in_c)?),)*
                $(out: &mut $out)?
            ) -> c_int {
                // SAFETY: these functions are only ever paired with a `T`.
                let plugin = unsafe { &*call.state.cast::<T>() };
                status(|| {
                    plugin.$name(call, $($arg.into()),*) $(.map(|value: $out| *out = value))?
                })
            })*
        }

        /// Each call's name, place in the table, and arguments after the first.
        #[cfg(test)]
        pub(crate) const SIGNATURES: &[(&str, usize, &[&str])] = &[$((
            stringify!($name),
            std::mem::offset_of!(Ops, $name),
            &[$(stringify!($ty),)* $(concat!("&mut ", stringify!($out)))?],
        ),)*];
    };
}

// New calls go at the end.
calls! {
    fn root() -> Node;

    /// The node as it is now, or [`Error::STALE`]. Nearly every request starts with this. The id
    /// may be one from before a restart.
    fn resolve(id: &Id) -> Node;

    /// The name is one component, and never `.` or `..`.
    fn lookup(dir: &Node, name: &[u8] as Bytes) -> Node;

    /// The root is its own parent.
    fn parent(dir: &Node) -> Node;

    /// Puts the entries that follow the cookie `after`, without `.` and `..`, until one is not
    /// taken. 0 is the start.
    fn list(dir: &Node, after: u64, out: &Entries);

    fn read_link(link: &Node, out: &Data);

    /// Puts `count` bytes, in any number of parts. Fewer mean that the file ends there.
    fn read(file: &Node, offset: u64, count: usize, out: &Data);

    /// Returns how much was written. A layer must have passed it on by then.
    fn write(file: &Node, offset: u64, data: &[u8] as Bytes) -> usize;

    /// Brings the node's data, attributes and entries to stable storage. A driver without this
    /// promises that every change is stable at once.
    fn commit(node: &Node);

    fn set_attrs(node: &Node, set: &Set);

    fn make(dir: &Node, name: &[u8] as Bytes, what: &New) -> Node;

    /// Gives `node` a further name.
    fn link(node: &Node, dir: &Node, name: &[u8] as Bytes);

    /// `replaced` is what the new name leads to now.
    fn rename(
        node: &Node,
        from_dir: &Node,
        from_name: &[u8] as Bytes,
        to_dir: &Node,
        to_name: &[u8] as Bytes,
        replaced: Option<&Node>
    );

    /// Removes a name of `node`, which may be a directory.
    fn remove(node: &Node, dir: &Node, name: &[u8] as Bytes);

    /// What `df` shows.
    fn usage(node: &Node) -> Usage;

    /// Names start with `user.`, or are those of Linux's two `system.posix_acl_` attributes.
    fn get_xattr(node: &Node, name: &[u8] as Bytes, out: &Data);

    /// Puts each name by itself.
    fn list_xattrs(node: &Node, out: &Data);

    fn set_xattr(node: &Node, name: &[u8] as Bytes, value: &[u8] as Bytes, edit: Edit);

    /// Where the next hole, or the next data, starts. Or [`Error::PAST_THE_END`].
    fn seek(file: &Node, offset: u64, hole: bool) -> u64;

    /// Sets storage aside, making the file longer if need be. Or punches a hole within it.
    fn allocate(file: &Node, offset: u64, len: u64, punch: bool);

    /// Returns how much was copied. A clone shares the storage, and is whole or fails. For a layer,
    /// a `len` of 0 means all the rest.
    fn copy(
        from: &Node,
        from_offset: u64,
        to: &Node,
        to_offset: u64,
        len: u64,
        clone: bool
    ) -> usize;

    /// A client holds the file, with these [`crate::rights`]. Until each `open` has had its
    /// `close`, a driver should keep the file even if it loses its last name. NFSv3 reads and
    /// writes without opening.
    fn open(file: &Node, rights: u32);

    /// Its result is ignored.
    fn close(file: &Id);

    /// For storage that has locks of its own: the server has settled those between its clients.
    /// Replaces what `owner` holds in the range, unless `only_test`. If another's lock is in the
    /// way, changes nothing and returns that lock; else returns `Lock::default()`. It must not
    /// wait.
    fn lock(file: &Id, owner: u64, wanted: &Lock, only_test: bool) -> Lock;

    /// For layers: the [`crate::rights`] that the caller has.
    fn access(node: &Node) -> u32;

    /// For layers: puts what has happened to the entries of `dir` since the last time.
    fn watch(dir: &Node, out: &Changes);

    /// For layers: the attributes to show for a node, wherever it appears. The layer itself always
    /// sees them as they are below.
    fn adjust(node: &Node) -> Attrs;

    /// Answers the administrator's `tabard control`. No client can reach it.
    fn control(request: &[u8] as Bytes, out: &Data);
}
