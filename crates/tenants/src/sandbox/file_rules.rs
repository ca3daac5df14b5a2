//! Landlock: which files a tenant may open, however it comes by their names.

use std::error::Error;
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetStatus, Scope,
};

use super::orders::Orders;
use super::{Layer, STATE, VOLUME};

/// Of all that this version can deny, whatever the kernel knows is denied unless it is granted here.
const NEWEST: ABI = ABI::V9;
/// The first version forbids every rename from one directory to another.
const OLDEST: i64 = 2;

pub(super) fn check_kernel() -> Result<(), String> {
    match sys::isolation::landlock_version() {
        Ok(OLDEST..) => Ok(()),
        Ok(_) => Err("its first version is too limited; it takes Linux 5.19".into()),
        Err(error) => Err(format!("it is not built in, or not in the kernel's lsm= list: {error}")),
    }
}

pub(super) fn enforce(orders: &Orders) -> Result<(), Box<dyn Error>> {
    check_kernel()?;
    let to_read = AccessFs::ReadFile | AccessFs::ReadDir;
    let never = AccessFs::Execute | AccessFs::IoctlDev | AccessFs::ResolveUnix;
    let to_write = AccessFs::from_all(NEWEST) & !never;
    let (readable, volume, state) = if orders.has(Layer::MountNamespace) {
        (Path::new("/"), Path::new(VOLUME), orders.state.as_ref().map(|_| Path::new(STATE)))
    } else {
        (&*orders.config, &*orders.volume, orders.state.as_deref())
    };
    let of_volume = if state.is_some() { to_write } else { to_read };
    let granted = [(readable, to_read), (volume, of_volume)];

    let mut rules = Ruleset::default()
        .handle_access(AccessFs::from_all(NEWEST))?
        .scope(Scope::from_all(NEWEST))?
        .create()?;
    for (folder, rights) in granted.into_iter().chain(state.map(|state| (state, to_write))) {
        rules = rules.add_rule(PathBeneath::new(PathFd::new(folder)?, rights))?;
    }
    match rules.restrict_self()?.ruleset {
        RulesetStatus::FullyEnforced | RulesetStatus::PartiallyEnforced => Ok(()),
        RulesetStatus::NotEnforced => Err("the kernel does not enforce it".into()),
    }
}
