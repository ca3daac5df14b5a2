//! RPCSEC_GSS, from a client that has the keys. A step is a [`Manner`], a service, two spare bytes,
//! a sequence number, and a step of [`crate::calls`].

use std::collections::HashSet;
use std::sync::Arc;

use rpc::Gss;
use testkit::client::gss::{DATA, DESTROY, FLAVOR, INIT, Service, Session, credential};
use testkit::client::nfs3;
use testkit::client::rpc::{Call, Rejection};
use testkit::client::xdr::{Raw, Reader, encode};

use crate::calls::seeds::{Steps, TOP, of_files};
use crate::calls::writing::xdr;
use crate::calls::{Caller, Step, WORDS, nfs4_seeds, open};
use crate::input::{Kind, join, pick, steps};
use crate::realm::REALM;
use crate::site::Storage;
use crate::{Refusals, Target};

pub(crate) const TARGET: Target = Target { name: "gss", run, seeds, words: WORDS };

const SEQUENCE_COUNTER: i8 = 9;

#[derive(Clone, Copy, PartialEq)]
enum Manner {
    Proper,
    /// The spare bytes say which byte of a proper call to change.
    Altered,
    /// The header is signed, and the arguments are the whole body.
    OwnBody,
    /// The arguments are the body of the credentials, and are signed.
    OwnCredentials,
    Destroy,
    /// Makes a new context, from a token with the bits of the arguments flipped.
    Init,
}

use Manner::{Altered, Destroy, Init, OwnBody, OwnCredentials, Proper};
const MANNERS: [Manner; 6] = [Proper, Altered, OwnBody, OwnCredentials, Destroy, Init];

struct Client {
    caller: Caller,
    session: Arc<Session>,
    /// The sequence numbers of the calls that have run.
    used: HashSet<u32>,
}

fn run(input: &[u8], refusals: &mut Refusals) {
    let (storage, gss) = (Storage::new(), Arc::<Gss>::default());
    gss.open(&REALM.kdc.keytab(), Some(&REALM.replays)).expect("a sound keytab");
    let mut caller = Caller::new(&storage, gss);
    caller.mount(refusals);
    let session = log_in(&mut caller, &[]).expect("a context");
    let mut client = Client { caller, session, used: HashSet::new() };
    for step in steps(input) {
        client.take(step, refusals);
    }
    client.caller.leave();
}

fn log_in(caller: &mut Caller, damage: &[u8]) -> Option<Arc<Session>> {
    let (initiation, token) = REALM.token("nfs", damage);
    let call = Call::new(nfs3::PROGRAM, 0, credential(1, INIT, 0, 1, &[]), encode(&[&&*token]));
    let reply = open(call.xid, caller.line(0).call(call.message())?).ok()?;
    let (_handle, major, _minor, _window, answer) =
        reply.clone().finish(|it| (it.opaque(), it.u32(), it.u32(), it.u32(), it.opaque()));
    // A ticket's options are not signed, so damage can take away the request for an answer.
    (major == 0 && !answer.is_empty()).then(|| Session::finish(initiation, reply))
}

impl Client {
    fn take(&mut self, step: &[u8], refusals: &mut Refusals) -> Option<()> {
        let (&[manner, service, place, bits], rest) = step.split_first_chunk()?;
        let (manner, service) = (pick(&MANNERS, manner), pick(&Service::ALL, service));
        let (sequence, rest) = rest.split_at_checked(4)?;
        let sequence = u32::from_be_bytes(*self.caller.known.fill(sequence).first_chunk()?);
        let call = self.caller.call_of(Step::read(rest)?)?;
        let session = Arc::clone(&self.session);
        let header = |step| session.header(&call, step, sequence, service);
        let mut record = match manner {
            Proper | Altered => {
                [header(DATA), session.body(&call.args, sequence, service)].concat()
            }
            OwnBody => [header(DATA), call.args.clone()].concat(),
            OwnCredentials => {
                let signed = encode(&[&Raw(&call.message()[..24]), &FLAVOR, &&*call.args]);
                encode(&[&Raw(&signed), &FLAVOR, &&*session.keys.mic(&signed).ok()?])
            }
            Destroy => header(DESTROY),
            Init => {
                let made = log_in(&mut self.caller, &call.args).ok_or("no context");
                (self.session, self.used) = (refusals.unless(made)?, HashSet::new());
                return Some(());
            }
        };
        let is_altered = manner == Altered && bits != 0;
        if is_altered {
            let at = usize::from(place) % record.len();
            record[at] ^= bits;
        }
        let xid = Reader::new(record.clone()).u32();
        let reply = self.caller.line(0).call(record).ok_or(Rejection::Closed);
        let reply = refusals.unless(reply.and_then(|reply| open(xid, reply)))?;

        // A sealed token may be rotated by a whole turn, and under `krb5` a body is not signed.
        assert!(!(is_altered && service == Service::Integrity), "an altered call has run");
        assert!(manner != OwnBody || service == Service::None, "a forged body has run");
        if manner == Proper {
            assert!(self.used.insert(sequence), "a replayed call has run");
            self.caller.check(&call, session.open(reply, service), refusals);
        }
        Some(())
    }
}

fn seeds() -> Vec<Vec<u8>> {
    let step = |manner: Manner, service: u8, call: &[u8]| {
        let place = MANNERS.iter().zip(0..).find(|(listed, _)| **listed == manner);
        let start = [place.map_or(0, |(_, place)| place), service, 40, 0];
        [&start, &Kind::Counter.at(SEQUENCE_COUNTER)[..], call].concat()
    };
    let all_as = |manner, service, calls: &Steps| {
        join(&Vec::from_iter(calls.iter().map(|call| step(manner, service, call))))
    };
    let files = of_files(TOP);
    let machine_credentials = nfs4_seeds::session(xdr![1, 2, 0, 0x200_1f00, 2, 0x20_4110, 0]);
    let (null, token) = ([0, 1, 0], [&[0, 1, 0], &[0; 64][..]].concat());
    // NULL ignores these, which become credentials once the manner is changed.
    let start_anew = [&null[..], &xdr![1, INIT, 0, 1, 0]].concat();
    let mut seeds = vec![
        join(&[step(Destroy, 1, &null), step(Init, 0, &token), step(Proper, 2, &null)]),
        all_as(OwnBody, 0, &files[0]),
        all_as(Altered, 1, &files[0]),
        all_as(Proper, 1, &machine_credentials),
    ];
    seeds.extend((0..3).map(|service| all_as(Proper, service, &files[2])));
    seeds.push(all_as(Proper, 2, &[&files[4][..], &[start_anew]].concat()));
    seeds
}
