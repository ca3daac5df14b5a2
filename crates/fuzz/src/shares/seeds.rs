//! Every command, class of information, control code and create context that is served.

use testkit::smb::command::{
    CANCEL, CHANGE_NOTIFY, CLOSE, CREATE, ECHO, FLUSH, IOCTL, LOCK, LOGOFF, OPLOCK_BREAK,
    QUERY_DIRECTORY, QUERY_INFO, READ, SET_INFO, TREE_DISCONNECT, WRITE,
};
use testkit::smb::{Create, Fields, utf16};

use super::{
    BOB, COMPOUND, GUEST, HANG_UP, LARGE, RELATED, RELOAD, REPLAYED, SEALED, SECOND_LINE, SIGNED,
    STORE,
};
use crate::input::{Kind, find, join};

type Steps = Vec<Vec<u8>>;

/// Gives a placeholder the length of a file's id, until its step has been put together.
const FILLER: [u8; 12] = [0xF7; 12];
const ALL_ACCESS: u32 = 0x1F_01FF;
const IS_DIRECTORY: u32 = 1;
const PIPES: u8 = 2;
const LEASE_KEY: [u8; 16] = [3; 16];

pub(super) fn all() -> Vec<Vec<u8>> {
    let mut all = vec![stored(), locks(), leases(), oplocks(), durable(), pipes(), compounds()];
    for share in 0..2 {
        let scripts = [data, queries, changes, listings, streams, controls, notices];
        all.extend(scripts.map(|script| on(share, script())));
    }
    all.extend([security(), [vec![step(0, HANG_UP, 1, &[])], data()].concat()]);
    all.iter().map(|steps| join(steps)).collect()
}

pub(super) fn step(flags: u8, command: u16, tree: u8, body: &[u8]) -> Vec<u8> {
    let mut step = [&[flags, command.to_le_bytes()[0], tree], body].concat();
    while let Some(at) = find(&step, &FILLER) {
        step.drain(at..at + FILLER.len());
    }
    step
}

pub(super) fn tree_connect(share: &str) -> Fields {
    let path = utf16(&format!(r"\\server\{share}"));
    Fields::new().u16(9).u16(0).u16(72).len16(path.len()).bytes(&path)
}

pub(super) fn control(code: u32, file: &[u8], input: &[u8]) -> Fields {
    let body = Fields::new().u16(57).u16(0).u32(code).bytes(file).u32(120).len32(input.len());
    body.zeros(12).u32(4096).u32(1).u32(0).bytes(input)
}

fn on(share: u8, mut steps: Steps) -> Steps {
    steps.iter_mut().for_each(|step| step[2] = share);
    steps
}

fn with(flags: u8, mut step: Vec<u8>) -> Vec<u8> {
    step[0] = flags;
    step
}

fn send(command: u16, body: Fields) -> Vec<u8> {
    step(0, command, 0, &body)
}

fn file(index: i8) -> Vec<u8> {
    [&Kind::FileId.at(index)[..], &FILLER].concat()
}

fn fully(path: &str) -> Create<'_> {
    Create { access: ALL_ACCESS, ..Create::to_write(path) }
}

fn open(path: &str) -> Vec<u8> {
    send(CREATE, fully(path).body())
}

fn open_dir(path: &str) -> Vec<u8> {
    send(CREATE, Create { options: IS_DIRECTORY, ..fully(path) }.body())
}

fn open_with(path: &str, oplock: u8, contexts: &[(&[u8; 4], Fields)]) -> Vec<u8> {
    let encode = |(index, (name, data)): (usize, &(&[u8; 4], Fields))| {
        let len = data.len().next_multiple_of(8);
        let next = if index + 1 == contexts.len() { 0 } else { 24 + len };
        let head = Fields::new().len32(next).u16(16).u16(4).u16(0).u16(24).len32(data.len());
        head.bytes(*name).u32(0).bytes(data).zeros(len - data.len()).0
    };
    let contexts = contexts.iter().enumerate().flat_map(encode).collect();
    send(CREATE, Create { oplock, contexts, ..fully(path) }.body())
}

