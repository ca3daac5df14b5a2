//! The options of an entry, as one list after another changes them.

use std::path::{Path, PathBuf};

use foldhash::HashSet;
use rules::{IdKind, IdMap, MapRule, Target, Unmapped};

use super::flavours::{self, Flavours};
use super::layers::LayersDraft;
use super::list::Setting;
use super::reading::ReadingDraft;
use super::report::{Fault, Report, Span};
use super::root::Root;
use super::rule_sets::{Map, RuleSet, RuleSets};
use super::scanner::Word;
use super::shares::{self, SmbDraft};
use super::vocabulary::{self, Known, Meaning, Switch};
use super::{rule_syntax, values};
use crate::{Flavour, Fsid, Options, Rates, Source, Transports};

/// What all entries of one load share.
pub(super) struct Context {
    pub(super) report: Report,
    pub(super) rule_sets: RuleSets,
    pub(super) root: Root,
    /// Where the files are that options name by a relative path.
    pub(super) folder: PathBuf,
    /// The options that have been said to make no difference, by document.
    pub(super) noted: HashSet<(usize, &'static str)>,
}

/// Cloning costs the same however many rules it has.
#[derive(Clone, Default)]
pub(super) struct Draft {
    flavours: Flavours,
    transports: Transports,
    switches: [bool; Switch::COUNT],
    /// Without its rules and its squash flags.
    ids: IdMap,
    map: RuleSet,
    /// The latest `range_map` or `map_static`.
    mapped_at: Option<Span>,
    cloak: RuleSet,
    fsid: Fsid,
    rates: Rates,
    smb: SmbDraft,
    casefold: Option<bool>,
    follow_symlinks: Option<bool>,
    pub(super) source: Option<(Source, Span)>,
    reading: ReadingDraft,
    layers: LayersDraft,
    /// With no path, it is the source that must be a mount point.
    pub(super) mountpoint: Option<(Option<PathBuf>, Span)>,
    pub(super) sets_identity: bool,
}

impl Draft {
    /// Applies a list of an exports file.
    pub(super) fn apply(&mut self, settings: &[Setting], context: &mut Context) {
        self.flavours.end_list();
        self.extend(settings, context);
    }

    /// Applies options as if they stood at the end of the list before.
    pub(super) fn extend(&mut self, settings: &[Setting], context: &mut Context) {
        // In `squash_uids=1-9,20`, the commas belong to the value.
        let mut squashing = None;
        for setting in settings {
            let result = match (vocabulary::find(&setting.name.bytes), squashing) {
                (Some(known), _) => {
                    squashing = match known.meaning {
                        Meaning::SquashIds(kind) => Some(kind),
                        _ => None,
                    };
                    self.set(known, setting, context)
                }
                (None, Some(kind)) if setting.is_numeric() => {
                    self.squash(kind, &setting.name, context)
                }
                (None, _) => Err(vocabulary::unknown(&setting.name)),
            };
            context.report.check(result);
        }
    }

