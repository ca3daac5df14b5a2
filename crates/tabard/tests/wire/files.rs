//! The procedures on data and attributes.

use std::fs;
use std::os::unix::fs::MetadataExt;

use testkit::client::nfs3::{Error, Kind, SetAttrs, SetTime, Stable, Time};
use testkit::isolated;

use crate::samples::{PROCEDURES, SAMPLES, Samples};
use crate::site::{Host, Shorthand, Site, Tree, USER};

#[test]
fn every_procedure_works_whoever_runs_the_server() {
    for host in Host::BOTH {
        let site = Site::of_user(host, Tree::new(SAMPLES));
        let nfs = site.client(USER);
        let samples = Samples::find(&site, &nfs);
        assert_eq!(nfs.null(), Ok(()));
        for (name, _, call) in PROCEDURES {
            assert_eq!(call(&nfs, &samples), Ok(()), "{name} by {host:?}");
        }
        // Also shows that the server keeps no files of its own here.
        assert_eq!(
            site.tree.sh("find * -printf '%p:%y\\n' | sort | xargs; ls -A; cat dir/hard"),
            "dir/fifo:p dir/file:f dir/hard:f dir/link:l dir/made:f dir/new:f dir/soft:l \
             dir/subdir:d dir:d\ndir\nnew"
        );
    }
}

#[test]
fn attributes_are_those_on_disk() {
    let script = "echo hello > file; ln file second; chown 12:34 file; chmod 4751 file
                  touch -a -d @1000.25 file; touch -m -d @2000.5 file";
    let site = Site::new("ro", script);
    let nfs = site.client(USER);
    let found = nfs.lookup(&site.root, "file").unwrap();
    let (attrs, disk) = (nfs.getattr(&found.handle).unwrap(), site.tree.stat("file"));
    assert_eq!(attrs, found.attrs);
    assert_eq!((attrs.kind, attrs.mode, attrs.nlink), (Kind::File, 0o4751, 2));
    assert_eq!((attrs.uid, attrs.gid, attrs.size), (12, 34, 6));
    assert_eq!((attrs.fileid, attrs.used), (disk.ino(), disk.blocks() * 512));
    assert_eq!(attrs.fsid, nfs.getattr(&site.root).unwrap().fsid);
    assert_eq!(attrs.atime, Time { seconds: 1000, nanoseconds: 250_000_000 });
    assert_eq!(attrs.mtime, Time { seconds: 2000, nanoseconds: 500_000_000 });
    let Time { seconds, nanoseconds } = attrs.ctime;
    assert_eq!((seconds.into(), nanoseconds.into()), (disk.ctime(), disk.ctime_nsec()));
}

#[test]
fn setattr_changes_what_it_is_asked_to() {
    let site = Site::new("rw", SAMPLES);
    let nfs = site.client(USER);
    let Samples { dir, file, link } = Samples::find(&site, &nfs);
    let at = |seconds| SetTime::To(Time { seconds, nanoseconds: 5 });
    let all = SetAttrs { mode: Some(0o600), size: Some(9), ..SetAttrs::times(at(3), at(4)) };
    for (object, set, stat, expected) in [
        (&file, SetAttrs::mode(0o2750), "%a file", "2750"),
        (&file, SetAttrs::size(1 << 33), "%s file", "8589934592"),
        (&file, all, "%a,%s,%X,%.9Y file", "600,9,3,4.000000005"),
        (&file, SetAttrs::times(SetTime::Keep, at(u32::MAX)), "%X,%Y file", "3,4294967295"),
        (&file, SetAttrs::default(), "%a,%s,%X file", "600,9,3"),
        (&dir, SetAttrs::mode(0o1770), "%a .", "1770"),
        (&link, SetAttrs::times(at(6), at(7)), "%X link file", "6\n3"),
    ] {
        assert_eq!(nfs.setattr(object, set, None), Ok(()), "{set:?}");
        assert_eq!(site.tree.sh(&format!("cd dir; stat -c {stat}")), expected, "{set:?}");
    }
    nfs.setattr(&file, SetAttrs::times(SetTime::Now, SetTime::Now), None).unwrap();
    let attrs = nfs.getattr(&file).unwrap();
    assert_eq!((attrs.atime, attrs.mtime), (attrs.ctime, attrs.ctime));
}

#[test]
fn a_guarded_setattr_needs_the_current_ctime() {
    let site = Site::new("rw", SAMPLES);
    let nfs = site.client(USER);
    let file = Samples::find(&site, &nfs).file;
    let ctime = nfs.getattr(&file).unwrap().ctime;
    let earlier = Time { seconds: ctime.seconds - 1, ..ctime };
    assert_eq!(nfs.setattr(&file, SetAttrs::mode(0o600), Some(earlier)), Err(Error::NotSync));
    assert_eq!(site.tree.mode("dir/file"), 0o644);
    assert_eq!(nfs.setattr(&file, SetAttrs::mode(0o600), Some(ctime)), Ok(()));
    assert_eq!(site.tree.mode("dir/file"), 0o600);
}

