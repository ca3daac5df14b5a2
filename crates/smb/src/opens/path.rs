//! From a client's path to a place in the share.

use std::path::PathBuf;

use exports::Shared;
use vfs::{At, Cx, Error, FileKey, Name, Node, NodeId};

use crate::spelling::{self, is_alike};
use crate::status::{Result, Status};

/// In bytes of UTF-8. Each open keeps its path.
const MAX_LEN: usize = 4096;
const MAX_DEPTH: usize = 256;

/// A path that is well formed, and cannot lead out of the share.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Path<'a> {
    /// Without the stream. Empty for the share's root.
    pub file: &'a str,
    pub suffix: Suffix<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Suffix<'a> {
    None,
    /// `::$DATA`
    Data,
    /// `::$INDEX_ALLOCATION`, or a final `\`.
    Directory,
    Stream(&'a str),
}

/// Where an open's file is.
#[derive(Clone)]
pub(super) struct Place {
    pub path: String,
    /// The share's root has none.
    pub link: Option<Link>,
    /// The directories on the way, none of which may be renamed meanwhile.
    pub ancestors: Vec<FileKey>,
    /// A symbolic link on the way has led back to one of them, or to the root.
    pub is_roundabout: bool,
}

/// One of a file's names.
#[derive(Clone)]
pub(super) struct Link {
    pub dir: NodeId,
    pub dir_key: FileKey,
    pub name: Vec<u8>,
    /// Whether it is known to be on stable storage.
    pub is_synced: bool,
}

/// The end of a walk. Whether anything has the name is not known yet.
pub(super) struct Spot {
    /// For the root, the root itself.
    pub dir: Node,
    pub place: Place,
}

impl<'a> Path<'a> {
    pub(super) fn parse(text: &'a str) -> Result<Self> {
        let (file, suffix) = match text.split_once(':') {
            Some((file, stream)) => (file, Suffix::parse(stream)?),
            None => {
                text.strip_suffix('\\').map_or((text, Suffix::None), |dir| (dir, Suffix::Directory))
            }
        };
        let path = Self { file, suffix };
        if path.names().any(|name| name == "..") {
            return Err(Status::OBJECT_PATH_SYNTAX_BAD);
        }
        let is_reserved = |c| c < ' ' || matches!(c, '"' | '*' | '/' | '<' | '>' | '?' | '|');
        let is_bad = |name: &str| matches!(name, "" | ".") || name.contains(is_reserved);
        if text.len() > MAX_LEN || path.names().count() > MAX_DEPTH || path.names().any(is_bad) {
            return Err(Status::OBJECT_NAME_INVALID);
        }
        Ok(path)
    }

    fn names(&self) -> impl DoubleEndedIterator<Item = &'a str> + use<'a> {
        (!self.file.is_empty()).then(|| self.file.split('\\')).into_iter().flatten()
    }

    pub(super) fn stream(&self) -> Option<&'a str> {
        if let Suffix::Stream(name) = self.suffix { Some(name) } else { None }
    }

    /// Finds the directory that has the last name.
    pub(super) fn walk(&self, export: &Shared, cx: &Cx) -> Result<Spot> {
        let (mut dir, mut ancestors, mut names) = (export.fs().root(cx)?, Vec::new(), self.names());
        let (root, last, mut is_roundabout) = (dir.key, names.next_back(), false);
        for name in names {
            let name = spelling::stored(name);
            let next = lookup(export, cx, At { dir: &dir, name: checked(&name)? })?;
            dir = next.filter(|next| next.attrs.is_dir()).ok_or(Status::OBJECT_PATH_NOT_FOUND)?;
            is_roundabout |= dir.key == root || ancestors.contains(&dir.key);
            ancestors.push(dir.key);
        }
        let link = last.map(|name| Link {
            dir: dir.id,
            dir_key: dir.key,
            name: spelling::stored(name).into_owned(),
            is_synced: false,
        });
        Ok(Spot {
            dir,
            place: Place { path: self.file.to_owned(), link, ancestors, is_roundabout },
        })
    }
}

impl<'a> Suffix<'a> {
    /// What follows the first colon (MS-FSCC 2.1.5.3).
    fn parse(text: &'a str) -> Result<Self> {
        let (name, kind) = text.split_once(':').unwrap_or((text, "$DATA"));
        let is = |text: &str, word| text.eq_ignore_ascii_case(word);
        match name {
            _ if text.is_empty() || name.contains(['\\', '/', '\0']) => {
                Err(Status::OBJECT_NAME_INVALID)
            }
            "" if is(kind, "$DATA") => Ok(Self::Data),
            _ if is(kind, "$DATA") => Ok(Self::Stream(name)),
            _ if is(kind, "$INDEX_ALLOCATION") && (name.is_empty() || is(name, "$I30")) => {
                Ok(Self::Directory)
            }
            _ => Err(Status::OBJECT_NAME_INVALID),
        }
    }
}

