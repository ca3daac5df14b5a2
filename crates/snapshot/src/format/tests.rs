use proptest::prelude::*;
use vfs::Time;

use super::*;
use crate::SigningKey;

const SALT: Salt = Salt([7; 32]);
const ID: ObjectId = ObjectId([9; 32]);

pub(crate) fn key(seed: u8) -> SigningKey {
    SigningKey::from_seed(&[seed; 32])
}

fn file(name: &[u8], size: u64) -> Entry {
    let node = Node::File { content: Content { id: ID, level: 1, size }, executable: false };
    Entry { name: name.into(), modified: Time { secs: -5, nanos: 6 }, node }
}

fn folder(name: &[u8], page: &Page) -> Entry {
    Entry { node: Node::Directory { directory: page.reference(ID), opaque: true }, ..file(name, 0) }
}

fn decoded(page: &Page) -> Result<Page, Malformed> {
    Page::decode(&page.encode(), &page.reference(ID))
}

#[track_caller]
fn refused<T: std::fmt::Debug>(result: Result<T, Malformed>, why: &str) {
    let error = result.unwrap_err().to_string();
    assert!(error.contains(why), "{error}");
}

pub(crate) fn root(signer: u8) -> Root {
    let directory = Page::Leaf(vec![file(b"a", 3)]).reference(ID);
    Root {
        key: key(signer).id(),
        name: "pub".parse().unwrap(),
        serial: 4,
        start: 1000,
        lifetime: 60,
        keep: 30,
        salt: SALT,
        tree: Tree { directory, modified: Time { secs: -1, nanos: 2 }, opaque: false },
        history: ID,
    }
}

/// Signed by `signer`, with a successor for each of `steps`.
fn root_file(signer: u8, steps: &[(u8, u8)], revoked: &[u8]) -> Result<RootFile, Malformed> {
    let step = |&(old, new): &(u8, u8)| {
        let step = Successor { key: key(old).id(), name: root(1).name, successor: key(new).id() };
        Signed::new(&step, &key(old)).unwrap()
    };
    let revoke = |&old: &u8| Signed::new(&Revocation { key: key(old).id() }, &key(old)).unwrap();
    let file = RootFile {
        root: Signed::new(&root(signer), &key(signer))?,
        successors: steps.iter().map(step).collect(),
        revocations: revoked.iter().map(revoke).collect(),
    };
    RootFile::parse(file.encode().as_bytes())
}

#[test]
fn an_address_survives_both_spellings() {
    let key = key(1).id();
    for url in ["https://u@h:8/a,b/%2C%25/c", "file:///", "http://[::1]"] {
        let address: Address = format!("{key}.v1.2@{url}").parse().unwrap();
        assert_eq!((address.key, address.name.as_str(), &*address.url), (key, "v1.2", url));
        let flat = address.flat().unwrap();
        assert!(!flat.contains('/'));
        assert_eq!(flat.parse(), Ok(address));
    }
    let long: Address = format!("{key}.n@http://h/{}/", "x".repeat(200)).parse().unwrap();
    assert!(long.url.ends_with('x') && long.flat().is_none());
    let shouted: Address = format!("{key}.n@http://h").to_uppercase().parse().unwrap();
    assert_eq!(shouted.to_string(), format!("{key}.N@http://H"));
    for (bad, why) in [
        (format!("{key}@http://h"), "KEY.NAME@URL"),
        (format!("{key}.a b@http://h"), "NAME is"),
        (format!("{key}.n@ftp://h"), "starts with"),
        (format!("{key}.n@http:///x"), "no host"),
        (format!("{key}.n@file://x"), "absolute"),
        (format!("{key}.n@http://h/\n"), "control"),
        // The same key, with a spare bit set.
        (format!("{}b.n@http://h", "a".repeat(51)), "KEY is"),
    ] {
        refused(bad.parse::<Address>(), why);
    }
}

