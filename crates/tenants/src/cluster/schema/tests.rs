//! Clusters that are running have these keys, so every later release must read them.

use serde::de::DeserializeOwned;

use super::*;
use crate::cluster::etcd::Op;
use crate::network::Callers;

/// A key and its value on each line.
const FORMAT_1: &str = include_str!("format-1.txt");

fn stored<T: Serialize>(key: &Key<T>) -> &'static str {
    let Op::Get(path) = key.get() else { unreachable!() };
    let value = |line: &'static str| line.strip_prefix(&path)?.strip_prefix(' ');
    FORMAT_1.lines().find_map(value).unwrap_or_else(|| panic!("{path} is not in the sample"))
}

/// Nothing is lost on the way in if it all comes out again.
fn is_read_whole<T: Serialize + DeserializeOwned>(key: Key<T>) -> bool {
    let value: T = serde_json::from_str(stored(&key)).unwrap();
    matches!(key.put(&value), Op::Put(_, again, _) if again == stored(&key))
}

#[test]
fn every_key_of_the_first_format_is_read_whole() {
    let [a, b, c, acme] = ["a", "b", "c", "acme"].map(|name| name.parse::<Name>().unwrap());
    let whole = [
        is_read_whole(charter()),
        is_read_whole(member(&a)),
        is_read_whole(member(&b)),
        is_read_whole(member(&c)),
        is_read_whole(pulse(&a)),
        is_read_whole(entry(&acme)),
        is_read_whole(home(&acme)),
        is_read_whole(placed(&a, &acme)),
        is_read_whole(bell(&a)),
        is_read_whole(ids(&acme)),
        is_read_whole(address([192, 0, 2, 10].into())),
        is_read_whole(copying(&acme)),
        is_read_whole(letter(&a, 12)),
    ];
    assert_eq!(Vec::from(whole), vec![true; FORMAT_1.lines().count()]);
}

#[test]
fn so_is_the_list_of_a_tenants_callers() {
    let sample = r#"{"machines":["192.0.2.7"],"connections":[["192.0.2.7:900",2049]]}"#;
    let callers: Callers = serde_json::from_str(sample).unwrap();
    assert_eq!(serde_json::to_string(&callers).unwrap(), sample);
}

#[test]
fn a_copy_of_a_newer_record_is_refused() {
    let sample = stored(&entry(&"acme".parse().unwrap()));
    let newer = serde_json::from_str::<Entry>(&sample.replace(r#""format":1"#, r#""format":2"#));
    assert!(newer.unwrap_err().to_string().starts_with("it has format 2, and this version"));
}
