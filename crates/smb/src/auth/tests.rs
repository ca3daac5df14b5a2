use std::cell::Cell;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use tempfile::TempDir;

use super::der::{APPLICATION, OID, SEQUENCE, field, wrap};
use super::ntlm::{hmac, nt_hash, response_key};
use super::spnego::{Carried, Mechanism, SPNEGO, Verdict, answer, read_answer};
use super::*;
use crate::status::{Result, Status};
use crate::wire::{Writer, utf16};

const UID: u32 = 54_321;
/// Unicode and extended security.
const NEGOTIATE: &[u8] = b"NTLMSSP\0\x01\0\0\0\x01\0\x08\0";

struct Rig {
    state: TempDir,
    auth: Authenticator,
    paused_until: Cell<Option<Instant>>,
    may_be_guest: bool,
}

#[derive(Clone, Copy)]
enum Mic {
    Absent,
    Right,
    Wrong,
}

impl Pausable for Rig {
    fn pause(&self, until: Instant) {
        self.paused_until.set(Some(until));
    }
}

impl Rig {
    fn new() -> Self {
        let state = TempDir::new().unwrap();
        let users = Users::open(UserFile::in_state(state.path())).unwrap();
        let auth = Authenticator::new(users, Arc::default(), "files.example");
        let rig = Self { state, auth, paused_until: None.into(), may_be_guest: false };
        rig.file().add(Account::new("Zoë", (UID, 7), &[9], "right").unwrap(), false).unwrap();
        rig
    }

    fn file(&self) -> UserFile {
        UserFile::in_state(self.state.path())
    }

    fn step(&self, exchange: &mut Exchange, token: &[u8]) -> Result<Step> {
        let (address, may_be_guest) = ([192, 0, 2, 1].into(), self.may_be_guest);
        let asker = Asker { address, may_be_guest, will_block: &|| (), sender: self };
        exchange.step(&self.auth, asker, token)
    }

    fn go_on(&self, exchange: &mut Exchange, token: &[u8]) -> Vec<u8> {
        let Ok(Step::Continue(reply)) = self.step(exchange, token) else { panic!("it ended") };
        reply
    }

    fn finish(&self, exchange: &mut Exchange, token: &[u8]) -> Result<Login> {
        let Step::Done { login, .. } = self.step(exchange, token)? else { panic!("it goes on") };
        Ok(login)
    }

    fn log_in(&self, user: &str, password: &str, mic: Mic) -> Result<Login> {
        let exchange = &mut Exchange::default();
        let challenge = self.go_on(exchange, NEGOTIATE);
        self.finish(exchange, &authenticate(&challenge, user, password, mic))
    }

    fn refusal(&self, user: &str, password: &str, mic: Mic) -> Option<Status> {
        self.log_in(user, password, mic).err()
    }
}

fn authenticate(challenge: &[u8], user: &str, password: &str, mic: Mic) -> Vec<u8> {
    let claim: &[u8] = if matches!(mic, Mic::Absent) { &[] } else { &[6, 0, 4, 0, 2, 0, 0, 0] };
    let blob = [&[1, 1][..], &[0; 26], claim, &[0; 8]].concat();
    let key = response_key(&nt_hash(password), user, "");
    let proof = hmac(&key, &[&challenge[24..32], &blob]);
    let mut message = message_with(&[&proof[..], &blob].concat(), user);
    if let Mic::Right = mic {
        let code = hmac(&hmac(&key, &[&proof]), &[NEGOTIATE, challenge, &message]);
        message[72..88].copy_from_slice(&code);
    }
    message
}

fn message_with(response: &[u8], user: &str) -> Vec<u8> {
    let (mut message, mut offset) = (Vec::new(), 88);
    let fields = [&[][..], response, &[], &utf16::encode(user), &[], &[]];
    let out = &mut Writer::new(&mut message);
    out.bytes(b"NTLMSSP\0").u32(3);
    for field in fields {
        out.len16(field.len()).len16(field.len()).len32(offset);
        offset += field.len();
    }
    out.bytes(&NEGOTIATE[12..]).zeros(24).bytes(&fields.concat());
    message
}

