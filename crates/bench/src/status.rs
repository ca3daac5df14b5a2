//! The failures that NFS and MOUNT report. Where they share a number, they share its meaning.

use std::fmt;

use crate::error::{Cause, Outcome};

const OK: u32 = 0;
const NOENT: u32 = 2;
/// JUKEBOX, in NFSv3.
const DELAY: u32 = 10008;
const GRACE: u32 = 10013;

/// Those that the calls of a run can meet (RFC 1813 section 2.6, RFC 8881 section 15.1).
const NAMES: &[(u32, &str)] = &[
    (1, "PERM"),
    (NOENT, "NOENT"),
    (5, "IO"),
    (13, "ACCES"),
    (17, "EXIST"),
    (20, "NOTDIR"),
    (21, "ISDIR"),
    (22, "INVAL"),
    (27, "FBIG"),
    (28, "NOSPC"),
    (30, "ROFS"),
    (63, "NAMETOOLONG"),
    (66, "NOTEMPTY"),
    (69, "DQUOT"),
    (70, "STALE"),
    (10001, "BADHANDLE"),
    (10003, "BAD_COOKIE"),
    (10004, "NOTSUPP"),
    (10005, "TOOSMALL"),
    (10006, "SERVERFAULT"),
    (DELAY, "JUKEBOX or DELAY"),
    (10011, "EXPIRED"),
    (GRACE, "GRACE"),
    (10016, "WRONGSEC"),
    (10021, "MINOR_VERS_MISMATCH"),
    (10022, "STALE_CLIENTID"),
    (10025, "BAD_STATEID"),
    (10029, "SYMLINK"),
    (10036, "BADXDR"),
    (10052, "BADSESSION"),
    (10053, "BADSLOT"),
    (10063, "SEQ_MISORDERED"),
    (10065, "REQ_TOO_BIG"),
    (10066, "REP_TOO_BIG"),
    (10067, "REP_TOO_BIG_TO_CACHE"),
    (10074, "CLIENTID_BUSY"),
];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Status {
    code: u32,
    /// The part of a compound that failed.
    operation: Option<&'static str>,
}

impl Status {
    pub(crate) fn check(code: u32, operation: Option<&'static str>) -> Outcome {
        if code == OK { Ok(()) } else { Err(Cause::Status(Self { code, operation })) }
    }

    pub(crate) fn asks_for_time(self) -> bool {
        matches!(self.code, DELAY | GRACE)
    }

    pub(crate) fn is_no_such_file(self) -> bool {
        self.code == NOENT
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match NAMES.iter().find(|(code, _)| *code == self.code) {
            Some((code, name)) => write!(f, "{name} ({code})")?,
            None => write!(f, "status {}", self.code)?,
        }
        self.operation.map_or(Ok(()), |operation| write!(f, " to {operation}"))
    }
}
