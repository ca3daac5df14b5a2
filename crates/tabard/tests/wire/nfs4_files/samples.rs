//! A well-formed call of every operation on files.

use testkit::client::nfs4::attrs::{ACL, Acl, Attrs, FILEHANDLE, MODE, Numbers, OWNER, SIZE};
use testkit::client::nfs4::{ANONYMOUS, Handle, Ops, op};
use testkit::client::xdr::{Encode, Raw};

/// Operations on `aim`. Those that take two handles come twice, with `dir` or `file` for the other.
pub(crate) fn by_handle(aim: &Handle, dir: &Handle, file: &Handle) -> Vec<(u32, Ops)> {
    let (name, size) = ("name".as_bytes(), Attrs::of(SIZE, &0u64));
    let acl = Attrs::of(ACL, &Acl("A::OWNER@:rwaxD A::7:r".into())).with(OWNER, &"1000".as_bytes());
    let single: [(u32, &[&dyn Encode]); 25] = [
        (op::GETFH, &[]),
        (op::ACCESS, &[&0x1ffu32]),
        (op::GETATTR, &[&Numbers(&[SIZE, ACL, OWNER])]),
        (op::SETATTR, &[&ANONYMOUS, &size]),
        (op::SETATTR, &[&ANONYMOUS, &acl]),
        (op::VERIFY, &[&size]),
        (op::NVERIFY, &[&acl]),
        (op::LOOKUP, &[&name]),
        (op::LOOKUPP, &[]),
        (op::SECINFO, &[&name]),
        (op::SECINFO_NO_NAME, &[&0u32]),
        (op::READDIR, &[&0u64, &0u64, &512u32, &512u32, &Numbers(&[SIZE, FILEHANDLE])]),
        (op::READLINK, &[]),
        (op::READ, &[&ANONYMOUS, &0u64, &64u32]),
        (op::WRITE, &[&ANONYMOUS, &0u64, &0u32, &name]),
        (op::COMMIT, &[&0u64, &0u32]),
        (op::CREATE, &[&2u32, &name, &Attrs::of(MODE, &0o777u32)]),
        (op::REMOVE, &[&name]),
        (op::SEEK, &[&ANONYMOUS, &0u64, &0u32]),
        (op::ALLOCATE, &[&ANONYMOUS, &0u64, &64u64]),
        (op::DEALLOCATE, &[&ANONYMOUS, &0u64, &64u64]),
        (op::GETXATTR, &[&name]),
        (op::SETXATTR, &[&0u32, &name, &name]),
        (op::LISTXATTRS, &[&0u64, &512u32]),
        (op::REMOVEXATTR, &[&name]),
    ];
    let whole = Raw([0; 56]);
    let double: [(u32, &[&dyn Encode], &Handle, &Handle); 5] = [
        (op::RENAME, &[&name, &name], dir, dir),
        (op::LINK, &[&name], file, dir),
        (op::COPY, &[&whole, &1u32, &1u32, &0u32], file, file),
        (op::CLONE, &[&whole], file, file),
        (op::RESTOREFH, &[], file, file),
    ];
    let mut all = Vec::from(single.map(|(code, args)| (code, Ops::on(aim).then(code, args))));
    for (code, args, saved, current) in double {
        all.push((code, Ops::on(aim).and(current).then(code, args)));
        all.push((code, Ops::on(saved).and(aim).then(code, args)));
    }
    all
}
