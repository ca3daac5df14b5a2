//! One loaded set of exports, with a stack of layers for each entry.

use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use identity::{Directory, Hosts};
use net::Transport;
use vfs::{Fs, NodeId};

use super::fences::Fences;
use super::handle::{Signer, Tag, Unverified};
use super::junctions::Junctions;
use super::refusal::RefusalLog;
use super::{Admitted, HandleKey, Refusal, Visitor};
use crate::{Entry, Export, Flavour, Matcher, Options, Smb, spelling};

pub struct Table {
    pub(super) shares: Vec<Share>,
    pub(super) junctions: Junctions,
    pub(super) fences: Fences,
    pub(super) smb_fences: Fences,
    pub(super) by_share_name: HashMap<String, usize>,
    pub(super) attesting_key: [u8; 32],
    by_path: HashMap<PathBuf, usize>,
    /// Tags are short, so two exports may share one. The MAC then tells them apart.
    by_tag: HashMap<Tag, Vec<usize>>,
    hosts: Hosts,
    pub(super) has_kerberos: bool,
    pub(super) authorities: Authorities,
    pub(super) refusals: RefusalLog,
}

/// What decides about callers, beside the exports.
#[derive(Clone)]
pub struct Authorities {
    pub directory: Arc<Directory>,
    pub grants: Arc<IsGranted>,
}

/// Whether a grant lets the machine at the end of a connection act as a uid just now.
pub(super) type IsGranted = dyn Fn(IpAddr, &Transport, u32) -> bool + Send + Sync;

pub(super) struct Share {
    pub export: Export,
    pub signer: Signer,
    pub activity: activity::Export,
    /// Whether it was one when the table was made.
    pub is_mount_point: bool,
    /// Its place among the junctions.
    pub junction: usize,
    matcher: Matcher,
    /// By entry, then as in [`Options::all_flavours`].
    pub stacks: Vec<Vec<Arc<dyn Fs>>>,
}

impl Share {
    pub(super) fn id(&self) -> u64 {
        self.signer.tag.iter().fold(0, |id, byte| id << 8 | u64::from(*byte))
    }
}

impl Table {
    pub fn new(
        exports: Vec<Export>,
        key: &HandleKey,
        authorities: Authorities,
        mut stack: impl FnMut(&Path, &Options, &Flavour) -> Arc<dyn Fs>,
    ) -> Self {
        let share = |export: Export| {
            let stacks = export.entries.iter().map(|Entry { options, .. }| {
                options.all_flavours().map(|f| stack(&export.path, options, f)).collect()
            });
            let name = spelling(&export.path).to_string();
            Share {
                stacks: stacks.collect(),
                signer: Signer::new(key, &export.path),
                activity: activity::Export::new(&name),
                is_mount_point: sys::file::is_mount_point(&export.path),
                junction: 0,
                matcher: Matcher::new(&export.entries),
                export,
            }
        };
        let shares: Vec<Share> = exports.into_iter().map(share).collect();
        let entries = shares.iter().flat_map(|share| &share.export.entries);
        let mut flavours = entries.flat_map(|entry| &entry.options.flavours);
        let mut table = Self {
            has_kerberos: flavours.any(|flavour| flavour.security.is_kerberos()),
            junctions: Junctions::new(&shares, key),
            fences: Fences::new(&shares, Options::is_guarded),
            smb_fences: Fences::new(&shares, |options| {
                options.is_guarded() || options.smb.as_ref().is_some_and(|smb| smb.encrypt)
            }),
            by_share_name: HashMap::default(),
            attesting_key: blake3::derive_key("tabard attestations", &key.0),
            shares,
            by_path: HashMap::default(),
            by_tag: HashMap::default(),
            hosts: Hosts::default(),
            authorities,
            refusals: RefusalLog::new(),
        };
        for (index, share) in table.shares.iter_mut().enumerate() {
            share.junction = table.junctions.at(&share.export.path).unwrap_or_default();
            table.by_path.insert(share.export.path.clone(), index);
            table.by_tag.entry(share.signer.tag).or_default().push(index);
            for smb in share.export.entries.iter().filter_map(|entry| entry.options.smb.as_ref()) {
                table.by_share_name.insert(Smb::key(&smb.name), index);
            }
        }
        table
    }

    pub fn exports(&self) -> impl Iterator<Item = &Export> {
        self.shares.iter().map(|share| &share.export).filter(|export| !export.entries.is_empty())
    }

    pub fn directory(&self) -> &Directory {
        &self.authorities.directory
    }

