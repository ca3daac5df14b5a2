//! The mirrors of one repository, and which of them to ask first.

use std::cmp::Reverse;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use web::Bytes;

use super::mirror::{Fault, Mirror};
use super::{Error, Library, Result};
use crate::{Address, Object, RootFile, Salt};

const MAX_MIRRORS: usize = 64;
/// A mirror that takes longer for an object is asked after those that were quicker.
const SLOW: Duration = Duration::from_secs(1);
/// How long a failure or slowness is held against a mirror.
const DISGRACE: Duration = Duration::from_secs(300);
/// Once one mirror has given a good root, how long the others have to give a fresher one.
const GRACE: Duration = Duration::from_secs(3);

pub(super) struct Mirrors {
    pub(super) library: Arc<Library>,
    members: Vec<Member>,
}

struct Member {
    url: String,
    mirror: Mirror,
    record: Mutex<Record>,
}

#[derive(Default)]
struct Record {
    /// Of the root that it gave last, if that was signed for the address.
    serial: Option<u64>,
    /// Why that root was of no use.
    root_fault: Option<String>,
    object_fault: Option<(Instant, String)>,
    /// When its last object was asked for and how long that took, if it was slow.
    delay: Option<(Instant, Duration)>,
}

#[derive(Clone, Debug)]
pub struct MirrorStatus {
    pub url: String,
    /// Of the root that it gave last.
    pub serial: Option<u64>,
    pub fault: Option<String>,
}

/// An object that has been verified.
pub(super) struct Fetched {
    pub stored: Bytes,
    pub plain: Bytes,
    pub is_remote: bool,
}

/// No mirror gave a root that can be used.
pub(super) struct NoRoot {
    pub error: Error,
    /// None of them could be reached.
    pub is_offline: bool,
}

