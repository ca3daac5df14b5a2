//! `list`.

use std::ops::ControlFlow;

use super::actor::{Actor, cast, settled};
use crate::{At, Cookie, Detail, Error, Fs, Listed};

pub(super) fn an_empty_directory_lists_nothing(fs: &dyn Fs) {
    let [_, alice, ..] = cast(fs);
    assert_eq!(alice.page("", Cookie::START, 0), Ok((vec![], true)));
    alice.file("f", 0o700);
    assert_eq!(alice.ls("f"), Err(Error::NotDirectory));
}

pub(super) fn each_detail_matches_lookup(fs: &dyn Fs) {
    let [_, alice, bob, _] = cast(fs);
    alice.file("f", 0o640);
    bob.dir("d", 0o700);
    alice.symlink("s", "f");
    for mode in [0o604, 0o400] {
        alice.chmod("f", mode).unwrap();
        let nodes = ["d", "f", "s"].map(|name| (name.as_bytes(), alice.node(name)));
        for detail in [Detail::Names, Detail::Attributes, Detail::AttributesAndIds] {
            let listed = for_each_entry(alice, "", detail, |entry| {
                let (_, node) = nodes.iter().find(|node| node.0 == entry.name.as_bytes()).unwrap();
                assert_eq!(entry.file_id, node.attrs.file_id);
                if detail >= Detail::Attributes || entry.attrs.is_some() {
                    assert_eq!(entry.attrs.map(settled), Some(settled(node.attrs)));
                }
                if detail == Detail::AttributesAndIds || entry.id.is_some() {
                    assert_eq!(entry.id, Some(node.id));
                }
            });
            assert_eq!(listed, nodes.len());
        }
    }
}

pub(super) fn a_declined_entry_is_offered_again(fs: &dyn Fs) {
    let [_, alice, ..] = cast(fs);
    fill(alice, "f", 3);
    let (all, _) = alice.page("", Cookie::START, 3).unwrap();
    assert_eq!(alice.page("", Cookie::START, 0), Ok((vec![], false)));
    assert_eq!(alice.page("", Cookie::START, 2), Ok((all[..2].to_vec(), false)));
    assert_eq!(alice.page("", all[1].1, 1), Ok((all[2..].to_vec(), true)));
    assert_eq!(alice.page("", all[2].1, 1), Ok((vec![], true)));

    let mut offers = 0;
    let ended = fs.list(&alice.cx, &alice.node(""), Cookie::START, Detail::Names, &mut |_| {
        offers += 1;
        ControlFlow::Break(())
    });
    assert_eq!((ended, offers), (Ok(false), 1));
}

pub(super) fn pages_cover_a_large_directory_once(fs: &dyn Fs) {
    let [_, alice, ..] = cast(fs);
    let names = fill(alice, "a-name-long-enough-to-fill-several-buffers-", 1000);
    assert_eq!(alice.ls("").unwrap(), names);
    for page_len in [7, 64, 999] {
        assert_eq!(in_pages(alice, page_len, |_| ()), names);
    }
}

pub(super) fn cookies_survive_changes(fs: &dyn Fs) {
    let [_, alice, ..] = cast(fs);
    let names = fill(alice, "old", 300);
    let mut pages = 0;
    // As `rm -r` does, remove what was listed, the entry that gave the cookie included.
    let mut listed = in_pages(alice, 20, |page| {
        for (name, _) in page {
            alice.remove(name).unwrap();
        }
        pages += 1;
        fill(alice, &format!("new{pages}-"), 5);
    });
    listed.retain(|name| name.starts_with("old"));
    assert_eq!(listed, names);
}

pub(super) fn an_impossible_cookie_is_refused(fs: &dyn Fs) {
    let [_, alice, ..] = cast(fs);
    fill(alice, "f", 3);
    for cookie in [1 << 63, u64::MAX] {
        assert_eq!(alice.page("", Cookie(cookie), 10), Err(Error::BadCookie));
    }
}

pub(super) fn listing_takes_read_and_ids_take_search(fs: &dyn Fs) {
    let [_, alice, _, carol] = cast(fs);
    alice.dir("d", 0o755);
    let file = alice.file("d/f", 0o644).attrs;
    assert_eq!(carol.ls("d").unwrap(), ["f"]);
    alice.chmod("d", 0o733).unwrap();
    assert_eq!(carol.ls("d"), Err(Error::Denied));

    alice.chmod("d", 0o744).unwrap();
    let listed = for_each_entry(carol, "d", Detail::AttributesAndIds, |entry| {
        assert_eq!(entry.id, None);
        // Without these, a layer could not tell whether to show the name.
        assert_eq!(entry.attrs.map(|attrs| attrs.ownership()), Some(file.ownership()));
    });
    assert_eq!(listed, 1);
}

pub(super) fn the_sink_may_look_names_up(fs: &dyn Fs) {
    let [_, alice, ..] = cast(fs);
    fill(alice, "f", 3);
    let dir = &alice.node("");
    let listed = for_each_entry(alice, "", Detail::AttributesAndIds, |entry| {
        let found = fs.lookup(&alice.cx, At { dir, name: entry.name }).unwrap();
        assert_eq!(entry.id, Some(found.id));
    });
    assert_eq!(listed, 3);
}

/// Makes files in the root, and returns their names in order.
fn fill(actor: Actor, prefix: &str, count: usize) -> Vec<String> {
    let names: Vec<_> = (0..count).map(|n| format!("{prefix}{n:04}")).collect();
    for name in &names {
        actor.file(name, 0o600);
    }
    names
}

/// Returns how many there were.
fn for_each_entry(actor: Actor, path: &str, detail: Detail, check: impl Fn(Listed)) -> usize {
    let mut count = 0;
    let ended = actor.fs.list(&actor.cx, &actor.node(path), Cookie::START, detail, &mut |entry| {
        check(*entry);
        count += 1;
        ControlFlow::Continue(())
    });
    assert_eq!(ended, Ok(true));
    count
}

/// Lists the root a page at a time, and returns the names sorted.
fn in_pages(
    actor: Actor,
    page_len: usize,
    mut between: impl FnMut(&[(String, Cookie)]),
) -> Vec<String> {
    let (mut names, mut after) = (Vec::new(), Cookie::START);
    while names.len() < 10_000 {
        let (page, ended) = actor.page("", after, page_len).unwrap();
        assert!(ended || page.len() == page_len);
        between(&page);
        for (name, cookie) in page {
            assert!(Cookie::START < cookie && cookie < Cookie(1 << 63), "{cookie:?}");
            names.push(name);
            after = cookie;
        }
        if ended {
            names.sort();
            return names;
        }
    }
    panic!("the listing goes round in circles");
}
