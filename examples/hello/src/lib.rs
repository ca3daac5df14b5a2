//! A folder with one file, which greets whoever the configuration names.

use plugin::{Attrs, Call, Data, Entries, Entry, Error, Id, Kind, Node, Plugin, Result, Time};

const ROOT: u64 = 1;
const FILE: u64 = 2;
const NAME: &[u8] = b"hello.txt";

struct Hello {
    text: String,
    started: Time,
}

impl Hello {
    fn node(&self, number: u64) -> Result<Node> {
        let (kind, mode, size) = match number {
            ROOT => (Kind::DIRECTORY, 0o755, 0),
            FILE => (Kind::FILE, 0o644, self.text.len() as u64),
            _ => return Err(Error::STALE),
        };
        let (mtime, ctime) = (self.started, self.started);
        let attrs =
            Attrs { kind, mode, size, links: 1, file_id: number, mtime, ctime, ..Attrs::default() };
        Ok(Node { id: Id::from_pair(number, 0), attrs })
    }
}

impl Plugin for Hello {
    fn root(&self, _: &Call) -> Result<Node> {
        self.node(ROOT)
    }

    fn resolve(&self, _: &Call, id: &Id) -> Result<Node> {
        self.node(id.number(0)?)
    }

    fn lookup(&self, _: &Call, _dir: &Node, name: &[u8]) -> Result<Node> {
        if name == NAME { self.node(FILE) } else { Err(Error::NOT_FOUND) }
    }

    fn parent(&self, _: &Call, _dir: &Node) -> Result<Node> {
        self.node(ROOT)
    }

    fn list(&self, _: &Call, _dir: &Node, after: u64, out: &Entries) -> Result<()> {
        if after == 0 {
            out.put(&Entry { name: NAME.into(), cookie: 1, node: self.node(FILE)? });
        }
        Ok(())
    }

    fn read(&self, _: &Call, _file: &Node, offset: u64, count: usize, out: &Data) -> Result<()> {
        let start = usize::try_from(offset).map_err(|_| Error::INVALID)?;
        out.put(&self.text.as_bytes()[start..start + count]);
        Ok(())
    }
}

plugin::driver!(|config, _host| match config {
    "" => Err("say whom to greet, as in libhello.so?world".into()),
    name => Ok(Hello { text: format!("Hello, {name}!\n"), started: Time::now() }),
});
