//! What an id leads to after new roots and restarts.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use vfs::{Cookie, Detail, Error, Fs};

use super::publisher::{Item, Publisher, dir, file, new_host};
use super::{cat_by_id, user, wait_until};
use crate::sealed::Sealed;
use crate::snapshot::{Kept, Snapshot};

#[test]
fn directories_follow_their_paths_and_files_keep_their_versions_until_collected() {
    let mut publisher = Publisher::new();
    publisher.put("d/same", file("same")).put("d/changed", file("old"));
    let running = publisher.put("gone/f", file("kept")).publish().mount();
    let paths = ["d", "d/same", "d/changed", "gone", "gone/f"];
    let [d, same, changed, gone, below_gone] = paths.map(|path| user(&*running).node(path));

    publisher.put("d/changed", file("new")).put("gone", file("now a file")).publish().publish();
    wait_until(|| user(&*running).cat("d/changed").unwrap() == "new");
    for fs in [&*running, &*publisher.mount()] {
        assert_eq!(cat_by_id(fs, &changed.id).unwrap(), "old");
        assert_eq!(cat_by_id(fs, &below_gone.id).unwrap(), "kept");
        assert_eq!(user(fs).resolve(&changed.id).unwrap().attrs, changed.attrs);
        assert_eq!(user(fs).resolve(&gone.id).err(), Some(Error::Stale));
        assert_eq!(user(fs).node("d").id, d.id);
        assert_eq!((user(fs).node("d/same").id, user(fs).attrs("d/same")), (same.id, same.attrs));
        assert_ne!(user(fs).attrs("d/changed").file_id, changed.attrs.file_id);
        let now = user(fs).resolve(&d.id).unwrap().attrs;
        assert!(now.mtime == d.attrs.mtime && now.ctime > d.attrs.ctime);
    }

    publisher.put("marker", file("")).publish_keeping(2);
    wait_until(|| user(&*running).find("marker").is_ok());
    for fs in [&*running, &*publisher.mount()] {
        assert_eq!(cat_by_id(fs, &same.id).unwrap(), "same");
        assert_eq!(cat_by_id(fs, &changed.id), Err(Error::Stale));
        assert_eq!(cat_by_id(fs, &below_gone.id), Err(Error::Stale));
        assert_eq!(fs.read(&user(fs).cx, &changed, 0, 1, &mut Vec::new()), Err(Error::Stale));
    }
}

#[test]
fn any_difference_makes_another_version() {
    let mut publisher = Publisher::new();
    let program = Item::File { data: b"a".into(), executable: true };
    let links = [b"a", b"b"].map(|target| Item::Link(target.into()));
    let items = [file("a"), file("b"), program, dir(false)].into_iter().chain(links);
    let id_of = |item| user(&*publisher.put("name", item).publish().mount()).node("name").id;
    assert_eq!(items.map(id_of).collect::<std::collections::HashSet<_>>().len(), 6);
}

#[test]
fn what_a_mirror_withholds_is_neither_absent_nor_stale() {
    let mut publisher = Publisher::new();
    let fs = publisher.put("d/unique", file("old text")).publish().mount();
    let old = user(&*fs).node("d/unique").id;
    publisher.remove("d/unique").put("d/later", file("new text")).publish();

    publisher.withhold("new text");
    assert_eq!(user(&*publisher.mount()).cat("d/later"), Err(Error::Io));
    publisher.withhold("unique");
    assert_eq!(cat_by_id(&*publisher.mount(), &old), Err(Error::Io));
    publisher.withhold("later");
    let fs = publisher.mount();
    assert_eq!(user(&*fs).find("d/anything").err(), Some(Error::Io));
    assert_eq!(user(&*fs).ls("d"), Err(Error::Io));

    publisher.put("d/unique", file("old text")).remove("d/later").publish();
    assert_eq!(cat_by_id(&*fs, &old).unwrap(), "old text", "a failure is not remembered");
}

