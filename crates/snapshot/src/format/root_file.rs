//! The file `root`: every signed statement of a repository, so that one rename changes them all.

use super::statement::SIGNATURE_END;
use super::{
    KeyId, Malformed, RepositoryName, Revocation, Root, Signed, Statement, Successor, require,
};

/// Once parsed, every signature in it is good and the successors lead to the root's key. Only
/// [`Self::trace`] says whether it belongs to an address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RootFile {
    pub root: Signed<Root>,
    /// Oldest first.
    pub successors: Vec<Signed<Successor>>,
    pub revocations: Vec<Signed<Revocation>>,
}

/// Why a sound `root` file does not speak for an address.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Distrust {
    #[error("the key {} is revoked", .0.key)]
    Revoked(Signed<Revocation>),
    #[error("the root is signed by another key, {0}")]
    OtherKey(KeyId),
    #[error("the root is that of another repository, \"{0}\"")]
    OtherName(RepositoryName),
}

impl RootFile {
    /// Its place in a repository.
    pub const PATH: &str = "root";
    /// The most bytes in it.
    pub const MAX_SIZE: usize = 256 << 10;
    /// How often a repository can change its key.
    pub const MAX_SUCCESSORS: usize = 128;
    /// Enough for every key that a repository has had.
    pub const MAX_REVOCATIONS: usize = Self::MAX_SUCCESSORS + 1;

    pub fn parse(bytes: &[u8]) -> Result<Self, Malformed> {
        require(bytes.len() <= Self::MAX_SIZE, "it is too large")?;
        let text = str::from_utf8(bytes).map_err(|_| Malformed::new("it is not a signed root"))?;
        let mut statements = text.split_inclusive(SIGNATURE_END).peekable();
        let root = Signed::parse(statements.next().unwrap_or_default().as_bytes())?;
        let mut file = Self { root, successors: Vec::new(), revocations: Vec::new() };
        let heading = format!("tabard {} ", Successor::KIND);
        while let Some(text) = statements.next_if(|text| text.starts_with(&heading)) {
            require(file.successors.len() < Self::MAX_SUCCESSORS, "it has over 128 successors")?;
            file.successors.push(Signed::parse(text.as_bytes())?);
        }
        for text in statements {
            require(file.revocations.len() < Self::MAX_REVOCATIONS, "it has over 129 revocations")?;
            file.revocations.push(Signed::parse(text.as_bytes())?);
        }
        file.check_chain()?;
        Ok(file)
    }

    /// Whether bytes that do not parse may well be sound, to a later release.
    pub fn is_newer(bytes: &[u8]) -> bool {
        let heading = bytes.split(|byte| *byte == b'\n').next().unwrap_or_default();
        let version = str::from_utf8(heading).ok().and_then(|it| it.strip_prefix("tabard root "));
        version.and_then(|version| version.parse::<u32>().ok()).is_some_and(|version| version > 1)
    }

    pub fn encode(&self) -> String {
        let successors = self.successors.iter().map(Signed::text);
        let revocations = self.revocations.iter().map(Signed::text);
        [self.root.text()].into_iter().chain(successors).chain(revocations).collect()
    }

    /// Every key that the repository has had, oldest first. The last has signed the root.
    pub fn keys(&self) -> Vec<KeyId> {
        self.successors.iter().map(|step| step.key).chain([self.root.key]).collect()
    }

    pub fn revocation(&self, key: KeyId) -> Option<&Signed<Revocation>> {
        self.revocations.iter().find(|revocation| revocation.key == key)
    }

    /// The keys that lead from an address's `key` to the root's, both included. A revocation of
    /// any of them overrides the succession. Times and serials are the caller's to judge.
    pub fn trace(&self, key: KeyId, name: &RepositoryName) -> Result<Vec<KeyId>, Distrust> {
        let standing = |key| match self.revocation(key) {
            Some(revocation) => Err(Distrust::Revoked(revocation.clone())),
            None => Ok(key),
        };
        standing(key)?;
        let keys = self.keys();
        let from = keys.iter().position(|&known| known == key);
        let from = from.ok_or(Distrust::OtherKey(self.root.key))?;
        if self.root.name != *name {
            return Err(Distrust::OtherName(self.root.name.clone()));
        }
        keys[from..].iter().copied().map(standing).collect()
    }

    fn check_chain(&self) -> Result<(), Malformed> {
        let keys = self.keys();
        for (index, step) in self.successors.iter().enumerate() {
            require(step.name == self.root.name, "a successor is that of another repository")?;
            require(step.successor == keys[index + 1], "its successors do not lead to its root")?;
            require(!keys[..=index].contains(&step.successor), "its successors form a loop")?;
        }
        Ok(())
    }
}
