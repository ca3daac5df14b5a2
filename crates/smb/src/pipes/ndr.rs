//! As much of NDR as the server service needs (C706, chapter 14): 32 bits, little-endian.

use crate::status::Result;
use crate::wire::{Reader, Writer, utf16};

/// Any value but zero will do for a unique pointer, but some clients want them distinct.
const FIRST_REFERENT: usize = 0x2_0000;

pub(super) fn read_string(input: &mut Reader) -> Result<String> {
    let (_room, _offset, units) = (input.u32()?, input.u32()?, input.u32()?);
    let text = utf16::decode(input.bytes((units as usize).saturating_mul(2))?)?;
    input.align(4)?;
    Ok(text.trim_end_matches('\0').into())
}

/// What a unique pointer points to.
pub(super) fn read_unique<'a, T>(
    input: &mut Reader<'a>,
    read: impl FnOnce(&mut Reader<'a>) -> Result<T>,
) -> Result<Option<T>> {
    if input.u32()? == 0 { Ok(None) } else { read(input).map(Some) }
}

#[derive(Clone, Copy)]
pub(super) enum Field<'a> {
    Number(u32),
    Text(&'a str),
}

pub(super) fn write_pointer(out: &mut Writer) {
    out.len32(FIRST_REFERENT + out.position());
}

/// The texts follow the last of the structures.
pub(super) fn write_structures(out: &mut Writer, structures: &[Vec<Field>]) {
    for field in structures.iter().flatten() {
        match field {
            Field::Number(number) => _ = out.u32(*number),
            Field::Text(_) => write_pointer(out),
        }
    }
    for field in structures.iter().flatten() {
        if let Field::Text(text) = field {
            let units = utf16::len(text) / 2 + 1;
            out.len32(units).u32(0).len32(units).utf16(text).u16(0).align(4);
        }
    }
}