    /// The entry of each export that applies to `client` when it shows no certificate.
    pub fn entries_for<'a>(
        &'a self,
        client: IpAddr,
        will_block: &'a dyn Fn(),
    ) -> impl Iterator<Item = (&'a Export, &'a Entry)> {
        self.shares.iter().filter_map(move |Share { export, matcher, .. }| {
            let index = matcher.find(client, &self.hosts, will_block).ok()??;
            Some((export, &export.entries[index]))
        })
    }

    /// Refuses a client that no export lists, so that it cannot make the server keep state.
    pub fn admit_address(&self, visitor: &Visitor) -> Result<(), Refusal> {
        let mut listed = self.shares.iter().map(|share| self.entry_of(share, visitor));
        if listed.clone().any(|entry| matches!(entry, Ok(Some(_)))) {
            return Ok(());
        }
        listed.try_for_each(|entry| entry.map(drop))?;
        let (client, certified) = (visitor.peer.ip(), or_certificate(visitor));
        let detail = format_args!(
            "nothing is exported to that address{certified}; list it among an export's clients, or pass \
             `--allow {client}`"
        );
        Err(self.refusals.note(client, Refusal::NotListed, None, detail))
    }

    /// Checks a handle, and that its export is open to this client as the exports are now.
    pub fn admit(
        &self,
        handle: &[u8],
        visitor: &Visitor,
    ) -> Result<(Admitted<'_>, NodeId), Refusal> {
        self.note_if_newer(handle, visitor);
        let (share, id) = self.verify(handle).map_err(Refusal::noted)?;
        share.activity.note_call();
        match self.entry_of(share, visitor)? {
            Some(index) => Ok((self.enter(share, index, visitor)?, id)),
            None => Err(self.refuse_address(&share.export.path, visitor)),
        }
    }

    /// The [`Admitted::export_id`] of a handle's export, whoever that is open to.
    pub fn export_id(&self, handle: &[u8]) -> Result<u64, Refusal> {
        Ok(self.verify(handle).map_err(Refusal::noted)?.0.id())
    }

    /// What a handle names, for the administrator. It admits nobody.
    pub fn identify(&self, handle: &[u8]) -> Option<(&Export, NodeId)> {
        self.verify(handle).ok().map(|(share, id)| (&share.export, id))
    }

    /// The export that has this [`Admitted::export_id`].
    pub fn export_with_id(&self, id: u64) -> Option<&Export> {
        let tag: Tag = *id.to_be_bytes().last_chunk()?;
        Some(&self.shares[*self.by_tag.get(&tag)?.first()?].export)
    }

    #[inline]
    fn verify(&self, handle: &[u8]) -> Result<(&Share, NodeId), Refusal> {
        let handle = Unverified::parse(handle)?;
        let candidates = self.by_tag.get(&handle.tag).into_iter().flatten();
        candidates
            .map(|index| &self.shares[*index])
            .find_map(|share| Some((share, share.signer.verify(&handle)?)))
            .ok_or(Refusal::UnknownHandle)
    }

    /// The longest export that covers `path` and lists the client, if there is one.
    pub fn covering(
        &self,
        path: &Path,
        visitor: &Visitor,
    ) -> Result<Option<Admitted<'_>>, Refusal> {
        for ancestor in path.ancestors() {
            if let Some((share, index)) = self.entry_at(ancestor, visitor)? {
                return self.enter(share, index, visitor).map(Some);
            }
        }
        Ok(None)
    }

    pub(super) fn share_at(&self, path: &Path) -> Option<&Share> {
        self.by_path.get(path).map(|index| &self.shares[*index])
    }

    pub(super) fn entry_at(
        &self,
        path: &Path,
        visitor: &Visitor,
    ) -> Result<Option<(&Share, usize)>, Refusal> {
        let Some(share) = self.share_at(path) else { return Ok(None) };
        Ok(self.entry_of(share, visitor)?.map(|index| (share, index)))
    }

    pub(super) fn entry_of(
        &self,
        share: &Share,
        visitor: &Visitor,
    ) -> Result<Option<usize>, Refusal> {
        if let Some(index) = share.matcher.by_certificate(visitor.certified_names()) {
            return Ok(Some(index));
        }
        self.entry_by_address(share, visitor.peer.ip(), visitor.will_block)
    }

    pub(super) fn entry_by_address(
        &self,
        share: &Share,
        client: IpAddr,
        will_block: &dyn Fn(),
    ) -> Result<Option<usize>, Refusal> {
        let path = &share.export.path;
        share.matcher.find(client, &self.hosts, will_block).map_err(|error| {
            let detail = format_args!(
                "{path:?} lists clients by name, and looking up its name failed ({error}); \
                 mend the name service, or list its address"
            );
            self.refusals.note(client, Refusal::NameLookupFailed, Some(path), detail)
        })
    }

    pub(super) fn refuse_address(&self, path: &Path, visitor: &Visitor) -> Refusal {
        let client = visitor.peer.ip();
        let export = path.ancestors().find(|ancestor| self.by_path.contains_key(*ancestor));
        let Some(share) = export.and_then(|export| self.share_at(export)) else {
            return self.refuse_path(path, visitor);
        };
        share.activity.note_call();
        let certified = or_certificate(visitor);
        let detail = format_args!(
            "{path:?} is not exported to that address{certified}; list it among the export's clients, or \
             pass `--allow {client}`"
        );
        self.refusals.note(client, Refusal::NotListed, export, detail)
    }

    pub(super) fn refuse_path(&self, path: &Path, visitor: &Visitor) -> Refusal {
        let detail = format_args!("{path:?} is not exported; `tabard status` lists what is");
        self.refusals.note(visitor.peer.ip(), Refusal::NotListed, None, detail)
    }
}

fn or_certificate(visitor: &Visitor) -> impl fmt::Display {
    fmt::from_fn(|f| match &visitor.certified_names().collect::<Vec<_>>()[..] {
        [] => Ok(()),
        names => write!(f, ", nor to its certificate for {names:?}"),
    })
}