#[test]
fn an_object_opens_only_as_itself() {
    let plain = vec![b'x'; 5000];
    let chunk = Content { id: SALT.id(Kind::Chunk, &plain), level: 0, size: 5000 }.object();
    let stored = pack(&plain);
    assert!(stored.len() < 100);
    assert_eq!(chunk.open(&SALT, &stored), Ok(plain));
    refused(chunk.open(&Salt([8; 32]), &stored), "hash");
    refused(Object { kind: Kind::Page, ..chunk }.open(&SALT, &stored), "hash");
    refused(Object { limit: 5001, ..chunk }.open(&SALT, &stored), "size that was signed");
    refused(Object { limit: 4999, ..chunk }.open(&SALT, &stored), "beyond its limit");
    refused(chunk.open(&SALT, &stored[..stored.len() - 1]), "compression");
    refused(chunk.open(&SALT, &[&stored[..], &stored[1..]].concat()), "compression");
    refused(chunk.open(&SALT, &[0; 5002]), "too large");
    refused(chunk.open(&SALT, b""), "not an object");
    assert_eq!((pack(b""), pack(b"abc")), (vec![0], b"\0abc".to_vec()));
}

#[test]
fn sharing_an_objects_bytes_changes_no_verdict() {
    let chunk = Content { id: SALT.id(Kind::Chunk, b"abc"), level: 0, size: 3 }.object();
    for stored in [&b"\0abc"[..], b"\0abd", b"\0ab", b"\0abcd", b"\0", b"\x01abc", b""] {
        let shared = chunk.open_shared(&SALT, &stored.into());
        assert_eq!(shared.map(Vec::from), chunk.open(&SALT, stored));
    }
}

#[test]
fn a_page_has_only_sorted_single_names() {
    let link =
        |target: &[u8]| Entry { node: Node::Symlink { target: target.into() }, ..file(b"l", 0) };
    let good = Page::Leaf(vec![folder(b"d", &Page::Leaf(vec![])), link(b"/"), file(b"\xff", 1)]);
    assert_eq!(decoded(&good).as_ref(), Ok(&good));
    for name in [&b""[..], b".", b"..", b"a/b", b"a\0", &[b'x'; 256]] {
        refused(decoded(&Page::Leaf(vec![file(name, 1)])), "a name is");
    }
    for target in [&b""[..], b"a\0", &[b'x'; 4096]] {
        refused(decoded(&Page::Leaf(vec![link(target)])), "target");
    }
    refused(decoded(&Page::Leaf(vec![file(b"l", 1), link(b"/")])), "repeated");
    refused(decoded(&Page::Leaf(vec![file(b"b", 1), file(b"a", 1)])), "out of order");
}

#[test]
fn a_page_must_bear_out_what_leads_to_it() {
    let leaf = Page::Leaf(vec![file(b"b", 1), file(b"d", 2)]);
    let honest = leaf.reference(ID);
    assert_eq!((honest.entries, honest.totals), (2, Totals { entries: 2, bytes: 3, depth: 0 }));
    for lie in [
        Directory { entries: 1, ..honest },
        Directory { totals: Totals { bytes: 2, ..honest.totals }, ..honest },
        Directory { totals: Totals { depth: 1, ..honest.totals }, ..honest },
    ] {
        refused(Page::decode(&leaf.encode(), &lie), "belies");
    }
    assert_eq!(leaf.check_range(b"b", Some(b"e")), Ok(()));
    refused(leaf.check_range(b"a", None), "range");
    refused(leaf.check_range(b"c", None), "range");
    refused(leaf.check_range(b"b", Some(b"d")), "range");

    let branch = |first: &[u8], page| Branch { first: first.into(), page };
    let higher = Directory { level: 1, ..honest };
    refused(decoded(&Page::Branches(vec![branch(b"b", honest), branch(b"e", higher)])), "level");
    let empty = Page::Leaf(vec![]).reference(ID);
    refused(decoded(&Page::Branches(vec![branch(b"b", empty)])), "no names");
    refused(Page::decode(b"", &Directory { level: 1, ..empty }), "belies");
}

