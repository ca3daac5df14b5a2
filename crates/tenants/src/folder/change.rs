//! Changing a tenant's record and files together, so that a crash leaves all or nothing of it.

use std::path::PathBuf;
use std::{fs, io};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use super::writing::{SPARE, make_folder, write_files};
use super::{CONFIG, Files, Folder};
use crate::disk::{names_in, sync};
use crate::errors::{Step, unless_absent};
use crate::name::FileName;
use crate::record::Record;

const DRAFT: &str = "draft";
const NEXT: &str = "next";
/// `next/` while it is replaced, where two names cannot be exchanged.
const FORMER: &str = "former";

impl Folder {
    /// Returns the folder that holds `files`.
    pub(crate) fn write_draft(&self, record: &Record, files: &Files) -> io::Result<PathBuf> {
        let draft = self.kept.join(DRAFT);
        let write = || {
            self.discard_draft()?;
            make_folder(&draft)?;
            write_files(&draft.join(CONFIG), files, record.ids.root())?;
            Self::at(draft.clone()).write_record(record)
        };
        write().map(|()| draft.join(CONFIG)).step("store the change")
    }

    pub(crate) fn discard_draft(&self) -> io::Result<()> {
        unless_absent(fs::remove_dir_all(self.kept.join(DRAFT))).map(drop)
    }

    /// From here on, a crash completes the change. It replaces one that was decided before.
    pub(crate) fn decide_draft(&self) -> io::Result<()> {
        let (draft, next) = (self.kept.join(DRAFT), self.kept.join(NEXT));
        let decide = || {
            if next.try_exists()? {
                match renameat_with(CWD, &draft, CWD, &next, RenameFlags::EXCHANGE) {
                    Err(Errno::INVAL | Errno::NOSYS | Errno::OPNOTSUPP) => {
                        let former = self.kept.join(FORMER);
                        fs::rename(&next, &former)?;
                        fs::rename(&draft, &next)?;
                        fs::rename(&former, &draft)?;
                    }
                    exchanged => exchanged?,
                }
            } else {
                fs::rename(&draft, &next)?;
            }
            sync(&self.kept)?;
            self.discard_draft()
        };
        decide().step("store the change")
    }

    /// The record of a change that is decided, but not yet [finished](Self::finish_next).
    pub(crate) fn read_next(&self) -> Result<Option<Record>, String> {
        let (next, former) = (self.kept.join(NEXT), self.kept.join(FORMER));
        let find = || {
            if former.try_exists()? {
                if next.try_exists()? {
                    fs::remove_dir_all(&former)
                } else {
                    fs::rename(&former, &next)
                }?;
            }
            next.try_exists()
        };
        let is_there = find().map_err(|error| format!("cannot read {next:?}: {error}"))?;
        if is_there { Self::at(next).read_record() } else { Ok(None) }
    }

    /// A running tenant has `config/` itself mounted, so the files are replaced one by one.
    pub(crate) fn install_next_files(&self) -> io::Result<()> {
        let (from, to, spare) =
            (self.kept.join(NEXT).join(CONFIG), self.config(), self.kept.join(SPARE));
        let install = || {
            let wanted: Vec<FileName> = names_in(&from)?;
            for name in &wanted {
                unless_absent(fs::remove_file(&spare))?;
                fs::hard_link(from.join(name.as_str()), &spare)?;
                fs::rename(&spare, to.join(name.as_str()))?;
            }
            for name in names_in(&to)?.iter().filter(|name| !wanted.contains(name)) {
                fs::remove_file(to.join(name.as_str()))?;
            }
            sync(&to)
        };
        install().step("replace the tenant's files")
    }

    /// Half of `next/` must never be found, so it goes under another name.
    pub(crate) fn finish_next(&self) -> io::Result<()> {
        let finish = || {
            self.discard_draft()?;
            fs::rename(self.kept.join(NEXT), self.kept.join(DRAFT))?;
            sync(&self.kept)?;
            self.discard_draft()
        };
        finish().step("finish the change")
    }
}