#[test]
fn read_tells_when_it_reaches_the_end() {
    let site = Site::new("ro", "printf 0123456789 > file");
    let nfs = site.client(USER);
    let file = nfs.walk(&site.root, "file").unwrap();
    for (offset, count, data, eof) in [
        (0, 3, "012", false),
        (3, 0, "", false),
        (5, 5, "56789", true),
        (7, u32::MAX, "789", true),
        (10, 1, "", true),
        (1 << 40, 1, "", true),
        (u64::MAX, 9, "", true),
    ] {
        assert_eq!(nfs.read(&file, offset, count), Ok((data.into(), eof)), "{offset}+{count}");
    }
}

#[test]
fn transfers_of_the_advertised_size_arrive_intact() {
    let site = Site::new("rw", "");
    let nfs = site.client(USER);
    let info = nfs.fsinfo(&site.root).unwrap();
    let size = info.write[0].min(info.read[0]);
    let file = nfs.touch(&site.root, "file").unwrap().handle;
    let mut expected = vec![0; 3];
    for (stable, count) in
        [(Stable::Unstable, size), (Stable::DataSync, size - 1), (Stable::FileSync, 0)]
    {
        let data: Vec<u8> = (0..=250).cycle().take(count as usize).collect();
        let offset = expected.len() as u64;
        let written = nfs.write(&file, offset, &data, stable).unwrap();
        assert!(written.count == count && written.stable >= stable, "{stable:?}: {written:?}");
        assert_eq!(nfs.commit(&file), Ok(written.verifier));
        assert!(nfs.read(&file, offset, size).unwrap() == (data.clone(), true), "{stable:?}");
        expected.extend(data);
    }
    assert!(fs::read(site.tree.path("file")).unwrap() == expected);
    for count in [(1 << 20) + 1, u32::MAX] {
        assert_eq!(nfs.read(&file, 0, count).unwrap().0.len(), 1 << 20);
    }
    let longer = nfs.write(&file, 0, &vec![0; (1 << 20) + 1], Stable::Unstable);
    assert_eq!((size, longer.unwrap().count), (1 << 20, size + 1));
}

#[test]
fn offsets_have_64_bits_and_a_limit() {
    let site = Site::new("rw", "");
    let nfs = site.client(USER);
    let file = nfs.touch(&site.root, "file").unwrap().handle;
    nfs.write(&file, 5 << 32, b"far", Stable::Unstable).unwrap();
    assert_eq!(nfs.read(&file, (5 << 32) - 1, 9), Ok((b"\0far".into(), true)));
    for offset in [i64::MAX as u64, u64::MAX] {
        let refusals = [
            nfs.write(&file, offset, b"too far", Stable::Unstable).map(drop),
            nfs.setattr(&file, SetAttrs::size(offset.saturating_add(1)), None),
        ];
        assert_eq!(refusals, [Err(Error::FBig); 2], "{offset}");
    }
    assert_eq!(site.tree.stat("file").size(), (5 << 32) + 3);
}

#[test]
fn only_regular_files_have_data() {
    let site = Site::new(
        "rw,no_root_squash",
        "mkdir dir; touch file; ln -s file link; mkfifo fifo; mknod zero c 1 5",
    );
    let nfs = site.client(0);
    for name in ["dir", "link", "fifo", "zero"] {
        let object = nfs.walk(&site.root, name).unwrap();
        // Not ISDIR, even for a directory (RFC 1813, section 3.3.6).
        let refusal = Err(Error::Inval);
        assert_eq!(nfs.cat(&object).map(drop), refusal, "READ of {name}");
        assert_eq!(nfs.put(&object, "text"), refusal, "WRITE to {name}");
        let resized = nfs.setattr(&object, SetAttrs::size(1), None);
        assert_eq!(resized, if name == "dir" { Err(Error::IsDir) } else { refusal }, "{name}");
        assert_eq!(nfs.readlink(&object).err(), (name != "link").then_some(Error::Inval));
    }
    assert_eq!(site.tree.stat("file").size(), 0);
}

#[test]
fn the_file_system_describes_itself_and_says_when_it_is_full() {
    isolated(|| {
        let site = Site::new("rw", "mount -t tmpfs -o size=64k,nr_inodes=10 tmpfs ../export");
        let nfs = site.client(USER);
        let limits = nfs.pathconf(&site.root).unwrap();
        assert!(limits.name_max == 255 && limits.no_trunc && limits.link_max > 1, "{limits:?}");
        assert!(limits.chown_restricted && limits.case_preserving && !limits.case_insensitive);
        // Hard links, symbolic links, one PATHCONF for all files, and times that can be set.
        assert_eq!(nfs.fsinfo(&site.root).unwrap().properties, 0x1b);

        let file = nfs.touch(&site.root, "file").unwrap().handle;
        nfs.write(&file, 0, &[1; 16 << 10], Stable::FileSync).unwrap();
        let usage = nfs.fsstat(&site.root).unwrap();
        assert_eq!((usage.bytes, usage.files), ([64 << 10, 48 << 10, 48 << 10], [10, 8, 8]));

        nfs.write(&file, 0, &[1; 64 << 10], Stable::FileSync).unwrap();
        assert_eq!(nfs.write(&file, 64 << 10, b"more", Stable::FileSync), Err(Error::NoSpc));
    });
}
