//! Finds the keytab, and says in plain words what keeps Kerberos from working.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use exports::Export;
use rpc::Gss;
use sys::gss::{Cause, Error, SONAME, system_keytab};

use crate::failure::Failure;

/// The first byte of a keytab.
const MAGIC: u8 = 5;
const TO_GET_A_KEY: &str = "in kadmin, run `addprinc -randkey nfs/HOST` and `ktadd -k FILE \
                            nfs/HOST`, where HOST is the name by which clients mount this server";

/// Opens `gss` if a keytab is named or an export asks for Kerberos. A fault is an error if the
/// keytab was named. Otherwise it is returned as a warning, so that other flavours are served.
pub(crate) fn open(
    gss: &Gss,
    named: Option<&Path>,
    replays: Option<&Path>,
    exports: &[Export],
) -> Result<Option<String>, Failure> {
    if let Some(keytab) = named {
        return open_keytab(gss, keytab, replays).map(|()| None).map_err(Failure::Usage);
    }
    let mut entries = exports.iter().flat_map(|export| &export.entries);
    let asking =
        entries.find(|entry| entry.options.flavours.iter().any(|f| f.security.is_kerberos()));
    Ok(asking.and_then(|entry| {
        let keytab: Result<PathBuf, _> = system_keytab().map_err(|error| unusable(&error));
        let fault = keytab.and_then(|keytab| open_keytab(gss, &keytab, replays)).err()?;
        Some(format!("{}: warning: nobody can log in with Kerberos: {fault}", entry.location))
    }))
}

fn open_keytab(gss: &Gss, keytab: &Path, replays: Option<&Path>) -> Result<(), String> {
    sys::credentials::act_as_server().map_err(|error| error.to_string())?;
    check_file(keytab)?;
    gss.open(keytab, replays).map_err(|error| match error.cause {
        Cause::NoKey => format!("the keytab {keytab:?} has no nfs/ key\n = help: {TO_GET_A_KEY}"),
        _ => unusable(&error),
    })
}

/// The library's own words for these faults name neither the cause nor the mend.
fn check_file(keytab: &Path) -> Result<(), String> {
    let mut first = [0];
    // Opening a pipe would wait for ever.
    let read = keytab.metadata().and_then(|metadata| {
        if metadata.is_file() { File::open(keytab)?.read(&mut first) } else { Ok(0) }
    });
    match read {
        Ok(_) if first == [MAGIC] => Ok(()),
        Ok(_) => Err(format!("{keytab:?} is not a keytab\n = help: {TO_GET_A_KEY}")),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err(format!(
            "the keytab {keytab:?} does not exist\n = help: name another with --keytab, or, \
             {TO_GET_A_KEY}"
        )),
        Err(error) => Err(format!(
            "user {} cannot read the keytab {keytab:?}: {error}\n = help: give the user who runs \
             the server a keytab of its own, with mode 600, and name it with --keytab",
            sys::credentials::server().uid
        )),
    }
}

fn unusable(error: &Error) -> String {
    match error.cause {
        Cause::NoLibrary => format!(
            "the Kerberos library {SONAME} cannot be loaded: {error}\n = help: install MIT \
             Kerberos, which is libgssapi-krb5-2 on Debian and krb5-libs on Red Hat"
        ),
        _ => {
            format!("Kerberos cannot start: {error}\n = help: check /etc/krb5.conf and the keytab")
        }
    }
}
