//! Using a snapshot of real files.

use super::journey::publish_mirror_mount_and_compile;

#[test]
fn some_headers_are_published_mirrored_mounted_and_compiled_against() {
    publish_mirror_mount_and_compile(
        "mkdir tree
        headers=$(gcc -M -include errno.h -include stdio.h -x c /dev/null | grep -oP '/usr/include/\\K\\S+')
        tar -C /usr/include -c --hard-dereference $headers | tar -C tree -x",
    );
}
