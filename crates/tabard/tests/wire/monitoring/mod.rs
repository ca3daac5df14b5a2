//! Metrics, health, JSON logs, `top`, and the locks that `status` lists.

mod counts;
mod health;
mod locks;
mod logs;
pub(crate) mod tenants;
mod top;

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Output;

use serde_json::Value;
use testkit::client::{nfs3, nfs4};
use testkit::{PATIENCE, wait_for};

use crate::outputs::done;
use crate::site::{Host, Site, Tree};

pub(crate) const FLAG: [&str; 2] = ["--metrics", "127.0.0.1:0"];

/// Where a command serves `/metrics` and `/health`.
pub(crate) struct Endpoint(String);

/// Each series, without `tabard_`, and its value.
#[derive(Debug)]
pub(crate) struct Page(BTreeMap<String, f64>);

impl Endpoint {
    #[track_caller]
    pub(crate) fn in_log(log: &str) -> Self {
        let (_, rest) = log.split_once("metrics and health at http://").expect(log);
        Self(rest.lines().next().unwrap().into())
    }

    /// The status and the body.
    pub(crate) fn get(&self, path: &str) -> (u16, String) {
        let (mut stream, mut reply) = (TcpStream::connect(&self.0).unwrap(), String::new());
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let request = format!("GET {path} HTTP/1.1\r\nhost: test\r\nconnection: close\r\n\r\n");
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        let body = body.trim_start_matches("503 Service Unavailable: ");
        (head.split(' ').nth(1).unwrap().parse().unwrap(), body.trim_end().into())
    }

    /// Fails unless each series stands once, below the type of its family.
    pub(crate) fn scrape(&self) -> Page {
        let (status, text) = self.get("/metrics");
        assert_eq!(status, 200);
        let (mut all, mut family) = (BTreeMap::new(), None);
        for line in text.lines().filter(|line| !line.starts_with("# HELP ")) {
            if let Some(typed) = line.strip_prefix("# TYPE ") {
                family = typed.split(' ').next();
                continue;
            }
            let (series, value) = line.rsplit_once(' ').expect(line);
            assert!(series.starts_with(family.unwrap()), "{line}");
            let series = series.strip_prefix("tabard_").unwrap().to_owned();
            assert_eq!(all.insert(series, value.parse().expect(line)), None, "{line}");
        }
        Page(all)
    }
}

impl Page {
    /// Of the series that have this name and these labels, written as `a=1 b=2`. There must be one.
    #[track_caller]
    pub(crate) fn sum(&self, name: &str, labels: &str) -> f64 {
        let values = self.values(name, labels);
        assert!(!values.is_empty(), "no {name} with {labels} in {self:#?}");
        values.iter().sum()
    }

    pub(crate) fn values(&self, name: &str, labels: &str) -> Vec<f64> {
        let is_meant = |series: &str| {
            let mut labels = labels.split_whitespace().map(|it| it.replacen('=', "=\"", 1) + "\"");
            series.split('{').next() == Some(name) && labels.all(|label| series.contains(&label))
        };
        self.0.iter().filter(|(series, _)| is_meant(series)).map(|(_, value)| *value).collect()
    }
}

/// Alice has uid 1000.
fn site(options: &str, script: &str) -> (Site, Endpoint) {
    let tree = Tree::new(script);
    let site = Site::start(Host::Root.launch().exports(tree.exports(options)).args(FLAG), tree);
    if options.contains("smb=") {
        site.server.add_user("alice", 1000, 1000);
    }
    let endpoint = Endpoint::in_log(&site.server.log());
    (site, endpoint)
}

fn for_4(handle: &nfs3::Handle) -> nfs4::Handle {
    nfs4::Handle(handle.0.clone())
}

/// The text of a `status` that had the time to list the locks and name their files.
#[track_caller]
pub(crate) fn whole_status(ask: impl Fn() -> Output) -> String {
    let is_whole = |text: &String| !text.contains("a file in") && !text.contains("in time");
    wait_for("the files' names", || Some(done(ask())).filter(is_whole))
}

#[track_caller]
fn json(output: &Output) -> Value {
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}
