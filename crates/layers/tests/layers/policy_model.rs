//! Random calls through `range_map` and `cloak` with random rules, against a model that has a row
//! for each id and each file.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use layers::{Cloaked, RangeMap};
use rules::IdKind::{Group, User};
use rules::{Cloak, CloakRule, IdKind, IdMap, NOBODY, Target, Unmapped};
use vfs::conformance::Actor;
use vfs::{Acl, AclKind, Attrs, Caller, Error, Fs, New, Ownership, Result, Rights, SetAttrs};

use crate::range_map::id_map;
use crate::{listed, memory};

/// Ids of both sides are below this.
const IDS: u32 = 8;
const NAMES: [&str; 4] = ["a", "b", "c", "d"];

struct Model {
    /// The kind, the client's id, the server's unless it is anonymous, and whether it is squashed.
    /// In the order in which they were written.
    ids: Vec<(IdKind, u32, Option<u32>, bool)>,
    unmapped: Unmapped,
    root_squash: bool,
    cloak: Vec<CloakRule>,
    files: BTreeMap<&'static str, Ownership>,
}

impl Model {
    /// With the layers that it stands for, on top of `store`.
    fn draw(dice: &mut Rng, store: &Arc<dyn Fs>) -> (Self, RangeMap) {
        let (mut rules, mut ids) = (Vec::new(), Vec::new());
        for (kind, low) in [User, Group].into_iter().flat_map(|kind| [4, 0, 2].map(|it| (kind, it)))
        {
            let (high, to) = (low + dice.u32(..2), dice.u32(..IDS - 1));
            let targets = [Target::Map(to), Target::Map(to), Target::Squash(to), Target::Anonymous];
            let target = dice.choice(targets).unwrap();
            rules.push((kind, low, high, target));
            ids.extend((low..=high).map(|id| match target {
                Target::Map(_) => (kind, id, Some(to + id - low), false),
                Target::Squash(_) => (kind, id, Some(to), true),
                Target::Anonymous => (kind, id, None, false),
            }));
        }
        let cloak = Vec::from_iter((0..dice.u8(1..3)).map(|_| {
            let (kind, low) = (dice.choice([User, Group]).unwrap(), dice.u32(..IDS));
            let (show_on_hit, mask) = (dice.bool(), dice.u32(..0o1000) & dice.u32(..0o1000));
            CloakRule { kind, show_on_hit, mask, low, high: low + dice.u32(..IDS) }
        }));
        let unmapped = dice.choice([Unmapped::Squash, Unmapped::Pass, Unmapped::Deny]).unwrap();
        let root_squash = dice.bool();
        let map = IdMap { unmapped: Some(unmapped), root_squash, ..id_map(&rules) };
        let cloaked = Cloaked::new(store.clone(), Arc::new(Cloak::new(cloak.clone()).unwrap()));
        let model = Self { ids, unmapped, root_squash, cloak, files: BTreeMap::new() };
        (model, RangeMap::new(Arc::new(cloaked), map, None))
    }

    fn listing(&self, kind: IdKind, id: u32) -> Option<Option<u32>> {
        self.ids.iter().find(|row| (row.0, row.1) == (kind, id)).map(|row| row.2)
    }

    /// The first client id that becomes `id`, and whether it is squashed.
    fn reaching(&self, kind: IdKind, id: u32) -> Option<(u32, bool)> {
        self.ids.iter().find(|row| (row.0, row.2) == (kind, Some(id))).map(|row| (row.1, row.3))
    }

    fn inward(&self, kind: IdKind, id: u32) -> Option<u32> {
        let passes = self.unmapped == Unmapped::Pass && self.reaching(kind, id).is_none();
        let id = self.listing(kind, id).unwrap_or(passes.then_some(id));
        id.filter(|id| *id != 0 || !self.root_squash)
    }

    fn outward(&self, kind: IdKind, id: u32) -> u32 {
        let passes = self.unmapped == Unmapped::Pass && self.listing(kind, id).flatten().is_none();
        self.reaching(kind, id).map_or(if passes { id } else { NOBODY }, |(id, _)| id)
    }

