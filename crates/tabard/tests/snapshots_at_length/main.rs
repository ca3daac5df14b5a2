//! Snapshots at their real size. scripts/test-snapshots runs these.

#![cfg(test)]

#[path = "../wire/snapshots/journey.rs"]
mod journey;
mod kernel_client;

#[test]
fn all_of_usr_include_is_published_mirrored_mounted_and_compiled_against() {
    journey::publish_mirror_mount_and_compile("ln -s /usr/include tree");
}
