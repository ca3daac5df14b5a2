use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, thread};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use testkit::{isolated, shell};

use super::*;

/// Runs `test` isolated, with a small file system at `volume`, and a tenant that has ids up to 65535
/// and from 1500000000.
fn with_volume(test: impl FnOnce(&IdRanges)) {
    isolated(|| {
        env::set_current_dir(env::temp_dir()).unwrap();
        let volume = crate::volume::Volume::create("image".as_ref(), 16 << 20, 1 << 31);
        volume
            .and_then(|()| crate::volume::Volume::attach("image".as_ref(), "m".as_ref()))
            .unwrap();
        shell("ln -s m/files volume; mkdir in");
        test(&IdRanges::allocate(&"1500000000-1500000009".parse().unwrap(), []).unwrap());
        crate::volume::Volume::detach("image".as_ref(), "m".as_ref()).unwrap();
    });
}

fn bring_in(ids: &IdRanges) -> io::Result<Copied> {
    import("volume".as_ref(), "in".as_ref(), ids, TO_THE_END)
}

fn take_out(to: &str, ids: &IdRanges) -> io::Result<Copied> {
    export("volume".as_ref(), to.as_ref(), ids, TO_THE_END)
}

fn describe(folder: &str) -> String {
    shell(&format!(
        "cd {folder}; find . -printf '%p %y %U %G %m %n %T@ %l\\n' | sort
        find . | sort | xargs -d '\\n' getfattr -hd -m - -e hex"
    ))
}

#[test]
fn a_tree_comes_back_as_it_went_in() {
    with_volume(|ids| {
        shell(
            "cd in; mkdir -p a/b empty; echo text > a/b/file; ln a/b/file two; ln two a/three
            truncate -s 1T sparse; echo middle | dd of=sparse bs=1G seek=5 conv=notrunc status=none
            ln -s /nowhere link; ln link a/link; mkfifo pipe; echo odd > $'\\xff name'
            chown 1000:1500000001 two a; chown -h 7:8 link; chmod 3750 a; chmod 640 pipe
            setfacl -m u:1500000002:rw,u:5:r,g:6:x two; setfacl -dm u:9:rwx a
            setfattr -n user.note -v hello two a; touch -hd '2001-02-03 04:05:06.789' two a link",
        );
        let copied = bring_in(ids).unwrap();
        assert_eq!((copied.files, copied.bytes), (11, 5 + 4 + 4096));
        assert_eq!(shell("stat -c '%u %g %h' volume/two"), "2147484648 2147549185 3");
        assert!(shell("getfacl -n volume/two").contains("user:2147549186:rw-"));

        assert_eq!(take_out("out", ids).unwrap(), copied);
        assert_eq!(describe("out"), describe("in"));
        assert_eq!(shell("cat out/a/three; stat -c %s out/sparse"), "text\n1099511627776");
        assert_eq!(shell("dd if=out/sparse iflag=skip_bytes skip=5G bs=6 count=1"), "middle");
    });
}

#[test]
fn nothing_that_means_something_to_the_host_crosses() {
    with_volume(|ids| {
        shell(
            "cd in; echo > program; chmod 6755 program; setfattr -n trusted.x program; mknod null c 1 3",
        );
        assert_eq!(bring_in(ids).unwrap().devices_left_out, 1);
        assert_eq!(
            shell("stat -c '%n %a' volume/*; getfattr -m - volume/*"),
            "volume/program 6755"
        );

        shell("echo > volume/hosts; setfattr -n security.x volume/program");
        assert_eq!(take_out("out", ids).unwrap().set_id_bits_cleared, 1);
        assert_eq!(shell("stat -c '%u %a' out/program; getfattr -m - out/*"), "0 755");
        assert_eq!(shell("stat -c %u out/hosts"), "65534");
    });
}

