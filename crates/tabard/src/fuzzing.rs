//! The program's own parsers, for `crates/fuzz`. Each returns the text that it would show, or its
//! refusal, and panics at a fault.

use std::io;
use std::path::Path;
use std::time::Duration;

use activity::Sample;
use web::http::Request;

use crate::control::{Order, Reply};
use crate::monitor::exposition;
use crate::node::order::{self, Change};
use crate::node::routes;
use crate::node::server::{self, Reach};
use crate::settings::Settings;
use crate::snapshot::http::{listing, mirror, paths};
use crate::span::Span;
use crate::top::rates::Overview;
use crate::versions::Versions;
use crate::{confined, mount};

pub type Outcome = Result<String, String>;

fn text(why: impl ToString) -> String {
    why.to_string()
}

/// A `--config` file, as the host reads it and as a tenant does.
pub fn settings(bytes: &[u8]) -> Outcome {
    let written = str::from_utf8(bytes).map_err(text)?;
    confined::check_keys(written).ok();
    Settings::parse(written, Path::new("config.toml")).map_err(text)?;
    Ok(String::new())
}

/// A request to the node's API: its method, its URL and its body, with blanks between them.
pub fn request(bytes: &[u8]) -> Outcome {
    let mut parts = bytes.splitn(3, |byte| *byte == b' ');
    let [method, url, body] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let (head, ()) =
        Request::builder().method(method).uri(url).body(()).map_err(text)?.into_parts();
    let order = routes::order(&head, body).map_err(|refusal| {
        refusal.accepted().map_or_else(text, |_| panic!("it passes for done"))
    })?;
    // Another node of the cluster may have to carry it out.
    let letter = serde_json::to_value(&order).expect("an order is JSON");
    let read: order::Order = serde_json::from_value(letter.clone()).expect("a readable letter");
    assert_eq!(serde_json::to_value(&read).ok(), Some(letter));
    if let order::Order::Change(_, Change::Add(wishes)) = &order {
        wishes.new_plan().map_err(|_| "no tenant can have that")?;
    }
    Ok(String::new())
}

/// What a tenant that has been taken over might answer. The first byte chooses the question.
pub fn tenants_reply(bytes: &[u8]) -> Outcome {
    struct Tenant<'a>(&'a [u8]);
    impl Reach for Tenant<'_> {
        fn ask(&self, _: &str, _: &[u8], _: Duration) -> io::Result<Vec<u8>> {
            Ok(self.0.into())
        }
    }
    let (order, reply) = match bytes {
        [b's', reply @ ..] => (Order::Status, reply),
        [b'm', reply @ ..] => (Order::Metrics, reply),
        [b't', reply @ ..] => (Order::Top, reply),
        [b'r', reply @ ..] => (Order::Reload, reply),
        reply => (Order::Control { export: String::new(), request: String::new() }, reply),
    };
    Ok(match server::control(&Tenant(reply), order, Duration::ZERO).map_err(text)? {
        Reply::Top(reading) => Overview::between(&Sample::default(), &reading).to_string(),
        Reply::Metrics(report) => {
            let page = exposition::write(&report.into());
            let is_ours = |line: &str| line.starts_with("tabard_") || line.starts_with("# ");
            assert!(page.lines().all(is_ours), "a line was forged: {page}");
            page
        }
        reply => reply.to_string(),
    })
}

/// The path of a URL, as the gateway and `mirror serve` read it.
pub fn path(bytes: &[u8]) -> Outcome {
    let path = str::from_utf8(bytes).map_err(text)?;
    assert!(!(mirror::is_object(path) && path.contains('.')), "{path:?} may lead elsewhere");
    let names = paths::names(path).map_err(|_| "a bad name")?;
    let link: String = names.iter().map(|name| format!("/{}", listing::encoded(name))).collect();
    assert_eq!(paths::names(&link).ok(), Some(names));
    Ok(link)
}

/// The value of a flag.
pub fn value(bytes: &[u8]) -> Outcome {
    let written = str::from_utf8(bytes).map_err(text)?;
    assert_eq!(Vec::from_iter(mount::args::split(written)).join(","), written);
    let is_accepted = written.parse::<Span>().is_ok() | written.parse::<Versions>().is_ok();
    is_accepted.then(String::new).ok_or(text("no value"))
}
