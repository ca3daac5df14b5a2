//! Passphrases, and configuration files that are wrong or hostile.

use std::sync::Arc;

use drivers::{Host, HostSettings, Local, LocalSettings};
use layers::encrypted::{COSTS, Encrypted, Passphrase, SetupError, prepare};
use vfs::{Caller, Error, Fs};

use super::{encrypted, passphrase, root};
use crate::disk::Disk;
use crate::memory;

const CONFIG: &str = "gocryptfs.conf";

#[test]
fn a_passfile_reads_the_same_however_its_lines_end() {
    let below = memory();
    let marked = Passphrase::new(b"\xef\xbb\xbfsesame\r\n").unwrap();
    prepare(&*below, Caller::ROOT, &marked, *COSTS.start()).unwrap();
    let refusal = |text| Encrypted::open(below.clone(), &Passphrase::new(text).unwrap()).err();
    for same in [&b"sesame"[..], b"sesame\n", b"sesame\r\nmore", b"\xef\xbb\xbfsesame"] {
        assert_eq!(refusal(same), None);
    }
    assert_eq!(refusal(b"sesame "), Some(SetupError::WrongPassphrase));
    for bad in [&b""[..], b"\nsesame", b"\r\n", &[b'x'; 2049]] {
        assert!(Passphrase::new(bad).is_err());
    }
}

#[test]
fn a_bad_configuration_is_refused_with_the_cause() {
    let below = memory();
    encrypted(&below);
    let raw = root(&*below);
    let good = raw.cat(CONFIG).unwrap();
    let refusal = |text: &str| {
        raw.truncate(CONFIG, 0).unwrap();
        raw.write(CONFIG, 0, text.as_bytes()).unwrap();
        Encrypted::open(below.clone(), &passphrase()).err().map(|error| error.to_string())
    };
    assert_eq!(refusal(&format!("\u{feff}{}", good.replace('\n', "\r\n"))), None);
    for (old, new, cause) in [
        ("\"Version\": 2", "\"Version\": 3", "format 3"),
        ("\"N\": 1024", "\"N\": 9223372036854775808", "1 GiB"),
        ("\"P\": 1", "\"P\": 1000000", "1 GiB"),
        ("\"N\": 1024", "\"N\": 2", "too weak"),
        ("\"N\": 1024", "\"N\": 1025", "power of two"),
        ("\"N\": 1024", "\"N\": -1", "not valid"),
        ("\"KeyLen\": 32", "\"KeyLen\": 99999999999", "KeyLen"),
        ("\"HKDF\",", "", "lacks the feature \"HKDF\""),
        ("\"HKDF\"", "\"New\\n\"", "the feature \"New\\n\""),
        ("\"Version\"", "\"LongNameMax\": 1, \"Version\"", "LongNameMax"),
        ("{", &"[".repeat(9000), "not valid"),
        ("{", &" ".repeat(20_000), "too large"),
    ] {
        let said = refusal(&good.replacen(old, new, 1)).unwrap();
        assert!(said.contains(cause), "{new}: {said}");
    }
    // The key's length is judged after the memory, so a wrong one spares running scrypt.
    let wrong_length = good.replace("\"KeyLen\": 32", "\"KeyLen\": 33");
    for (n, cause) in [(1 << 20, "KeyLen"), ((1 << 20) + 1, "1 GiB")] {
        let said = refusal(&wrong_length.replace("\"N\": 1024", &format!("\"N\": {n}"))).unwrap();
        assert!(said.contains(cause), "{n}: {said}");
    }
}

#[test]
fn storage_that_comes_late_is_unlocked_then() {
    let disk = Disk::new();
    let host = HostSettings { descriptors: 64, state_folder: None, index_file: None };
    let path = disk.path("").canonicalize().unwrap();
    let settings = LocalSettings { mountpoint: Some(path.clone()), path, cross_mounts: false };
    let late: Arc<dyn Fs> = Arc::new(Local::new(Host::new(&host).unwrap(), settings));
    let [right, wrong] = [passphrase(), Passphrase::new(b"other").unwrap()]
        .map(|passphrase| Encrypted::open(late.clone(), &passphrase).unwrap());
    assert_eq!(root(&right).ls(""), Err(Error::Delay));

    encrypted(&disk.fs);
    rustix::mount::mount_bind(disk.path(""), disk.path("")).unwrap();
    assert_eq!(root(&right).ls(""), Ok(vec![]));
    assert_eq!(root(&wrong).ls(""), Err(Error::Io));
}

#[test]
fn a_passphrase_and_a_configuration_have_a_largest_size() {
    assert_eq!([2048, 2049].map(|len| Passphrase::new(&vec![b'x'; len]).is_ok()), [true, false]);
    let below = memory();
    encrypted(&below);
    let (raw, good) = (root(&*below), root(&*below).cat(CONFIG).unwrap());
    let opens = |size: usize| {
        raw.write(CONFIG, 0, format!("{good:size$}").as_bytes()).unwrap();
        Encrypted::open(below.clone(), &passphrase()).is_ok()
    };
    assert_eq!([16 << 10, (16 << 10) + 1].map(opens), [true, false]);
}
