//! What mapping and cloaking add to the instructions of a listing and of the mix.

use super::Run;
use crate::counting::{Counter, Load, Subject};
use crate::report::numbers::{verdict, whole};
use crate::report::table::Table;
use crate::rig::policy::Policy;

const LOADS: [Load; 3] = [Load::OwnListing, Load::OthersListing, Load::Mix];
/// The most that the rules may add to each load, in percent.
const TARGETS: [f64; 3] = [5.0, 5.0, 1.0];

pub(super) fn measure(run: &Run) -> String {
    let mut counter = Counter::boot(run);
    let mut table = Table::new([
        "Set-up",
        "Rules",
        "Listing one's own files",
        "Listing others' files",
        "NFSSTONE mix",
        "Under 5%, 5% and 1%",
    ]);
    let plain = counter.count(Subject::Tabard(Policy::Plain), LOADS);
    let [own, others, mix] = plain.map(whole);
    table.add(["Plain: instructions".into(), "0".into(), own, others, mix, String::new()]);

    let mut setups = vec![("Plain, a second server", 0, Policy::Plain)];
    for &rules in run.scale(&[10, 1000, 100_000][..], &[1000]) {
        setups.extend([
            ("Layers unused", rules, Policy::Unused(rules)),
            ("Mapping", rules, Policy::Mapping(rules)),
            ("Cloaking", rules, Policy::Cloaking(rules)),
            ("Both", rules, Policy::Both(rules)),
            ("Both, strict", rules, Policy::Strict(rules)),
        ]);
    }
    for (name, rules, policy) in setups {
        let counts = counter.count(Subject::Tabard(policy), LOADS);
        let added: [f64; 3] =
            std::array::from_fn(|load| (counts[load] / plain[load] - 1.0) * 100.0);
        let met = added.iter().zip(TARGETS).all(|(&added, target)| added < target);
        let met = if rules == 0 { String::new() } else { verdict(met) };
        let [own, others, mix] = added.map(|added| format!("{added:+.1}%"));
        table.add([name.into(), whole(rules), own, others, mix, met]);
    }
    table.to_string()
}
