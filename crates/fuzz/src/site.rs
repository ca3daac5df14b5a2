//! What the front ends serve: two exports in memory, under the layers that a server would stack.

use std::fs;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use drivers::Memory;
use exports::{Authorities, Export, Flavour, HandleKey, Live, Options, Table};
use identity::Directory;
use layers::{
    Arbitrated, Bounds, CaseFolded, Cloaked, FollowSymlinks, Owners, RangeMap, ReadOnly, Spellings,
};
use locks::{Arbiter, Recovery};
use nfs::{Mount, Nfs, Nfs4, NfsAcl, Nlm};
use rpc::{Dispatcher, Program};
use smb::Smb;
use smb::auth::{Account, Authenticator, UserFile, Users};
use tempfile::TempDir;
use testkit::smb::PASSWORD;
use vfs::conformance::Actor;
use vfs::{Caller, Fs, XattrEdit};

use crate::scratch;

pub(crate) const PLAIN: &str = "/plain";
pub(crate) const MAPPED: &str = "/deep/mapped";
pub(crate) const ALICE: Caller = Caller { uid: 1000, gid: 1000, groups: &[] };
/// For what must happen, on a machine that may be too busy to run a fuzzer for a long while.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

const CAPACITY: u64 = 2 << 20;
const LEASE: Duration = Duration::from_secs(90);
const BEFORE_4: RangeInclusive<u32> = 2..=3;

static EXPORTS: LazyLock<Vec<Export>> = LazyLock::new(|| {
    let common = "source=mem:,sec=sys:krb5:krb5i:krb5p:none,rw,insecure";
    let rules = "range_map=id 1000 map 1000,range_map=id 1001 1099 map 2001,\
                 cloak_list=uid +000 2001 2099";
    let text = format!(
        "{PLAIN} *({common},no_root_squash,smb=plain,smb_guest)\n\
         {MAPPED} *({common},{rules},smb=mapped)\n"
    );
    let folder = scratch();
    let file = folder.path().join("exports");
    fs::write(&file, text).expect("a writable folder");
    exports::load(&[file]).expect("sound exports").exports
});

pub(crate) static DIRECTORY: LazyLock<Arc<Directory>> = LazyLock::new(|| {
    let settings = r#"name_service = false
        rules = [{ principal = "alice@TEST", uid = 1000, gid = 1000 }]"#;
    Directory::new(&toml::from_str(settings).expect("sound settings")).expect("sound settings")
});

static USERS: LazyLock<TempDir> = LazyLock::new(|| {
    let state = scratch();
    for (name, id) in [("alice", 1000), ("bob", 1001)] {
        let account = Account::new(name, (id, id), &[], PASSWORD).expect("a sound account");
        UserFile::in_state(state.path()).add(account, false).expect("a writable folder");
    }
    state
});

/// What outlasts a restart.
pub(crate) struct Storage {
    pub plain: Arc<dyn Fs>,
    mapped: Arc<dyn Fs>,
    state: TempDir,
}

impl Storage {
    pub(crate) fn new() -> Self {
        Self::with(furnished(Arc::new(Memory::new(CAPACITY))))
    }

    pub(crate) fn with(plain: Arc<dyn Fs>) -> Self {
        let mapped = Owners::new(Arc::new(Memory::new(CAPACITY)), Caller::ROOT);
        let (mapped, state) = (furnished(Arc::new(mapped)), scratch());
        Actor::new(&*mapped, Caller { uid: 2001, gid: 2001, groups: &[] }).file("hidden", 0o644);
        // Otherwise the clock would choose the number, which client ids hold.
        fs::write(state.path().join("boot"), "7\n").expect("a writable folder");
        Self { plain, mapped, state }
    }
}

fn furnished(fs: Arc<dyn Fs>) -> Arc<dyn Fs> {
    let alice = Actor::new(&*fs, ALICE);
    alice.file("file", 0o666);
    alice.dir("dir", 0o777);
    alice.file("dir/inner", 0o640);
    alice.symlink("link", "dir/../file");
    alice.write("file", 0, &[b'x'; 5000]).expect("room");
    alice.set_xattr("file", "colour", XattrEdit::Set(b"green")).expect("room");
    fs
}

