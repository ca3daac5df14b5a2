//! READDIR and READDIRPLUS.

use testkit::client::nfs3::{Error, Position};

use crate::samples::START;
use crate::site::{Host, Shorthand, Site, Tree, USER, names, pages};

#[test]
fn entries_agree_with_lookup() {
    let site = Site::new("ro", "mkdir -p dir/sub; touch dir/file; ln -s nowhere dir/link");
    let nfs = site.client(USER);
    for (dir, count) in [(site.root.clone(), 3), (nfs.walk(&site.root, "dir").unwrap(), 5)] {
        let plain = pages(START, |from| nfs.readdir(&dir, from, 4096));
        let plus = pages(START, |from| nfs.readdirplus(&dir, from, 4096, 8192));
        assert_eq!((plain.len(), plus.len()), (count, count), "with `.` and `..`");
        for entry in plain.iter().chain(&plus) {
            let found = nfs.lookup(&dir, &entry.name).unwrap();
            assert_eq!(entry.fileid, found.attrs.fileid, "{}", entry.name);
        }
        for entry in plus.into_iter().filter(|entry| !entry.name.starts_with('.')) {
            let found = nfs.lookup(&dir, &entry.name).unwrap();
            assert_eq!((entry.handle, entry.attrs), (Some(found.handle), Some(found.attrs)));
        }
    }
}

#[test]
fn pages_are_full_but_within_the_limit() {
    let site = Site::new("ro", "touch file-{100..299}");
    let (nfs, dir) = (site.client(USER), &site.root);
    let expected: Vec<_> = (100..300).map(|number| format!("file-{number}")).collect();
    for limit in [300, 301, 1000, 4096, 20_000, u32::MAX] {
        for plus in [false, true] {
            let entries = pages(START, |from| {
                let page = match plus {
                    true => nfs.readdirplus(dir, from, limit, limit)?,
                    false => nfs.readdir(dir, from, limit)?,
                };
                let room =
                    (limit as usize).checked_sub(page.size).expect("a page within the limit");
                assert!(page.eof || room < 200, "{room} of {limit} bytes unused");
                Ok(page)
            });
            assert_eq!(names(entries), expected, "{limit} bytes");
        }
    }
    for limit in [0, 20, 110] {
        assert_eq!(nfs.readdir(dir, START, limit).err(), Some(Error::TooSmall), "{limit}");
        assert_eq!(
            nfs.readdirplus(dir, START, 4096, limit).err(),
            Some(Error::TooSmall),
            "{limit}"
        );
    }
}

#[test]
fn every_cookie_resumes_right_after_its_entry() {
    let site = Site::new("ro", "touch {a..t}");
    let nfs = site.client(USER);
    let rest = |from| pages(from, |from| nfs.readdir(&site.root, from, 4096));
    let all = rest(START);
    for (index, entry) in all.iter().enumerate().rev() {
        let resumed = rest(entry.next).into_iter().map(|entry| entry.name);
        assert!(resumed.eq(all[index + 1..].iter().map(|it| it.name.clone())), "{}", entry.name);
    }
}

/// On ext4 a cookie is the hash of the name that it leads to.
#[test]
fn no_cookie_leads_to_a_hidden_entry_whether_the_page_is_read_or_kept() {
    let script = "touch {shown,hidden}-{10..49}; chown 7 hidden-*";
    let site = Site::new("ro,cloak_list=uid +000 7 7", script);
    let list = |uid| {
        let entries = pages(START, |from| site.client(uid).readdir(&site.root, from, 1000));
        let files = entries.into_iter().filter(|entry| !entry.name.starts_with('.'));
        Vec::from_iter(files.map(|entry| (entry.name, entry.next.cookie)))
    };
    let seen = [(); 4].map(|()| list(USER));
    let mut expected = Vec::new();
    for (name, cookie) in list(7) {
        if name.starts_with("shown") {
            expected.push((name, cookie));
        } else if let Some((_, before)) = expected.last_mut() {
            *before = cookie;
        }
    }
    assert_eq!(expected.len(), 40);
    seen.iter().for_each(|seen| assert_eq!(*seen, expected));
}

#[test]
fn cookies_survive_changes_and_restarts() {
    for host in Host::BOTH {
        let mut site = Site::of_user(host, Tree::new("touch file-{100..399}"));
        let nfs = site.client(USER);
        let expected = nfs.ls(&site.root);
        let (mut seen, mut from) = (Vec::new(), Position::default());
        // As `rm -r` does, while another process adds files.
        for round in 0.. {
            let page = nfs.readdir(&site.root, from, 2048).unwrap();
            from = page.entries.last().map_or(from, |entry| entry.next);
            let old = names(page.entries).into_iter().filter(|name| name.starts_with("file"));
            let old: Vec<_> = old.collect();
            site.tree.sh(&format!("rm -f {}; touch new-{round}-{{a..e}}", old.join(" ")));
            seen.extend(old);
            if page.eof {
                break;
            }
            if round % 2 == 1 {
                site.server.restart();
            }
        }
        seen.sort();
        assert_eq!(seen, expected);
    }
}

#[test]
fn nordirplus_turns_readdirplus_off() {
    let site = Site::new("ro,nordirplus", "");
    let nfs = site.client(USER);
    assert_eq!(nfs.readdirplus(&site.root, START, 4096, 8192).err(), Some(Error::NotSupp));
    assert!(nfs.readdir(&site.root, START, 4096).unwrap().eof);
}