#[test]
fn an_import_merges_and_follows_no_link() {
    with_volume(|ids| {
        shell(
            "mkdir outside in/folder volume/folder; echo safe > outside/file; echo new > in/file
            ln -s $PWD/outside/file volume/file; echo old > volume/folder/kept",
        );
        bring_in(ids).unwrap();
        assert_eq!(shell("cat outside/file volume/file volume/folder/kept"), "safe\nnew\nold");

        shell("mkdir in/trap; echo new > in/trap/file; ln -s $PWD/outside volume/trap");
        assert!(
            bring_in(ids)
                .unwrap_err()
                .to_string()
                .contains("\"trap\": something that is no folder")
        );
        assert_eq!(shell("cat outside/file; stat -c %u outside"), "safe\n0");
    });
}

#[test]
fn a_folder_that_keeps_turning_into_a_link_leads_nowhere() {
    with_volume(|ids| {
        shell(
            "mkdir outside in/folder volume/folder; echo secret > outside/secret
            touch in/folder/{1..20}; ln -s $PWD/outside volume/link",
        );
        let before = describe("outside");
        let done = AtomicBool::new(false);
        let exports = thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(Ordering::Relaxed) {
                    renameat_with(CWD, "volume/folder", CWD, "volume/link", RenameFlags::EXCHANGE)
                        .unwrap();
                    thread::yield_now();
                }
            });
            // Syncing the host's own file system would take long.
            shell("mkdir out; mount -t tmpfs tmpfs out");
            let round = |number| (bring_in(ids), take_out(&format!("out/{number}"), ids)).1;
            let exports: Vec<_> = (0..20).map(round).collect();
            done.store(true, Ordering::Relaxed);
            exports
        });
        assert!(exports.iter().all(Result::is_ok), "{exports:?}");
        assert_eq!(shell("find out -name secret"), "");
        assert_eq!(describe("outside"), before);
    });
}

#[test]
fn what_cannot_be_copied_is_named_and_spoils_no_file() {
    with_volume(|ids| {
        let fails = |outcome: io::Result<Copied>, why: &str| {
            let error = outcome.unwrap_err().to_string();
            assert!(error.contains(why), "{error}");
        };
        shell("echo old > volume/file; echo new > in/file; chown 70000 in/file");
        fails(bring_in(ids), "\"file\": the id 70000 is not among the tenant's ids");
        shell("chown 0 in/file; head -c 17M /dev/zero > in/file");
        fails(bring_in(ids), "No space left");
        assert_eq!(shell("ls -A volume/; cat volume/file"), "file\nold");

        fails(take_out("in", ids), "it is not empty");
        fails(take_out("volume/inner", ids), "into itself");
        fails(import("volume".as_ref(), "m".as_ref(), ids, TO_THE_END), "cannot import m");
        shell(&format!("rm in/file; mkdir -p in/{}", "d/".repeat(301)));
        fails(bring_in(ids), "at most 300 deep");
        shell(&format!("rmdir in/{}", "d/".repeat(301)));
        bring_in(ids).unwrap();
    });
}

#[test]
fn a_copy_that_is_called_off_ends_within_a_long_file_and_replaces_nothing() {
    isolated(|| {
        env::set_current_dir(env::temp_dir()).unwrap();
        shell("mkdir in volume; seq 2400000 > in/file; echo old > volume/file");
        let ids = IdRanges::allocate(&Default::default(), []).unwrap();
        let length = |entry: io::Result<fs::DirEntry>| entry.unwrap().metadata().unwrap().len();
        let longest = || fs::read_dir("volume").unwrap().map(length).max().unwrap();
        for end in [16 << 20, fs::metadata("in/file").unwrap().len()] {
            let go_on = || if longest() == end { Err(refusal("enough")) } else { Ok(()) };
            let why = import("volume".as_ref(), "in".as_ref(), &ids, &go_on).unwrap_err();
            assert!(why.to_string().ends_with("enough"), "{why}");
            assert_eq!(shell("ls -A volume; cat volume/file"), "file\nold");
        }
        bring_in(&ids).unwrap();
        shell("cmp in/file volume/file");
    });
}
