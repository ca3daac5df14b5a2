//! Mapping and cloaking rules in any number, and the users that they cover.
//!
//! However many rules there are, they share out one span of ids. Each leaves a gap before the
//! next, so that the server cannot merge them.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use testkit::client::nfs3::{Error, How, SetAttrs};
use testkit::{Launch, Server};

use super::client::Client;
use super::make_file;

const SPAN: u32 = 10_000_000;
const FIRST_ON_CLIENT: u32 = 10_000_000;
const FIRST_ON_SERVER: u32 = 50_000_000;
/// The start of a span in which there is no caller and no owner.
const FIRST_UNUSED: u32 = 90_000_000;

/// How many users own files, apart from the caller.
pub(crate) const OWNERS: u32 = 1000;

/// Falls under a rule in the middle.
pub(crate) const CALLER: User = User(SPAN / 2 + 1);

/// A place in the span. A user's gid is the same number as their uid.
#[derive(Clone, Copy)]
pub(crate) struct User(u32);

impl User {
    /// Owners are spread evenly over the rules.
    pub(crate) fn owner(index: u32) -> Self {
        Self(index * (SPAN / OWNERS))
    }

    pub(crate) fn on_client(self) -> u32 {
        FIRST_ON_CLIENT + self.0
    }

    pub(crate) fn on_server(self) -> u32 {
        FIRST_ON_SERVER + self.0
    }
}

/// Each number is how many rules there are in each layer that has any.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Policy {
    Plain,
    /// Both layers have rules, and none of them covers a caller or a file.
    Unused(u32),
    Mapping(u32),
    Cloaking(u32),
    Both(u32),
    /// Both, and one rule elsewhere that hides every mode. No file can then be passed by its mode.
    Strict(u32),
}

impl Policy {
    /// What Tabard carries wherever rules are not the subject.
    pub(crate) const USUAL: Self = Self::Both(1000);

    /// The id that makes a client the [`CALLER`].
    pub(crate) fn caller(self) -> u32 {
        match self {
            Self::Mapping(_) | Self::Both(_) | Self::Strict(_) => CALLER.on_client(),
            Self::Plain | Self::Unused(_) | Self::Cloaking(_) => CALLER.on_server(),
        }
    }

    /// A line of an exports file.
    pub(crate) fn export(self, folder: &Path, options: &str) -> String {
        let map = |count| mapping(count, FIRST_ON_CLIENT, FIRST_ON_SERVER);
        let cloak = |count| cloaking(count, FIRST_ON_SERVER);
        let rules = match self {
            Self::Plain => String::new(),
            Self::Unused(count) => {
                let map = mapping(count, FIRST_UNUSED, FIRST_UNUSED + SPAN);
                format!(",unmapped=pass,{map},{}", cloaking(count, FIRST_UNUSED))
            }
            Self::Mapping(count) => format!(",{}", map(count)),
            Self::Cloaking(count) => format!(",{}", cloak(count)),
            Self::Both(count) => format!(",{},{}", map(count), cloak(count)),
            Self::Strict(count) => {
                format!(",{},{}\n uid +000 {FIRST_UNUSED}", map(count), cloak(count))
            }
        };
        format!("{} *(rw,insecure,{options}{rules})\n", folder.display())
    }

    pub(crate) fn launch(self, binary: &Path, folder: &Path, options: &str) -> Launch {
        Server::launch(binary).exports(self.export(folder, options))
    }

    /// Mounts `folder` as the caller, and checks that the rules are really at work.
    pub(crate) fn mount(self, server: &Server, folder: &Path) -> Client {
        let client = Client::mount(server.address(), server.address(), folder, self.caller());
        let (mine, secret) = (folder.join("mine"), folder.join("secret"));

        let how = How::Guarded(SetAttrs::mode(0o600));
        let made = client.nfs.create(&client.root, "mine", how).expect("CREATE");
        let stored = fs::metadata(&mine).expect("the new file").uid();
        assert_eq!((made.attrs.uid, stored), (self.caller(), CALLER.on_server()));

        make_file(&secret, b"", User::owner(1).on_server(), 0o600);
        let hidden = client.nfs.lookup(&client.root, "secret") == Err(Error::NoEnt);
        assert_eq!(hidden, matches!(self, Self::Cloaking(_) | Self::Both(_) | Self::Strict(_)));

        [mine, secret].iter().try_for_each(fs::remove_file).expect("removing a file");
        client
    }
}

fn mapping(count: u32, first: u32, first_target: u32) -> String {
    let rule =
        |(low, high)| format!("\n id {} {} map {}", first + low, first + high, first_target + low);
    format!("range_map={}", String::from_iter(ranges(count).map(rule)))
}

/// Half are for uids and half for gids, so that every file falls under one of each.
fn cloaking(count: u32, first: u32) -> String {
    let pair = |(low, high)| {
        let ids = format!("{} {}", first + low, first + high);
        format!("\n uid +077 {ids}\n gid +077 {ids}")
    };
    format!("cloak_list={}", String::from_iter(ranges(count / 2).map(pair)))
}

fn ranges(count: u32) -> impl Iterator<Item = (u32, u32)> {
    let width = SPAN / count;
    (0..count).map(move |index| (index * width, (index + 1) * width - 2))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_stay_apart_and_cover_every_user() {
        for count in [5, 10, 500, 1000, 50_000, 100_000] {
            let ranges = Vec::from_iter(ranges(count));
            assert!(ranges.windows(2).all(|pair| pair[0].1 + 1 < pair[1].0));
            for User(place) in (0..OWNERS).map(User::owner).chain([CALLER]) {
                let (low, high) = ranges[ranges.partition_point(|range| range.1 < place)];
                assert!((low..=high).contains(&place), "{place} among {count} rules");
            }
        }
    }
}