impl Mirrors {
    pub(super) fn new<'a>(
        library: &Arc<Library>,
        urls: impl IntoIterator<Item = &'a String>,
    ) -> Result<Arc<Self>> {
        let mut members: Vec<Member> = Vec::new();
        for url in urls {
            if members.iter().any(|member| member.url == *url) {
                continue;
            }
            if members.len() == MAX_MIRRORS {
                return Err(Error::Unusable(format!("there are more than {MAX_MIRRORS} mirrors")));
            }
            let mirror = Mirror::new(url, &library.settings)?;
            members.push(Member { url: url.clone(), mirror, record: Mutex::default() });
        }
        Ok(Arc::new(Self { library: Arc::clone(library), members }))
    }

    pub(super) fn status(&self) -> Vec<MirrorStatus> {
        let status = |member: &Member| {
            let record = member.record.lock();
            let of_object = || record.disgrace().map(|(_, why)| why.clone());
            let fault = record.root_fault.clone().or_else(of_object);
            MirrorStatus { url: member.url.clone(), serial: record.serial, fault }
        };
        self.members.iter().map(status).collect()
    }

    /// What each mirror last said of the root.
    pub(super) fn account(&self) -> String {
        let line = |member: &Member| match &*member.record.lock() {
            Record { root_fault: Some(why), .. } => format!("mirror {}: root: {why}", member.url),
            Record { serial: Some(serial), .. } => {
                format!("mirror {} has serial {serial}", member.url)
            }
            Record { .. } => format!("mirror {} has not answered", member.url),
        };
        self.members.iter().map(line).collect::<Vec<_>>().join("; ")
    }

    /// From the first mirror that sends the very object.
    pub(super) fn fetch(&self, salt: &Salt, object: &Object) -> Result<Fetched> {
        let mut order: Vec<_> = self.members.iter().collect();
        order.sort_by_cached_key(|member| {
            let record = member.record.lock();
            let failed_at = record.disgrace().map(|(since, _)| *since);
            let delay = record.delay.filter(|(since, _)| since.elapsed() < DISGRACE);
            (failed_at, delay.map(|(_, took)| took), Reverse(record.serial))
        });
        let (path, settings) = (object.id.path(), &self.library.settings);
        let mut faults = Vec::new();
        for member in order {
            let start = Instant::now();
            let stored = member.mirror.fetch(&path, object.stored_limit(), settings);
            let fetched = stored.map(Bytes::from).and_then(|stored| {
                let plain = object.open_shared(salt, &stored).map_err(Fault::wrong)?;
                Ok(Fetched { stored, plain, is_remote: matches!(member.mirror, Mirror::Web(_)) })
            });
            match fetched {
                Ok(fetched) => {
                    let took = start.elapsed();
                    member.record.lock().delay = (took > SLOW).then_some((start, took));
                    return Ok(fetched);
                }
                Err(fault) => {
                    faults.push(format!("mirror {}: {path}: {fault}", member.url));
                    self.disgrace(member, format!("{path}: {fault}"));
                }
            }
        }
        Err(Error::Unavailable(faults.join("; ")))
    }

    fn disgrace(&self, member: &Member, why: String) {
        let mut record = member.record.lock();
        if record.disgrace().is_none() && self.members.len() > 1 {
            tracing::warn!("mirror {}: {why}; the others are asked first", member.url);
        }
        record.object_fault = Some((Instant::now(), why));
    }

    /// Asks all at once. The root may have expired. An answer that comes too late for this call
    /// still reaches the trust records, and so counts in the next.
    pub(super) fn freshest(self: &Arc<Self>, address: &Address) -> Result<RootFile, NoRoot> {
        let (sender, answers) = mpsc::channel();
        for index in 0..self.members.len() {
            let (mirrors, address, sender) = (Arc::clone(self), address.clone(), sender.clone());
            let ask = move || sender.send(mirrors.ask(&mirrors.members[index], &address)).ok();
            thread::Builder::new().name("root".into()).spawn(ask).map_err(|error| NoRoot {
                error: Error::Local(format!("cannot start a thread: {error}")),
                is_offline: false,
            })?;
        }
        drop(sender);

        let (mut best, mut is_offline) = (None::<RootFile>, true);
        let mut deadline = None::<Instant>;
        loop {
            let answer = match deadline {
                None => answers.recv().ok(),
                Some(end) => answers.recv_timeout(end.duration_since(Instant::now())).ok(),
            };
            let Some(answer) = answer else { break };
            match answer.map_err(|error| NoRoot { error, is_offline: false })? {
                Ok(file) => {
                    if file.root.expires() > super::now() {
                        deadline.get_or_insert(Instant::now() + GRACE);
                    }
                    let rank = |file: &RootFile| (file.root.serial, file.revocations.len());
                    best = best.filter(|best| rank(best) >= rank(&file)).or(Some(file));
                }
                Err(fault) => is_offline &= matches!(fault, Fault::Unreachable(_)),
            }
        }
        best.ok_or_else(|| NoRoot { error: Error::Unavailable(self.account()), is_offline })
    }

    /// The outer error holds whatever other mirrors say.
    fn ask(&self, member: &Member, address: &Address) -> Result<Result<RootFile, Fault>> {
        let Library { settings, trust, .. } = &*self.library;
        let bytes = member.mirror.fetch(RootFile::PATH, RootFile::MAX_SIZE, settings);
        let mut answer = bytes.and_then(|bytes| RootFile::parse(&bytes).map_err(Fault::wrong));
        let mut serial = None;
        if let Ok(file) = &answer {
            serial = file.trace(address.key, &address.name).is_ok().then_some(file.root.serial);
            if let Err(why) = trust.admit(address, file, super::now())? {
                answer = Err(Fault::Wrong(why));
            }
        }
        let fault = answer.as_ref().err().map(Fault::to_string);
        let mut record = member.record.lock();
        if let (Some(why), None, 2..) = (&fault, &record.root_fault, self.members.len()) {
            tracing::warn!("mirror {}: root: {why}", member.url);
        }
        (record.serial, record.root_fault) = (serial, fault);
        Ok(answer)
    }
}

impl Record {
    fn disgrace(&self) -> Option<&(Instant, String)> {
        self.object_fault.as_ref().filter(|(since, _)| since.elapsed() < DISGRACE)
    }
}
