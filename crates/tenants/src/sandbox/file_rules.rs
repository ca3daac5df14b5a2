//! Landlock: which files a tenant may open, however it comes by their names.

use std::error::Error;
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, BitFlags, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetStatus, Scope, make_bitflags,
};

use super::orders::Orders;
use super::{Layer, STATE, VOLUME};

/// Of all that this version can deny, whatever the kernel knows is denied unless it is granted here.
const NEWEST: ABI = ABI::V9;
/// The first version forbids every rename from one directory to another.
const OLDEST: i64 = 2;

pub(super) const TO_READ: BitFlags<AccessFs> = make_bitflags!(AccessFs::{ReadFile | ReadDir});
const NEVER: BitFlags<AccessFs> = make_bitflags!(AccessFs::{Execute | IoctlDev | ResolveUnix});

pub(super) fn check_kernel() -> Result<(), String> {
    match sys::isolation::landlock_version() {
        Ok(OLDEST..) => Ok(()),
        Ok(_) => Err("its first version is too limited; it takes Linux 5.19".into()),
        Err(error) => Err(format!("it is not built in, or not in the kernel's lsm= list: {error}")),
    }
}

pub(super) fn enforce(orders: &Orders) -> Result<(), Box<dyn Error>> {
    let (readable, volume, state) = if orders.has(Layer::MountNamespace) {
        (Path::new("/"), Path::new(VOLUME), orders.state.as_ref().map(|_| Path::new(STATE)))
    } else {
        (&*orders.config, &*orders.volume, orders.state.as_deref())
    };
    let of_volume = if state.is_some() { to_write() } else { TO_READ };
    let granted = [(readable, TO_READ), (volume, of_volume)];
    grant_only(granted.into_iter().chain(state.map(|state| (state, to_write()))))
}

pub(super) fn to_write() -> BitFlags<AccessFs> {
    AccessFs::from_all(NEWEST) & !NEVER
}

pub(super) fn grant_only<'a>(
    granted: impl IntoIterator<Item = (&'a Path, BitFlags<AccessFs>)>,
) -> Result<(), Box<dyn Error>> {
    check_kernel()?;
    let mut rules = Ruleset::default()
        .handle_access(AccessFs::from_all(NEWEST))?
        .scope(Scope::from_all(NEWEST))?
        .create()?;
    for (folder, rights) in granted {
        rules = rules.add_rule(PathBeneath::new(PathFd::new(folder)?, rights))?;
    }
    match rules.restrict_self()?.ruleset {
        RulesetStatus::FullyEnforced | RulesetStatus::PartiallyEnforced => Ok(()),
        RulesetStatus::NotEnforced => Err("the kernel does not enforce it".into()),
    }
}
