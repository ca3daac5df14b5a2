//! What the rules and the realms make of a principal, before any account is looked up.

use serde::Deserialize;

use super::{DirectorySettings, User};

/// What the kernel allows.
const MAX_GROUPS: usize = 65_536;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Meaning {
    /// `None` is anonymous.
    Settled(Option<User>),
    /// The account of this name, unless its uid is lower.
    Account { name: String, min_uid: u32 },
}

pub(super) fn meaning(settings: &DirectorySettings, principal: &str) -> Meaning {
    let min_uid = settings.min_uid.max(1);
    let ignores_case = settings.ldap.as_ref().is_some_and(|ldap| ldap.ignore_case);
    let lower = ignores_case.then(|| principal.to_ascii_lowercase());
    let by_rule = settings.rules.iter().find_map(|rule| {
        // Otherwise a user could get past their rule by logging in with a capital letter.
        let is_near = |lower| starred(&rule.principal.to_ascii_lowercase(), lower).is_some();
        let near_miss = || lower.as_deref().is_some_and(is_near).then_some(Meaning::Settled(None));
        rule.apply(principal, min_uid).or_else(near_miss)
    });
    by_rule.unwrap_or_else(|| match principal.split_once('@') {
        Some((name, realm))
            if is_personal(name) && settings.realms.iter().flatten().any(|own| own == realm) =>
        {
            Meaning::Account { name: name.into(), min_uid }
        }
        _ => Meaning::Settled(None),
    })
}

/// If `principal` matches, the text that the pattern's `*` stands for.
fn starred<'a>(pattern: &str, principal: &'a str) -> Option<&'a str> {
    match pattern.split_once('*') {
        Some((before, after)) => {
            principal.strip_prefix(before)?.strip_suffix(after).filter(|part| is_plain(part))
        }
        None => (pattern == principal).then_some(""),
    }
}

/// Whether `text` is all or part of one component, with nothing escaped.
fn is_plain(text: &str) -> bool {
    !text.is_empty() && !text.contains(|c: char| matches!(c, '/' | '@' | '\\') || c.is_control())
}

