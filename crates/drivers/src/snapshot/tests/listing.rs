//! Listings across roots, and those of opaque directories.

use vfs::{Cookie, Error, Fs};

use super::publisher::{Publisher, dir, file};
use super::{user, wait_until};
use crate::snapshot::looked_up::{LookedUp, MAX_NAMES};

fn names_after(fs: &dyn Fs, cookie: Cookie) -> vfs::Result<Vec<String>> {
    Ok(user(fs).page("d", cookie, usize::MAX)?.0.into_iter().map(|(name, _)| name).collect())
}

#[test]
fn a_listing_goes_on_after_its_last_name_in_whatever_root_is_current() {
    let mut publisher = Publisher::new();
    for name in ["b", "d", "f", "h"] {
        publisher.put(format!("d/{name}"), file(""));
    }
    let running = publisher.publish().mount();
    let cookie = user(&*running).page("d", Cookie::START, 2).unwrap().0[1].1;

    publisher.put("elsewhere", file("")).publish_keeping(0);
    assert_eq!(names_after(&*publisher.mount(), cookie).unwrap(), ["f", "h"]);

    publisher.put("d/a", file("")).put("d/c", file("")).put("d/e", file(""));
    publisher.remove("d/d").remove("d/h").publish();
    assert_eq!(names_after(&*publisher.mount(), cookie).unwrap(), ["e", "f"]);

    publisher.put("d/g", file("")).publish_keeping(0);
    wait_until(|| user(&*running).find("d/g").is_ok());
    assert_eq!(names_after(&*running, cookie).unwrap(), ["e", "f", "g"]);
    assert_eq!(names_after(&*publisher.mount(), cookie), Err(Error::BadCookie));
    assert_eq!(names_after(&*running, Cookie(cookie.0 + 3)), Err(Error::BadCookie));
}

#[test]
fn an_opaque_directory_lists_the_names_that_were_found_and_still_exist() {
    let mut publisher = Publisher::new();
    publisher.put("d", dir(true)).put("other", dir(true)).put("other/a", file(""));
    for name in ["a", "b", "c"] {
        publisher.put(format!("d/{name}"), file(""));
    }
    let fs = publisher.publish().mount();
    let (user, none) = (user(&*fs), Vec::<String>::new());
    assert_eq!(user.find("d/absent").err(), Some(Error::NotFound));
    assert_eq!(user.ls("d").unwrap(), none);

    let changes = ["d/c", "d/a", "d/a"].map(|path| {
        let before = user.attrs("d").ctime;
        user.node(path);
        user.attrs("d").ctime > before
    });
    assert_eq!(changes, [true, true, false]);
    assert_eq!(user.ls("d").unwrap(), ["a", "c"]);
    assert_eq!(user.ls("other").unwrap(), none);
    let (all, _) = user.page("d", Cookie::START, 2).unwrap();
    assert_eq!(user.page("d", all[0].1, 2), Ok((all[1..].to_vec(), true)));

    publisher.remove("d/a").publish();
    wait_until(|| user.ls("d").unwrap() == ["c"]);
}

#[test]
fn only_the_latest_names_are_remembered() {
    let looked_up = LookedUp::default();
    (0..=MAX_NAMES).for_each(|n| looked_up.note(7, n.to_string().as_bytes()));
    let numbers = looked_up
        .after(7, Cookie::START)
        .map(|(_, name)| str::from_utf8(&name).unwrap().parse::<usize>().unwrap());
    let mut numbers = Vec::from_iter(numbers);
    numbers.sort_unstable();
    assert_eq!(numbers, Vec::from_iter(1..=MAX_NAMES));
}