    fn set(&mut self, known: Known, setting: &Setting, context: &mut Context) -> Result<(), Fault> {
        let Context { report, rule_sets, root, .. } = context;
        let (name, span) = (known.name, setting.name.span);
        root.check_option(known, span)?;
        self.sets_identity |= known.meaning.sets_identity();
        match known.meaning {
            Meaning::Flag(flag, on) => {
                setting.no_value()?;
                self.flavours.set(flag, on, span);
            }
            Meaning::Switch(switch, on) => {
                setting.no_value()?;
                self.switches[switch as usize] = on;
            }
            Meaning::Inert => setting.no_value()?,
            Meaning::Sec => self.select_flavours(setting.word("sys")?, report)?,
            Meaning::Xprtsec => self.transports = transports(setting.word("tls")?, report)?,
            Meaning::Anonymous(IdKind::User) => {
                self.ids.anon_uid = values::anonymous_id(setting.word("65534")?)?;
            }
            Meaning::Anonymous(IdKind::Group) => {
                self.ids.anon_gid = values::anonymous_id(setting.word("65534")?)?;
            }
            Meaning::SquashIds(kind) => {
                let message = format!("`{name}` is enforced here, but the Linux server ignores it");
                report.warn(span, message, "remove it if these ids are to keep their access");
                self.squash(kind, setting.word("1-99")?, context)?;
            }
            Meaning::Fsid => self.fsid = values::fsid(setting.word("1")?, self.fsid)?,
            Meaning::Mountpoint => {
                let path = match setting.value.as_deref() {
                    None | Some([]) => None,
                    Some(_) => Some(values::absolute_path(setting.word("/mnt")?)?),
                };
                self.mountpoint = Some((path, span));
            }
            Meaning::Reexport => {
                let ways = ["none", "auto-fsidnum", "predefined-fsidnum"];
                values::keyword(setting.word("none")?, "a way to re-export", &ways, report)?;
            }
            Meaning::Replicas => _ = setting.word("/path@host")?,
            Meaning::Source => {
                let word = setting.word("/srv/files")?;
                self.source =
                    Some((root.source(word, &context.folder, report.input())?, word.span));
            }
            Meaning::Reading(option) => self.reading.set(option, setting)?,
            Meaning::Layer(option) => {
                self.layers.set(option, setting, (root, &context.folder), report)?;
            }
            Meaning::RangeMap => {
                let rules = rule_syntax::map_rules(setting.words("id 1000 map 2000")?, report);
                self.map = rule_sets.add_to_map(self.map, rules);
                self.mapped_at = Some(span);
            }
            Meaning::MapStatic => {
                let word = setting.word("/etc/tabard/lab.map")?;
                let path = root.map_file(word, &context.folder)?;
                self.map = rule_sets.add_map_file(self.map, (root, &path), word.span, report)?;
                self.mapped_at = Some(span);
            }
            Meaning::Unmapped => self.ids.unmapped = Some(unmapped(setting.word("deny")?, report)?),
            Meaning::CloakList => {
                let rules = rule_syntax::cloak_rules(setting.words("uid +000 1000 -1")?, report);
                self.cloak = rule_sets.add_to_cloak(self.cloak, rules);
            }
            Meaning::Bandwidth => self.rates.bandwidth = Some(values::rate(setting.word("100M")?)?),
            Meaning::Operations => {
                self.rates.operations = Some(values::rate(setting.word("5000")?)?);
            }
            Meaning::Smb => self.smb.name = Some((shares::name(setting.word("files")?)?, span)),
            Meaning::SmbGuest => self.smb.guest = setting.no_value().map(|()| Some(span))?,
            Meaning::SmbEncrypt => self.smb.encrypt = setting.no_value().map(|()| Some(span))?,
            Meaning::Casefold(on) => self.casefold = setting.no_value().map(|()| Some(on))?,
            Meaning::FollowSymlinks(on) => {
                self.follow_symlinks = setting.no_value().map(|()| Some(on))?;
            }
            Meaning::Unsupported => {
                let message = format!("`{name}` is not supported in this version");
                return Err(Fault::new(span, message, "remove the option, or the whole entry"));
            }
        }
        let marks_root = name == "fsid" && self.fsid.number == Some(0);
        if let Some(why) = known.why_inert().filter(|_| !marks_root)
            && context.noted.insert((span.document, name))
        {
            let message = format!("`{name}` has no effect here: {why}");
            context.report.note(span, message, "it does no harm, here or further on");
        }
        Ok(())
    }

    fn select_flavours(&mut self, list: &Word, report: &mut Report) -> Result<(), Fault> {
        self.flavours.end_list();
        for word in list.split(|byte| byte == b':') {
            let name = values::keyword(&word, "a security flavour", flavours::NAMES, report)?;
            self.flavours.select(name);
        }
        Ok(())
    }

    fn squash(&mut self, kind: IdKind, range: &Word, context: &mut Context) -> Result<(), Fault> {
        let (low, high) = rule_syntax::dashed_range(range)?;
        let rule = MapRule { kind, low, high, target: Target::Anonymous };
        self.map = context.rule_sets.add_to_map(self.map, vec![(rule, range.span)]);
        Ok(())
    }