#[test]
fn an_id_of_any_depth_is_found_with_no_index() {
    let mut publisher = Publisher::new();
    let deep = "d/".repeat(snapshot::Totals::MAX_DEPTH.into());
    for depth in [0, 1, 7, 30, 60, 256] {
        for sibling in 0..20 {
            publisher.put(format!("{}f{sibling}", &deep[..2 * depth]), file(&depth.to_string()));
        }
    }
    let fs = publisher.publish().mount();
    for depth in [0, 1, 7, 30, 60, 256] {
        let id = user(&*fs).node(&format!("{}f7", &deep[..2 * depth])).id;
        assert_eq!(cat_by_id(&*publisher.mount(), &id), Ok(depth.to_string()));
    }
}

#[test]
fn the_index_saves_reading_an_opaque_directory_and_its_loss_costs_only_a_search() {
    let mut publisher = Publisher::new();
    publisher.put("top/big", dir(true)).put("top/big/z/f", file("found"));
    (0..300).for_each(|n| _ = publisher.put(format!("top/big/name{n}"), file("")));
    let id = user(&*publisher.publish().mount()).node("top/big/z/f").id;
    publisher.withhold("name101");
    assert_eq!(cat_by_id(&*publisher.mount(), &id).unwrap(), "found");

    publisher.host = new_host();
    assert_eq!(cat_by_id(&*publisher.mount(), &id), Err(Error::Io));
    assert_eq!(cat_by_id(&*publisher.publish().mount(), &id).unwrap(), "found");
}

#[test]
fn a_search_that_runs_out_of_time_asks_for_more_and_goes_on() {
    let mut publisher = Publisher::new();
    let id = user(&*publisher.put("a/b/f", file("0")).publish().mount()).node("a/b/f").id;
    (1..5).for_each(|n| _ = publisher.put("a/b/f", file(&n.to_string())).publish());
    let mut driver = Snapshot::new(publisher.reader(None), new_host(), None, Kept::new());
    driver.searches.patience = Duration::ZERO;
    let fs = Sealed(driver);
    let mut answers = (0..100).map(|_| fs.resolve(&user(&fs).cx, &id).map(|node| node.id));
    assert_eq!(answers.next(), Some(Err(Error::Delay)));
    assert_eq!(answers.find(|answer| *answer != Err(Error::Delay)), Some(Ok(id)));
}

#[test]
fn an_old_serial_has_the_same_ids() {
    let mut publisher = Publisher::new();
    let first = user(&*publisher.put("f", file("1")).publish().mount()).node("f").id;
    let second = user(&*publisher.put("f", file("2")).publish().mount()).node("f").id;
    let fs = Snapshot::fs(publisher.reader(Some(1)), new_host());
    assert_eq!(user(&*fs).node("f").id, first);
    assert_eq!(cat_by_id(&*fs, &second).unwrap(), "2");
}

#[test]
fn a_walk_is_not_all_kept_in_memory_yet_every_id_leads_back() {
    const COUNT: usize = 4000;
    let (mut publisher, kept) = (Publisher::new(), Kept::new());
    let long = format!("{:0255}/", 0).repeat(32);
    let items = (0..COUNT).map(|n| (n.to_string().into_bytes(), file("")));
    publisher.place(&long).0.extend(items);
    let reader = publisher.publish().reader(None);
    let fs = Sealed(Snapshot::new(reader, new_host(), None, Arc::clone(&kept)));
    let (user, mut ids) = (user(&fs), Vec::new());
    let ended =
        fs.list(&user.cx, &user.node(&long), Cookie::START, Detail::AttributesAndIds, &mut |it| {
            ids.push((it.id.unwrap(), it.file_id));
            ControlFlow::Continue(())
        });
    assert_eq!((ended, ids.len()), (Ok(true), COUNT));
    assert!(kept.len() <= COUNT / 2, "{}", kept.len());
    for (id, file_id) in ids.into_iter().step_by(97) {
        assert_eq!(user.resolve(&id).unwrap().attrs.file_id, file_id);
    }
}
