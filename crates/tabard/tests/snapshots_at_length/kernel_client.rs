//! Debian's kernel as the client of a re-exported snapshot.

use testkit::{MockMirror, Server, shell, with_guest};

const TABARD: &str = env!("CARGO_BIN_EXE_tabard");
const MOUNTS: [&str; 2] = ["3", "4.2"];

/// It keeps a file open and a listing half read until it is told to go on.
const READER: &str = r#"
import os, sys, time
os.chdir(sys.argv[1] + "/d")
held = os.open("changed", os.O_RDONLY)
start = os.read(held, 4)
assert not os.path.exists("added") and os.path.exists("removed")
listing = os.scandir("../many")
names = [next(listing).name]
open(sys.argv[1] + ".ready", "w").close()
while not os.path.exists("/run/go"):
    time.sleep(0.5)

names += [entry.name for entry in listing]
assert len(names) == len(set(names)), "a name was listed twice"
assert set(names) >= {f"name-{n}" for n in range(1000, 4000)}, "a name was skipped"
rest = b"".join(iter(lambda: os.read(held, 1 << 20), b""))
assert start + rest == b"old\n" * 2_000_000, "the open file changed"
print(*sorted(os.listdir(".")), os.path.exists("added"), os.path.exists("removed"))
print(open("changed").read(3), open("same").read(4))
"#;

#[test]
fn programs_go_on_across_a_new_root_and_a_crash_of_the_server() {
    with_guest(|guest| {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().display();
        let run = |script: &str| shell(&format!("cd {top}; umask 022; {script}"));
        // No time differs between the two roots.
        let publish = |script: &str| {
            run(&format!(
                "{script}; find tree -exec touch -d 2020-02-02 {{}} +
                 {TABARD} publish tree --key key --to repo --state publisher"
            ))
        };
        let key = run(&format!("{TABARD} key new key"));
        publish(
            "mkdir -p tree/{d,many}; touch tree/d/removed tree/many/name-{1000..3999}
             echo same > tree/d/same; head -n 2000000 <(yes old) > tree/d/changed",
        );
        let mirror = MockMirror::start(folder.path().join("repo"));
        let exports = format!("/pub *(source={key}.repo@{})", mirror.url());
        let launch = Server::launch(TABARD).exports(exports).args(["--lease", "20"]);
        let mut server = launch.listen([]).port(2049).rpcbind().start();

        let readers = MOUNTS.map(|version| {
            let options = format!("vers={version},nolock,rsize=65536");
            guest.run(&format!(
                "mkdir /run/{version}; mount -t nfs -o {options} server:/pub /run/{version}"
            ));
            guest.start(0, &format!("python3 -IS - /run/{version} <<'END'{READER}END"))
        });
        guest.run("until [ -e /run/3.ready -a -e /run/4.2.ready ]; do sleep 1; done");

        publish(
            "rm tree/d/removed; touch tree/d/added tree/many/a-{1..50}
             head -n 2000000 <(yes new) > tree/d/changed",
        );
        server.wait_for_log("now at serial 2");
        server.restart();
        guest.run("touch /run/go");
        for reader in readers {
            assert_eq!(guest.finish(reader), "added changed same True False\nnew same");
        }

        // With no restart, and with the miss cached.
        guest.run("test ! -e /run/3/d/last; test ! -e /run/4.2/d/last");
        publish("echo found > tree/d/last");
        server.wait_for_log("now at serial 3");
        for version in MOUNTS {
            let script =
                format!("cd /run/{version}/d; ls > /dev/null; cat last; ls ../many | wc -l");
            assert_eq!(guest.run(&script), "found\n3050");
        }
    });
}
