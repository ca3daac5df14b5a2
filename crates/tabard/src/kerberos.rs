//! Finds the keytab, and says in plain words what keeps Kerberos from working.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use exports::{Entry, Export, Table};
use rpc::Gss;
use smb::auth::Authenticator;
use sys::gss::{Acceptor, Cause, Error, SONAME, system_keytab};

use crate::confined;
use crate::failure::Failure;

/// The first byte of a keytab.
const MAGIC: u8 = 5;

/// Opens `gss` if a keytab is named or an export asks for Kerberos. A fault is an error if the
/// keytab was named. Otherwise it is returned as a warning, so that other flavours are served.
pub(crate) fn open(
    gss: &Gss,
    named: Option<&Path>,
    replays: Option<&Path>,
    exports: &[Export],
) -> Result<Option<String>, Failure> {
    let mut asking = entries(exports).filter(|entry| entry.options.offers_kerberos());
    if named.is_none() && asking.clone().next().is_none() {
        return Ok(None);
    }
    let for_nfs = open_keytab(named, "nfs", |keytab| gss.open(keytab, replays));
    let for_smb = entries(exports).any(|entry| entry.options.smb.is_some()).then(|| {
        open_keytab(named, "cifs", |keytab| Acceptor::new("cifs", keytab, replays).map(drop))
    });
    // A share may be meant for SMB alone.
    let (fault, entry, protocol) = match (for_nfs, for_smb) {
        (Ok(()), None | Some(Ok(()))) => return Ok(None),
        (Ok(()), Some(Err(fault))) => {
            (fault, asking.find(|it| it.options.smb.is_some()), " over SMB")
        }
        (Err(fault), Some(Ok(()))) => {
            (fault, asking.find(|it| it.options.smb.is_none()), " over NFS")
        }
        (Err(fault), _) if named.is_some() => return Err(Failure::Usage(fault)),
        (Err(fault), _) => (fault, asking.next(), ""),
    };
    Ok(entry.map(|Entry { location, .. }| {
        format!("{location}: warning: nobody can log in with Kerberos{protocol}: {fault}")
    }))
}

/// The same for SMB, which goes on with passwords after a fault. [`open`] has reported that.
pub(crate) fn open_for_smb(
    auth: &Authenticator,
    named: Option<&Path>,
    replays: Option<&Path>,
    table: &Table,
) {
    let entries = table.exports().flat_map(|export| &export.entries);
    let mut shares = entries.filter(|entry| entry.options.smb.is_some());
    let is_named = named.is_some() || confined::has_keytab();
    if shares.any(|entry| is_named || entry.options.offers_kerberos()) {
        open_keytab(named, "cifs", |keytab| auth.open_keytab(keytab, replays)).ok();
    }
}

fn entries(exports: &[Export]) -> impl Iterator<Item = &Entry> + Clone {
    exports.iter().flat_map(|export| &export.entries)
}

fn open_keytab(
    named: Option<&Path>,
    service: &str,
    open: impl FnOnce(&Path) -> Result<(), Error>,
) -> Result<(), String> {
    sys::credentials::act_as_server().map_err(|error| error.to_string())?;
    let keytab = named.map_or_else(system_keytab, |keytab| Ok(keytab.into()));
    let keytab = keytab.map_err(|error| unusable(&error))?;
    let to_get_a_key = format!(
        "in kadmin, run `addprinc -randkey {service}/HOST` and `ktadd -k FILE {service}/HOST`, \
         where HOST is the name by which clients mount this server"
    );
    check_file(&keytab, &to_get_a_key)?;
    open(&keytab).map_err(|error| match error.cause {
        Cause::NoKey => {
            format!("the keytab {keytab:?} has no {service}/ key\n = help: {to_get_a_key}")
        }
        _ => unusable(&error),
    })
}

/// The library's own words for these faults name neither the cause nor the mend.
fn check_file(keytab: &Path, to_get_a_key: &str) -> Result<(), String> {
    let mut first = [0];
    // Opening a pipe would wait for ever.
    let read = keytab.metadata().and_then(|metadata| {
        if metadata.is_file() { File::open(keytab)?.read(&mut first) } else { Ok(0) }
    });
    match read {
        Ok(_) if first == [MAGIC] => Ok(()),
        Ok(_) => Err(format!("{keytab:?} is not a keytab\n = help: {to_get_a_key}")),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err(format!(
            "the keytab {keytab:?} does not exist\n = help: name another with --keytab, or, \
             {to_get_a_key}"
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
