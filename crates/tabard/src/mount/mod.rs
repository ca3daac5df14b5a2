//! `tabard mount`: one source, with an export's layers, mounted here through FUSE.

pub(crate) mod args;
pub(crate) mod helper;

use std::fmt;
use std::fs::DirBuilder;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::DirBuilderExt;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use drivers::{Host, HostSettings};
use exports::{Authorities, Export, Layer, Options, Severity, Source, real_so_far, spelling};
use fuse::{Mountable, Views};
use locks::Arbiter;
use rules::Unmapped;
use rustix::fs::OFlags;
use serde::Serialize;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

pub(crate) use self::args::MountArgs;
use crate::failure::{Context, Failure};
use crate::monitor::{self, Storage};
use crate::output::Output;
use crate::serve::resources;
use crate::settings::Settings;
use crate::stacks::Stacks;
use crate::users;
use crate::volumes::Volumes;

/// The most that programs may have open in one mount, unless descriptors run out sooner.
const MAX_OPEN: usize = 131_072;

#[derive(Serialize)]
struct Mounted {
    source: String,
    dir: String,
}

pub(crate) fn mount(args: &MountArgs, settings: &Settings, output: Output) -> Result<(), Failure> {
    sys::heap::share_between_threads();
    let dir = args.mount_point()?;
    let loaded = args.load(&dir)?;
    let warnings = loaded.warnings.iter().filter(|found| found.severity == Severity::Warning);
    output.warn_of(warnings.map(exports::Diagnostic::render));
    let entry = loaded.exports.iter().flat_map(|export| &export.entries).next();
    let options = &entry.ok_or_else(|| Failure::Usage("there is nothing to mount".into()))?.options;

    let state = state_folder(settings)?;
    let (_, descriptors) = resources::limits(&settings.limits);
    // A server on the same state folder has the index to itself.
    let scratch = options.source.reading().and_then(|_| nameless_file(&state));
    let index_file = scratch.as_ref().map(|fd| format!("/proc/self/fd/{}", fd.as_raw_fd()).into());
    let host = HostSettings { descriptors, state_folder: Some(state.clone()), index_file };
    let host = Host::new(&host).context("cannot read local files")?;
    keep_in_reach(&options.source, &host, &dir, &state)?;

    let arbiter = Arbiter::with_room_for(host.lockable_files());
    let (fs, stacks) = stack(&host, &arbiter, &loaded.exports, (&dir, options), settings)?;
    let storage = Storage::new(&stacks.volumes, &loaded.exports, None);
    let _metrics = monitor::open(settings, move || storage.report(1).into())?;
    let mountable = Mountable::new(fs, arbiter, fuse_settings(args, (&dir, options), descriptors))
        .context(format_args!("cannot read {}", options.source))?;

    // Handling SIGXFSZ makes a write past `ulimit -f` an error for its writer, not a crash.
    let mut signals =
        Signals::new([SIGHUP, SIGINT, SIGTERM, SIGXFSZ]).context("cannot handle signals")?;
    let listening = signals.handle();
    let mount = (mountable.mount(&dir, move || listening.close()))
        .context(format_args!("cannot mount on {dir:?}"))?;
    let mounted = Mounted { source: options.source.to_string(), dir: spelling(&dir).to_string() };
    let announced = if args.detach { helper::detach(&state) } else { output.report(&mounted) };
    if announced.is_ok() {
        for signal in &mut signals {
            match signal {
                SIGHUP if options.audit.is_some() => drop(stacks.audits.reopen()),
                SIGXFSZ => {}
                _ => break,
            }
        }
    }
    let stopped = mount.stop().context(format_args!("cannot end the mount on {dir:?}"));
    host.finish();
    announced.and(stopped)
}

/// It is made now, so that it is hidden even from a server that starts later. It is not locked.
fn state_folder(settings: &Settings) -> Result<PathBuf, Failure> {
    let state = settings.state()?;
    (DirBuilder::new().recursive(true).mode(0o700).create(&state))
        .and_then(|()| path::absolute(&state))
        .context(format_args!("cannot open the state folder {state:?} (see --state)"))
}

/// For an index that lasts as long as the mount. Without one, the kernel's return to a file in a
/// huge directory of a snapshot would cost a search of that directory.
fn nameless_file(folder: &Path) -> Option<OwnedFd> {
    rustix::fs::open(folder, OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC, 0o600.into()).ok()
}

/// Sees to it that the mount covers nothing that it depends on.
fn keep_in_reach(source: &Source, host: &Host, dir: &Path, state: &Path) -> Result<(), Failure> {
    let refuse =
        |why| Err(Failure::Usage(format!("{why}; keep the state elsewhere, with --state")));
    match source {
        Source::Local(path) if host.is_reserved_path(path) => {
            refuse(format!("{path:?} is part of the state folder, which is never served"))
        }
        Source::Local(path) if path.starts_with(dir) => {
            host.anchor(path).context(format_args!("cannot open {path:?}"))
        }
        _ if source.reading().is_some() && real_so_far(state).starts_with(dir) => {
            refuse(format!("the mount would cover the state folder {state:?}"))
        }
        _ => Ok(()),
    }
}

fn stack(
    host: &Arc<Host>,
    arbiter: &Arc<Arbiter>,
    exports: &[Export],
    (dir, options): (&Path, &Options),
    settings: &Settings,
) -> Result<(Arc<dyn vfs::Fs>, Stacks), Failure> {
    if let Some(file) = options.audit.as_ref().filter(|it| real_so_far(it).starts_with(dir)) {
        return Err(Failure::Usage(format!("the mount would cover the audit log {file:?}")));
    }
    let directory = users::directory(settings, exports)?;
    let authorities = Authorities { directory, grants: Arc::new(|_, _, _| false) };
    let mut volumes = Volumes::new(Arc::clone(host));
    volumes.snapshots.open_now(&options.source, settings)?;
    volumes.open(exports, settings)?;
    let mut stacks = Stacks::new(volumes, Arc::clone(arbiter), authorities);
    stacks.audits.open(exports, host)?;
    Ok((stacks.whole(dir, options, &options.flavours[0]), stacks))
}

fn fuse_settings(
    args: &MountArgs,
    (dir, options): (&Path, &Options),
    descriptors: usize,
) -> fuse::Settings {
    let flavour = &options.flavours[0];
    let views = match (&options.cloak, flavour.ids.unmapped) {
        (Some(_), _) => Views::Cloaked,
        (None, Some(Unmapped::Deny)) => Views::Restricted,
        (None, _) => Views::Alike,
    };
    let (name, max_open) = match &options.source {
        // An open file takes two, out of those that a server would give to its connections.
        Source::Local(path) => (path.to_string_lossy().into(), MAX_OPEN.min(descriptors * 2 / 3)),
        Source::Snapshot { address, .. } => (address.clone(), MAX_OPEN),
        other => (other.to_string(), MAX_OPEN),
    };
    fuse::Settings {
        name,
        counted_as: spelling(dir).to_string(),
        views,
        is_sole_writer: options.layers.iter().any(|layer| matches!(layer, Layer::Encrypt(_))),
        read_only: flavour.read_only,
        no_exec: args.forbids_programs(),
        sync: options.sync,
        acls: options.acl,
        readdirplus: options.readdirplus,
        max_open,
    }
}

impl fmt::Display for Mounted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "mounted {} on {}", self.source, self.dir)
    }
}
