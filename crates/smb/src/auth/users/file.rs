//! The file of users: `smb/users` in the state folder.
//!
//! The first line is `tabard smb users 1`. Each other is `NAME:UID:GID:GROUP,GROUP:HASH:CHECK`. NTLM
//! needs the unsalted MD4 of a password, and that is as good as the password to whoever reads it.
//!
//! CHECK is the first 16 hex digits of the SHA-256 of what stands before its colon. Without it, one
//! flipped bit could make user 1000 root. A line that is written by hand may leave it out.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use aws_lc_rs::digest::{SHA256, digest};
use zeroize::Zeroizing;

use crate::auth::ntlm::{Key, nt_hash, upper_case};

const HEADING: &str = "tabard smb users ";
const VERSION: &str = "1";
const MAX_BYTES: u64 = 64 << 20;
const MAX_NAME_LEN: usize = 64;
/// As on Windows.
const MAX_PASSWORD_LEN: usize = 256;
const FORBIDDEN: &str = "\"/\\[]:;|=,+*?<>@";

#[derive(Debug, thiserror::Error)]
pub enum UserError {
    #[error(
        "{0:?} is no user name: write 1 to {MAX_NAME_LEN} characters, with no blank at either end \
         and none of {FORBIDDEN}"
    )]
    Name(String),
    #[error("a password must have 1 to {MAX_PASSWORD_LEN} characters")]
    Password,
    #[error("{} is no user's or group's id", u32::MAX)]
    Id,
    #[error("there is already a user {0:?}; to change it, pass --replace")]
    Taken(String),
    #[error("there is no user {0:?}")]
    Unknown(String),
    #[error("cannot use {0:?}: {1}")]
    File(PathBuf, io::Error),
}

#[derive(Clone, PartialEq, Eq)]
pub struct Account {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    hash: Zeroizing<Key>,
}

impl Account {
    pub fn new(
        name: &str,
        (uid, gid): (u32, u32),
        groups: &[u32],
        password: &str,
    ) -> Result<Self, UserError> {
        if !(1..=MAX_PASSWORD_LEN).contains(&password.chars().count()) {
            return Err(UserError::Password);
        }
        let hash = nt_hash(password).into();
        Self { name: name.into(), uid, gid, groups: groups.into(), hash }.checked()
    }

    pub fn check_name(name: &str) -> Result<(), UserError> {
        let is_good = (1..=MAX_NAME_LEN).contains(&name.chars().count())
            && name.trim() == name
            && !name.chars().any(|letter| letter.is_control() || FORBIDDEN.contains(letter));
        if is_good { Ok(()) } else { Err(UserError::Name(name.into())) }
    }

    pub(in crate::auth) fn hash(&self) -> &Key {
        &self.hash
    }

    fn checked(self) -> Result<Self, UserError> {
        Self::check_name(&self.name)?;
        let has_no_id = self.groups.iter().chain([&self.uid, &self.gid]).any(|id| *id == u32::MAX);
        if has_no_id { Err(UserError::Id) } else { Ok(self) }
    }

    /// Reads what [`Self::line`] writes, less its line break.
    pub fn parse(line: &str) -> Option<Self> {
        let checked = line.rsplit_once(':').filter(|(fields, check)| *check == checksum(fields));
        let fields = checked.map_or(line, |(fields, _)| fields);
        let [name, uid, gid, groups, hash] = fields.split(':').collect::<Vec<_>>()[..] else {
            return None;
        };
        let groups = groups.split_terminator(',').map(|gid| gid.parse().ok());
        let hash = u128::from_str_radix(hash, 16).ok().filter(|_| hash.len() == 32)?;
        let account = Self {
            name: name.into(),
            uid: uid.parse().ok()?,
            gid: gid.parse().ok()?,
            groups: groups.collect::<Option<_>>()?,
            hash: hash.to_be_bytes().into(),
        };
        account.checked().ok()
    }

    /// As the file has it, with the hash.
    pub fn line(&self) -> Zeroizing<String> {
        let Self { name, uid, gid, groups, hash } = self;
        let groups = groups.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
        let hash = u128::from_be_bytes(**hash);
        let fields = Zeroizing::new(format!("{name}:{uid}:{gid}:{groups}:{hash:032x}"));
        format!("{}:{}\n", *fields, checksum(&fields)).into()
    }
}

fn checksum(fields: &str) -> String {
    let hash = digest(&SHA256, fields.as_bytes());
    format!(
        "{:016x}",
        hash.as_ref().iter().take(8).fold(0, |sum, byte| sum << 8 | u64::from(*byte))
    )
}

/// Any number of processes may read and change it at once.
pub struct UserFile {
    folder: PathBuf,
    path: PathBuf,
}

/// Tells one version of the file from the next.
pub(super) type Stamp = (u64, u64, i64, i64);

impl UserFile {
    pub fn in_state(state: &Path) -> Self {
        let folder = state.join("smb");
        Self { path: folder.join("users"), folder }
    }

