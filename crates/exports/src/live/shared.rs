//! From a share's name, a client and a login to the stack that serves them over SMB.

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use net::Transport;
use vfs::{Error, Fs, Node};

use super::table::{Share, Table};
use super::{Admitted, Obstacle, Refusal};
use crate::{Entry, Flavour, Method, Options, Security, Smb};

/// An SMB session, as far as exports care.
#[derive(Clone, Copy, Debug)]
pub struct SmbVisitor {
    pub address: IpAddr,
    pub method: Method,
    /// The server's id for the user.
    pub uid: u32,
    /// Whether the session has a key, and its connection a cipher.
    pub can_seal: bool,
    /// Whether the session's requests are refused unless they are signed or encrypted.
    pub always_signs: bool,
}

/// The proof of admission to a share, and the only way to its files.
#[derive(Clone)]
pub struct Shared {
    table: Arc<Table>,
    share: usize,
    entry: usize,
    flavour: usize,
    visitor: SmbVisitor,
}

impl Table {
    /// Whether some share has `smb_guest` for the address.
    pub fn takes_guests_from(&self, address: IpAddr, will_block: &dyn Fn()) -> bool {
        let mut entries = self.entries_for(address, will_block);
        entries.any(|(_, entry)| entry.options.smb.as_ref().is_some_and(|smb| smb.guest))
    }

    /// A MAC under the server's lasting secret, for what it stores where clients can write.
    pub fn attest(&self, message: &[u8]) -> [u8; 16] {
        let mac = blake3::keyed_hash(&self.attesting_key, message);
        std::array::from_fn(|index| mac.as_bytes()[index])
    }

    /// Refuses an address that no share lists, so that strangers do not get as far as a login.
    pub fn admit_to_smb(&self, address: IpAddr, will_block: &dyn Fn()) -> Result<(), Refusal> {
        if self.entries_for(address, will_block).any(|(_, entry)| entry.options.smb.is_some()) {
            return Ok(());
        }
        for share in &self.shares {
            self.entry_by_address(share, address, will_block)?;
        }
        let detail = format_args!(
            "nothing is shared with that address over SMB; give it an entry with `smb=NAME`"
        );
        Err(self.refusals.note(address, Refusal::NotListed, None, detail))
    }

    /// `NotListed` means that there is no such share for this client.
    pub fn share(
        self: &Arc<Self>,
        name: &str,
        visitor: SmbVisitor,
        will_block: &dyn Fn(),
    ) -> Result<Shared, Refusal> {
        let (key, address) = (Smb::key(name), visitor.address);
        let Some(&share) = self.by_share_name.get(&key) else {
            let detail = format_args!("no export has the share name {name:?}; see `tabard status`");
            return Err(self.refusals.note(address, Refusal::NotListed, None, detail));
        };
        let (found, export) = (&self.shares[share], &self.shares[share].export);
        found.activity.note_call();
        let has_name = |&entry: &usize| {
            export.entries[entry].options.smb.as_ref().is_some_and(|it| Smb::key(&it.name) == key)
        };
        let Some(entry) = self.entry_by_address(found, address, will_block)?.filter(has_name)
        else {
            let detail = format_args!(
                "{:?} has no entry with `smb={name}` that applies to that address",
                export.path
            );
            return Err(self.refusals.note(
                address,
                Refusal::NotListed,
                Some(&export.path),
                detail,
            ));
        };
        match self.flavour_for(&export.entries[entry].options, &visitor) {
            Ok(flavour) => Ok(Shared { table: Arc::clone(self), share, entry, flavour, visitor }),
            Err(refusal) => Err(self.refuse_login(refusal, found, entry, &visitor)),
        }
    }

    /// Every share that would admit the visitor, in the order written.
    pub fn shares_for(self: &Arc<Self>, visitor: SmbVisitor, will_block: &dyn Fn()) -> Vec<Shared> {
        let admit = |(share, found): (usize, &Share)| {
            let entry = self.entry_by_address(found, visitor.address, will_block).ok()??;
            let options = &found.export.entries[entry].options;
            options.smb.as_ref()?;
            let flavour = self.flavour_for(options, &visitor).ok()?;
            Some(Shared { table: Arc::clone(self), share, entry, flavour, visitor })
        };
        self.shares.iter().enumerate().filter_map(admit).collect()
    }

    fn flavour_for(&self, options: &Options, visitor: &SmbVisitor) -> Result<usize, Refusal> {
        let mut refusal = None;
        for index in options.flavours_for(visitor.method) {
            let flavour = &options.flavours[index];
            if options.needs_sealing(flavour.security) && !visitor.can_seal {
                refusal = refusal.or(Some(Refusal::WrongTransport));
            } else if !self.is_granted(options, flavour, visitor) {
                refusal = refusal.or(Some(Refusal::NoGrant(visitor.uid)));
            } else {
                return Ok(index);
            }
        }
        Err(refusal.unwrap_or(Refusal::WrongSecurity))
    }

