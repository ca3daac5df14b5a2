//! Lines of text under an SSH signature, as `ssh-keygen -Y sign` makes it.

use std::ops::Deref;
use std::str::{FromStr, SplitAsciiWhitespace};

use ssh_key::public::{Ed25519PublicKey, KeyData};
use ssh_key::{PublicKey, SshSig};

use super::{KeyId, Malformed, RepositoryName, require};
use crate::{SigningKey, pasted};

const VERSION: &str = "1";
const SIGNATURE_START: &str = "-----BEGIN SSH SIGNATURE-----\n";
pub(super) const SIGNATURE_END: &str = "-----END SSH SIGNATURE-----\n";

/// The most bytes in one statement with its signature.
const MAX_SIGNED: usize = 2048;

pub trait Statement: Sized {
    /// The word in its first line and in its signature's namespace.
    const KIND: &str;

    fn signer(&self) -> KeyId;

    /// The lines after the first.
    fn fields(&self) -> String;

    fn from_fields(text: &str) -> Result<Self, Malformed>;
}

/// A statement, with proof that the key in it has signed it. Whether that key counts is for an
/// address to say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signed<T> {
    statement: T,
    text: String,
}

impl<T: Statement> Signed<T> {
    /// Fails if no reader would accept the result.
    pub fn new(statement: &T, key: &SigningKey) -> Result<Self, Malformed> {
        let body = body(statement);
        let signature = key.sign(&namespace::<T>(), body.as_bytes());
        let signature = signature.map_err(|why| Malformed(format!("cannot sign: {why}")))?;
        Self::parse((body + &signature).as_bytes())
    }

    /// Verifies the signature.
    pub fn parse(bytes: &[u8]) -> Result<Self, Malformed> {
        let kind = T::KIND;
        let foreign = || Malformed(format!("it is not a signed {kind}"));
        let text = str::from_utf8(bytes).map_err(|_| foreign())?;
        let (heading, _) = text.split_once('\n').ok_or_else(foreign)?;
        let version = heading.strip_prefix(&format!("tabard {kind} ")).ok_or_else(foreign)?;
        if version != VERSION {
            let version: u32 = version.parse().map_err(|_| foreign())?;
            return Err(Malformed(format!(
                "the {kind} has format {version}, and this version reads only {VERSION}"
            )));
        }
        require(text.len() <= MAX_SIGNED, "a statement is too long")?;
        require(text.ends_with(SIGNATURE_END), "a statement is cut short")?;
        let (signed, signature) = text.split_at(text.find(SIGNATURE_START).ok_or_else(foreign)?);
        let statement = T::from_fields(signed.get(heading.len()..).ok_or_else(foreign)?)?;
        require(body(&statement) == signed, "a statement is not in its one spelling")?;

        let key = PublicKey::from(KeyData::Ed25519(Ed25519PublicKey(statement.signer().0)));
        SshSig::from_pem(signature)
            .and_then(|signature| key.verify(&namespace::<T>(), signed.as_bytes(), &signature))
            .map_err(|_| Malformed(format!("the signature of the {kind} is wrong")))?;
        Ok(Self { statement, text: text.to_owned() })
    }

    pub fn text(&self) -> &str {
        &self.text
    }
}

impl<T> Deref for Signed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.statement
    }
}

fn body<T: Statement>(statement: &T) -> String {
    format!("tabard {} {VERSION}\n{}", T::KIND, statement.fields())
}

fn namespace<T: Statement>() -> String {
    format!("tabard-{}", T::KIND)
}

/// Hands one repository over from `key` to `successor`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Successor {
    pub key: KeyId,
    pub name: RepositoryName,
    pub successor: KeyId,
}

impl Statement for Successor {
    const KIND: &str = "successor";

    fn signer(&self) -> KeyId {
        self.key
    }

    fn fields(&self) -> String {
        format!("key {}\nname {}\nsuccessor {}\n", self.key, self.name, self.successor)
    }

    fn from_fields(text: &str) -> Result<Self, Malformed> {
        let mut fields = Fields::new(text);
        let (key, name) = (fields.named("key")?, fields.named("name")?);
        Ok(Self { key, name, successor: fields.named("successor")? })
    }
}

/// Ends a key for good, in every repository. It is believed whoever delivers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Revocation {
    pub key: KeyId,
}

impl Revocation {
    /// An authority holds a key's signed revocation as the file `revoked/KEY`.
    pub const FOLDER: &str = "revoked";
    /// The most bytes in that file.
    pub const MAX_SIZE: usize = MAX_SIGNED;

    /// Reads a file that people have handled. `None` if it does not claim to be a statement.
    pub fn from_file(text: &[u8]) -> Option<Result<Signed<Self>, Malformed>> {
        let text = pasted::restore(text);
        text.starts_with(b"tabard ").then(|| Signed::parse(&text))
    }
}

impl Statement for Revocation {
    const KIND: &str = "revocation";

    fn signer(&self) -> KeyId {
        self.key
    }

    fn fields(&self) -> String {
        format!("key {}\n", self.key)
    }

    fn from_fields(text: &str) -> Result<Self, Malformed> {
        Ok(Self { key: Fields::new(text).named("key")? })
    }
}

/// Reads words and leaves spacing alone: a statement is afterwards written anew and compared.
pub(super) struct Fields<'a> {
    words: SplitAsciiWhitespace<'a>,
    line: &'static str,
}

impl<'a> Fields<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { words: text.split_ascii_whitespace(), line: "" }
    }

    /// The first value of the next line, which must be called `line`.
    pub(super) fn named<T: FromStr>(&mut self, line: &'static str) -> Result<T, Malformed> {
        self.line = line;
        if self.words.next() != Some(line) {
            return Err(Malformed(format!("a statement lacks its \"{line}\" line")));
        }
        self.value()
    }

    pub(super) fn value<T: FromStr>(&mut self) -> Result<T, Malformed> {
        let value = self.words.next().and_then(|word| word.parse().ok());
        value.ok_or_else(|| Malformed(format!("a statement has a bad \"{}\" line", self.line)))
    }
}