    fn shown(&self, Ownership { uid, gid, mode }: Ownership) -> Ownership {
        let is_root = [(User, uid), (Group, gid)].map(|(kind, id)| self.reaching(kind, id));
        let mode = if is_root.contains(&Some((0, true))) { mode & !0o6000 } else { mode };
        Ownership { uid: self.outward(User, uid), gid: self.outward(Group, gid), mode }
    }

    /// Who a caller with one supplementary group becomes.
    fn on_server(&self, [uid, gid, other]: [u32; 3]) -> Result<Who> {
        if self.unmapped == Unmapped::Deny && self.listing(User, uid).is_none() {
            return Err(Error::Denied);
        }
        let group = |id| self.inward(Group, id).unwrap_or(NOBODY);
        let keeps_other = self.unmapped == Unmapped::Pass || self.listing(Group, other).is_some();
        let gids = [group(gid), group(if keeps_other { other } else { gid })];
        Ok(Who { uid: self.inward(User, uid).unwrap_or(NOBODY), gids })
    }

    fn sees(&self, who: Who, file: Ownership) -> bool {
        let group = if who.gids.contains(&file.gid) { file.mode & 0o070 } else { 0 };
        let bits = (file.mode >> 9 << 6) | group | (file.mode & 0o007);
        let allows = |rule: &CloakRule| {
            let id = if rule.kind == User { file.uid } else { file.gid };
            !(rule.low..=rule.high).contains(&id) || rule.show_on_hit == (rule.mask & bits != 0)
        };
        file.uid == who.uid || self.cloak.iter().all(allows)
    }

    fn find(&self, who: Who, name: &str, if_hidden: Error) -> Result<Ownership> {
        let file = *self.files.get(name).ok_or(Error::NotFound)?;
        if self.sees(who, file) { Ok(file) } else { Err(if_hidden) }
    }

    fn make(&mut self, who: Who, name: &'static str, mode: u32) -> Result<Ownership> {
        match self.find(who, name, Error::Denied) {
            Err(Error::NotFound) => {}
            taken => return taken.and(Err(Error::Exists)),
        }
        let file = Ownership { uid: who.uid, gid: who.gids[0], mode };
        self.files.insert(name, file);
        Ok(self.shown(file))
    }

    fn set_owner(&mut self, who: Who, name: &'static str, kind: IdKind, id: u32) -> Result<()> {
        let mut file = self.find(who, name, Error::NotFound)?;
        let (is_owner, stored) =
            (file.uid == who.uid, if kind == User { &mut file.uid } else { &mut file.gid });
        if self.outward(kind, *stored) != id {
            let new = self.inward(kind, id).ok_or(Error::Invalid)?;
            let is_own = new == *stored || (kind == Group && who.gids.contains(&new));
            if who.uid != 0 && !(is_owner && is_own) {
                return Err(Error::NotPermitted);
            }
            *stored = new;
        }
        self.files.insert(name, file);
        Ok(())
    }

    fn rename(&mut self, who: Who, from: &'static str, to: &'static str) -> Result<()> {
        let file = self.find(who, from, Error::NotFound)?;
        if self.find(who, to, Error::Denied) == Err(Error::Denied) {
            return Err(Error::Denied);
        }
        self.files.remove(from);
        self.files.insert(to, file);
        Ok(())
    }

    /// The server's id for the user whom a new entry names.
    fn set_acl(&self, who: Who, name: &str, user: u32) -> Result<u32> {
        let file = self.find(who, name, Error::NotFound)?;
        let user = self.inward(User, user).ok_or(Error::Invalid)?;
        if [0, file.uid].contains(&who.uid) { Ok(user) } else { Err(Error::NotPermitted) }
    }
}

#[derive(Clone, Copy)]
struct Who {
    uid: u32,
    gids: [u32; 2],
}

fn named_users(actor: Actor, name: &str) -> Vec<u32> {
    let acl = actor.acl(name, AclKind::Access).unwrap();
    acl.into_iter().flat_map(|acl| acl.users).map(|(id, _)| id).collect()
}

