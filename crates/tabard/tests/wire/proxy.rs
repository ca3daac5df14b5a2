//! `nfs://` sources, with another Tabard or Ganesha as the upstream.

pub(crate) mod conformance;
mod ganesha;
mod handles;
mod outages;
mod tampering;
mod views;

use testkit::Server;
use testkit::client::nfs3::{Handle, Nfs3};

use crate::site::{Host, Site, client, patiently};

/// What an upstream's export must allow.
const TRUSTING: &str = "rw,no_root_squash";

/// A server that exports another's files as `/front`.
struct Front {
    server: Server,
    root: Handle,
}

impl Front {
    fn of(upstream: &Site, options: &str) -> Self {
        Self::at(&source(upstream, upstream.server.port(), ""), options)
    }

    fn at(source: &str, options: &str) -> Self {
        Self::mount(Host::Root.launch().exports(exports(source, options)).start())
    }

    fn mount(server: Server) -> Self {
        let root = testkit::wait_for("MOUNT", || client(&server, 0).mount("/front").ok());
        Self { server, root }
    }

    fn client(&self, id: u32) -> Nfs3 {
        client(&self.server, id)
    }

    fn find(&self, path: &str) -> Handle {
        patiently(|| self.client(0).walk(&self.root, path)).unwrap()
    }
}

fn source(upstream: &Site, port: u16, below: &str) -> String {
    format!("nfs://127.0.0.1:{port}{}", upstream.tree.path(below).display())
}

fn exports(source: &str, options: &str) -> String {
    format!("/front 127.0.0.1(source=\"{source}\",{options})\n")
}