#[test]
fn a_few_pages_cannot_make_an_endless_tree() {
    let nest = |names: &[&[u8]], times| {
        (0..times).fold(Page::Leaf(vec![]), |page, _| {
            Page::Leaf(names.iter().map(|name| folder(name, &page)).collect())
        })
    };
    assert!(decoded(&nest(&[b"a"], 256)).is_ok());
    refused(decoded(&nest(&[b"a"], 258)), "nest");
    refused(decoded(&nest(&[b"a", b"b"], 80)), "2^32");
}

#[test]
fn an_index_must_add_up() {
    let part = |level, size| Content { id: ID, level, size };
    let decode = |parts: &[Content], whole| Index::decode(&Index(parts.to_vec()).encode(), &whole);
    assert_eq!(decode(&[part(0, 2), part(0, 3)], part(1, 5)).unwrap().0[1], part(0, 3));
    refused(decode(&[part(0, 2), part(0, 3)], part(1, 6)), "add up");
    refused(decode(&[part(1, Content::MAX_SIZE); 3], part(2, Content::MAX_SIZE - 2)), "add up");
    refused(decode(&[part(1, 5)], part(1, 5)), "level");
    refused(decode(&[part(0, 0), part(0, 5)], part(1, 5)), "empty");
    refused(decode(&[], part(1, 0)), "empty");
    refused(decode(&[part(0, 3 << 20)], part(1, 3 << 20)), "too large");
}

#[test]
fn a_history_runs_down_from_its_root() {
    let root = root(1);
    let decode = |serials: &[u64]| {
        let past = |&serial| Past { serial, start: 1, replaced: 2, tree: root.tree };
        History::decode(&History(serials.iter().map(past).collect()).encode(), &root)
    };
    let history = decode(&[3, 1]).unwrap();
    assert_eq!(
        [1, 2, 3].map(|n| history.find(n).map(|past| past.serial)),
        [Some(1), None, Some(3)]
    );
    refused(decode(&[4]), "not below");
    refused(decode(&[1, 3]), "order");
}

#[test]
fn only_the_named_key_signs_a_statement() {
    let signed = Signed::new(&root(1), &key(1)).unwrap();
    assert_eq!(*signed, root(1));
    refused(Signed::new(&root(1), &key(2)), "signature");
    let edited = |from, to| RootFile::parse(signed.text().replace(from, to).as_bytes());
    refused(edited("serial 4", "serial 5"), "signature");
    refused(edited("serial 4", "serial 04"), "spelling");
    refused(edited("root 1", "root 2"), "format 2");
    refused(edited("-----END SSH SIGNATURE-----\n", ""), "cut short");
    refused(Signed::new(&Root { lifetime: u64::MAX, ..root(1) }, &key(1)), "9999");
    refused(RootFile::parse(b"<html>\n"), "not a signed root");

    let body = format!("tabard revocation 1\nkey {}\n", key(1).id());
    let signed_in = |namespace| body.clone() + &key(1).sign(namespace, body.as_bytes()).unwrap();
    assert!(Signed::<Revocation>::parse(signed_in("tabard-revocation").as_bytes()).is_ok());
    refused(Signed::<Revocation>::parse(signed_in("git").as_bytes()), "signature");
}

#[test]
fn successors_lead_forward_until_a_revocation() {
    let (name, id) = (root(1).name, |seed| key(seed).id());
    let file = root_file(3, &[(1, 2), (2, 3)], &[]).unwrap();
    assert_eq!(file.trace(id(1), &name), Ok(vec![id(1), id(2), id(3)]));
    assert_eq!(file.trace(id(4), &name), Err(Distrust::OtherKey(id(3))));
    assert_eq!(file.trace(id(3), &"x".parse().unwrap()), Err(Distrust::OtherName(name.clone())));

    let file = root_file(3, &[(1, 2), (2, 3)], &[2]).unwrap();
    for from in [1, 2] {
        assert_eq!(
            file.trace(id(from), &name),
            Err(Distrust::Revoked(file.revocations[0].clone()))
        );
    }
    assert_eq!(file.trace(id(3), &name), Ok(vec![id(3)]));

    refused(root_file(3, &[(1, 2)], &[]), "do not lead");
    refused(root_file(1, &[(1, 2), (2, 1)], &[]), "loop");
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_page_has_one_encoding(place: prop::sample::Index, byte: u8) {
        let page = Page::Leaf(vec![folder(b"d", &Page::Leaf(vec![])), file(b"f", 1)]);
        let mut plain = page.encode();
        *place.get_mut(&mut plain) = byte;
        if let Ok(other) = Page::decode(&plain, &page.reference(ID)) {
            prop_assert_eq!(other.encode(), plain);
        }
    }
}

