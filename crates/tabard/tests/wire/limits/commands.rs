//! Flags, and the files that they name.

use std::fs;
use std::process::Command;

use testkit::certificates::Authority;

use crate::site::{TABARD, Tree};

/// What the command says on stderr, in the tree's `export`.
fn complaint(tree: &Tree, args: &str) -> String {
    let mut command = Command::new(TABARD);
    let output = command.args(args.split_whitespace()).current_dir(tree.path("")).output().unwrap();
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn each_flag_is_taken_at_its_limit_and_not_past_it() {
    let tree = Tree::new("");
    for (flag, taken, refused) in [
        ("serve --lease", "5", "4"),
        ("serve --lease", "3600", "3601"),
        ("encrypt init --cost", "10", "9"),
        ("encrypt init --cost", "20", "21"),
        ("publish --valid", "36500d", "3153600001s"),
        ("node --node-lease", "2", "1"),
        ("node --node-lease", "3600", "3601"),
        ("bench --connections", "1000", "1001"),
        ("bench --depth", "256", "257"),
        ("bench --files", "10000000", "10000001"),
        ("bench --file-size", "1T", "1099511627777"),
        ("bench --duration", "30d", "2592001s"),
    ] {
        // Values are checked in turn, so `--help` is reached only after a good one.
        let with = |value| complaint(&tree, &format!("{flag}={value} --help"));
        assert_eq!(with(taken), "", "{flag}");
        assert!(with(refused).contains("invalid value"), "{flag}");
    }
}

#[test]
fn each_file_and_request_is_taken_at_its_limit_and_not_past_it() {
    let tree = Tree::new("touch exports");
    let check = |most: usize, why: &str, args: &dyn Fn(usize) -> String| {
        let [at, past] = [most, most + 1].map(|size| complaint(&tree, &args(size)));
        assert!(!at.contains(why) && past.contains(why), "{at}\n{past}");
    };
    let write = |text: String| fs::write(tree.path("file"), text).unwrap();
    let configured = |text| {
        write(text);
        "check --exports exports --config file".to_owned()
    };
    check(1 << 20, "larger than", &|size| configured("#".repeat(size)));
    for key in ["timeout", "refresh"] {
        let with = |seconds| configured(format!("snapshots.{key} = '{seconds}s'"));
        check(86_400, "1s to 1d", &with);
        check(0, "1s to 1d", &|below| with(1 - below));
    }
    check(64 << 10, "larger than", &|size| {
        write("x".repeat(size));
        "key revoke file".into()
    });
    let framing = r#"{"control":{"export":"/","request":""}}"#.len() + "\n".len();
    check(4096, "has room for", &|n| format!("control --state none / {}", "x".repeat(n - framing)));
}

#[test]
fn a_file_of_certificates_has_a_largest_size() {
    let folder = tempfile::tempdir().unwrap();
    let (chain, key) = Authority::new("root").issue(&["server"]).write(folder.path(), "server");
    let pem = fs::read_to_string(&chain).unwrap();
    let refusal = |size| {
        fs::write(&chain, pem.clone() + &" ".repeat(size - pem.len())).unwrap();
        net::Tls::load(&chain, &key, None).err().map(|error| error.to_string())
    };
    assert_eq!(refusal(4 << 20), None);
    assert!(refusal((4 << 20) + 1).unwrap().contains("is larger than"));
}