fn close(index: i8) -> Vec<u8> {
    send(CLOSE, Fields::new().u16(24).u16(1).u32(0).bytes(&file(index)))
}

fn read(offset: u64, len: u32) -> Vec<u8> {
    send(READ, Fields::new().u16(49).u16(0).u32(len).u64(offset).bytes(&file(-1)).zeros(17))
}

fn write(offset: u64, data: &[u8]) -> Vec<u8> {
    let body = Fields::new().u16(49).u16(112).len32(data.len()).u64(offset).bytes(&file(-1));
    send(WRITE, body.zeros(16).bytes(data))
}

fn query(kind: u8, class: u8, input: &[u8]) -> Vec<u8> {
    let body = Fields::new().u16(41).u8(kind).u8(class).u32(4096).u32(104).len32(input.len());
    send(QUERY_INFO, body.u32(if kind == 3 { 7 } else { 0 }).u32(0).bytes(&file(-1)).bytes(input))
}

fn set(kind: u8, class: u8, input: Fields) -> Vec<u8> {
    let body = Fields::new().u16(33).u8(kind).u8(class).len32(input.len()).u32(96);
    send(SET_INFO, body.u32(if kind == 3 { 4 } else { 0 }).bytes(&file(-1)).bytes(&input))
}

fn ioctl(code: u32, input: Fields) -> Vec<u8> {
    send(IOCTL, control(code, &file(-1), &input))
}

fn new_name(class: u8, path: &str) -> Vec<u8> {
    let name = utf16(path);
    set(1, class, Fields::new().u64(1).u64(0).len32(name.len()).bytes(&name))
}

fn list(class: u8, pattern: &str) -> Vec<u8> {
    let (body, name) = (Fields::new().u16(33).u8(class).u8(0x10).u32(0), utf16(pattern));
    send(QUERY_DIRECTORY, body.bytes(&file(-1)).u16(96).len16(name.len()).u32(4096).bytes(&name))
}

fn attributes_to_set() -> Fields {
    let first = Fields::new().u32(20).u8(0).u8(5).u16(5).bytes(b"shape\0round\0");
    first.u32(0).u8(0).u8(6).u16(0).bytes(b"colour\0")
}

fn descriptor() -> Fields {
    let unix =
        |kind: u32, id: u32| Fields::new().bytes(&[1, 2, 0, 0, 0, 0, 0, 22]).u32(kind).u32(id);
    let well_known = |authority| Fields::new().bytes(&[1, 1, 0, 0, 0, 0, 0, authority]).u32(0);
    let ace = |kind: u8, flags: u8, access: u32, sid: Fields| {
        Fields::new().u8(kind).u8(flags).len16(8 + sid.len()).u32(access).bytes(&sid).0
    };
    let aces = [
        ace(1, 0, 2, unix(1, 2001)),
        ace(0, 3, ALL_ACCESS, unix(1, 1000)),
        ace(0, 0, 0x12_0089, unix(2, 2002)),
        ace(0, 11, 1 << 28, well_known(3)),
        ace(0, 3, 0x12_00A9, well_known(1)),
    ];
    let head = Fields::new().u16(1).u16(0x8004).u32(20).u32(36).u32(0).u32(52);
    let head = head.bytes(&unix(1, 1000)).bytes(&unix(2, 1000));
    head.u16(2).len16(8 + aces.concat().len()).len32(aces.len()).bytes(&aces.concat())
}

fn data() -> Steps {
    let flush = send(FLUSH, Fields::new().u16(24).zeros(6).bytes(&file(-1)));
    let writing = with(SIGNED, write(4090, b"some bytes"));
    vec![open("link"), writing, with(LARGE, read(4000, 200)), flush, close(-1)]
}

fn queries() -> Steps {
    let of_file = [4, 5, 6, 7, 8, 14, 15, 16, 17, 18, 22, 28, 34, 35, 48, 59];
    let mut steps = vec![open("FILE"), query(1, 15, b"\0\0\0\0\x06colour\0")];
    steps.extend(of_file.map(|class| query(1, class, &[])));
    steps.extend([1, 3, 4, 5, 7, 11].map(|class| query(2, class, &[])));
    steps
}

