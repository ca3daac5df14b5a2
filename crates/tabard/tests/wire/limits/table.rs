//! Holds `docs/limits.md` to the code.
//!
//! Each row ends in a comment, such as `<!-- vfs/name.rs MAX_LEN a_test_of_it -->`. Its words are:
//!
//! - a file, whose path leaves out `crates/` and `src/`;
//! - a `CONSTANT` or a `field:` in the file before it, each of whose numbers the row must state;
//! - a test, of which every row has at least one.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

const TOP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const UNITS: [(&str, u64); 7] = [
    ("KiB", 1 << 10),
    ("MiB", 1 << 20),
    ("GiB", 1 << 30),
    ("TiB", 1 << 40),
    ("million", 1_000_000),
    ("hour", 3600),
    ("day", 86_400),
];

#[test]
fn every_row_names_tests_that_exist_and_states_the_values_in_the_code() {
    let (page, tests) = (read("docs/limits.md"), tests_below(&Path::new(TOP).join("crates")));
    let is_limit = |line: &&str| line.starts_with('|') && !line.starts_with("| **");
    let rows = Vec::from_iter(page.lines().filter(is_limit).skip(2));
    let faults =
        rows.iter().filter_map(|row| Some(format!("{}\n{row}", check(row, &tests).err()?)));
    let faults = Vec::from_iter(faults);
    assert!(!rows.is_empty() && faults.is_empty(), "{}", faults.join("\n\n"));
}

#[test]
fn a_row_that_has_gone_stale_is_found() {
    let tests = BTreeSet::from(["a_test".into()]);
    for (limit, notes, fault) in [
        ("64 KiB", "vfs/xattr.rs MAX_VALUE_LEN a_test", None),
        ("65,536 bytes", "vfs/xattr.rs MAX_VALUE_LEN a_test", None),
        ("63 KiB", "vfs/xattr.rs MAX_VALUE_LEN a_test", Some("MAX_VALUE_LEN is 65536")),
        ("64 KiB", "vfs/xattr.rs MAX_VALUE a_test", Some("MAX_VALUE has no value")),
        ("64 KiB", "vfs/xattr.rs MAX_VALUE_LEN", Some("it names no test")),
        ("64 KiB", "a_test another", Some("another is no test")),
    ] {
        let row = format!("| A value | {limit} | | 65,536 <!-- {notes} --> |");
        assert_eq!(check(&row, &tests).err().as_deref(), fault, "{row}");
    }
}

fn check(row: &str, tests: &BTreeSet<String>) -> Result<(), String> {
    let stated = stated(row.split('|').nth(2).unwrap_or_default());
    let notes = row.split_once("<!--").and_then(|(_, rest)| rest.split_once("-->"));
    let (mut source, mut has_test) = (String::new(), false);
    for word in notes.unwrap_or_default().0.split_whitespace() {
        if let Some((package, file)) = word.split_once('/') {
            source = read(&format!("crates/{package}/src/{file}"));
        } else if word.ends_with(':') || word.starts_with(char::is_uppercase) {
            let values = values(&source, word).ok_or(format!("{word} has no value"))?;
            if let Some(value) = values.iter().find(|value| !stated.contains(value)) {
                return Err(format!("{word} is {value}"));
            }
        } else if tests.contains(word) {
            has_test = true;
        } else {
            return Err(format!("{word} is no test"));
        }
    }
    if has_test { Ok(()) } else { Err("it names no test".into()) }
}

/// Each number in `text`, both bare and multiplied by its unit.
fn stated(text: &str) -> Vec<u64> {
    let words = Vec::from_iter(text.split([' ', ';', '.']).chain([""]));
    let readings = words.windows(2).filter_map(|pair| {
        let number: u64 = pair[0].replace(',', "").parse().ok()?;
        let unit = UNITS.iter().find(|(name, _)| pair[1].starts_with(name));
        Some([number, number * unit.map_or(1, |(_, size)| *size)])
    });
    readings.flatten().collect()
}

/// The numbers that a constant is made of, or that a field is first set to.
fn values(source: &str, name: &str) -> Option<Vec<u64>> {
    let text = if name.ends_with(':') {
        source.lines().find_map(|line| line.trim().strip_prefix(name))?
    } else {
        source.split_once(&format!("const {name}:"))?.1.split_once('=')?.1.split_once(';')?.0
    };
    let parts = text.split([',', ':', '(', ')', '{', '}', '.', '=']);
    Some(Vec::from_iter(parts.filter_map(evaluate))).filter(|values| !values.is_empty())
}

fn evaluate(text: &str) -> Option<u64> {
    let around = |operator| {
        let (left, right) = text.split_once::<&str>(operator)?;
        evaluate(left).zip(evaluate(right))
    };
    (around("<<").map(|(left, right)| left << right))
        .or_else(|| around("+").map(|(left, right)| left + right))
        .or_else(|| around("*").map(|(left, right)| left * right))
        .or_else(|| Some(UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()))?.1))
        .or_else(|| text.trim().replace('_', "").parse().ok())
}

/// With the cases of `vfs::conformance`, which become tests for each driver.
fn tests_below(path: &Path) -> BTreeSet<String> {
    if path.is_dir() {
        let paths = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
        return paths
            .filter(|path| !path.ends_with("target"))
            .flat_map(|it| tests_below(&it))
            .collect();
    }
    if path.extension().is_none_or(|ending| ending != "rs") {
        return BTreeSet::new();
    }
    let has_cases = path.parent().is_some_and(|folder| folder.ends_with("vfs/src/conformance"));
    let name = |after: &str| Some(after.split_once("fn ")?.1.split_once('(')?.0.to_owned());
    let source = fs::read_to_string(path).unwrap();
    source
        .split(if has_cases { "\npub(super)" } else { "#[test]\n" })
        .skip(1)
        .filter_map(name)
        .collect()
}

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(TOP).join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}