    /// Sorted by name.
    pub fn read(&self) -> Result<Vec<Account>, UserError> {
        self.parse().map_err(|error| self.fault(error))
    }

    pub fn add(&self, account: Account, replace: bool) -> Result<(), UserError> {
        self.edit(&account.name.clone(), |accounts, found| {
            match found {
                Some(at) if replace => accounts[at] = account,
                Some(at) => return Err(UserError::Taken(accounts[at].name.clone())),
                None => accounts.push(account),
            }
            Ok(())
        })
    }

    pub fn remove(&self, name: &str) -> Result<Account, UserError> {
        self.edit(name, |accounts, found| {
            Ok(accounts.remove(found.ok_or_else(|| UserError::Unknown(name.into()))?))
        })
    }

    /// `None` if there is no file. The thread goes on as the server.
    pub(super) fn stamp(&self) -> Result<Option<Stamp>, UserError> {
        match sys::credentials::act_as_server().and_then(|()| self.path.metadata()) {
            Ok(file) => Ok(Some((file.ino(), file.len(), file.ctime(), file.ctime_nsec()))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(self.fault(error)),
        }
    }

    fn parse(&self) -> io::Result<Vec<Account>> {
        let found = match self.path.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            found => found?,
        };
        // Whoever could write it could log in as anyone.
        let owners = [0, sys::credentials::server().uid];
        let is_for_another_server = owners[1] == 0 && found.uid() == self.state_owner()?.0;
        if !(owners.contains(&found.uid()) || is_for_another_server) || found.mode() & 0o077 != 0 {
            return Err(io::Error::other("it must belong to the server's user, with mode 600"));
        }
        if !found.is_file() || found.len() > MAX_BYTES {
            return Err(io::Error::other(format!("it is no file of up to {MAX_BYTES} bytes")));
        }
        let mut text = Zeroizing::new(String::new());
        File::open(&self.path)?.take(MAX_BYTES).read_to_string(&mut text)?;
        let mut lines = text.trim_start_matches('\u{feff}').lines();
        match lines.next().and_then(|line| line.strip_prefix(HEADING)) {
            Some(VERSION) => {}
            Some(other) => {
                let why = format!("it has format {other:?}, and this version reads only {VERSION}");
                return Err(io::Error::other(why));
            }
            None => return Err(io::Error::other("it is not a file of users")),
        }
        let parse = |(number, line): (usize, &str)| {
            Account::parse(line)
                .ok_or_else(|| io::Error::other(format!("line {number} is damaged")))
        };
        (2..).zip(lines).filter(|(_, line)| !line.is_empty()).map(parse).collect()
    }

    /// `change` is told where the account called `name` is.
    fn edit<T>(
        &self,
        name: &str,
        change: impl FnOnce(&mut Vec<Account>, Option<usize>) -> Result<T, UserError>,
    ) -> Result<T, UserError> {
        let folder = self.lock().map_err(|error| self.fault(error))?;
        let (mut accounts, key) = (self.read()?, upper_case(name));
        let found = accounts.iter().position(|account| upper_case(&account.name) == key);
        let outcome = change(&mut accounts, found)?;
        accounts.sort_by_cached_key(|account| upper_case(&account.name));
        self.write(&folder, &accounts).map_err(|error| self.fault(error))?;
        Ok(outcome)
    }

    fn lock(&self) -> io::Result<File> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        // Root may be working in another user's state folder, and must not be led out of it.
        let folder =
            OpenOptions::new().read(true).custom_flags(libc::O_NOFOLLOW).open(&self.folder)?;
        self.hand_over(&folder)?;
        folder.lock()?;
        Ok(folder)
    }

    /// After a crash the file is the old one or the new one.
    fn write(&self, folder: &File, accounts: &[Account]) -> io::Result<()> {
        let mut text = Zeroizing::new(format!("{HEADING}{VERSION}\n"));
        accounts.iter().for_each(|account| text.push_str(&account.line()));
        if text.len() as u64 > MAX_BYTES {
            return Err(io::Error::other(format!("it would pass {MAX_BYTES} bytes")));
        }
        let draft = self.path.with_extension("new");
        fs::remove_file(&draft).ok();
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
        self.hand_over(&file)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        fs::rename(&draft, &self.path)?;
        folder.sync_all()
    }

    /// What root makes for a server that runs as another user must be that user's.
    fn hand_over(&self, file: &File) -> io::Result<()> {
        let (uid, gid) = self.state_owner()?;
        let is_needed = sys::credentials::server().uid == 0 && uid != 0;
        if is_needed { fchown(file, Some(uid), Some(gid)) } else { Ok(()) }
    }

    fn state_owner(&self) -> io::Result<(u32, u32)> {
        let state = self.folder.parent().unwrap_or(&self.folder).metadata()?;
        Ok((state.uid(), state.gid()))
    }

    fn fault(&self, error: io::Error) -> UserError {
        UserError::File(self.path.clone(), error)
    }
}
