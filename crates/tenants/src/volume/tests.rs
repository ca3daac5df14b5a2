use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::{env, thread};

use testkit::{isolated, shell};

use super::layout::Layout;
use super::*;

const MIB: u64 = 1 << 20;
const OWNER: u32 = 3_000_000_000;

/// Runs `test` isolated, in a folder of its own.
fn in_scratch(test: impl FnOnce()) {
    isolated(|| {
        env::set_current_dir(env::temp_dir()).unwrap();
        test();
    });
}

fn make(image: &str, mount_point: &str, size: u64) -> Volume {
    Volume::create(image.as_ref(), size, OWNER).unwrap();
    attach(image, mount_point)
}

fn attach(image: &str, mount_point: &str) -> Volume {
    Volume::attach(image.as_ref(), mount_point.as_ref()).unwrap()
}

fn detach(volume: &Volume) {
    Volume::detach(&volume.image, &volume.mount_point).unwrap();
}

fn resize(volume: &Volume, size: u64) -> io::Result<()> {
    match volume.resize(size)? {
        Resized::Done => Ok(()),
        Resized::NeedsPause => volume.resize_paused(size),
    }
}

fn is_reserved(image: &str) -> bool {
    let image = fs::metadata(image).unwrap();
    image.blocks() * 512 >= image.len()
}

fn loop_devices(image: &str) -> usize {
    shell(&format!("losetup --associated {image}")).lines().count()
}

#[test]
fn the_smallest_volume_fills_with_small_files_and_keeps_its_space() {
    in_scratch(|| {
        let volume = make("image", "m", MIN_SIZE);
        assert_eq!(shell("ls -A m/files; stat -c '%u %g %a' m/files"), "3000000000 3000000000 755");
        assert!(shell("findmnt -no options m").contains("nosuid,nodev"));
        assert_eq!(volume.usage().unwrap().size, MIN_SIZE);

        let write = |number: u32| fs::write(volume.root().join(number.to_string()), "x");
        let (count, error) = (0..).find_map(|number| Some((number, write(number).err()?))).unwrap();
        assert_eq!(error.kind(), ErrorKind::StorageFull);
        assert!(count > 3900, "only {count} files fit");
        assert!(volume.usage().unwrap().available < 16 << 10);

        shell("sync -f m; rm m/files/*; sync -f m");
        write(0).unwrap();
        assert!(shell("fstrim m 2>&1 || true").contains("not supported"));
        detach(&volume);
        assert!(is_reserved("image"));
        assert_eq!((loop_devices("image"), Path::new("m").exists()), (0, false));
    });
}

#[test]
fn df_shows_the_size_of_any_volume() {
    in_scratch(|| {
        // There is no room to reserve these here, so they stay sparse.
        shell("mkdir small; mount -t tmpfs -o size=60M tmpfs small");
        for size in [MIN_SIZE + 4096, 111 * MIB, 112 * MIB, 113 * MIB, 10 << 30, 2 << 40] {
            let layout = Layout::choose(size);
            let blocks = layout.blocks_for(size).unwrap();
            let options = layout.mkfs_arguments(blocks);
            shell(&format!("truncate -s {} small/i; mkfs.ext4 {options} small/i", blocks * BLOCK));
            let volume = attach("small/i", "m");
            let stat = statvfs("m").unwrap();
            let shown = stat.f_blocks * stat.f_frsize;
            assert!((size - MIB / 4..=size).contains(&shown), "{shown} for {size}");
            assert!(stat.f_files >= size / if size < 1 << 40 { 4096 } else { 16_384 });
            detach(&volume);
            shell("rm small/i");
        }
    });
}

#[test]
fn the_size_that_a_volume_is_made_with_sets_its_number_of_files_and_its_growth() {
    let kib_per_file = |size| {
        let layout = Layout::choose(size);
        size.div_ceil(layout.inodes(layout.blocks_for(size).unwrap())).next_power_of_two() >> 10
    };
    let sizes = [64 << 30, (64 << 30) + 1, (16 << 40) - 1, 16 << 40, MAX_SIZE];
    assert_eq!(sizes.map(kib_per_file), [4, 16, 16, 32, 512]);
    let grows_to = |size| Layout::choose(64 << 30).blocks_for(size).is_ok();
    assert_eq!([14 << 40, 15 << 40].map(grows_to), [true, false]);
}

#[test]
fn a_volume_made_with_over_64_gib_runs_out_of_files_at_one_for_16_kib() {
    in_scratch(|| {
        // 128 MiB of such a volume, with a journal that fits there.
        let options = Layout::choose((64 << 30) + 1).mkfs_arguments(128 * MIB / BLOCK);
        shell(&format!("truncate -s 128M image; mkfs.ext4 {options} -J size=8 image"));
        let volume = attach("image", "m");
        let stat = statvfs("m").unwrap();
        assert_eq!(stat.f_files, 128 * MIB / (16 << 10));
        let create = |number: u64| fs::write(format!("m/{number}"), "").map_err(|it| it.kind());
        assert_eq!((1..=stat.f_ffree).try_for_each(create), Ok(()));
        assert_eq!(create(0), Err(ErrorKind::StorageFull));
        detach(&volume);
    });
}