#[test]
fn an_address_is_limited_in_its_name_and_its_url() {
    let key = key(1).id();
    let parse = |name, url: usize| {
        format!("{key}.{}@file:///{}", "n".repeat(name), "u".repeat(url - 8)).parse::<Address>()
    };
    assert!(parse(100, 4096).is_ok());
    refused(parse(101, 4096), "1 to 100");
    refused(parse(100, 4097), "longer than 4096");
}

#[test]
fn a_tree_is_limited_in_entries_bytes_and_levels() {
    let most = Totals { entries: 1 << 32, bytes: (1 << 63) - 1, depth: 256 };
    assert_eq!(most.check(), Ok(()));
    refused(Totals { entries: most.entries + 1, ..most }.check(), "2^32");
    refused(Totals { bytes: most.bytes + 1, ..most }.check(), "2^63");
    refused(Totals { depth: most.depth + 1, ..most }.check(), "nest");
    let holding = |node| decoded(&Page::Leaf(vec![Entry { node, ..file(b"a", 0) }]));
    let of_file = |level, size| {
        holding(Node::File { content: Content { id: ID, level, size }, executable: false })
    };
    let of_folder = |level| {
        let directory = Directory { level, ..Page::Leaf(vec![file(b"a", 1)]).reference(ID) };
        holding(Node::Directory { directory, opaque: false })
    };
    assert!(of_file(8, 1).is_ok() && of_file(0, 2 << 20).is_ok() && of_folder(8).is_ok());
    refused(of_file(9, 1), "levels");
    refused(of_folder(9), "levels");
    refused(of_file(0, (2 << 20) + 1), "too large");
}

#[test]
fn each_kind_of_object_has_a_largest_size() {
    let index = Content { id: ID, level: 1, size: 1 }.object();
    let page = Page::Leaf(vec![]).reference(ID).object();
    for (object, most) in [(index, 64 << 10), (page, 1 << 20), (root(1).history_object(), 8 << 20)]
    {
        let open = |size| {
            let plain = vec![0; size];
            Object { id: SALT.id(object.kind, &plain), ..object }
                .open(&SALT, &pack(&plain))
                .map(drop)
        };
        assert_eq!(open(most), Ok(()));
        refused(open(most + 1), "beyond its limit");
    }
}

#[test]
fn the_longest_history_fits_its_object_and_a_longer_one_is_refused() {
    let root = Root { serial: u64::MAX, ..root(1) };
    let past = |serial| Past { serial, start: 1, replaced: 2, tree: root.tree };
    let longer = History((1..=65_537).rev().map(past).collect()).encode();
    let longest = &longer[longer.len() / 65_537..];
    assert!(longest.len() <= Kind::History.limit() && History::decode(longest, &root).is_ok());
    refused(History::decode(&longer, &root), "too long");
}

#[test]
fn a_root_file_is_limited_in_successors_revocations_and_bytes() {
    let steps = Vec::from_iter((0..128).map(|old| (old, old + 1)));
    let mut file = root_file(128, &steps, &Vec::from_iter(0..=128)).unwrap();
    file.revocations.push(file.revocations[0].clone());
    refused(RootFile::parse(file.encode().as_bytes()), "over 129 revocations");
    file.successors.push(file.successors[0].clone());
    refused(RootFile::parse(file.encode().as_bytes()), "over 128 successors");
    refused(RootFile::parse(&vec![0xff; 256 << 10]), "not a signed root");
    refused(RootFile::parse(&vec![0xff; (256 << 10) + 1]), "too large");
}
