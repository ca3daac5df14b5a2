//! The two folders, what serves them, and their users.

use std::path::Path;

use fastrand::Rng;
use testkit::client::rpc::{self, Auth, Route};
use testkit::{Server, shell};

use super::local::Local;
use super::nfs2::Version2;
use super::nfs3::Version3;
use super::nfs4::Version4;
use super::notes::{Answer, LONG_AGO, Notes};
use super::side_protocols::SideProtocols;
use super::smb::Smb;
use super::steps::Step;
use super::{ALICE, BOB};
use crate::fuse::Mount;
use crate::site::{Host, Tree};

/// One ext4 holds both folders, so that they list the same names in the same order.
const DISK: &str = "/run/disk";

const OF_ALICE: &str = "
    mkdir -m 777 dir dir/sub lair; mkdir -m 1777 tmp; mkdir closed clock
    for file in a b dir/a dir/sub/b tmp/x; do echo text > $file; done
    ln -s secret link; ln -s den dir/link; ln -s dir/sub x; ln -s den/inside tmp/link
    chown -hR 1000:1000 a b dir lair link x tmp/*";

/// `lair` seems empty, `A` is another spelling of her `a`, and `dir` has pages of hidden names.
const OF_BOB: &str = r#"
    for dir in . dir tmp closed lair; do
        mkdir -m 777 $dir/den; echo hidden | tee $dir/{secret,A,den/inside}; ln -s a $dir/Secret
        chmod 666 $dir/{secret,A}; chown -h 1001:1001 $dir/{den,secret,A,Secret}
    done
    touch dir/h{1..20}; chown 1001:1001 dir/h*"#;

#[derive(Clone, Copy, Debug)]
pub(super) enum Protocol {
    Nfs2,
    Nfs3,
    Nfs4(u32),
    Smb,
    Fuse,
}

pub(super) trait Client {
    /// Stops where a refusal leaves it nothing to go on with.
    fn take(&mut self, step: &Step, dice: &mut Rng, notes: &Notes) -> Option<()>;

    /// How the protocol says `EACCES` and `ENOTEMPTY`.
    fn refusals(&self) -> [String; 2];

    /// The changes that it has been told of since it was last asked.
    fn listen(&mut self) -> Vec<String> {
        Vec::new()
    }
}

pub(super) struct User {
    pub client: Box<dyn Client>,
    notes: Notes,
}

impl User {
    fn new(client: Box<dyn Client>) -> Self {
        Self { client, notes: Notes::default() }
    }

    pub(super) fn take(&mut self, step: &Step) -> Answer {
        let met_before = self.notes.met.borrow().len();
        self.client.take(step, &mut Rng::with_seed(step.seed), &self.notes);
        Answer { met_before, ..self.notes.answer.take() }
    }

    /// As if the step had not been taken.
    pub(super) fn forget(&mut self, answer: &mut Answer) {
        self.notes.met.borrow_mut().truncate(std::mem::take(answer).met_before);
    }
}

pub(super) struct World<'a> {
    tree: &'a Tree,
    protocol: Protocol,
    server: Option<Server>,
    _mount: Option<Mount<'a>>,
}

impl<'a> World<'a> {
    pub(super) fn start(tree: &'a Tree, protocol: Protocol, options: &str) -> Self {
        if let Protocol::Fuse = protocol {
            let mount = Mount::of_export(tree, options);
            return Self { tree, protocol, server: None, _mount: Some(mount) };
        }
        let launch = Host::Root.launch().args(["--nfs-versions", "2,3,4", "--lease", "3600"]);
        let server = launch.exports(tree.exports(&format!("rw, smb=share, {options}"))).start();
        Self { tree, protocol, server: Some(server), _mount: None }
    }

    pub(super) fn user(&self, id: u32) -> User {
        let Some(server) = &self.server else {
            return User::new(Box::new(Local::new(self.tree.path("../mnt"), id)));
        };
        let (top, name) = (self.tree.path(""), format!("user{id}"));
        let rpc = || rpc::Client::new(Route::to(server.address()), Auth::sys(id, id, &[]));
        let side = |version| SideProtocols::new(rpc(), version, &name, top.clone());
        User::new(match self.protocol {
            Protocol::Nfs2 => Box::new(Version2::mount(rpc(), side(2))),
            Protocol::Nfs3 => Box::new(Version3::mount(rpc(), side(3))),
            Protocol::Nfs4(minor) => Box::new(Version4::mount(rpc(), minor, &name, &top)),
            Protocol::Smb | Protocol::Fuse => {
                server.add_user(&name, id, id);
                Box::new(Smb::connect(server, &name, (id == ALICE).then_some(&*top)))
            }
        })
    }

    pub(super) fn bob_on_disk(&self) -> User {
        User::new(Box::new(Local::new(self.tree.path(""), BOB)))
    }
}

/// Without access times, which Bob may move by looking at a file that is not hidden.
pub(super) fn mount_disk() {
    // It decides the order of listings. With this one, `.` and `..` come before every name that the
    // test uses: a hidden entry that follows them directly is a listed leak.
    let hash_seed = "01234567-89ab-cdef-0123-000000000131";
    shell(&format!(
        "mkfs.ext4 -q -b 4096 -E hash_seed={hash_seed} {DISK}.img 32M
        mkdir {DISK}; mount -o loop,noatime {DISK}.img {DISK}"
    ));
}

/// Without Bob's files, and with them.
pub(super) fn trees() -> [Tree; 2] {
    let aging = format!("find . ! -type d -exec touch -h -d @{LONG_AGO} {{}} +");
    ["", OF_BOB].map(|more| Tree::within(Path::new(DISK), &format!("{OF_ALICE}\n{more}\n{aging}")))
}
