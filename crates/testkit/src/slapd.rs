//! A real OpenLDAP server, for a test that is [`isolated`](crate::isolated).

use std::fs::{self, File, Permissions};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command};

use rustix::process::Signal;
use tempfile::TempDir;

use crate::certificates::Authority;
use crate::{process, shell, wait_for};

/// The few names that Active Directory has for users and groups, under OIDs that are set aside for
/// examples (RFC 5612).
const SCHEMA: &str = "
objectidentifier Example 1.3.6.1.4.1.32473
objectidentifier Syntax 1.3.6.1.4.1.1466.115.121.1
attributetype ( Example:1 NAME 'sAMAccountName' SUP name SINGLE-VALUE )
attributetype ( Example:2 NAME 'objectSid' EQUALITY octetStringMatch SYNTAX Syntax:40 )
attributetype ( Example:3 NAME 'primaryGroupID' SYNTAX Syntax:27 )
attributetype ( Example:4 NAME 'userAccountControl' SYNTAX Syntax:27 )
attributetype ( Example:5 NAME 'groupType' SYNTAX Syntax:27 )
attributetype ( Example:8 NAME 'memberOf' SUP distinguishedName )
objectclass ( Example:6 NAME 'user' SUP top STRUCTURAL MUST sAMAccountName )
objectclass ( Example:7 NAME 'group' SUP top STRUCTURAL MUST ( sAMAccountName $ groupType ) )
";

/// Serves [`Slapd::BASE`] on the usual ports of one loopback address, with StartTLS and ldaps. Only
/// [`Slapd::READER`] may read, and gets at most ten entries from a search unless it asks for pages.
pub struct Slapd {
    folder: TempDir,
    address: &'static str,
    child: Option<Child>,
}

impl Slapd {
    pub const BASE: &str = "dc=test";
    pub const READER: &str = "cn=reader,dc=test";
    pub const PASSWORD: &str = "reader's secret";

    /// On 127.0.0.1, with the entries in `ldif`.
    pub fn start(ldif: &str) -> Self {
        Self::start_at("127.0.0.1", &Authority::new("the directory's authority"), ldif)
    }

    /// Its certificate is for `address` alone.
    pub fn start_at(address: &'static str, authority: &Authority, ldif: &str) -> Self {
        assert_eq!(shell("cat /proc/1/comm"), "timeout", "slapd needs an isolated test");
        let folder = TempDir::with_prefix("tabard-slapd-").expect("a temporary folder");
        let mut slapd = Self { folder, address, child: None };
        let top = slapd.folder.path();
        authority.write(top, "ca");
        authority.issue(&[address]).write(top, "server");
        let (top, base, reader) = (top.display(), Self::BASE, Self::READER);
        slapd.write("password", &format!("{}\n", Self::PASSWORD));
        slapd.write(
            "slapd.conf",
            &format!(
                "include /etc/ldap/schema/core.schema\ninclude /etc/ldap/schema/cosine.schema\n\
                 include /etc/ldap/schema/nis.schema\n{SCHEMA}\n\
                 modulepath /usr/lib/ldap\nmoduleload back_mdb\n\
                 TLSCertificateFile {top}/server.pem\nTLSCertificateKeyFile {top}/server.key\n\
                 sizelimit size=10 size.pr=500 size.prtotal=1000\n\
                 database mdb\nsuffix {base}\ndirectory {top}\ndbnosync\nmaxsize 100000000\n\
                 index objectClass,member eq\n\
                 access to * by dn.exact={reader} read by anonymous auth\n"
            ),
        );
        slapd.add(&format!(
            "dn: {base}\nobjectClass: domain\ndc: test\n\n\
             dn: {reader}\nobjectClass: person\ncn: reader\nsn: reader\nuserPassword: {}\n\n{ldif}",
            Self::PASSWORD
        ));
        slapd
    }

    /// An `[identity.ldap]` table for these servers, to which keys may be added.
    pub fn table(&self, servers: &[&str]) -> String {
        let (base, reader) = (Self::BASE, Self::READER);
        format!(
            "[identity.ldap]\nservers = {servers:?}\nbase = {base:?}\nbind_dn = {reader:?}\n\
             password_file = {:?}\nca_file = {:?}\n",
            self.file("password"),
            self.file("ca.pem")
        )
    }

    /// Stops the server, adds entries, and starts it.
    pub fn add(&mut self, ldif: &str) {
        self.stop();
        self.write("new.ldif", ldif);
        let (config, new) = (self.file("slapd.conf"), self.file("new.ldif"));
        shell(&format!("slapadd -f {config:?} -l {new:?}"));
        self.resume();
    }

    pub fn stop(&mut self) {
        process::kill(&mut self.child);
    }

    /// From now on, connections are taken and never answered.
    pub fn hang(&self) {
        self.signal(Signal::STOP);
    }

    /// Undoes [`Self::stop`] or [`Self::hang`].
    pub fn resume(&mut self) {
        if self.child.is_some() {
            return self.signal(Signal::CONT);
        }
        let log = File::options().create(true).append(true).open(self.file("log"));
        let child = Command::new("/usr/sbin/slapd")
            .args(["-d", "stats", "-h", &format!("ldap://{0} ldaps://{0}", self.address), "-f"])
            .arg(self.file("slapd.conf"))
            .stderr(log.expect("a writable folder"))
            .spawn();
        self.child = Some(child.expect("slapd, from the package of that name"));
        for port in [389, 636] {
            wait_for("slapd to listen", || TcpStream::connect((self.address, port)).ok());
        }
    }

    /// Has a line for each connection and request.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.file("log")).expect("slapd's log")).into_owned()
    }

    /// In the server's folder, which has `password` and `ca.pem`.
    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Only root may read the file.
    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.file(name), text).expect("a writable folder");
        fs::set_permissions(self.file(name), Permissions::from_mode(0o600)).expect("chmod");
    }

    fn signal(&self, signal: Signal) {
        process::send(self.child.as_ref().expect("a running slapd"), signal);
    }

    /// The LDIF of an RFC 2307 user, whose DN is `cn=NAME,dc=test`.
    pub fn user(name: &str, uid: i64, gid: i64) -> String {
        let ids = format!("uidNumber: {uid}\ngidNumber: {gid}\nhomeDirectory: /");
        Self::entry(name, "account", &format!("objectClass: posixAccount\nuid: {name}\n{ids}"))
    }

    /// The same for a group. `members` are lines such as `memberUid: alice`.
    pub fn group(name: &str, gid: i64, members: &str) -> String {
        Self::entry(name, "posixGroup", format!("gidNumber: {gid}\n{members}").trim_end())
    }

    /// The same for any entry. It may have attributes that are not of its class.
    pub fn entry(name: &str, class: &str, lines: &str) -> String {
        let classes = format!("objectClass: {class}\nobjectClass: extensibleObject");
        format!("dn: cn={name},{}\n{classes}\ncn: {name}\n{lines}\n\n", Self::BASE)
    }
}

impl Drop for Slapd {
    fn drop(&mut self) {
        self.stop();
    }
}