/// Active Directory names a machine `HOST$`.
fn is_personal(name: &str) -> bool {
    is_plain(name) && !name.ends_with('$')
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "WrittenRule")]
pub(super) struct Rule {
    /// With at most one `*`, which is not in the realm.
    principal: String,
    target: Target,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Target {
    Settled(Option<User>),
    /// With a `*` only if the principal has one.
    Account(String),
}

impl Rule {
    /// `None` if the rule is not about this principal.
    fn apply(&self, principal: &str, min_uid: u32) -> Option<Meaning> {
        let starred = starred(&self.principal, principal)?;
        Some(match &self.target {
            Target::Settled(user) => Meaning::Settled(user.clone()),
            Target::Account(name) if !name.contains('*') => {
                Meaning::Account { name: name.clone(), min_uid: u32::from(name != "root") }
            }
            Target::Account(name) if is_personal(starred) => {
                Meaning::Account { name: name.replace('*', starred), min_uid }
            }
            Target::Account(_) => Meaning::Settled(None),
        })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenRule {
    principal: String,
    user: Option<String>,
    uid: Option<u32>,
    gid: Option<u32>,
    groups: Option<Vec<u32>>,
    #[serde(default)]
    anonymous: bool,
}

impl TryFrom<WrittenRule> for Rule {
    type Error = String;

    fn try_from(written: WrittenRule) -> Result<Self, String> {
        let WrittenRule { principal, user, uid, gid, groups, anonymous } = written;
        let mistake = |what: &str| Err(format!("the rule for {principal:?} {what}"));
        let stars = principal.matches('*').count();
        match principal.rsplit_once('@') {
            None | Some(("", _) | (_, "")) => return mistake("must name it as NAME@REALM"),
            Some((_, realm)) if realm.contains('*') => return mistake("must spell out its realm"),
            Some(_) if stars > 1 => return mistake("has more than one `*`"),
            Some(_) => {}
        }
        let target = match (user, uid, gid, groups, anonymous) {
            (None, None, None, None, true) => Target::Settled(None),
            (Some(name), None, None, None, false) => {
                if name.is_empty() {
                    return mistake("has an empty user");
                }
                if name.matches('*').count() > stars {
                    return mistake("has a `*` in its user that stands for nothing");
                }
                Target::Account(name)
            }
            (None, Some(uid), Some(gid), groups, false) => {
                let user = User::new(uid, gid, groups.unwrap_or_default());
                if uid == u32::MAX || user.groups.contains(&u32::MAX) {
                    return mistake("has the id 4294967295, which nobody can have");
                }
                if user.groups.len() > MAX_GROUPS {
                    return mistake(&format!("has more than {MAX_GROUPS} groups"));
                }
                Target::Settled(Some(user))
            }
            _ => return mistake("needs either `user`, or `uid` and `gid`, or `anonymous = true`"),
        };
        Ok(Self { principal, target })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ANONYMOUS: Meaning = Meaning::Settled(None);
    const SETTINGS: &str = r#"
        realms = ["LAB.TEST", "OTHER.TEST"]
        min_uid = 1000
        rules = [
            { principal = "guest@LAB.TEST", anonymous = true },
            { principal = "backup/vault@LAB.TEST", user = "root" },
            { principal = "web/*@LAB.TEST", user = "www-data" },
            { principal = "*/cron@LAB.TEST", user = "*" },
            { principal = "pi@PARTNER.TEST", uid = 7, gid = 9, groups = [8] },
            { principal = "*@PARTNER.TEST", user = "partner-*" },
        ]"#;

    fn of(principal: &str) -> Meaning {
        meaning(&toml::from_str(SETTINGS).unwrap(), principal)
    }

    fn account(name: &str, min_uid: u32) -> Meaning {
        Meaning::Account { name: name.into(), min_uid }
    }

    #[test]
    fn only_people_of_the_configured_realms_have_accounts() {
        assert_eq!(of("alice@LAB.TEST"), account("alice", 1000));
        assert_eq!(of("Zoë B@OTHER.TEST"), account("Zoë B", 1000));
        let strangers = ["alice", "alice@", "alice@lab.test", "alice@LAB.TEST.EVIL", "@LAB.TEST"];
        let machines = ["host/pc@LAB.TEST", "alice/admin@LAB.TEST", "PC$@LAB.TEST"];
        let disguised = [r"alice\@LAB.TEST@EVIL", r"alice@EVIL\@LAB.TEST", r"alice\@x@LAB.TEST"];
        let odd = ["alice\0@LAB.TEST", r"alice\n@LAB.TEST", ""];
        for principal in [&strangers[..], &machines, &disguised, &odd].concat() {
            assert_eq!(of(principal), ANONYMOUS, "{principal}");
        }
    }

    #[test]
    fn the_first_rule_that_matches_decides() {
        assert_eq!(of("guest@LAB.TEST"), ANONYMOUS);
        assert_eq!(of("web/cron@LAB.TEST"), account("www-data", 1));
        assert_eq!(of("alice/cron@LAB.TEST"), account("alice", 1000));
        assert_eq!(of("pi@PARTNER.TEST"), Meaning::Settled(Some(User::new(7, 9, [8]))));
        assert_eq!(of("bob@PARTNER.TEST"), account("partner-bob", 1000));
    }

    #[test]
    fn where_case_is_ignored_another_spelling_neither_escapes_a_rule_nor_gains_by_it() {
        assert_eq!(of("Guest@LAB.TEST"), account("Guest", 1000));
        let ldap = "ldap = { servers = [], base = '', ignore_case = true }";
        let lax = toml::from_str(&format!("{SETTINGS}\n{ldap}")).unwrap();
        for principal in ["Guest@LAB.TEST", "PI@PARTNER.TEST", "Backup/vault@LAB.TEST"] {
            assert_eq!(meaning(&lax, principal), ANONYMOUS, "{principal}");
        }
        assert_eq!(meaning(&lax, "Alice@LAB.TEST"), account("Alice", 1000));
    }

    #[test]
    fn a_star_stays_within_a_component_and_names_no_machine() {
        let too_wide = ["a/b/cron@LAB.TEST", "host/pc@PARTNER.TEST", r"a@EVIL\@PARTNER.TEST"];
        for principal in too_wide.into_iter().chain(["/cron@LAB.TEST", "PC$@PARTNER.TEST"]) {
            assert_eq!(of(principal), ANONYMOUS, "{principal}");
        }
    }

    #[test]
    fn only_a_rule_that_spells_out_root_allows_uid_0() {
        assert_eq!(of("backup/vault@LAB.TEST"), account("root", 0));
        assert_eq!(of("root/cron@LAB.TEST"), account("root", 1000));
        let lax = toml::from_str("realms = ['LAB.TEST']\nmin_uid = 0").unwrap();
        assert_eq!(meaning(&lax, "root@LAB.TEST"), account("root", 1));
    }

    #[test]
    fn mistakes_in_a_rule_are_named() {
        for (rule, expected) in [
            ("principal = 'alice', user = 'a'", "NAME@REALM"),
            ("principal = 'alice@*', user = 'a'", "spell out its realm"),
            ("principal = '*/*@R', user = 'a'", "more than one `*`"),
            ("principal = 'a@R', user = '*'", "stands for nothing"),
            ("principal = 'a@R', user = ''", "empty user"),
            ("principal = 'a@R', uid = 5", "needs either"),
            ("principal = 'a@R', user = 'a', groups = []", "needs either"),
            ("principal = 'a@R', anonymous = false", "needs either"),
            ("principal = 'a@R', uid = 4294967295, gid = 1", "nobody can have"),
        ] {
            let parsed = toml::from_str::<DirectorySettings>(&format!("rules = [{{ {rule} }}]"));
            let error = parsed.unwrap_err();
            assert!(error.message().contains(expected), "{rule}: {error}");
        }
    }
}