fn changes() -> Steps {
    let (number, time) = (|value| Fields::new().u64(value), 133_000_000_000_000_000);
    vec![
        open("file"),
        set(1, 4, number(time).u64(time).u64(time).u64(time).u32(0x22).u32(0)),
        set(1, 20, number(100)),
        set(1, 19, number(10)),
        set(1, 14, number(5)),
        set(1, 16, number(2)),
        set(1, 15, attributes_to_set()),
        new_name(11, "twin"),
        new_name(10, r"dir\inner"),
        query(1, 18, &[]),
        set(1, 13, Fields::new().u8(1)),
        close(-1),
    ]
}

fn listings() -> Steps {
    let mut steps = vec![open_dir("")];
    steps.extend([1, 2, 3, 12, 37, 38].map(|class| list(class, "*")));
    steps.extend(["FILE", "?i*", "<\">"].map(|pattern| list(37, pattern)));
    steps
}

fn streams() -> Steps {
    vec![
        open("file:note:$DATA"),
        write(5, b"some bytes"),
        set(1, 20, Fields::new().u64(100)),
        read(0, 50),
        new_name(10, ":other"),
        query(1, 22, &[]),
        set(1, 13, Fields::new().u8(1)),
        close(-1),
        open("file:again"),
        close(-1),
        send(CREATE, Create { disposition: 5, ..fully("file") }.body()),
        open_dir("empty"),
        set(1, 13, Fields::new().u8(1)),
    ]
}

fn controls() -> Steps {
    let chunks = Fields::new().bytes(&file(0)).u64(0).u64(1).u64(10).u64(9000).u64(100);
    vec![
        open("file"),
        ioctl(0x14_0078, Fields::new()),
        open("copy"),
        ioctl(0x14_40F2, chunks),
        ioctl(0x9_00C4, Fields::new().u8(1)),
        ioctl(0x9_80C8, Fields::new().u64(10).u64(8300)),
        ioctl(0x9_40CF, Fields::new().u64(0).u64(20_000)),
        ioctl(0x9_8208, Fields::new().u32(0).u32(1).u64(4096).u64(4096)),
        ioctl(0x9_8344, Fields::new().bytes(&file(0)).zeros(24)),
        ioctl(0x9_00C0, Fields::new()),
        ioctl(0x9_C040, Fields::new().u16(0)),
        ioctl(0x14_4064, Fields::new()),
        send(IOCTL, control(0x14_01FC, &[0xFF; 16], &[])),
    ]
}

fn security() -> Steps {
    let contexts = [
        (b"SecD", descriptor()),
        (b"ExtA", attributes_to_set()),
        (b"AlSi", Fields::new().u64(9000)),
        (b"MxAc", Fields::new()),
        (b"QFid", Fields::new()),
    ];
    vec![
        open_dir("dir"),
        set(3, 0, descriptor()),
        query(3, 0, &[]),
        open(r"dir\heir"),
        query(3, 0, &[]),
        open_with("new", 0, &contexts),
    ]
}

fn notices() -> Steps {
    let body = Fields::new().u16(32).u16(1).u32(4096).bytes(&file(0)).u32(0xFFF).u32(0);
    let (watch, cancel) = (send(CHANGE_NOTIFY, body), send(CANCEL, Fields::new().u32(4)));
    let changes = [open_dir(r"dir\sub"), new_name(10, r"dir\moved"), open("new"), write(0, b"x")];
    [&[open_dir(""), watch.clone(), cancel, watch.clone()], &changes[..], &[watch]].concat()
}

fn stored() -> Steps {
    let record = Fields::new().u8(1).u32(0x22).u64(1).u64(2).u64(3).u64(4);
    vec![
        step(0, STORE, 0, &record),
        step(0, STORE, 1, b"\x01some bytes"),
        step(0, STORE, 2, &Fields::new().u8(1).zeros(16).bytes(&descriptor())),
        open("file"),
        query(1, 18, &[]),
        open("file:note"),
        read(0, 5),
        open_dir(""),
        list(37, "*"),
    ]
}

