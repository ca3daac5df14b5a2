//! Turns the [allow-list](super::allowed_calls) into a filter.

use std::collections::BTreeMap;
use std::error::Error;

use libc::{c_int, c_long};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, TargetArch,
};

use super::allowed_calls::{BY_ARGUMENT, FREELY, TO_LOAD_CODE};

/// A test of one argument, which is named by its place, from 0. Only its low 32 bits are tested, so
/// it must be one of which the kernel reads no more.
#[derive(Clone, Copy)]
pub(super) enum Arg {
    OneOf(u8, &'static [c_int]),
    /// Its bits in the mask are one of these values.
    Masked(u8, c_int, &'static [c_int]),
    ThisProcess(u8),
}

pub(super) fn check_kernel() -> Result<(), String> {
    architecture().map_err(|error| error.to_string())?;
    sys::isolation::check_seccomp().map_err(|error| format!("the kernel has no filters: {error}"))
}

/// Any other call fails as if the kernel lacked it, so that a newer C library falls back on an older
/// call, where ending the process would take a tenant down at an upgrade. A call of another
/// architecture does end it.
pub(super) fn enforce(loads_code: bool) -> Result<(), Box<dyn Error>> {
    let free = FREELY.iter().copied().flatten().map(|call| (*call, Vec::new()));
    let mut rules: BTreeMap<c_long, Vec<SeccompRule>> = free.collect();
    for (call, tests) in BY_ARGUMENT.iter().chain(loads_code.then_some(&TO_LOAD_CODE)) {
        rules.entry(*call).or_default().extend(ways_to_pass(tests)?);
    }
    let refuse = SeccompAction::Errno(libc::ENOSYS.cast_unsigned());
    let filter = SeccompFilter::new(rules, refuse, SeccompAction::Allow, architecture()?)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}

pub(super) fn architecture() -> Result<TargetArch, BackendError> {
    std::env::consts::ARCH.try_into()
}

/// A rule for each combination of values.
pub(super) fn ways_to_pass(tests: &[Arg]) -> Result<Vec<SeccompRule>, BackendError> {
    let mut ways = vec![Vec::new()];
    for test in tests {
        let choices = test.choices()?;
        let extend = |way: Vec<_>| {
            choices.iter().map(move |choice| [&way[..], std::slice::from_ref(choice)].concat())
        };
        ways = ways.into_iter().flat_map(extend).collect();
    }
    ways.into_iter().map(SeccompRule::new).collect()
}

impl Arg {
    fn choices(self) -> Result<Vec<SeccompCondition>, BackendError> {
        let wide = |value: c_int| u64::from(value.cast_unsigned());
        let (place, comparison, values) = match self {
            Self::OneOf(place, values) => (place, SeccompCmpOp::Eq, values),
            Self::Masked(place, mask, values) => {
                (place, SeccompCmpOp::MaskedEq(wide(mask)), values)
            }
            Self::ThisProcess(place) => {
                (place, SeccompCmpOp::Eq, &[std::process::id().cast_signed()][..])
            }
        };
        let condition = |value: &c_int| {
            SeccompCondition::new(place, SeccompCmpArgLen::Dword, comparison.clone(), wide(*value))
        };
        values.iter().map(condition).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_call_is_listed_twice() {
        let free: Vec<_> = FREELY.iter().copied().flatten().collect();
        for (index, call) in free.iter().enumerate() {
            let is_limited = BY_ARGUMENT.iter().any(|(limited, _)| limited == *call);
            assert!(!is_limited && !free[..index].contains(call), "system call {call}");
        }
    }
}
