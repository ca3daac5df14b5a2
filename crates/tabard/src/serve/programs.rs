//! The RPC programs that the chosen versions of NFS call for.

use std::sync::Arc;

use exports::Live;
use locks::{Arbiter, Recovery};
use nfs::{Mount, Nfs, Nfs4, NfsAcl, Nlm};
use rpc::{Dispatcher, Gss, Program};

use crate::failure::{Context, Failure};
use crate::settings::Settings;
use crate::state::State;

pub(super) struct Programs {
    pub dispatcher: Arc<Dispatcher>,
    pub mount: Option<Arc<Mount>>,
    pub nlm: Option<Arc<Nlm>>,
    pub nfs4: Option<Arc<Nfs4>>,
    pub recovery: Arc<Recovery>,
}

impl Programs {
    pub(super) fn new(
        exports: &Arc<Live>,
        arbiter: &Arc<Arbiter>,
        gss: &Arc<Gss>,
        state: &State,
        settings: &Settings,
    ) -> Result<Self, Failure> {
        let lease = settings.lease.0;
        let recovery = state.recovery(lease)?;
        let mut programs = Vec::<Arc<dyn Program>>::new();
        let (mut mount, mut nlm, mut nfs4) = (None, None, None);
        if let Some(versions) = settings.nfs_versions.before_4() {
            let mounts = Arc::new(Mount::new(exports.clone(), &versions));
            programs.push(mount.insert(mounts).clone());
            let nfs = Arc::new(Nfs::new(exports.clone(), versions.clone()));
            let locks = Nlm::new(&nfs, arbiter.clone(), recovery.clone(), lease);
            programs.extend(nlm.insert(locks).programs(&versions));
            programs.push(nfs.clone());
            programs.push(Arc::new(NfsAcl(nfs)));
        }
        if settings.nfs_versions.has(4) {
            let (exports, arbiter) = (exports.clone(), arbiter.clone());
            let made = Nfs4::new(exports, arbiter, recovery.clone(), lease, state.identity());
            programs.push(nfs4.insert(made.context("cannot serve NFSv4")?).clone());
        }
        let dispatcher = Dispatcher::new(programs).with_udp(settings.udp).with_gss(gss.clone());
        let dispatcher = Arc::new(dispatcher);
        Ok(Self { dispatcher, mount, nlm, nfs4, recovery })
    }
}