    fn is_granted(&self, options: &Options, flavour: &Flavour, visitor: &SmbVisitor) -> bool {
        !options.needs_grant(flavour)
            || (self.authorities.grants)(visitor.address, &Transport::Plain, visitor.uid)
    }

    #[cold]
    fn refuse_login(
        &self,
        refusal: Refusal,
        Share { export, .. }: &Share,
        entry: usize,
        visitor: &SmbVisitor,
    ) -> Refusal {
        let (path, at) = (&export.path, &export.entries[entry].location);
        let why = match (refusal, visitor.method) {
            (Refusal::WrongTransport, _) => "it needs encryption, so SMB 3 and a login",
            (Refusal::NoGrant(_), _) => "no grant names that user on that machine",
            (_, Method::Guest) => "it takes no guests; see `smb_guest`",
            _ => "its `sec=` does not take that kind of login",
        };
        let detail = format_args!("the share of {path:?} at {at} is closed to it: {why}");
        self.refusals.note(visitor.address, refusal, Some(path), detail)
    }
}

impl Shared {
    pub fn fs(&self) -> &Arc<dyn Fs> {
        &self.share().stacks[self.entry][self.options().flavours.len() + self.flavour]
    }

    pub fn name(&self) -> &str {
        self.options().smb.as_ref().map_or("", |smb| &smb.name)
    }

    pub fn path(&self) -> &Path {
        &self.share().export.path
    }

    pub fn entry(&self) -> &Entry {
        &self.share().export.entries[self.entry]
    }

    pub fn options(&self) -> &Options {
        &self.entry().options
    }

    pub fn flavour(&self) -> &Flavour {
        let options = self.options();
        &options.smb.as_ref().map_or(&options.flavours, |smb| &smb.flavours)[self.flavour]
    }

    /// The same for all entries of an export, different between exports, and lasting.
    pub fn export_id(&self) -> u64 {
        self.share().id()
    }

    /// Counts this thread's call under the export.
    pub fn note_call(&self) {
        self.share().activity.note_call();
    }

    pub fn method(&self) -> Method {
        self.visitor.method
    }

    /// Whether every request must come encrypted.
    pub fn must_seal(&self) -> bool {
        self.options().needs_sealing(self.flavour().security)
    }

    /// Whether every request must come signed or encrypted, whatever the server's settings say.
    pub fn must_sign(&self) -> bool {
        self.flavour().security == Security::Krb5i
    }

    /// To be asked at each request. False after a reload or at the end of a grant, when
    /// [`Table::share`] must decide anew.
    pub fn holds_in(&self, current: &Arc<Table>) -> bool {
        Arc::ptr_eq(&self.table, current)
            && current.is_granted(self.options(), self.flavour(), &self.visitor)
    }

    /// Whether [`Self::check_governs`] can refuse anything.
    pub fn has_inner_exports(&self) -> bool {
        self.options().crossmnt || self.table.smb_fences.are_inside(self.options())
    }

    /// Refuses a node that another export has the say over: one on a submount with its own entry,
    /// or in a directory that asks more of this visitor than the share does.
    pub fn check_governs(&self, node: &Node, will_block: &dyn Fn()) -> vfs::Result<()> {
        let table = &*self.table;
        let entry_of =
            |share: &Share| table.entry_by_address(share, self.visitor.address, will_block);
        let admits = |share: &Share, entry: usize| {
            let options = &share.export.entries[entry].options;
            let visitor = SmbVisitor { can_seal: self.must_seal(), ..self.visitor };
            let takes_smb = options.transports.plain || options.transports.tls;
            let is_signed = visitor.always_signs || self.must_sign() || self.must_seal();
            let suffices =
                |at: usize| is_signed || options.flavours[at].security != Security::Krb5i;
            Ok(takes_smb && table.flavour_for(options, &visitor).is_ok_and(suffices))
        };
        let (fs, options) = (&**self.fs(), self.options());
        (table.check_submounts(self.path(), options, &node.position, entry_of))
            .map_err(Obstacle::from)
            .and_then(|()| table.smb_fences.check(table, options, fs, node, entry_of, admits))
            .map_err(|obstacle| match obstacle {
                Obstacle::Failed(error) => error,
                Obstacle::Refused(Refusal::NameLookupFailed) => Error::Delay,
                Obstacle::Refused(_) => Error::Denied,
            })
    }

    /// For what describes an admission, whatever the protocol.
    pub fn as_admitted(&self) -> Admitted<'_> {
        let (share, entry, flavour) = (self.share(), self.entry(), self.flavour());
        let (table, fs) = (&*self.table, &**self.fs());
        Admitted { table, share, entry, flavour, fs, shortfall: None, lacks_grant: false }
    }

    fn share(&self) -> &Share {
        &self.table.shares[self.share]
    }
}