/// One life of a server.
pub(crate) struct Site {
    exports: Arc<Live>,
    arbiter: Arc<Arbiter>,
    recovery: Arc<Recovery>,
    authorities: Authorities,
    /// Disconnects once nothing holds a table of exports.
    is_held: Receiver<()>,
}

impl Site {
    pub(crate) fn start(storage: &Storage) -> Self {
        let ((holder, is_held), arbiter) = (mpsc::channel(), Arbiter::new());
        let grants = Arc::new(move |_, _: &_, _| {
            let _held = &holder;
            false
        });
        let authorities = Authorities { directory: Arc::clone(&DIRECTORY), grants };
        let exports = Arc::new(Live::new(table(storage, &arbiter, &authorities)));
        let recovery = Recovery::open(storage.state.path(), LEASE, Instant::now());
        let recovery = recovery.expect("a writable folder");
        Self { exports, arbiter, recovery, authorities, is_held }
    }

    pub(crate) fn reload(&self, storage: &Storage) {
        self.exports.replace(table(storage, &self.arbiter, &self.authorities));
    }

    /// For when the front ends have been dropped.
    pub(crate) fn stop(self) {
        let Self { exports, authorities, is_held, .. } = self;
        drop((exports, authorities));
        let outcome = is_held.recv_timeout(PATIENCE);
        assert_eq!(outcome, Err(RecvTimeoutError::Disconnected), "a server is never freed");
    }

    pub(crate) fn nfs(&self) -> Dispatcher {
        let Self { exports, arbiter, recovery, .. } = self;
        let nfs = Arc::new(Nfs::new(exports.clone(), BEFORE_4));
        let nlm = Nlm::new(&nfs, arbiter.clone(), recovery.clone(), LEASE);
        let nfs4 = Nfs4::new(exports.clone(), arbiter.clone(), recovery.clone(), LEASE, [4; 16]);
        let mut programs: Vec<Arc<dyn Program>> = vec![
            Arc::new(Mount::new(exports.clone(), &BEFORE_4)),
            Arc::new(NfsAcl(Arc::clone(&nfs))),
            nfs,
            nfs4.expect("a thread"),
        ];
        programs.extend(nlm.programs(&BEFORE_4));
        Dispatcher::new(programs).with_udp(true)
    }

    pub(crate) fn smb(&self) -> Arc<Smb> {
        let Self { exports, arbiter, recovery, .. } = self;
        let users = Users::open(UserFile::in_state(USERS.path())).expect("a sound file");
        let auth = Authenticator::new(users, Arc::clone(&DIRECTORY), "server.test");
        let settings = smb::Settings { guid: [5; 16], requires_signing: false };
        Arc::new(Smb::new(exports.clone(), auth, arbiter.clone(), recovery.clone(), &settings))
    }
}

fn table(storage: &Storage, arbiter: &Arc<Arbiter>, authorities: &Authorities) -> Table {
    let spellings = Arc::<Spellings>::default();
    let stack = |path: &Path, options: &Options, flavour: &Flavour| -> Arc<dyn Fs> {
        let volume = if path == PLAIN { &storage.plain } else { &storage.mapped };
        let mut fs: Arc<dyn Fs> = Arc::new(Arbitrated::new(volume.clone(), arbiter.clone()));
        if flavour.read_only {
            fs = Arc::new(ReadOnly::new(fs));
        }
        if let Some(cloak) = &options.cloak {
            fs = Arc::new(Cloaked::new(fs, cloak.clone()));
        }
        if flavour.casefold {
            fs = Arc::new(CaseFolded::new(fs, volume.clone(), spellings.clone()));
        }
        if flavour.follow_symlinks {
            fs = Arc::new(FollowSymlinks::new(fs, Bounds::default()));
        }
        Arc::new(RangeMap::new(fs, flavour.ids.clone(), None))
    };
    Table::new(EXPORTS.clone(), &HandleKey([1; 32]), authorities.clone(), stack)
}
