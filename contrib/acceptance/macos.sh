#!/bin/sh
# Checks a mounted NFS export or SMB share from a Mac. Run it twice:
#
#   sh macos.sh /Volumes/share    # works in a new folder, tabard-acceptance
#   sh macos.sh /Volumes/share    # after mounting again: checks what the server kept, and removes the folder
#
# shellcheck disable=SC2317 # The checks are called by name.
set -u

if [ $# -ne 1 ] || ! cd -- "$1"; then
    echo "usage: sh macos.sh MOUNTED-FOLDER" >&2
    exit 2
fi
folder=tabard-acceptance
mark='made by the acceptance script'
odd_name='naïve 名前 & (more).txt'
failures=0

check() {
    # In a condition, `set -e` would be ignored.
    said=$(exec 2>&1; set -e; "$1")
    case $? in
    0) echo "ok       $1" ;;
    77) echo "skipped  $1: $said" ;;
    *) echo "FAILED   $1: $said"; failures=$((failures + 1)) ;;
    esac
}

same() { [ "$1" = "$2" ] || { echo "expected '$2', found '$1'"; return 1; }; }
needs() { command -v "$1" >/dev/null || { echo "there is no $1"; exit 77; }; }
nfs_only() { case $(df -P . | tail -n 1) in //*) echo "not over SMB"; exit 77 ;; esac; }

write_and_append() { echo one >text; echo two >>text; same "$(xargs <text)" 'one two'; }
large_file() { dd if=/dev/urandom bs=65536 count=128 2>/dev/null | tee large | cksum >sum; large_file_kept; }
rename_over() { echo old >a; echo new >b; mv -f b a; same "$(cat a)" new; [ ! -e b ]; }
odd_names() { echo odd >"$odd_name"; odd_names_kept; }
set_time() { touch -t 200102030405 dated; time_kept; }
remove_folders() { mkdir -p x/y/z; : >x/y/z/file; mv x w; rm -r w; [ ! -e w ]; }
modes() { nfs_only; : >private; chmod 640 private; modes_kept; }
own_files() { same "$(find text -user "$(id -u)")" text; }
links() { nfs_only; ln -s text soft; ln text hard; echo three >>hard; same "$(tail -n 1 soft)" three; }
attributes() { needs xattr; xattr -w user.colour blue text; attributes_kept; }
many_files() {
    mkdir many
    i=0
    while [ $i -lt 300 ]; do : >many/$i; i=$((i + 1)); done
    many_files_kept
}
locks() {
    needs perl
    perl -e 'open A, ">", "lock" and flock A, 6 or die "no lock: $!\n";
        if (!fork) { open B, ">>", "lock" or exit 1; exit(flock(B, 6) ? 1 : 0) }
        wait; $? == 0 or die "two programs got the lock\n"'
}

large_file_kept() { same "$(cksum <large)" "$(cat sum)"; same $(($(wc -c <large))) 8388608; }
odd_names_kept() { same "$(cat "$odd_name")" odd; same "$(cat na*.txt)" odd; }
time_kept() { same "$(date -r dated +%Y%m%d%H%M)" 200102030405; }
modes_kept() { nfs_only; same "$(find private -perm 640)" private; }
attributes_kept() { needs xattr; same "$(xattr -p user.colour text)" blue; }
many_files_kept() { set -- many/*; same $# 300; }
clean_up() { cd ..; rm -r "$folder"; }

echo "$(uname -sr), $(df -P . | tail -n 1)"
if [ "$(cat "$folder/mark" 2>/dev/null)" = "$mark" ]; then
    cd "$folder" || exit 1
    for name in large_file odd_names time modes attributes many_files; do check "${name}_kept"; done
    if [ $failures -eq 0 ]; then check clean_up; fi
else
    mkdir "$folder" && cd "$folder" && echo "$mark" >mark || exit 1
    for name in write_and_append large_file rename_over odd_names set_time remove_folders modes own_files links \
        attributes many_files locks; do check $name; done
    echo "Now unmount, mount again, and run this once more."
fi
echo "$failures failed"
[ $failures -eq 0 ]