impl Link {
    /// Names count as one whatever their case, since a look-up does not say how one is stored.
    pub(super) fn is(&self, other: &Self) -> bool {
        self.dir_key == other.dir_key && self.has_name(&other.name)
    }

    pub(super) fn has_name(&self, name: &[u8]) -> bool {
        is_alike(&spelling::shown(&self.name), &spelling::shown(name))
    }

    pub(super) fn at<'a>(&'a self, dir: &'a Node) -> Result<At<'a>> {
        Ok(At { dir, name: checked(&self.name)? })
    }
}

impl Spot {
    /// Fails for the root, which can be neither made nor replaced.
    pub(super) fn at(&self) -> Result<At<'_>> {
        self.place.link.as_ref().ok_or(Status::ACCESS_DENIED)?.at(&self.dir)
    }

    pub(super) fn find(&self, export: &Shared, cx: &Cx) -> Result<Option<Node>> {
        match self.place.link {
            Some(_) => lookup(export, cx, self.at()?),
            None => Ok(Some(self.dir.clone())),
        }
    }
}

/// Whether a directory that a look-up has found in `parent` is really there. The target of a symbolic
/// link is not. Only the server's own storage, under its own names, tells of a link that lies beside
/// its target.
pub(crate) fn lies_in(
    (export, cx): (&Shared, &Cx),
    parent: &NodeId,
    dir: &Node,
    is_its_name: impl Fn(&[u8]) -> bool,
) -> vfs::Result<bool> {
    let fs = export.fs();
    let has_name =
        |path: PathBuf| path.file_name().is_some_and(|it| is_its_name(it.as_encoded_bytes()));
    Ok(dir.id != *parent
        && fs.parent(cx, dir)?.id == *parent
        && (!export.options().keeps_names() || fs.local_path(dir)?.is_none_or(has_name)))
}

pub(super) fn resolve(export: &Shared, cx: &Cx, id: &NodeId) -> Result<Node> {
    governed(export, cx, export.fs().resolve(cx, id)?)
}

fn lookup(export: &Shared, cx: &Cx, at: At) -> Result<Option<Node>> {
    match export.fs().lookup(cx, at) {
        Err(Error::NotFound) => Ok(None),
        found => governed(export, cx, found?).map(Some),
    }
}

fn governed(export: &Shared, cx: &Cx, node: Node) -> Result<Node> {
    if export.has_inner_exports() {
        export.check_governs(&node, cx.will_block)?;
    }
    Ok(node)
}

fn checked(name: &[u8]) -> Result<Name<'_>> {
    Name::new(name).map_err(|_| Status::OBJECT_NAME_INVALID)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_split_from_its_stream() {
        let parts = |text| Path::parse(text).map(|path| (path.file, path.suffix));
        assert_eq!(parts(""), Ok(("", Suffix::None)));
        assert_eq!(parts(r"a\b\"), Ok((r"a\b", Suffix::Directory)));
        assert_eq!(parts(r"a\b::$data"), Ok((r"a\b", Suffix::Data)));
        assert_eq!(parts(r"a:x*:$DATA"), Ok(("a", Suffix::Stream("x*"))));
    }

    #[test]
    fn no_spelling_leads_upward() {
        for text in ["..", r"a\..\b", r"..\", "..:stream"] {
            assert_eq!(Path::parse(text), Err(Status::OBJECT_PATH_SYNTAX_BAD), "{text}");
        }
        let deep = r"a\".repeat(MAX_DEPTH + 1);
        for text in ["a/../b", r"a\\b", r"\a", r".\a", "a\0", "a:", r"a:b\..\c", "a:b:$FOO", &deep]
        {
            assert_eq!(Path::parse(text), Err(Status::OBJECT_NAME_INVALID), "{text}");
        }
        assert_eq!(checked(&spelling::stored(".\u{F029}")), Err(Status::OBJECT_NAME_INVALID));
    }

    #[test]
    fn a_path_is_limited_in_bytes_and_in_names() {
        let fits = |text: String| Path::parse(&text).is_ok();
        assert_eq!([MAX_LEN, MAX_LEN + 1].map(|len| fits("a".repeat(len))), [true, false]);
        assert_eq!([MAX_DEPTH, MAX_DEPTH + 1].map(|n| fits(r"a\".repeat(n))), [true, false]);
    }
}
