//! What a mirror or a publisher can send. The first byte chooses the format. Whatever is accepted
//! must be written back as it was, since an object has one spelling.

use std::fmt::Debug;

use snapshot::{
    Address, Branch, Content, Directory, Entry, History, Index, Kind, Node, Object, ObjectId, Page,
    Past, Revocation, Root, RootFile, Salt, Signed, SigningKey, Statement, Successor, Totals, Tree,
    pack,
};
use vfs::Time;

use crate::input::pick;
use crate::{Refusals, Target, assert_printable};

pub(crate) const TARGET: Target = Target {
    name: "snapshot",
    run,
    seeds,
    words: "tabard root 1\n|tabard successor 1\n|tabard revocation 1\n|18446744073709551615\
        |253402300799|-----BEGIN SSH SIGNATURE-----\n|-----END SSH SIGNATURE-----\n|file://|%2C|%25\
        |https://|\r\n|\u{feff}",
};

type Format = fn(&[u8]) -> Result<(), String>;

const FORMATS: [Format; 8] = [page, index, history, object, root_file, statements, address, key];
const ID: ObjectId = ObjectId([9; 32]);
const SALT: Salt = Salt([8; 32]);
const CHUNK: [u8; 300] = [b'x'; 300];
const SHORT: &str = "too short";

fn run(input: &[u8], refusals: &mut Refusals) {
    let Some((format, bytes)) = input.split_first() else { return };
    refusals.unless(pick(&FORMATS, *format)(bytes).inspect_err(|why| assert_printable(why)));
}

fn text(why: impl ToString) -> String {
    why.to_string()
}

/// It starts with what its reference claims.
fn page(bytes: &[u8]) -> Result<(), String> {
    let (&[level, depth], rest) = bytes.split_first_chunk().ok_or(SHORT)?;
    let (counts, plain) = rest.split_at_checked(24).ok_or(SHORT)?;
    let count = |index: usize| u64::from_be_bytes(counts.as_chunks().0[index]);
    let totals = Totals { entries: count(1), bytes: count(2), depth: depth.into() };
    let reference = Directory { id: ID, level, entries: count(0), totals };
    let page = Page::decode(plain, &reference).map_err(text)?;
    assert_eq!(page.encode(), plain);
    page.check_range(b"a", Some(b"z")).map_err(text)
}

/// Likewise.
fn index(bytes: &[u8]) -> Result<(), String> {
    let (&[level, size @ ..], plain) = bytes.split_first_chunk::<9>().ok_or(SHORT)?;
    let reference = Content { id: ID, level, size: u64::from_be_bytes(size) };
    assert_eq!(Index::decode(plain, &reference).map_err(text)?.encode(), plain);
    Ok(())
}

fn history(plain: &[u8]) -> Result<(), String> {
    let history = History::decode(plain, &root()).map_err(text)?;
    assert_eq!(history.encode(), plain);
    assert!(history.0.iter().all(|past| history.find(past.serial) == Some(past)));
    Ok(())
}

fn object(stored: &[u8]) -> Result<(), String> {
    let of = |kind, plain: &[u8]| Object { kind, id: SALT.id(kind, plain), limit: plain.len() };
    assert_eq!(of(Kind::Chunk, stored).open(&SALT, &pack(stored)).as_deref(), Ok(stored));
    assert_eq!(of(Kind::Chunk, &CHUNK).open(&SALT, stored).map_err(text)?, CHUNK);
    Ok(())
}

fn root_file(bytes: &[u8]) -> Result<(), String> {
    let file = RootFile::parse(bytes).map_err(text)?;
    assert_eq!(file.encode().as_bytes(), bytes);
    assert_eq!(*file.root, root(), "a root that nobody has signed");
    file.trace(signer(1).id(), &file.root.name).map(drop).map_err(text)
}

/// What a signature would otherwise keep the fuzzer from.
fn statements(bytes: &[u8]) -> Result<(), String> {
    fn read<T: Statement + PartialEq + Debug>(fields: &str) -> Result<(), String> {
        let statement = T::from_fields(fields).map_err(text)?;
        assert_eq!(T::from_fields(&statement.fields()), Ok(statement));
        Ok(())
    }
    let fields = str::from_utf8(bytes).map_err(text)?;
    read::<Root>(fields).or(read::<Successor>(fields)).or(read::<Revocation>(fields))
}

