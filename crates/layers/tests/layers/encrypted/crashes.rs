//! A server that stops between two steps of a call.

use std::cell::RefCell;
use std::process::Command;

use vfs::conformance::Actor;
use vfs::{Cx, Space, Stability};

use super::{contents, encrypted, open, pattern, root};
use crate::disk::Disk;

/// Has `check` look at the folder as it is after each step of `change`.
fn after_each_step(scene: impl Fn(Actor), change: impl Fn(Actor), check: impl Fn(Actor)) {
    let disk = Disk::new();
    let fs = encrypted(&disk.fs);
    scene(root(&fs));
    let images = RefCell::new(Vec::new());
    // The driver calls this before it syncs a step.
    let will_block = || {
        let image = Disk::new();
        let mut copy = Command::new("cp");
        assert!(copy.arg("-aT").args([disk.path(""), image.path("")]).status().unwrap().success());
        images.borrow_mut().push(image);
    };
    change(Actor { fs: &fs, cx: Cx { durable: true, will_block: &will_block, ..root(&fs).cx } });
    assert!(images.borrow().len() > 1);
    for image in images.take() {
        check(root(&open(&image.fs)));
    }
}

#[test]
fn data_that_a_change_keeps_is_never_lost() {
    let data = pattern(10_000);
    let scene = |actor: Actor| {
        actor.file("f", 0o600);
        actor.write("f", 0, &data).unwrap();
    };
    let keeps = |len: usize| {
        let data = &data;
        move |actor: Actor| {
            assert_eq!(contents(actor, "f").unwrap()[..len], data[..len]);
            actor.write("f", len as u64, b"more").unwrap();
            assert_eq!(actor.read("f", len as u64, 4).unwrap().0, b"more");
        }
    };
    for size in [1, 4095, 5000, 9999, 20_000, 20_480] {
        let resize = |actor: Actor| assert!(actor.truncate("f", size as u64).is_ok());
        after_each_step(scene, resize, keeps(size.min(data.len())));
    }
    let write_far = |actor: Actor| {
        actor.fs.write(&actor.cx, &actor.node("f"), 50_000, b"far", Stability::File).unwrap();
    };
    after_each_step(scene, write_far, keeps(data.len()));
    let punch = |actor: Actor| assert!(actor.allocate("f", 100, 9000, Space::Punch).is_ok());
    after_each_step(scene, punch, keeps(100));
}

#[test]
fn names_stay_usable_and_removable() {
    let [a, b] = ["a", "b"].map(|name| format!("top/{}", name.repeat(200)));
    let change = |actor: Actor| {
        actor.dir(&a, 0o500);
        actor.dir(&b, 0o700);
        actor.rename(&a, &b).unwrap();
        actor.remove(&b).unwrap();
    };
    let check = |actor: Actor, reuses| {
        for name in actor.ls("top").unwrap() {
            let dir = format!("top/{name}");
            assert_eq!(actor.ls(&dir), Ok(vec![]));
            if reuses {
                actor.file(&format!("{dir}/f"), 0o600);
                assert_eq!(actor.ls(&dir).unwrap(), ["f"]);
                actor.remove(&format!("{dir}/f")).unwrap();
            }
            actor.remove(&dir).unwrap();
        }
        if reuses {
            actor.file(&a, 0o600);
            actor.remove(&a).unwrap();
        }
        actor.remove("top").unwrap();
    };
    for reuses in [false, true] {
        after_each_step(
            |actor| drop(actor.dir("top", 0o700)),
            change,
            |actor| check(actor, reuses),
        );
    }
}
