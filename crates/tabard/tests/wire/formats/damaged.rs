//! What snapshots and `nfs://` sources keep in the state folder is damaged.

use std::fs;
use std::path::{Path, PathBuf};

use testkit::client::nfs3::Error;

use super::{
    TEXT, handle, main_server_at_once, path, proxy, read_through_mirror, sh, with_each_disk,
};
use crate::faults::damage::Damage;
use crate::site::{Shorthand, TABARD, USER, client, patiently};

fn files_in(folder: &str) -> Vec<PathBuf> {
    let files = Vec::from_iter(sh(&format!("find {folder} -type f -size +0")).lines().map(path));
    assert!(!files.is_empty(), "{folder}");
    files
}

fn with_each_damage(file: &Path, test: impl Fn(Damage)) {
    let whole = fs::read(file).unwrap();
    for damage in Damage::ALL {
        eprintln!("{file:?} is {damage:?}");
        damage.apply(file);
        test(damage);
        fs::write(file, &whole).unwrap();
    }
}

#[test]
fn only_deleting_its_record_brings_back_an_old_root_or_a_revoked_key() {
    with_each_disk(|| {
        sh("cp first.root repo/root; cp unrevoked.root revoked/root");
        let verify = |repository| {
            let address = format!("$(< {repository}.name)@file://$PWD/{repository}");
            sh(&format!(
                "rm -rf /run/copy; mkdir /run/copy; cp -a state/snapshots /run/copy
                {TABARD:?} --state /run/copy verify {address} 2>&1 && echo ACCEPTED || true"
            ))
        };
        for file in files_in("state/snapshots/trust.1") {
            with_each_damage(&file, |damage| {
                for (repository, why) in [("repo", "rollback"), ("revoked", "is revoked")] {
                    let said = verify(repository);
                    let is_refused = said.contains(why) || said.contains("is damaged");
                    assert!(is_refused != said.contains("ACCEPTED"), "{said}");
                    assert!(is_refused || damage == Damage::Deleted, "{said}");
                }
            });
        }
    });
}

#[test]
fn damaged_objects_in_the_cache_are_fetched_again() {
    with_each_disk(|| {
        for damage in Damage::ALL {
            files_in("state/snapshots/cache.1").iter().for_each(|file| damage.apply(file));
            assert_eq!(read_through_mirror("repo"), TEXT, "{damage:?}");
        }
    });
}

#[test]
fn damage_to_a_filers_handles_stops_the_start_by_name_or_costs_a_look_up() {
    with_each_disk(|| {
        let _filer = main_server_at_once();
        with_each_damage(&path("proxy/upstream-handles.redb"), |_| {
            let server = match proxy().args(["--nfs-versions", "2,3"]).try_start() {
                Ok(server) => server,
                Err(refusal) => {
                    return assert!(refusal.log.contains("upstream-handles.redb"), "{refusal:?}");
                }
            };
            let nfs = client(&server, USER);
            let read = || patiently(|| nfs.cat(&handle("kept")));
            assert!(matches!(read().as_deref(), Ok(TEXT) | Err(Error::Stale)), "{:?}", read());
            assert_eq!(nfs.walk(&nfs.mount("/proxy").unwrap(), "dir/file"), Ok(handle("kept")));
            assert_eq!(read().as_deref(), Ok(TEXT));
        });
    });
}
