//! The realms that a server belongs to, going by its keytab.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Room for some 100,000 keys.
const MAX_BYTES: u64 = 16 << 20;
/// The format that MIT Kerberos, Heimdal and Active Directory's tools write.
const VERSION: [u8; 2] = [5, 2];

/// The realms of the `nfs/` and `cifs/` keys, each once.
pub fn realms_in_keytab(path: &Path) -> io::Result<Vec<String>> {
    let unreadable = || io::Error::new(io::ErrorKind::InvalidData, "it is not a keytab");
    // Opening a pipe would wait for ever.
    let file = path.metadata()?;
    if !file.is_file() {
        return Err(unreadable());
    }
    if file.len() > MAX_BYTES {
        return Err(io::Error::other(format!("it is larger than {MAX_BYTES} bytes")));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES).read_to_end(&mut bytes)?;
    realms(&bytes).ok_or_else(unreadable)
}

fn realms(keytab: &[u8]) -> Option<Vec<String>> {
    let (mut rest, mut realms) = (keytab.strip_prefix(&VERSION)?, Vec::new());
    // A negative length is that of a hole, and 0 ends the file.
    while let Some(length) = take(&mut rest).map(i32::from_be_bytes).filter(|length| *length != 0) {
        let mut entry = rest.split_off(..length.unsigned_abs() as usize)?;
        if length > 0 {
            let components = u16::from_be_bytes(take(&mut entry)?);
            let realm = counted(&mut entry)?;
            if components == 2 && matches!(counted(&mut entry)?, b"nfs" | b"cifs") {
                realms.extend(str::from_utf8(realm).map(String::from));
            }
        }
    }
    realms.sort_unstable();
    realms.dedup();
    Some(realms)
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

fn counted<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u16::from_be_bytes(take(bytes)?);
    bytes.split_off(..length.into())
}

#[cfg(test)]
mod tests {
    use testkit::{Kdc, isolated};

    use super::*;

    #[test]
    fn only_file_service_keys_count_and_damage_is_an_error() {
        isolated(|| {
            let kdc = Kdc::start();
            let keytab = kdc.add_service("host/server");
            let add = |name| kdc.admin(&format!("ktadd -k {keytab:?} {name}"));
            let found = || realms_in_keytab(&keytab).unwrap();
            kdc.add_user("nfs");
            add("nfs");
            assert_eq!(found(), [""; 0]);
            add("nfs/server");
            add("nfs/server");
            // This leaves a hole.
            kdc.admin(&format!("ktremove -k {keytab:?} host/server"));
            assert_eq!(found(), [Kdc::REALM]);

            let whole = std::fs::read(&keytab).unwrap();
            assert_eq!(realms(&whole[..whole.len() - 1]), None);
            assert_eq!(realms(b"text"), None);
            assert!(realms_in_keytab(Path::new("/dev/null")).is_err());
        });
    }

    #[test]
    fn a_keytab_has_a_largest_size() {
        let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        std::fs::write(&path, VERSION).unwrap();
        let read = |size| {
            File::options().write(true).open(&path).unwrap().set_len(size).unwrap();
            realms_in_keytab(&path).map_err(|error| error.to_string())
        };
        assert_eq!(read(MAX_BYTES), Ok(Vec::new()));
        assert_eq!(read(MAX_BYTES + 1).unwrap_err(), "it is larger than 16777216 bytes");
    }
}
