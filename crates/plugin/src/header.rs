//! Has the C compiler compare the header with this crate.

use std::io::Write;
use std::mem::offset_of;
use std::process::{Command, Stdio};

use crate::abi::{self, Ops, Table};
use crate::call::SIGNATURES;
use crate::*;

fn size_of_field<S, F>(_: fn(&S) -> &F) -> usize {
    size_of::<F>()
}

macro_rules! layouts {
    ($($rust:ty as $c:ident { $($field:ident)* })*) => {
        vec![$(
            format!("sizeof({}) == {}", stringify!($c), size_of::<$rust>()),
            $(format!(
                "offsetof({0}, {1}) == {2} && sizeof((({0} *)0)->{1}) == {3}",
                stringify!($c),
                stringify!($field),
                offset_of!($rust, $field),
                size_of_field(|it: &$rust| &it.$field),
            ),)*
        )*]
    };
}

fn layouts() -> Vec<String> {
    layouts! {
        Bytes as tabard_bytes { data len }
        Id as tabard_id { len bytes }
        Time as tabard_time { secs nanos }
        Attrs as tabard_attrs {
            kind mode uid gid major minor links size used file_id fs_id atime mtime ctime birth
        }
        Node as tabard_node { id attrs }
        Entry as tabard_entry { name cookie node }
        Set as tabard_set { which mode uid gid size atime mtime }
        New as tabard_new { kind major minor target set }
        Usage as tabard_usage { total_bytes free_bytes available_bytes total_files free_files }
        Lock as tabard_lock { mode first last }
        Change as tabard_change { event is_dir node dir name old_name }
        Data as tabard_data { state put }
        Entries as tabard_entries { state put }
        Changes as tabard_changes { state put }
        Call as tabard_call { ops state below uid gid groups group_count }
        Host as tabard_host { size state log changed }
        Ops as tabard_ops {}
        Table as tabard_plugin { version size role flags state destroy ops }
    }
}

fn constants() -> Vec<String> {
    let single = [
        ("VERSION", VERSION),
        ("DRIVER", abi::DRIVER),
        ("LAYER", abi::LAYER),
        ("WRITABLE", flags::WRITABLE),
        ("XATTRS", flags::XATTRS),
        ("TELLS_ALL", flags::TELLS_ALL),
        ("KEEPS_DATA", flags::KEEPS_DATA),
        ("KEEPS_NAMES", flags::KEEPS_NAMES),
        ("READ", rights::READ),
        ("WRITE", rights::WRITE),
        ("EXECUTE", rights::EXECUTE),
    ];
    let of_set = [
        ("MODE", Set::MODE),
        ("UID", Set::UID),
        ("GID", Set::GID),
        ("SIZE", Set::SIZE),
        ("ATIME", Set::ATIME),
        ("MTIME", Set::MTIME),
        ("ATIME_IS_NOW", Set::ATIME_IS_NOW),
        ("MTIME_IS_NOW", Set::MTIME_IS_NOW),
    ];
    let families = [
        ("", &single[..]),
        ("SET_", &of_set),
        ("", Kind::NAMED),
        ("", LockMode::NAMED),
        ("EDIT_", Edit::NAMED),
        ("EVENT_", Event::NAMED),
    ];
    let named = families.into_iter().flat_map(|(prefix, family)| {
        family.iter().map(move |(name, number)| format!("TABARD_{prefix}{name} == {number}"))
    });
    named.chain(Error::NAMED.iter().map(|(error, name)| format!("{name} == {}", error.0))).collect()
}

fn in_c(rust: &str) -> String {
    match rust {
        "&[u8]" => "tabard_bytes".into(),
        "Option<&Node>" => in_c("&Node"),
        "Edit" | "u32" => "uint32_t".into(),
        "u64" => "uint64_t".into(),
        "usize" => "size_t".into(),
        "bool" => "bool".into(),
        _ if rust.starts_with("&mut ") => format!("{} *", in_c(&rust[5..])),
        _ if rust.starts_with('&') => format!("const {} *", in_c(&rust[1..])),
        _ => format!("tabard_{}", rust.to_lowercase()),
    }
}

fn functions() -> Vec<String> {
    let claim = |(name, offset, arguments): &(&str, usize, &[&str])| {
        let arguments: String = arguments.iter().map(|it| format!(", {}", in_c(it))).collect();
        format!(
            "offsetof(tabard_ops, {name}) == {offset} && _Generic(((tabard_ops *)0)->{name}, \
             int (*)(const tabard_call *{arguments}): 1, default: 0)"
        )
    };
    SIGNATURES.iter().map(claim).collect()
}

fn holds(claims: &[String]) -> bool {
    let mut compiler = Command::new("cc")
        .args(["-std=c11", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "-xc", "-"])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    let mut source = compiler.stdin.take().unwrap();
    writeln!(source, "{}", include_str!("../include/tabard_plugin.h")).unwrap();
    for claim in claims {
        writeln!(source, "_Static_assert({claim}, {claim:?});").unwrap();
    }
    drop(source);
    compiler.wait().unwrap().success()
}

#[test]
fn the_header_says_what_this_crate_does() {
    assert!(holds(&[layouts(), constants(), functions()].concat()));
}

/// Plug-ins that have been built depend on these. Only `Ops`, `Call` and `Host` may grow.
#[test]
#[cfg(target_pointer_width = "64")]
fn version_1_keeps_its_layout() {
    let sizes = [size_of::<Node>(), size_of::<Entry>(), size_of::<New>(), size_of::<Change>()];
    assert_eq!(sizes, [184, 208, 88, 144]);
    assert_eq!((offset_of!(Table, ops), offset_of!(Ops, control)), (32, 27 * 8));
}