/// Makes one call, and holds its answer against the model's.
fn call(dice: &mut Rng, model: &mut Model, (client, who): (Actor, Who), server: Actor) {
    let [name, other] = [(); 2].map(|()| dice.choice(NAMES).unwrap());
    let (id, mode, ownership) = (dice.u32(..IDS), dice.u32(..0o1000), |it: Attrs| it.ownership());
    match dice.u8(..8) {
        0 => {
            let set = SetAttrs { mode: Some(mode), ..SetAttrs::default() };
            let made = client.make(name, New::File, set).map(|node| ownership(node.attrs));
            assert_eq!(made, model.make(who, name, mode));
        }
        1 => assert_eq!(client.chown(name, id).map(drop), model.set_owner(who, name, User, id)),
        2 => assert_eq!(client.chgrp(name, id).map(drop), model.set_owner(who, name, Group, id)),
        3 => assert_eq!(client.rename(name, other).map(drop), model.rename(who, name, other)),
        4 => {
            let found = model.find(who, name, Error::NotFound);
            assert_eq!(client.remove(name).map(drop), found.map(|_| _ = model.files.remove(name)));
        }
        5 => {
            let acl = Acl { users: vec![(id, Rights::READ)], ..Acl::from_mode(mode) };
            let due = model.set_acl(who, name, id);
            assert_eq!(client.set_acl(name, AclKind::Access, Some(&acl)).map(drop), due.map(drop));
            assert!(due.iter().all(|user| named_users(server, name).contains(user)));
        }
        _ => {
            let file = Ownership { uid: id, gid: dice.u32(..IDS), mode: dice.u32(..0o10000) };
            server.make(name, New::File, SetAttrs::default()).ok();
            server.chown(name, file.uid).and(server.chgrp(name, file.gid)).unwrap();
            server.chmod(name, file.mode).unwrap();
            model.files.insert(name, file);
        }
    }
    // What a new owner or ACL does to the mode is the driver's business.
    if let Some(file) = model.files.get_mut(name) {
        file.mode = server.attrs(name).mode;
    }
}

/// By name, by id, by listing and in ACLs. Returns how many files are hidden.
fn compare_views(model: &Model, (client, who): (Actor, Who), server: Actor) -> usize {
    assert_eq!(server.ls("").unwrap(), Vec::from_iter(model.files.keys().copied()));
    let mut visible = Vec::new();
    for (&name, &file) in &model.files {
        let stored = server.node(name);
        assert_eq!(stored.attrs.ownership(), file);
        let due = |if_hidden| model.find(who, name, if_hidden).map(|file| model.shown(file));
        assert_eq!(client.find(name).map(|it| it.attrs.ownership()), due(Error::NotFound));
        assert_eq!(client.resolve(&stored.id).map(|it| it.attrs.ownership()), due(Error::Denied));
        if model.sees(who, file) {
            visible.push((stored.attrs.file_id, model.shown(file)));
            let shown =
                |id| Some(model.outward(User, id)).filter(|it| model.inward(User, *it) == Some(id));
            let mut users = Vec::from_iter(named_users(server, name).into_iter().filter_map(shown));
            users.sort_unstable();
            assert_eq!(named_users(client, name), users);
        }
    }
    let mut listing =
        Vec::from_iter(listed(client, "").iter().map(|it| (it.file_id, it.ownership())));
    [&mut listing, &mut visible].into_iter().for_each(|all| all.sort_by_key(|file| file.0));
    assert_eq!(listing, visible);
    model.files.len() - visible.len()
}

#[test]
fn mapping_and_cloaking_together_agree_with_the_model() {
    let mut hidden = 0;
    for seed in 0..150 {
        eprintln!("seed {seed}");
        let (dice, store) = (&mut Rng::with_seed(seed), memory());
        let (server, (mut model, fs)) =
            (Actor::new(&*store, Caller::ROOT), Model::draw(dice, &store));
        server.chmod("", 0o777).unwrap();
        for _ in 0..40 {
            let ids @ [uid, gid, other] = [(); 3].map(|()| dice.u32(..IDS));
            let groups = [other];
            let client = Actor::new(&fs, Caller { uid, gid, groups: &groups });
            match model.on_server(ids) {
                Err(refusal) => assert_eq!(client.ls(""), Err(refusal)),
                Ok(who) => {
                    call(dice, &mut model, (client, who), server);
                    hidden += compare_views(&model, (client, who), server);
                }
            }
        }
    }
    assert!(hidden > 1000, "only {hidden} files were hidden");
}
