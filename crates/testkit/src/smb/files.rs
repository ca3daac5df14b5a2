//! The commonest requests on files. A failure is its status.

use super::command::{CLOSE, CREATE, FLUSH, QUERY_INFO, READ, SET_INFO, WRITE};
use super::{Client, Fields, Reply, number, utf16};

pub type Handle = [u8; 16];

#[derive(Clone)]
pub struct Create<'a> {
    pub path: &'a str,
    pub oplock: u8,
    pub access: u32,
    pub share: u32,
    pub disposition: u32,
    pub options: u32,
    /// Already encoded.
    pub contexts: Vec<u8>,
}

impl<'a> Create<'a> {
    /// Opens what exists, and shares it with all.
    pub fn to_read(path: &'a str) -> Self {
        let (access, disposition) = (0x0012_0089, 1);
        Self { path, oplock: 0, access, share: 7, disposition, options: 0, contexts: Vec::new() }
    }

    /// Opens or creates a file, to read it too.
    pub fn to_write(path: &'a str) -> Self {
        Self { access: 0x0012_019F, disposition: 3, ..Self::to_read(path) }
    }

    pub fn body(&self) -> Fields {
        let name = utf16(self.path);
        let padded = name.len().max(1).next_multiple_of(8);
        let contexts_at = if self.contexts.is_empty() { 0 } else { 120 + padded };
        let body = Fields::new().u16(57).u8(0).u8(self.oplock).u32(2).zeros(16).u32(self.access);
        let body = body.u32(0).u32(self.share).u32(self.disposition).u32(self.options);
        let body = body.u16(120).len16(name.len()).len32(contexts_at).len32(self.contexts.len());
        body.bytes(&name).zeros(padded - name.len()).bytes(&self.contexts)
    }
}

impl Reply {
    /// Of a CREATE.
    pub fn handle(&self) -> Handle {
        self.body()[64..80].try_into().expect("sixteen bytes")
    }
}

impl Client {
    pub fn create(&mut self, create: &Create) -> Result<Handle, u32> {
        Ok(self.call(CREATE, &create.body()).ok()?.handle())
    }

    pub fn close(&mut self, file: Handle) -> Result<(), u32> {
        self.call(CLOSE, &Fields::new().u16(24).zeros(6).bytes(&file)).ok().map(drop)
    }

    /// `kind` is 1 for the file, 2 for its volume, and 3 for its owners and ACL.
    pub fn query_info(&mut self, file: Handle, kind: u8, class: u8) -> Result<Vec<u8>, u32> {
        let parts = if kind == 3 { 7 } else { 0 };
        let body = Fields::new().u16(41).u8(kind).u8(class).u32(4096).zeros(8).u32(parts).u32(0);
        Ok(self.call(QUERY_INFO, &body.bytes(&file).u8(0)).ok()?.output().into())
    }

    /// Replaces the file's ACL with one entry.
    pub fn allow_everyone(&mut self, file: Handle, rights: u32) -> Result<(), u32> {
        let header = Fields::new().u16(1).u16(0x8004).zeros(12).u32(20);
        let everyone = [1, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0];
        let descriptor = header.u16(2).u16(28).u32(1).u16(0).u16(20).u32(rights).bytes(&everyone);
        let body = Fields::new().u16(33).u8(3).u8(0).len32(descriptor.len()).u16(96).u16(0).u32(4);
        self.call(SET_INFO, &body.bytes(&file).bytes(&descriptor)).ok().map(drop)
    }

    pub fn read(&mut self, file: Handle, offset: u64, len: u32) -> Result<Vec<u8>, u32> {
        let body = Fields::new().u16(49).u16(0).u32(len).u64(offset).bytes(&file).zeros(17);
        let reply = self.call(READ, &body).ok()?;
        Ok(reply.message[number(reply.body(), 2, 1)..][..number(reply.body(), 4, 4)].into())
    }

    pub fn write(&mut self, file: Handle, offset: u64, data: &[u8]) -> Result<(), u32> {
        self.write_with(0, file, offset, data)
    }

    pub fn write_through(&mut self, file: Handle, offset: u64, data: &[u8]) -> Result<(), u32> {
        self.write_with(1, file, offset, data)
    }

    pub fn flush(&mut self, file: Handle) -> Result<(), u32> {
        self.call(FLUSH, &Fields::new().u16(24).zeros(6).bytes(&file)).ok().map(drop)
    }

    fn write_with(&mut self, flags: u32, file: Handle, at: u64, data: &[u8]) -> Result<(), u32> {
        let body = Fields::new().u16(49).u16(112).len32(data.len()).u64(at).bytes(&file);
        let reply = self.call(WRITE, &body.zeros(12).u32(flags).bytes(data)).ok()?;
        assert_eq!(number(reply.body(), 4, 4), data.len(), "a short write");
        Ok(())
    }
}
