//! `watch`.

use std::sync::mpsc::channel;
use std::time::Duration;

use super::actor::{LONG_AGO, cast, with_times};
use crate::watch::{Heard, Interest};
use crate::{Error, Fs, New, SetTime, Watch, XattrEdit};

pub(super) fn every_change_to_an_entry_is_heard(fs: &dyn Fs) {
    let [_, alice, ..] = cast(fs);
    alice.dir("d", 0o700);
    alice.file("d/old", 0o600);
    let watch = &mut Watch::new(Interest::Everything, 100, None);
    let mut heard = || alice.hear("d", watch).unwrap();
    assert_eq!(heard(), "");
    alice.file("d/f", 0o600);
    alice.dir("d/sub", 0o700);
    assert_eq!(heard(), "added f, added sub/");
    alice.write("d/f", 0, b"a").unwrap();
    alice.write("d/f", 1, b"b").unwrap();
    alice.chmod("d/sub", 0o750).unwrap();
    alice.set_xattr("d/f", "a", XattrEdit::Set(b"")).unwrap();
    alice.truncate("d/old", 1).unwrap();
    assert_eq!(heard(), "data f, attributes sub/, attributes f, data old");
    alice.rename("d/f", "d/g").unwrap();
    alice.rename("d/old", "out").unwrap();
    alice.link("out", "d/in").unwrap();
    alice.rename("out", "d/back").unwrap();
    assert_eq!(heard(), "renamed f g, removed old, added in, moved in back");
    alice.chmod("d", 0o750).unwrap();
    alice.file("d/sub/deeper", 0o600);
    alice.remove("d/g").unwrap();
    assert_eq!(heard(), "removed g");
}

pub(super) fn a_file_made_with_its_times_is_heard_by_its_name(fs: &dyn Fs) {
    let [_, alice, ..] = cast(fs);
    let watch = &mut Watch::new(Interest::Everything, 100, None);
    alice.hear("", watch).unwrap();
    alice.make("f", New::File, with_times(SetTime::To(LONG_AGO))).unwrap();
    assert!(alice.hear("", watch).unwrap().starts_with("added f"));
    alice.write("f", 0, b"a").unwrap();
    assert_eq!(alice.hear("", watch).unwrap(), "data f");
}

pub(super) fn the_bell_rings_and_too_many_events_are_lost(fs: &dyn Fs) {
    let [_, alice, ..] = cast(fs);
    let (bell, rung) = channel();
    let bell = Box::new(move || bell.send(()).unwrap_or_default());
    let watch = &mut Watch::new(Interest::Names, 2, Some(bell));
    alice.hear("", watch).unwrap();
    alice.file("a", 0o600);
    rung.recv_timeout(Duration::from_secs(60)).unwrap();
    alice.file("b", 0o600);
    alice.file("c", 0o600);
    assert_eq!(fs.watch(&alice.cx, &alice.node(""), watch), Ok(Heard::Lost));
    alice.write("a", 0, b"a").unwrap();
    alice.remove("b").unwrap();
    assert_eq!(alice.hear("", watch).unwrap(), "removed b");
}

pub(super) fn each_call_takes_the_right_to_list(fs: &dyn Fs) {
    let [_, alice, bob, _] = cast(fs);
    alice.dir("d", 0o755);
    let watch = &mut Watch::new(Interest::Names, 100, None);
    bob.hear("d", watch).unwrap();
    alice.chmod("d", 0o711).unwrap();
    alice.file("d/f", 0o644);
    assert_eq!(bob.hear("d", watch), Err(Error::Denied));
    assert_eq!(alice.hear("d/f", watch), Err(Error::NotDirectory));
}
