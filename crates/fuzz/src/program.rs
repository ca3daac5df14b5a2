//! What the `tabard` program parses by itself. The first byte chooses the parser.

use tabard::fuzzing::{self, Outcome};

use crate::input::pick;
use crate::{Refusals, Target, assert_printable};

pub(crate) const TARGET: Target = Target {
    name: "program",
    run,
    seeds,
    words: "null|true|4294967295|18446744073709551615|-1|1e308|\\u001b|\\n|\u{9b}|\u{feff}|%2e|%2F|%ff\
        |?purge=true|?log=|?all=|/suspend|/move|/v1/nodes/|/drain|/v1/tasks/|PATCH|DELETE|\r\n",
};

const PARSERS: [fn(&[u8]) -> Outcome; 5] =
    [fuzzing::settings, fuzzing::request, fuzzing::tenants_reply, fuzzing::path, fuzzing::value];

fn run(input: &[u8], refusals: &mut Refusals) {
    let Some((parser, bytes)) = input.split_first() else { return };
    let outcome = pick(&PARSERS, *parser)(bytes);
    let (Ok(shown) | Err(shown)) = &outcome;
    assert_printable(shown);
    refusals.unless(outcome);
}

const SETTINGS: &str = r#"exports = ["exports"]
listen = ["::1"]
nfs_versions = [3, 4]
lease = 90
metrics = "127.0.0.1:9100"
log_format = "json"
keytab = "keytab"
smb = { port = 445, signing = "optional" }
limits = { workers = 8, bandwidth = "100M", operations = 1000 }
tls = { cert = "server.pem", key = "server.key", ca = "ca.pem" }
grant_endpoint = { listen = "127.0.0.1:2050", issuers = ["head"], uids = [[1000, 65533]] }
snapshots = { cache_size = "4G", timeout = "10s", refresh = "5s", ca = "mirrors.pem" }
"#;

const REQUESTS: [&str; 6] = [
    r#"PUT /v1/tenants/a {"size":"1G","listen":"192.0.2.7","allow":["*"],"options":["ro"],
        "memory":null,"cpus":0.5,"processes":64,"bandwidth":"1M","ids":"0-999,65534",
        "directory_servers":["192.0.2.1:389"],"files":{"hosts":{"base64":"YQ=="}},"isolation":"vm"}"#,
    r#"PATCH /v1/tenants/a {"exports":"/ *(ro)","interface":"eth0","remove_files":["hosts"]}"#,
    r#"PUT /v1/tenants/a/users/b%20c {"password":"secret","uid":1000,"gid":1000,"groups":[5]}"#,
    r#"POST /v1/tenants/a/import {"dir":"/srv"}"#,
    "GET /v1/tenants/a?log=5",
    "DELETE /v1/nodes/n?fenced=true",
];

const REPLIES: [&str; 6] = [
    r#"s{"version":"1","pid":1,"uptime_seconds":9,"listening":["[::1]:2049"],"nfs_versions":[3],
        "udp":false,"lease_seconds":90,"in_grace":false,"rpcbind":"off","connections":1,"calls":2,
        "workers":1,"buffered_bytes":0,"exports":[{"path":"/a","clients":["*"]}],
        "snapshots":[{"address":"a","serial":1,"expires":"b","trouble":"c","mirrors":[{"url":"d"}]}],
        "mounts":[{"client":"::1","path":"/a"}],"smb":{"listening":[],"requires_signing":true,
        "shares":["a"],"sessions":[{"client":"::1","user":"u","dialect":"3.1.1","shares":["a"]}]},
        "locks":{"unlisted":1,"listed":[{"protocol":"smb","client":"::1","user":"u","export":"/a",
        "path":"/a/b","inode":7,"holds":{"lock":{"exclusive":true,"first":1,"last":2}}}]}}"#,
    r#"m{"exports":{"/a":{"refusals":{"read_only":1},"calls":{"smb":{"errors":{},"bytes_read":1,
        "bytes_written":2,"operations":{"read":{"buckets":[1,2,3,4,5,6,7,8,9,0,1,2,3],"nanos":9}}}}}},
        "server":null,"snapshots":{"k.n":{"expires":2,"signed":1,"serial":1}},"problems":["p"]}"#,
    r#"t{"connections":1,"connected":[["::1",1]],"sample":{"sheet":1,"micros":9,"callers":[{
        "client":"::1","user":"u","protocol":"smb","export":"/a",
        "totals":{"calls":1,"errors":1,"nanos":1,"bytes_read":1,"bytes_written":1}}],
        "others":{"calls":1,"errors":0,"nanos":1,"bytes_read":0,"bytes_written":0}}}"#,
    r#"r{"exports":2,"warnings":["w"]}"#,
    r#"r{"mistakes":"exports:1:1: error: e"}"#,
    r#"{"answer":"a","error":"e"}"#,
];

fn seeds() -> Vec<Vec<u8>> {
    let object = format!("objects/ab/{}", "c".repeat(62));
    let texts: [&[&str]; 5] =
        [&[SETTINGS], &REQUESTS, &REPLIES, &["/a%20b/c/", &object], &["90s", "3,4"]];
    let seed = |parser: u8, text: &str| [&[parser], text.as_bytes()].concat();
    (0..)
        .zip(texts)
        .flat_map(|(parser, of)| of.iter().map(move |text| seed(parser, text)))
        .collect()
}
