//! A real MIT KDC, for a test that is [`isolated`](crate::isolated), or a program that is process 1
//! of its own namespaces.

use std::fs::{self, File, Permissions};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{self, Child, Command};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use tempfile::TempDir;

use crate::{shell, wait_for};

/// The realm [`Kdc::REALM`], on port 88 of every address of the test's network. Its configuration
/// covers /etc/krb5.conf there, so the server, the wire client and `kinit` all use it.
pub struct Kdc {
    folder: TempDir,
    child: Child,
    address: String,
    cipher: String,
    files: AtomicU32,
}

impl Kdc {
    pub const REALM: &str = "TEST";
    /// The name by which clients know the server. [`Self::keytab`] has the key of `nfs/` this.
    pub const HOST: &str = "server";
    /// Of every principal that [`Self::add_user`] makes.
    pub const PASSWORD: &str = "secret";
    pub const AES_SHA1: &str = "aes256-cts-hmac-sha1-96";
    pub const AES_SHA2: &str = "aes256-cts-hmac-sha384-192";
    /// Every cipher that the server supports.
    pub const CIPHERS: [&str; 4] =
        ["aes128-cts-hmac-sha1-96", Self::AES_SHA1, "aes128-cts-hmac-sha256-128", Self::AES_SHA2];

    pub fn start() -> Self {
        Self::start_with("127.0.0.1", Self::AES_SHA1)
    }

    /// Clients are sent to `address`, and every key is for `cipher`.
    pub fn start_with(address: &str, cipher: &str) -> Self {
        let has_namespaces = process::id() == 1 || shell("cat /proc/1/comm") == "timeout";
        assert!(has_namespaces, "a KDC needs an isolated test");
        let folder = TempDir::with_prefix("tabard-kdc-").expect("a temporary folder");
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).expect("chmod");
        let (top, realm) = (folder.path().display(), Self::REALM);
        let profile = format!(
            "[realms]\n{realm} = {{\ndatabase_name = {top}/db\nkey_stash_file = {top}/stash\n\
             supported_enctypes = {cipher}:normal\nmaster_key_type = {cipher}\n}}\n\
             [logging]\nkdc = STDERR\n"
        );
        fs::write(folder.path().join("kdc.conf"), profile).expect("a writable folder");
        write_config(folder.path(), address, cipher, "");
        shell(&format!(
            "mount --bind {top}/krb5.conf /etc/krb5.conf
             KRB5_KDC_PROFILE={top}/kdc.conf kdb5_util create -s -P master"
        ));
        let child = Command::new("/usr/sbin/krb5kdc")
            .arg("-n")
            .env("KRB5_KDC_PROFILE", folder.path().join("kdc.conf"))
            .stderr(File::create(folder.path().join("log")).expect("a writable folder"))
            .spawn()
            .expect("krb5kdc, from the package krb5-kdc");
        let (address, cipher) = (address.into(), cipher.into());
        let kdc = Self { folder, child, address, cipher, files: AtomicU32::new(0) };
        let service = kdc.add_service(&format!("nfs/{}", Self::HOST));
        fs::rename(service, kdc.keytab()).expect("a writable folder");
        wait_for("the KDC to listen", || TcpStream::connect("127.0.0.1:88").ok());
        kdc
    }

    /// For the server's `--keytab`. Only root may read it.
    pub fn keytab(&self) -> PathBuf {
        self.folder.path().join("server.keytab")
    }

    /// The krb5.conf, for a guest.
    pub fn config(&self) -> PathBuf {
        self.folder.path().join("krb5.conf")
    }

    /// Adds a line such as `clockskew = 1` to `[libdefaults]`, in place of the last one added.
    /// Processes that are running may miss it.
    pub fn set_default(&self, line: &str) {
        write_config(self.folder.path(), &self.address, &self.cipher, line);
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).expect("the KDC's log")
    }

    /// Runs a command of kadmin(1).
    #[track_caller]
    pub fn admin(&self, command: &str) -> String {
        let top = self.folder.path().display();
        shell(&format!("KRB5_KDC_PROFILE={top}/kdc.conf kadmin.local -p admin {command}"))
    }

    /// Does nothing if the principal exists.
    pub fn add_user(&self, name: &str) {
        if self.admin(&format!("listprincs '{name}'")).is_empty() {
            self.admin(&format!("addprinc -pw {} '{name}'", Self::PASSWORD));
        }
    }

    /// Makes a principal such as `nfs/client`, and returns a keytab with its key.
    pub fn add_service(&self, name: &str) -> PathBuf {
        self.admin(&format!("addprinc -randkey '{name}'"));
        self.change_key(name)
    }

    /// Returns a keytab with the new version alone.
    pub fn change_key(&self, name: &str) -> PathBuf {
        let keytab = self.new_file();
        self.admin(&format!("ktadd -k {keytab:?} '{name}'"));
        keytab
    }

    /// Logs in as a user, who is made if need be, and returns the cache with the ticket.
    pub fn kinit(&self, name: &str) -> PathBuf {
        self.kinit_with(name, "")
    }

    /// `flags` are those of kinit(1), such as `-l 5s`. A context outlasts its ticket by the
    /// server's `clockskew`: see [`Self::set_default`].
    pub fn kinit_with(&self, name: &str, flags: &str) -> PathBuf {
        self.add_user(name);
        let cache = self.new_file();
        shell(&format!("kinit {flags} -c {cache:?} '{name}' <<< {}", Self::PASSWORD));
        cache
    }

    fn new_file(&self) -> PathBuf {
        self.folder.path().join(format!("file-{}", self.files.fetch_add(1, Relaxed)))
    }
}

impl Drop for Kdc {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).expect("ending the KDC");
        shell("umount --lazy /etc/krb5.conf");
    }
}

fn write_config(folder: &Path, address: &str, cipher: &str, extra: &str) {
    let realm = Kdc::REALM;
    let config = format!(
        "[libdefaults]\n{extra}\ndefault_realm = {realm}\npermitted_enctypes = {cipher}\n\
         dns_lookup_kdc = false\ndns_lookup_realm = false\ndns_canonicalize_hostname = false\n\
         rdns = false\nqualify_shortname = \"\"\nallow_rc4 = true\n\
         [realms]\n{realm} = {{\nkdc = {address}\n}}\n"
    );
    fs::write(folder.join("krb5.conf"), config).expect("a writable folder");
}