#[test]
fn a_size_that_cannot_be_had_is_refused_and_leaves_nothing() {
    in_scratch(|| {
        shell("mkdir small; mount -t tmpfs -o size=200M tmpfs small");
        let create = |size| Volume::create("small/image".as_ref(), size, OWNER).unwrap_err().kind();
        for size in [0, MIN_SIZE - 1, MAX_SIZE + 1, u64::MAX] {
            assert_eq!(create(size), ErrorKind::InvalidInput);
        }
        assert_eq!([create(150 * MIB), create(MAX_SIZE)], [ErrorKind::StorageFull; 2]);
        assert_eq!(shell("ls -A small"), "");

        let volume = make("small/image", "m", MIN_SIZE);
        assert_eq!(create(MIN_SIZE), ErrorKind::AlreadyExists);
        assert_eq!(resize(&volume, 150 * MIB).unwrap_err().kind(), ErrorKind::StorageFull);
        assert!(resize(&volume, 20 << 40).unwrap_err().to_string().contains("beyond 14T"));
        assert_eq!(volume.usage().unwrap().size, MIN_SIZE);
        detach(&volume);
    });
}

#[test]
fn an_image_never_gets_a_second_device() {
    in_scratch(|| {
        Volume::create("image".as_ref(), MIN_SIZE, OWNER).unwrap();
        thread::scope(|scope| {
            for mount_point in ["a", "b", "c"] {
                scope.spawn(|| attach("image", mount_point));
            }
        });
        let volume = attach("image", "a");
        assert_eq!((loop_devices("image"), shell("findmnt -n a").lines().count()), (1, 1));

        Volume::create("other".as_ref(), MIN_SIZE, OWNER).unwrap();
        assert!(Volume::attach("other".as_ref(), "a".as_ref()).is_err());
        assert!(Volume::detach("other".as_ref(), "a".as_ref()).is_err());
        shell("umount b c");
        detach(&volume);

        shell("mount -o loop image b");
        let volume = attach("image", "a");
        assert_eq!(loop_devices("image"), 1);
        shell("umount b");
        detach(&volume);
    });
}

/// One volume stands in for the host's file system. A copy of its image is what a power cut leaves.
#[test]
fn a_sync_reaches_the_hosts_disk() {
    in_scratch(|| {
        let host = make("disk", "host", 128 * MIB);
        let volume = make("host/files/image", "m", MIN_SIZE);
        assert_eq!(shell("losetup -nO dio --associated host/files/image").trim(), "1");
        let mut file = File::create("m/files/synced").unwrap();
        file.write_all(b"precious").unwrap();
        file.sync_all().unwrap();
        drop(file);
        shell("cp --sparse=always disk after");
        detach(&volume);
        detach(&host);

        let host = attach("after", "host");
        let volume = attach("host/files/image", "m");
        assert_eq!(shell("cat m/files/synced"), "precious");
        detach(&volume);
        detach(&host);
    });
}

#[test]
fn resizing_keeps_the_files() {
    in_scratch(|| {
        let volume = make("image", "m", MIN_SIZE);
        shell("head -c 3M /dev/urandom | tee small > m/files/small");
        resize(&volume, 400 * MIB).unwrap();
        assert_eq!(volume.usage().unwrap().size, 400 * MIB);
        assert!(is_reserved("image"));

        // This puts the next file in the part that will be cut off.
        shell("fallocate -l 350M m/files/filler; cp small m/files/late; sync -f m");
        let refused = resize(&volume, 300 * MIB).unwrap_err().to_string();
        assert!(refused.contains("it holds 357M, which does not fit in 300M"), "{refused}");
        shell("rm m/files/filler; sync -f m");
        resize(&volume, MIN_SIZE).unwrap();
        assert_eq!(volume.usage().unwrap().size, MIN_SIZE);
        assert!(is_reserved("image") && fs::metadata("image").unwrap().len() < 40 * MIB);
        shell("cmp small m/files/small; cmp small m/files/late");
        assert_eq!(volume.resize(MIN_SIZE).unwrap(), Resized::Done);
        detach(&volume);
        shell("e2fsck -fn image");
    });
}

#[test]
fn a_resize_that_fails_or_breaks_off_leaves_the_volume_as_it_was() {
    in_scratch(|| {
        let volume = make("image", "m", 32 * MIB);
        shell("echo precious > m/files/file");
        // In this mount namespace, resize2fs ruins its image and dies.
        fs::write("ruin", "#!/bin/sh\nhead -c 1M /dev/zero > \"$2\"; kill -9 $$\n").unwrap();
        shell("chmod +x ruin; mount --bind ruin $(command -v resize2fs)");
        assert!(resize(&volume, MIN_SIZE).unwrap_err().to_string().contains("resize2fs failed"));
        assert_eq!(shell("cat m/files/file; ls image*"), "precious\nimage");

        detach(&volume);
        shell("echo half > image.resizing");
        assert_eq!(attach("image", "m").usage().unwrap().size, 32 * MIB);
        assert_eq!(shell("cat m/files/file; ls image*"), "precious\nimage");
        detach(&volume);
    });
}

#[test]
fn an_image_that_is_marked_as_damaged_is_checked_first() {
    in_scratch(|| {
        Volume::create("image".as_ref(), MIN_SIZE, OWNER).unwrap();
        shell("printf '%s\\n' 'sif files links_count 7' 'ssv state 2' | debugfs -w -f - image");
        let volume = attach("image", "m");
        assert_eq!(shell("stat -c %h m/files"), "2");
        detach(&volume);
    });
}
