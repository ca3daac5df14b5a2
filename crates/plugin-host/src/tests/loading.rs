//! Libraries that must be refused, each with its cause.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::{PASSTHROUGH, built_in, compiled, example, memory, over, user};
use crate::{Driver, Layer, Library, LoadError};

fn with_table(fields: &str) -> Library {
    compiled(&format!(
        "#include <tabard_plugin.h>
        const tabard_plugin *tabard_plugin_open(tabard_bytes c, uint32_t v, const tabard_host *h) {{
            static const tabard_plugin table = {{{fields}}};
            return (void)c, (void)v, (void)h, &table;
        }}"
    ))
    .unwrap()
}

#[test]
fn files_that_are_no_plug_ins() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("it.so");
    let cause = || Library::load(&path).err().unwrap().to_string();
    assert!(cause().starts_with("No such file"), "{}", cause());
    fs::write(&path, "not a library\n".repeat(10)).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).unwrap();
    assert!(cause().contains("invalid ELF header"), "{}", cause());
    fs::set_permissions(&path, fs::Permissions::from_mode(0o666)).unwrap();
    assert_eq!(Library::load(&path).err(), Some(LoadError::OpenToAll));
    assert_eq!(compiled("int other;").err(), Some(LoadError::NoEntry));
    let unlinked = compiled("void absent(void); void tabard_plugin_open(void) { absent(); }");
    assert!(unlinked.err().unwrap().to_string().contains("undefined symbol: absent"));
}

#[test]
fn tables_that_this_version_cannot_use() {
    let driver = ".version = 1, .role = TABARD_DRIVER";
    for (fields, refusal) in [
        (".version = 2".into(), LoadError::Version(2)),
        (format!("{driver}, .size = 8"), LoadError::Size(8)),
        (format!("{driver}, .size = 4096"), LoadError::Size(4096)),
        (format!("{driver}, .size = sizeof table, .flags = 64"), LoadError::Flags),
        (format!("{driver}, .size = sizeof table"), LoadError::Lacks("root")),
    ] {
        assert_eq!(Driver::open(&with_table(&fields), "").err(), Some(refusal));
    }
    assert_eq!(Driver::open(&PASSTHROUGH, "").err(), Some(LoadError::Role("driver")));
}

#[test]
fn an_older_and_shorter_table_is_not_read_past_its_end() {
    let fields = ".version = 1, .role = TABARD_LAYER, .size = offsetof(tabard_plugin, ops), \
                  .ops.root = (int (*)(const tabard_call *, tabard_node *))1";
    let layer = over(&memory(), &with_table(fields));
    user(&layer, 1).file("f", 0o600);
    assert_eq!(user(&layer, 1).ls("").unwrap(), ["f"]);
}

#[test]
fn a_refusal_keeps_its_cause_as_plain_text() {
    struct Never;
    impl plugin::Plugin for Never {}
    let library = built_in!(LAYER, |config, _| match config {
        "panic" => panic!("as asked"),
        "" => Ok(Never),
        _ => Err(config.into()),
    });
    let refusal = |config| Layer::open(&library, config, memory()).err();
    assert_eq!(refusal("a\n\x1b[2J"), Some(LoadError::Declined("a\\n\\u{1b}[2J".into())));
    assert_eq!(refusal("panic"), Some(LoadError::Declined("it panicked".into())));
    assert_eq!(refusal(""), None);
    let missing = example("tar", "/absent.tar").err().unwrap().to_string();
    assert!(missing.contains("cannot open \"/absent.tar\": No such file"), "{missing}");
}