fn address(bytes: &[u8]) -> Result<(), String> {
    let address: Address = str::from_utf8(bytes).map_err(text)?.parse().map_err(text)?;
    for spelling in [Some(address.to_string()), address.flat()].into_iter().flatten() {
        assert_printable(&spelling);
        assert_eq!(spelling.parse().as_ref(), Ok(&address));
    }
    web::Url::plain_or_secure(&address.url).inspect(|url| assert_printable(&url.to_string()));
    Ok(())
}

/// Files that people have pasted.
fn key(bytes: &[u8]) -> Result<(), String> {
    match Revocation::from_file(bytes) {
        Some(revocation) => revocation.map(drop).map_err(text),
        None => SigningKey::from_openssh(bytes, || Err(std::io::ErrorKind::NotFound.into()))
            .map(drop)
            .map_err(text),
    }
}

fn signer(number: u8) -> SigningKey {
    SigningKey::from_seed(&[number; 32])
}

fn tree() -> Tree {
    let totals = Totals { entries: 3, bytes: 700, depth: 1 };
    let directory = Directory { id: ID, level: 0, entries: 2, totals };
    Tree { directory, modified: Time { secs: 5, nanos: 6 }, opaque: false }
}

fn root() -> Root {
    static KEY: std::sync::LazyLock<snapshot::KeyId> = std::sync::LazyLock::new(|| signer(2).id());
    let (key, name) = (*KEY, "name".parse().expect("a sound name"));
    let (serial, start, lifetime, keep) = (9, 1000, 100, 10);
    Root { key, name, serial, start, lifetime, keep, salt: SALT, tree: tree(), history: ID }
}

fn seeds() -> Vec<Vec<u8>> {
    fn signed<T: Statement>(statement: &T, key: u8) -> Signed<T> {
        Signed::new(statement, &signer(key)).expect("a sound statement")
    }
    let (Tree { directory, modified, .. }, content) =
        (tree(), Content { id: ID, level: 0, size: 7 });
    let entry = |name: &str, node| Entry { name: name.as_bytes().into(), modified, node };
    let leaf = Page::Leaf(vec![
        entry("a", Node::File { content, executable: true }),
        entry("b", Node::Symlink { target: b"../c"[..].into() }),
        entry("c", Node::Directory { directory, opaque: true }),
    ]);
    let branch = |first: &str| Branch { first: first.as_bytes().into(), page: directory };
    let claimed = |page: Page| {
        let Directory { level, entries, totals, .. } = page.reference(ID);
        let counts = [entries, totals.entries, totals.bytes].map(u64::to_be_bytes).concat();
        [vec![level, totals.depth.to_le_bytes()[0]], counts, page.encode()].concat()
    };
    let past = |serial| Past { serial, start: 1, replaced: 2, tree: tree() };
    let successor = Successor { key: signer(1).id(), name: root().name, successor: root().key };
    let revocation = signed(&Revocation { key: signer(3).id() }, 3);
    let file = RootFile {
        root: signed(&root(), 2),
        successors: vec![signed(&successor, 1)],
        revocations: vec![revocation.clone()],
    };
    let seeds: [(u8, Vec<u8>); 13] = [
        (0, claimed(leaf)),
        (0, claimed(Page::Branches(vec![branch("a"), branch("m")]))),
        (1, [&[1][..], &14_u64.to_be_bytes(), &Index(vec![content; 2]).encode()].concat()),
        (2, History(vec![past(8), past(3)]).encode()),
        (3, pack(&CHUNK)),
        (3, [&[0][..], &CHUNK].concat()),
        (4, file.encode().into()),
        (5, root().fields().into()),
        (5, successor.fields().into()),
        (6, format!("{}.name@https://[::1]:8443/a,b%20/", root().key).into()),
        (6, format!("{}.name@file:,,,a%2Cb", root().key).into()),
        (7, revocation.text().replace('\n', "\r\n").into()),
        (7, signer(1).to_openssh().expect("a key").as_bytes().into()),
    ];
    seeds.map(|(format, bytes)| [vec![format], bytes].concat()).into()
}