fn offer(mechanisms: &[Mechanism]) -> Vec<u8> {
    let oids: Vec<u8> = mechanisms.iter().flat_map(|it| wrap(OID, it.oid())).collect();
    let fields = wrap(SEQUENCE, &wrap(field(0), &wrap(SEQUENCE, &oids)));
    wrap(APPLICATION, &[wrap(OID, SPNEGO), wrap(field(0), &fields)].concat())
}

#[test]
fn the_password_decides_with_and_without_a_mic() {
    for mic in [Mic::Absent, Mic::Right] {
        let rig = Rig::new();
        let login = rig.log_in("ZOË", "right", mic).unwrap();
        assert_eq!((&*login.name, login.caller().uid), ("Zoë", UID));
        assert_eq!(login.caller().groups, [7, 9]);
        for (user, password) in [("Zoë", "wrong"), ("Zoë", ""), ("nobody", "right")] {
            assert_eq!(rig.refusal(user, password, mic), Some(Status::LOGON_FAILURE));
        }
        assert_eq!(rig.refusal("Zoë", "right", Mic::Wrong), Some(Status::LOGON_FAILURE));
    }
}

#[test]
fn an_old_answer_an_empty_one_and_ntlm_version_1_fail() {
    let (rig, exchange) = (Rig::new(), &mut Exchange::default());
    let old = authenticate(&rig.go_on(exchange, NEGOTIATE), "Zoë", "right", Mic::Absent);
    assert!(rig.finish(exchange, &old).is_ok());
    assert!(rig.finish(exchange, &old).is_err());
    for token in [old, message_with(&[], "Zoë"), message_with(&[0; 24], "Zoë")] {
        let exchange = &mut Exchange::default();
        rig.go_on(exchange, NEGOTIATE);
        assert_eq!(rig.finish(exchange, &token).err(), Some(Status::LOGON_FAILURE));
    }
}

#[test]
fn a_second_choice_of_mechanism_needs_a_signed_list() {
    let (kerberos, ntlm) = (Mechanism::Kerberos, Mechanism::Ntlm);
    let cases: [(&[_], Option<&[u8]>, _); 3] =
        [(&[ntlm], None, true), (&[ntlm], Some(&[1; 16]), false), (&[kerberos, ntlm], None, false)];
    for (list, mic, succeeds) in cases {
        let (rig, exchange) = (Rig::new(), &mut Exchange::default());
        let framed = |token: &[u8], mic| {
            answer(Verdict::Incomplete, None, Carried { token: Some(token), mic })
        };
        rig.go_on(exchange, &offer(list));
        let reply = rig.go_on(exchange, &framed(NEGOTIATE, None));
        let challenge = read_answer(&reply).unwrap().token.unwrap();
        let token = authenticate(challenge, "Zoë", "right", Mic::Absent);
        assert_eq!(rig.finish(exchange, &framed(&token, mic)).is_ok(), succeeds);
    }
}

#[test]
fn only_those_who_ask_to_be_guests_are_and_only_where_allowed() {
    let mut rig = Rig::new();
    for name in ["", "GUEST"] {
        assert_eq!(rig.refusal(name, "", Mic::Absent), Some(Status::LOGON_FAILURE));
    }
    rig.may_be_guest = true;
    for name in ["", "GUEST"] {
        let login = rig.log_in(name, "", Mic::Absent).unwrap();
        assert_eq!((login.method, login.caller()), (Method::Guest, Caller::UNKNOWN));
    }
    assert_eq!(rig.refusal("Zoe", "right", Mic::Absent), Some(Status::LOGON_FAILURE));
}

#[test]
fn after_failures_even_a_right_answer_is_not_looked_at_out_of_turn() {
    let (rig, hoarded) = (Rig::new(), &mut Exchange::default());
    let token = authenticate(&rig.go_on(hoarded, NEGOTIATE), "Zoë", "right", Mic::Absent);
    (0..5).for_each(|_| assert!(rig.log_in("Zoë", "wrong", Mic::Absent).is_err()));
    assert_eq!(rig.paused_until.get(), None);
    assert_eq!(rig.finish(hoarded, &token).err(), Some(Status::ACCOUNT_LOCKED_OUT));

    let exchange = &mut Exchange::default();
    let token = authenticate(&rig.go_on(exchange, NEGOTIATE), "Zoë", "right", Mic::Absent);
    std::thread::sleep(rig.paused_until.get().unwrap().saturating_duration_since(Instant::now()));
    assert!(rig.finish(exchange, &token).is_ok());
}

