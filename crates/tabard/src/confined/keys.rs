//! What a tenant's configuration file may set. A key that is not listed here is refused.

use std::path::Path;

use toml::de::{DeTable, DeValue};

/// Each table, with those of its keys that name no file.
const PLAIN: &[(&str, &[&str])] = &[
    ("", &["port", "nfs_versions", "udp", "lease", "rpcbind", "log_format"]),
    ("limits", &["connections", "connections_per_address", "buffered_bytes", "workers"]),
    ("limits", &["spliced_replies", "bandwidth", "operations"]),
    ("tls", &[]),
    ("smb", &["port", "signing"]),
    ("grant_endpoint", &["listen", "issuers", "uids"]),
    ("identity", &["realms", "rules", "min_uid", "name_service"]),
    ("identity", &["cache_seconds", "outage_seconds"]),
    ("identity.ldap", &["servers", "base", "group_base", "schema", "ignore_case", "bind_dn"]),
    ("identity.ldap", &["cleartext", "timeout_seconds"]),
];

/// The keys that name a file, which must lie beside this one.
const FILES: &[(&str, &[&str])] = &[
    ("tls", &["cert", "key", "ca"]),
    ("grant_endpoint", &["token_file"]),
    ("identity.ldap", &["password_file", "ca_file"]),
];

/// A mistake comes with its offset in `text`.
pub(crate) fn check_keys(text: &str) -> Result<(), (usize, String)> {
    let top = DeTable::parse(text).map_err(|error| (0, error.message().to_owned()))?;
    check_table("", top.get_ref())
}

fn check_table(name: &str, table: &DeTable) -> Result<(), (usize, String)> {
    for (written, value) in table {
        let key: &str = written.get_ref();
        let full = if name.is_empty() { key.into() } else { format!("{name}.{key}") };
        let is_in = |list: &[(&str, &[&str])]| {
            list.iter().any(|(table, keys)| *table == name && keys.contains(&key))
        };
        match value.get_ref() {
            _ if is_in(PLAIN) => {}
            DeValue::String(path) if is_in(FILES) => {
                if Path::new(&**path).file_name().is_none_or(|bare| bare != &**path) {
                    let why = "must be the bare name of a file that was given to the tenant";
                    return Err((value.span().start, format!("`{full}` {why}")));
                }
            }
            DeValue::Table(inner) if PLAIN.iter().any(|(table, _)| *table == full) => {
                check_table(&full, inner)?;
            }
            _ => return Err((written.span().start, format!("a tenant cannot set `{full}`"))),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_named_only_by_a_listed_key_and_a_bare_name() {
        assert_eq!(check_keys("lease = 9\ntls.key = 'a.pem'\n[identity.ldap]\nbase = '/'"), Ok(()));
        for (text, at) in [
            ("state = 'x'", 0),
            ("udp = true\nkeytab = 'x'", 11),
            ("exports = ['x']", 0),
            ("listen = ['::']", 0),
            ("metrics = '[::]:9'", 0),
            ("[tls]\nnew_key = 'x'", 6),
            // serde would take these for the table's three keys.
            ("tls = ['/a', '/b', '/c']", 0),
            ("tls.ca = '/state/log'", 9),
            ("tls.ca = '../state/log'", 9),
            ("tls.ca = '..'", 9),
            ("tls.ca = 'a/'", 9),
            ("identity = { ldap = { password_file = '/x' } }", 38),
        ] {
            assert_eq!(check_keys(text).map_err(|(at, _)| at), Err(at), "{text}");
        }
    }
}
