//! A tree of files, a server that exports it, and clients.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
pub(crate) use testkit::client::nfs3::patiently;
use testkit::client::nfs3::{
    Entry, Handle, How, Listed, Nfs3, Page, Position, Result, SetAttrs, Stable,
};
use testkit::client::rpc::{Auth, Client, Route};
use testkit::{Launch, Server, shell};

pub(crate) const TABARD: &str = env!("CARGO_BIN_EXE_tabard");

pub(crate) const NOBODY: u32 = 65534;

/// The ordinary user of most tests, whom an unprivileged server runs as.
pub(crate) const USER: u32 = 1000;

/// Export options by which every caller is [`USER`].
pub(crate) const AS_USER: &str = "rw,all_squash,anonuid=1000,anongid=1000";

/// Who runs the server.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Host {
    Root,
    User,
}

impl Host {
    pub(crate) const BOTH: [Self; 2] = [Self::Root, Self::User];

    pub(crate) fn launch(self) -> Launch {
        match self {
            Self::Root => Server::launch(TABARD),
            Self::User => Server::launch(TABARD).user(USER, USER),
        }
    }
}

/// A temporary folder that holds `export`, which is open to all. Paths and scripts start from
/// `export`, so `../other` lies beside it.
pub(crate) struct Tree(TempDir);

impl Tree {
    pub(crate) fn new(script: &str) -> Self {
        Self::within(&std::env::temp_dir(), script)
    }

    pub(crate) fn within(parent: &Path, script: &str) -> Self {
        let tree = Self(TempDir::with_prefix_in("tabard-tree-", parent).unwrap());
        shell(&format!("cd {:?}; chmod 755 .; mkdir -m 777 export", tree.0.path()));
        tree.sh(script);
        tree
    }

    pub(crate) fn given_to_user(self) -> Self {
        self.sh(&format!("chown -hR {USER}:{USER} .."));
        self
    }

    #[track_caller]
    pub(crate) fn sh(&self, script: &str) -> String {
        shell(&format!("cd {:?}; umask 022\n{script}", self.path("")))
    }

    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        let inside = || Path::new("export").join(relative);
        let path = relative.strip_prefix("../").map_or_else(inside, PathBuf::from);
        self.0.path().join(path).components().collect()
    }

    /// `text` with the folder's path in place of `$TOP`.
    pub(crate) fn expand(&self, text: &str) -> String {
        text.replace("$TOP", self.0.path().to_str().unwrap())
    }

    /// An exports file that offers `export` to 127.0.0.1.
    pub(crate) fn exports(&self, options: &str) -> String {
        self.expand(&format!("$TOP/export 127.0.0.1({options})\n"))
    }

    #[track_caller]
    pub(crate) fn stat(&self, relative: &str) -> Metadata {
        fs::symlink_metadata(self.path(relative)).unwrap()
    }

    #[track_caller]
    pub(crate) fn owner(&self, relative: &str) -> (u32, u32) {
        let metadata = self.stat(relative);
        (metadata.uid(), metadata.gid())
    }

    #[track_caller]
    pub(crate) fn mode(&self, relative: &str) -> u32 {
        self.stat(relative).mode() & 0o7777
    }

    /// Text that differs after any change to anything in `export`.
    pub(crate) fn snapshot(&self) -> String {
        self.sh("find . -printf '%p %i %y %m %U %G %n %s %T@ %C@\\n' | sort")
    }
}

/// A server, and the handle of the `export` that it serves.
pub(crate) struct Site {
    pub(crate) server: Server,
    pub(crate) tree: Tree,
    pub(crate) root: Handle,
}

impl Site {
    /// Root serves what `script` makes, with these export options.
    pub(crate) fn new(options: &str, script: &str) -> Self {
        let tree = Tree::new(script);
        Self::start(Host::Root.launch().exports(tree.exports(options)), tree)
    }

    /// Everything belongs to [`USER`], and every caller acts as that user.
    pub(crate) fn of_user(host: Host, tree: Tree) -> Self {
        Self::start(host.launch().exports(tree.exports(AS_USER)), tree.given_to_user())
    }

    pub(crate) fn start(launch: Launch, tree: Tree) -> Self {
        let server = launch.start();
        let root = client(&server, 0).mount(tree.path("")).unwrap();
        Self { server, tree, root }
    }

    /// A caller whose gid equals its uid.
    pub(crate) fn client(&self, id: u32) -> Nfs3 {
        client(&self.server, id)
    }

    pub(crate) fn client_with(&self, auth: Auth) -> Nfs3 {
        Nfs3::new(Client::new(Route::to(self.server.address()), auth))
    }

    pub(crate) fn reload(&self, options: &str) {
        self.server.reload(&self.tree.exports(options));
    }
}

pub(crate) fn client(server: &Server, id: u32) -> Nfs3 {
    client_by(Route::to(server.address()), id)
}

pub(crate) fn client_by(route: Route, id: u32) -> Nfs3 {
    Nfs3::new(Client::new(route, Auth::sys(id, id, &[])))
}

/// A route from another address of the loopback network.
pub(crate) fn from(source: &str, server: &Server) -> Route {
    Route { source: source.parse().unwrap(), ..Route::to(server.address()) }
}

/// What tests do again and again with a client.
pub(crate) trait Shorthand {
    fn touch(&self, dir: &Handle, name: &str) -> Result<Entry>;
    fn cat(&self, file: &Handle) -> Result<String>;
    fn put(&self, file: &Handle, text: &str) -> Result<()>;
    /// The sorted names but for `.` and `..`, on which READDIR and READDIRPLUS must agree.
    fn ls(&self, dir: &Handle) -> Vec<String>;
}

impl Shorthand for Nfs3 {
    fn touch(&self, dir: &Handle, name: &str) -> Result<Entry> {
        self.create(dir, name, How::Guarded(SetAttrs::mode(0o644)))
    }

    fn cat(&self, file: &Handle) -> Result<String> {
        self.read(file, 0, 4096).map(|(data, _)| String::from_utf8(data).unwrap())
    }

    fn put(&self, file: &Handle, text: &str) -> Result<()> {
        self.write(file, 0, text.as_bytes(), Stable::Unstable).map(drop)
    }

    fn ls(&self, dir: &Handle) -> Vec<String> {
        let start = Position::default();
        let plain = names(pages(start, |from| self.readdir(dir, from, 4096)));
        assert_eq!(names(pages(start, |from| self.readdirplus(dir, from, 4096, 8192))), plain);
        plain
    }
}

/// Reads a listing to its end. A page that is empty but not the last would stall a client.
pub(crate) fn pages(mut from: Position, read: impl Fn(Position) -> Result<Page>) -> Vec<Listed> {
    let mut entries = Vec::new();
    loop {
        let page = read(from).unwrap();
        entries.extend_from_slice(&page.entries);
        if page.eof {
            return entries;
        }
        from = page.entries.last().expect("a page that advances").next;
    }
}

pub(crate) fn names(entries: Vec<Listed>) -> Vec<String> {
    let mut names: Vec<_> = entries.into_iter().map(|entry| entry.name).collect();
    names.retain(|name| name != "." && name != "..");
    names.sort();
    names
}
