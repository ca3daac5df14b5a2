//! The directory of users, as the `[identity]` table describes it.

use std::io::ErrorKind::NotFound;
use std::sync::Arc;

use exports::Export;
use identity::{Directory, realms_in_keytab};

use crate::confined;
use crate::failure::Failure;
use crate::settings::Settings;

/// Reads the files that the table names, but connects to nothing.
pub(crate) fn directory(
    settings: &Settings,
    exports: &[Export],
) -> Result<Arc<Directory>, Failure> {
    let mut table = settings.identity.clone();
    table.realms = table.realms.or_else(|| own_realms(settings, exports));
    Directory::new(&table).map_err(|mistake| Failure::Usage(mistake.to_string()))
}

/// For `tabard check`. A server that does not answer is no mistake in the settings.
pub(crate) fn warnings(settings: &Settings, exports: &[Export]) -> Result<Vec<String>, Failure> {
    let faults = directory(settings, exports)?.faults();
    Ok(faults.iter().map(|fault| format!("warning: {fault}")).collect())
}

/// Loads Kerberos only if an export asks for it. An SMB share takes tickets if a keytab is named.
fn own_realms(settings: &Settings, exports: &[Export]) -> Option<Vec<String>> {
    let entries = exports.iter().flat_map(|export| &export.entries);
    let is_named = settings.keytab.is_some() || confined::has_keytab();
    entries
        .map(|entry| &entry.options)
        .find(|options| options.offers_kerberos() || (options.smb.is_some() && is_named))?;
    let keytab = settings.keytab.clone().or_else(|| sys::gss::system_keytab().ok())?;
    let realms = realms_in_keytab(&keytab);
    if let Some(error) = realms.as_ref().err().filter(|error| error.kind() != NotFound) {
        tracing::warn!("no realm counts: identity.realms is not set, and {keytab:?}: {error}");
    }
    realms.ok()
}
