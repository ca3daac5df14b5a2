//! The statement that makes one tree a repository's current snapshot.

use super::statement::Fields;
use super::wire::checked_time;
use super::{
    Directory, KeyId, Kind, Malformed, Object, ObjectId, RepositoryName, Salt, Statement, Totals,
    Tree, require,
};

/// Times are seconds since 1970, and spans are seconds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Root {
    pub key: KeyId,
    pub name: RepositoryName,
    /// From 1. It rises with each signature, also across a change of key.
    pub serial: u64,
    pub start: u64,
    pub lifetime: u64,
    /// How long a replaced snapshot stays in the history.
    pub keep: u64,
    pub salt: Salt,
    pub tree: Tree,
    pub history: ObjectId,
}

impl Root {
    /// The end of the year 9999. No root expires later.
    pub const MAX_TIME: u64 = 253_402_300_799;

    /// The first second in which it is no longer valid.
    pub fn expires(&self) -> u64 {
        self.start.saturating_add(self.lifetime)
    }

    pub fn history_object(&self) -> Object {
        Object::new(Kind::History, self.history)
    }
}

impl Statement for Root {
    const KIND: &str = "root";

    fn signer(&self) -> KeyId {
        self.key
    }

    fn fields(&self) -> String {
        let Self { key, name, serial, start, lifetime, keep, salt, tree, history } = self;
        let Tree { directory: Directory { id, level, entries, totals }, modified, opaque } = tree;
        format!(
            "key {key}\nname {name}\nserial {serial}\nstart {start}\nlifetime {lifetime}\n\
             keep {keep}\nsalt {salt}\ntop {id} {level} {entries}\ntotals {} {} {}\n\
             modified {} {}\nopaque {opaque}\nhistory {history}\n",
            totals.entries, totals.bytes, totals.depth, modified.secs, modified.nanos
        )
    }

    fn from_fields(text: &str) -> Result<Self, Malformed> {
        let fields = &mut Fields::new(text);
        let root = Self {
            key: fields.named("key")?,
            name: fields.named("name")?,
            serial: fields.named("serial")?,
            start: fields.named("start")?,
            lifetime: fields.named("lifetime")?,
            keep: fields.named("keep")?,
            salt: fields.named("salt")?,
            tree: read_tree(fields)?,
            history: fields.named("history")?,
        };
        require(root.serial > 0, "the serial is 0")?;
        require(root.expires() <= Self::MAX_TIME, "the root expires after the year 9999")?;
        Ok(root)
    }
}

fn read_tree(fields: &mut Fields) -> Result<Tree, Malformed> {
    let (id, level, entries) = (fields.named("top")?, fields.value()?, fields.value()?);
    let totals =
        Totals { entries: fields.named("totals")?, bytes: fields.value()?, depth: fields.value()? };
    Ok(Tree {
        directory: Directory { id, level, entries, totals }.check()?,
        modified: checked_time(fields.named("modified")?, fields.value()?)?,
        opaque: fields.named("opaque")?,
    })
}