#[test]
fn a_change_to_the_file_ends_only_that_users_logins() {
    let rig = Rig::new();
    let login = rig.log_in("Zoë", "right", Mic::Absent).unwrap();
    let account = |name| Account::new(name, (UID, 7), &[9], "new").unwrap();
    rig.file().add(account("other"), false).unwrap();
    assert!(rig.log_in("other", "new", Mic::Absent).is_ok() && rig.auth.still_knows(&login));
    assert!(matches!(rig.file().add(account("zoë"), false), Err(UserError::Taken(_))));
    rig.file().add(account("Zoë"), true).unwrap();
    assert!(rig.log_in("Zoë", "right", Mic::Absent).is_err() && !rig.auth.still_knows(&login));
}

#[test]
fn a_file_that_is_newer_damaged_or_open_to_others_admits_nobody_and_is_left_alone() {
    let rig = Rig::new();
    let path = rig.state.path().join("smb/users");
    let good = fs::read_to_string(&path).unwrap();
    for (text, mode, part) in [
        (good.replace("users 1", "users 22"), 0o600, "format \"22\""),
        (good.clone() + "eve:0", 0o600, "line 3 is damaged"),
        (good.clone(), 0o644, "mode 600"),
    ] {
        fs::write(&path, &text).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        assert!(rig.log_in("Zoë", "right", Mic::Absent).is_err());
        let error = rig.file().remove("Zoë").err().unwrap().to_string();
        assert!(error.contains(part), "{error}");
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
    }
    fs::write(&path, format!("\u{feff}{}", good.replace('\n', "\r\n"))).unwrap();
    fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
    assert!(rig.log_in("Zoë", "right", Mic::Absent).is_ok());
}

#[test]
fn no_flipped_bit_changes_a_user_and_a_line_without_its_check_is_read() {
    let account = Account::new("alice", (1000, 1000), &[27, 100], "right").unwrap();
    let line = account.line().trim_end().to_owned();
    for bit in 0..line.len() * 8 {
        let mut bytes = line.clone().into_bytes();
        bytes[bit / 8] ^= 1 << (bit % 8);
        assert!(Account::parse(&String::from_utf8_lossy(&bytes)).is_none(), "bit {bit}");
    }
    for whole in [line.as_str(), line.rsplit_once(':').unwrap().0] {
        assert!(Account::parse(whole).is_some_and(|read| read == account));
    }
}

#[test]
fn no_damage_to_an_answer_with_a_wrong_password_gets_in() {
    let mut rig = Rig::new();
    let runner = &mut proptest::test_runner::TestRunner::deterministic();
    let damage = prop::collection::vec((0..140_usize, any::<u8>()), 1..4);
    for _ in 0..500 {
        rig.auth.throttle = Throttle::default();
        let exchange = &mut Exchange::default();
        let mut token = authenticate(&rig.go_on(exchange, NEGOTIATE), "Zoë", "wrong", Mic::Right);
        let mut first = offer(&[Mechanism::Kerberos, Mechanism::Ntlm]);
        let len = first.len();
        for (at, byte) in damage.new_tree(runner).unwrap().current() {
            (token[at], first[at % len]) = (byte, byte);
        }
        assert!(rig.step(exchange, &token).is_err());
        assert!(!matches!(rig.step(&mut Exchange::default(), &first), Ok(Step::Done { .. })));
    }
}

#[test]
fn names_passwords_and_the_file_have_a_largest_size() {
    let account =
        |name, password| Account::new(&"é".repeat(name), (UID, 7), &[], &"é".repeat(password));
    assert!(matches!(account(65, 256), Err(UserError::Name(_))));
    assert!(matches!(account(64, 257), Err(UserError::Password)));
    let rig = Rig::new();
    rig.file().add(account(64, 256).unwrap(), false).unwrap();
    assert!(rig.log_in(&"é".repeat(64), &"é".repeat(256), Mic::Right).is_ok());
    let file = fs::File::create(rig.state.path().join("smb/users")).unwrap();
    let fault = |size| {
        file.set_len(size).unwrap();
        rig.file().read().err().unwrap().to_string()
    };
    assert!(fault(64 << 20).ends_with("it is not a file of users"));
    assert!(fault((64 << 20) + 1).ends_with("up to 67108864 bytes"));
}