    /// The options, with paths as written. `None` after an error.
    pub(super) fn finish(&self, path: &Path, context: &mut Context) -> Option<Options> {
        let mut flavours = self.finish_flavours(context);
        let cloak = match self.cloak {
            Some(set) => Some(context.rule_sets.cloak(set, &mut context.report)?),
            None => None,
        };
        let source = self.source.as_ref().map(|(source, _)| source.clone());
        let source = source.unwrap_or_else(|| Source::Local(path.into()));
        let source = context.report.check(self.reading.complete(source))?;
        for flavour in flavours.iter_mut().flatten() {
            flavour.read_only |= source.reading().is_some();
        }
        let mountpoint = match (&self.mountpoint, &source) {
            (None, _) => None,
            (Some((Some(path), _)), _) | (Some(_), Source::Local(path)) => Some(path.clone()),
            (Some((None, span)), _) => {
                let help = "remove the option, or name a directory: `mountpoint=/mnt`";
                context.report.error(*span, "this `source` is never a mount point", help);
                return None;
            }
        };
        let is_on = |switch: Switch| self.switches[switch as usize];
        let mut options = Options {
            flavours: flavours?,
            transports: self.transports,
            grants: is_on(Switch::Grants),
            source,
            names_source: self.source.is_some(),
            links: Default::default(),
            layers: Default::default(),
            dircache: Default::default(),
            audit: None,
            sync: !is_on(Switch::Async),
            crossmnt: is_on(Switch::Crossmnt),
            nohide: is_on(Switch::Nohide),
            mountpoint,
            readdirplus: !is_on(Switch::Nordirplus),
            cloak,
            no_client_cache: is_on(Switch::NoClientCache),
            manage_gids: is_on(Switch::ManageGids),
            sets_identity: self.sets_identity,
            fsid: self.fsid,
            secure_locks: !is_on(Switch::InsecureLocks),
            acl: !is_on(Switch::NoAcl),
            rates: self.rates,
            smb: None,
            casefold: self.casefold,
            follow_symlinks: self.follow_symlinks,
        };
        self.layers.finish(&mut options, &mut context.report);
        self.smb.finish(&mut options, &mut context.report);
        Some(options)
    }

    fn finish_flavours(&self, context: &mut Context) -> Option<Vec<Flavour>> {
        let Context { report, rule_sets, .. } = context;
        let mut flavours = self.flavours.finish(&self.ids, report);
        for flavour in &mut flavours {
            flavour.casefold = self.casefold == Some(true);
            flavour.follow_symlinks = self.follow_symlinks == Some(true);
        }
        let squashes_all = |flavour: &Flavour| flavour.ids.all_squash;
        let map = match self.map {
            Some(set) => Some(rule_sets.map(set, report)?),
            None => None,
        };
        let mut unmapped = self.ids.unmapped;
        match (self.mapped_at, &map) {
            (Some(span), _) if flavours.iter().any(squashes_all) => {
                let help = "remove `all_squash`; ids that no rule lists are squashed anyway";
                report.error(span, "`all_squash` cannot be combined with mapping rules", help);
                return None;
            }
            (Some(span), Some(map)) => warn_of_gaps(map, unmapped, span, report),
            // An empty map file must not turn into leave to be anyone.
            (Some(_), None) => unmapped = unmapped.or(Some(Unmapped::Squash)),
            // `squash_uids` and `squash_gids` add nothing to this.
            (None, _) if flavours.iter().all(squashes_all) => return Some(flavours),
            (None, _) => {}
        }
        for Flavour { ids, .. } in &mut flavours {
            ids.unmapped = unmapped;
            if let Some(map) = &map {
                ids.ranges = map.ranges.clone();
            }
        }
        Some(flavours)
    }
}

fn warn_of_gaps(map: &Map, unmapped: Option<Unmapped>, span: Span, report: &mut Report) {
    let is_deny_list = map.ranges.is_deny_list();
    if is_deny_list && unmapped.is_none() {
        report.warn(
            span,
            "these rules only squash to anonymous, so they are a deny list: other ids pass",
            "say which you mean, with `unmapped=pass` or `unmapped=squash`",
        );
    }
    let passes = unmapped.map_or(is_deny_list, |stated| stated == Unmapped::Pass);
    let help = "add some, or write `id` for a uid and a gid rule in one";
    if !map.has_gids {
        let fate = if passes { "passes unchanged" } else { "becomes anonymous" };
        report.warn(span, format!("there are uid rules but no gid rule: every group {fate}"), help);
    } else if !map.has_uids && !passes {
        report.warn(span, "there are gid rules but no uid rule: every user is unlisted", help);
    }
}

fn unmapped(word: &Word, report: &mut Report) -> Result<Unmapped, Fault> {
    let fates = ["squash", "pass", "deny"];
    Ok(match values::keyword(word, "a value of `unmapped`", &fates, report)? {
        "squash" => Unmapped::Squash,
        "pass" => Unmapped::Pass,
        _ => Unmapped::Deny,
    })
}

fn transports(list: &Word, report: &mut Report) -> Result<Transports, Fault> {
    let mut allowed = Transports { plain: false, tls: false, mtls: false };
    for word in list.split(|byte| byte == b':') {
        match values::keyword(&word, "a transport", &["none", "tls", "mtls"], report)? {
            "none" => allowed.plain = true,
            "tls" => allowed.tls = true,
            _ => allowed.mtls = true,
        }
    }
    Ok(allowed)
}
