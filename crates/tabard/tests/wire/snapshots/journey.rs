//! The whole way from a publisher to a compiler. The slow suite takes it with all of /usr/include.

use std::path::Path;

use testkit::{WebServer, isolated, shell};

const TABARD: &str = env!("CARGO_BIN_EXE_tabard");

/// Publishes the folder `tree`, which `prepare` makes or links and which holds the C library's
/// headers. nginx serves it, a second mirror pulls it from there, and it is mounted from that.
pub(crate) fn publish_mirror_mount_and_compile(prepare: &str) {
    isolated(|| {
        let top = tempfile::tempdir().unwrap().keep();
        let run = |script: &str| shell(&format!("cd {top:?}; {script}"));
        let key = run(&format!(
            "{prepare}
            {TABARD} key new key
            {TABARD} publish tree/ --key key --to first --name include --state publisher >&2"
        ));
        let mut nginx = WebServer::nginx(&top.join("first"), "");
        run(&format!(
            "{TABARD} mirror pull {key}.include@{} --to second --state puller",
            nginx.url()
        ));
        nginx.terminate();
        let arguments = [Path::new("mirror"), Path::new("serve"), &top.join("second")];
        let second = WebServer::tabard(TABARD, arguments);

        let said = run(&format!(
            r#"mkdir mnt; mkfifo ready
            {TABARD} mount {key}.include@{} mnt --state reader > ready 2> log &
            mounter=$!; trap 'cat log >&2' EXIT
            read -r < ready

            diff -r --no-dereference tree/ mnt >&2
            describe() {{ find $1/ -printf '%P %y %T@ %l\n' -type f -perm /100 -printf '%P x\n' | sort; }}
            diff <(describe tree) <(describe mnt) >&2

            printf '#include <%s.h>\n' errno stdio > hello.c
            echo 'int main(void) {{ printf("%d", ENOENT); }}' >> hello.c
            gcc -nostdinc -isystem "$(gcc -print-file-name=include)" -isystem mnt \
                -isystem "mnt/$(gcc -print-multiarch)" -MD hello.c -o hello
            grep -q mnt/stdio.h hello.d
            if grep /usr/include hello.d >&2; then exit 1; fi
            ./hello
            kill $mounter; wait $mounter"#,
            second.url()
        ));
        assert_eq!(said, "2");
    });
}
