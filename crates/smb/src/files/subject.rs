//! An open's file or named stream, in hand for one request.

use vfs::permission::require_file;
use vfs::{Cx, Fs, Node, ReadSink, SetAttrs, SetTime, Spot, Stability, Time, Written};

use crate::call::Call;
use crate::metadata::{Attributes, Facts, File, Record, streams};
use crate::opens::{CreateOptions, Open};
use crate::status::{Result, Status};

pub(super) struct Subject<'a> {
    pub open: &'a Open,
    pub node: Node,
    pub stream: Option<String>,
    pub fs: &'a dyn Fs,
    /// Durable only for a write-through open. Others' changes last once they are flushed.
    pub cx: Cx<'a>,
    /// Whether the export keeps its promises of durability.
    is_sync: bool,
}

impl<'a> Subject<'a> {
    pub(super) fn of(call: &Call<'a>, open: &'a Open) -> Result<Self> {
        Ok(Self::new(call.fs, call.cx, open, open.node(call)?, call.export.options().sync))
    }

    pub(super) fn new(
        fs: &'a dyn Fs,
        cx: Cx<'a>,
        open: &'a Open,
        node: Node,
        is_sync: bool,
    ) -> Self {
        let durable = is_sync && mode(open) & CreateOptions::WRITE_THROUGH.bits() != 0;
        let cx = Cx { durable, through_open: true, ..cx };
        Self { open, node, stream: open.stream(), fs, cx, is_sync }
    }

    pub(super) fn write_through(&mut self) {
        self.cx.durable = self.is_sync;
    }

    pub(super) fn file(&self) -> File<'_> {
        File { fs: self.fs, cx: &self.cx, node: &self.node }
    }

    pub(super) fn at(&self, offset: u64) -> Spot<'_> {
        Spot { file: &self.node, offset }
    }

    pub(super) fn facts(&self) -> Result<Facts> {
        let facts = Facts::of(self.file());
        let facts = if self.stream.is_some() { facts.of_stream(self.size()?) } else { facts };
        Ok(self.open.slots.files.view(facts))
    }

    pub(super) fn size(&self) -> Result<u64> {
        match &self.stream {
            Some(name) => streams::len(self.file(), name),
            None => Ok(self.node.attrs.size),
        }
    }

    /// After what this request has written.
    pub(super) fn size_now(&self) -> Result<u64> {
        match self.stream {
            Some(_) => self.size(),
            None => Ok(self.fs.resolve(&self.cx, &self.node.id)?.attrs.size),
        }
    }

    /// Refuses a directory, a device or a link with `refusal`.
    pub(super) fn require_data(&self, refusal: Status) -> Result<()> {
        let has_data = self.stream.is_some() || require_file(&self.node.attrs).is_ok();
        if has_data { Ok(()) } else { Err(refusal) }
    }

    /// Reads less only at the end.
    pub(super) fn read(&self, offset: u64, len: usize, out: &mut dyn ReadSink) -> Result<()> {
        let Some(name) = &self.stream else {
            return Ok(self.fs.read(&self.cx, &self.node, offset, len, out).map(drop)?);
        };
        let data = streams::read(self.file(), name)?;
        let rest = usize::try_from(offset).ok().and_then(|at| data.get(at..)).unwrap_or_default();
        out.buffer().extend_from_slice(&rest[..len.min(rest.len())]);
        Ok(())
    }

    /// Writes it all or fails: clients do not send the rest of a short write.
    pub(super) fn write(&self, mut offset: u64, mut data: &[u8]) -> Result<()> {
        if let Some(name) = &self.stream {
            return streams::write(self.file(), name, offset, data);
        }
        let stability = if self.cx.durable { Stability::Data } else { Stability::Unstable };
        while !data.is_empty() {
            let written = self.fs.write(&self.data_cx(), &self.node, offset, data, stability)?;
            let count = self.count(&written)?;
            data = data.get(count..).unwrap_or_default();
            offset += count as u64;
        }
        Ok(())
    }

    /// For changes to data, whose loss a later flush must be able to report.
    pub(super) fn data_cx(&self) -> Cx<'a> {
        Cx { durable: self.is_sync, ..self.cx }
    }

    /// Takes note of a write, and returns how far it got.
    pub(super) fn count(&self, written: &Written) -> Result<usize> {
        self.open.slots.files.state.lock().unflushed.get_or_insert(written.verifier);
        self.changed(written.delta.before.mtime, written.delta.after.mtime);
        if written.count == 0 { Err(Status::DISK_FULL) } else { Ok(written.count) }
    }

    pub(super) fn resize(&self, size: u64) -> Result<()> {
        if let Some(name) = &self.stream {
            return streams::set_len(self.file(), name, size);
        }
        let set = SetAttrs { size: Some(size), ..SetAttrs::default() };
        let delta = self.fs.set_attrs(&self.cx, &self.node, &set, None)?;
        self.changed(delta.before.mtime, delta.after.mtime);
        self.open.slots.files.end_lag();
        Ok(())
    }

    /// Fails, once, if the storage may have lost any write since the last flush.
    pub(super) fn flush(&self) -> Result<()> {
        if !self.is_sync {
            return Ok(());
        }
        let state = &self.open.slots.files.state;
        let unflushed = state.lock().unflushed;
        let verifier = self.fs.commit(&self.data_cx(), &self.node, Stability::File)?;
        self.open.sync_name(self.fs, &self.cx)?;
        match unflushed {
            Some(earlier) if earlier != verifier => {
                state.lock().unflushed = Some(verifier);
                Err(Status::UNEXPECTED_IO_ERROR)
            }
            _ => Ok(()),
        }
    }

    /// Does what Windows does besides when data changes (MS-FSA 2.1.4.17). The data has been
    /// changed, so a caller who may not do the rest hears of no failure.
    pub(super) fn changed(&self, before: Time, after: Time) {
        let (is_first, frozen) = self.open.slots.files.state.lock().note_change(before, after);
        if let Some(time) = frozen {
            let set = SetAttrs { mtime: Some(SetTime::To(time)), ..SetAttrs::default() };
            self.fs.set_attrs(&self.cx, &self.node, &set, None).ok();
        }
        if is_first {
            Record::update(self.file(), |record| record.attributes |= Attributes::ARCHIVE).ok();
        }
    }
}

/// The options of CREATE that make up an open's mode (MS-FSCC 2.4.31).
pub(super) fn mode(open: &Open) -> u32 {
    const MODE_BITS: u32 = 0x103E;
    open.slots.files.state.lock().mode.unwrap_or(open.options.bits() & MODE_BITS)
}
