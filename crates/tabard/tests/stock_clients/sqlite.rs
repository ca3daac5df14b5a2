//! One SQLite database, written through several mounts that share no cache.

use testkit::{Guest, with_guest};

use crate::setup::{ALICE, Folder, RANGE_MAP, VERSIONS, mount, serve, start_client_daemons};

/// Of each writer.
const TRANSACTIONS: usize = 15;

/// Reads the counter and writes it back, so a lost lock or a stale page loses a number. The
/// padding makes the file grow and its index split.
const TRANSACTION: &str = "BEGIN IMMEDIATE;
    UPDATE counter SET n = n + 1;
    INSERT INTO log SELECT n, $writer, randomblob(500) FROM counter;
    COMMIT;";

#[test]
#[ignore = "slow: scripts/test -- --ignored"]
fn mounts_that_hammer_one_database_leave_it_whole() {
    with_guest(|guest| {
        let folder = Folder::with("chmod 777 .");
        let _server = serve(&format!("{} {}(rw, {RANGE_MAP})", folder.path(), Guest::IPV4));
        start_client_daemons(guest);
        for versions in [&["3", "3"][..], &["4.2", "4.2"], &VERSIONS] {
            hammer(guest, &folder, versions);
        }
    });
}

fn hammer(guest: &mut Guest, folder: &Folder, versions: &[&str]) {
    let database = versions.join("-");
    let query = |sql: &str| folder.shell(&format!("sqlite3 {database} '{sql}'"));
    query(
        "CREATE TABLE counter(n); INSERT INTO counter VALUES (0);
        CREATE TABLE log(n, writer, padding UNIQUE)",
    );
    folder.shell(&format!("chown {} {database}", ALICE.on_server));

    for (writer, version) in versions.iter().enumerate() {
        let options = format!("vers={version},nosharecache");
        mount(guest, folder.path(), &options, &format!("/mnt/{database}/{writer}"));
    }
    let start = |writer| {
        // SQLite's waiters only poll. Starting a shell after each transaction lets them in.
        let script = format!(
            "writer={writer}
            for _ in {{1..{TRANSACTIONS}}}; do
                echo \"{TRANSACTION}\"; echo '.shell :'
            done | sqlite3 -bail -cmd '.timeout 200000' /mnt/{database}/{writer}/{database}"
        );
        guest.start(ALICE.in_guest, &script)
    };
    for job in (0..versions.len()).map(start).collect::<Vec<_>>() {
        guest.finish(job);
    }

    let rows = versions.len() * TRANSACTIONS;
    let check = "PRAGMA integrity_check; SELECT count(*), count(DISTINCT n), max(n) FROM log;
        SELECT DISTINCT count(*) FROM log GROUP BY writer";
    let expected = format!("ok\n{rows}|{rows}|{rows}\n{TRANSACTIONS}");
    assert_eq!(query(check), expected, "on {database}");
    let in_guest = format!("sqlite3 /mnt/{database}/0/{database} '{check}'");
    assert_eq!(guest.run_as(ALICE.in_guest, &in_guest), expected, "on {database}");

    let handovers =
        query("SELECT count(*) FROM log a JOIN log b ON b.n = a.n + 1 AND b.writer != a.writer");
    eprintln!("{database}: the database changed hands {handovers} times");
    assert!(handovers.parse::<usize>().unwrap() >= versions.len(), "the writers never overlapped");
}