fn locks() -> Steps {
    let lock = |index, ranges: &[(u64, u64, u32)]| {
        let head = Fields::new().u16(48).len16(ranges.len()).u32(0).bytes(&file(index));
        let add = |body: Fields, &(at, len, flags): &_| body.u64(at).u64(len).u32(flags).u32(0);
        send(LOCK, ranges.iter().fold(head, add))
    };
    vec![
        open("file"),
        with(BOB, send(CREATE, Create::to_write("file").body())),
        lock(0, &[(0, 10, 0x12), (20, 0, 0x11)]),
        with(BOB, lock(1, &[(5, 10, 2)])),
        lock(0, &[(0, 10, 4)]),
        with(GUEST, send(CREATE, Create::to_read("file").body())),
        step(0, RELOAD, 0, &[]),
    ]
}

fn lease(state: u32) -> (&'static [u8; 4], Fields) {
    (b"RqLs", Fields::new().bytes(&LEASE_KEY).u32(state).zeros(28).u32(1))
}

fn leases() -> Steps {
    vec![
        open_with("file", 0xFF, &[lease(7)]),
        with(BOB, send(CREATE, Create::to_read("file").body())),
        send(OPLOCK_BREAK, Fields::new().u16(36).zeros(6).bytes(&LEASE_KEY).u32(3).u64(0)),
    ]
}

fn oplocks() -> Steps {
    vec![
        open_with("file", 9, &[(b"DHnQ", Fields::new().zeros(16))]),
        with(SECOND_LINE, open("file")),
        send(OPLOCK_BREAK, Fields::new().u16(24).u8(1).zeros(5).bytes(&file(0))),
    ]
}

fn durable() -> Steps {
    let guid = [6; 16];
    let contexts = [lease(7), (b"DH2Q", Fields::new().u32(1000).zeros(12).bytes(&guid))];
    let claim = Fields::new().bytes(&file(0)).bytes(&guid).u32(0);
    vec![
        open_with("file", 0xFF, &contexts),
        with(REPLAYED, open_with("file", 0xFF, &contexts)),
        send(LOGOFF, Fields::new().u32(4)),
        with(SECOND_LINE, open_with("file", 0xFF, &[lease(7), (b"DH2C", claim)])),
        step(SECOND_LINE, HANG_UP, 0, &[]),
    ]
}

fn compounds() -> Steps {
    vec![
        open_dir("dir"),
        with(COMPOUND, open("file")),
        with(COMPOUND | RELATED, query(1, 18, &[])),
        with(RELATED | SEALED, close(-1)),
        with(COMPOUND | SIGNED, send(ECHO, Fields::new().u32(4))),
        with(SIGNED, send(TREE_DISCONNECT, Fields::new().u32(4))),
    ]
}

fn pipes() -> Steps {
    const SRVSVC: &[u8] =
        b"\xc8\x4f\x32\x4b\x70\x16\xd3\x01\x12\x78\x5a\x47\xbf\x6e\xe1\x88\x03\0\0\0";
    const NDR: &[u8] =
        b"\x04\x5d\x88\x8a\xeb\x1c\xc9\x11\x9f\xe8\x08\x00\x2b\x10\x48\x60\x02\0\0\0";
    let fragment = |kind: u8, body: Fields| {
        Fields::new().bytes(&[5, 0, kind, 3]).u32(0x10).len32(16 + body.len()).u32(1).bytes(&body)
    };
    let text = || Fields::new().u32(6).u32(0).u32(6).bytes(&utf16("plain\0"));
    let call = |operation: u16, arguments: Fields| {
        let head = Fields::new().u32(0).u16(0).u16(operation).u32(1).bytes(&text());
        ioctl(0x11_C017, fragment(0, head.bytes(&arguments)))
    };
    let offer = Fields::new().u16(4280).u16(4280).u32(0).u32(1).u16(0).u16(1);
    let steps = vec![
        open("srvsvc"),
        query(1, 5, &[]),
        write(0, &fragment(11, offer.bytes(SRVSVC).bytes(NDR))),
        read(0, 4096),
        call(15, Fields::new().u32(1).u32(1).u32(1).u64(0).u32(u32::MAX).u32(1).u32(0)),
        call(16, text().u32(501)),
        call(21, Fields::new().u32(101)),
        close(-1),
    ];
    on(PIPES, steps)
}
