//! What is done with a file once it is open: reading, writing, listing, describing and controlling.

mod control;
mod data;
mod info;
mod listing;
mod slot;
mod subject;

pub(crate) use control::{interfaces, ioctl};
pub(crate) use data::{flush, read, write};
pub(crate) use info::{query_info, set_info};
pub(crate) use listing::query_directory;
pub(crate) use slot::Slot;
