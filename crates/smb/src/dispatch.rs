//! Which handler a request on a tree goes to.

use crate::call::{Call, Request};
use crate::files::{self, interfaces};
use crate::opens;
use crate::status::{Result, Status};
use crate::wire::{Command, Writer};

pub(crate) fn on_share(call: &Call, out: &mut Writer) -> Result<()> {
    match call.header.command {
        Command::CREATE => opens::create(call, out),
        Command::CLOSE => opens::close(call, out),
        Command::LOCK => opens::lock(call, out),
        Command::OPLOCK_BREAK => opens::acknowledge(call, out),
        Command::READ => call.outwait_delay(files::read(call, out)),
        Command::WRITE => call.outwait_delay(files::write(call, out)),
        Command::FLUSH => call.outwait_delay(files::flush(call, out)),
        _ if interfaces::is_asked(call) => interfaces::describe(call, out),
        Command::IOCTL => call.outwait_delay(files::ioctl(call, out)),
        Command::QUERY_DIRECTORY => call.outwait_delay(files::query_directory(call, out)),
        Command::QUERY_INFO => call.outwait_delay(files::query_info(call, out)),
        Command::SET_INFO => call.outwait_delay(files::set_info(call, out)),
        Command::CHANGE_NOTIFY => crate::notify::change_notify(call, out),
        _ => Err(Status::INVALID_PARAMETER),
    }
}

/// On `IPC$`.
pub(crate) fn on_pipes(request: &Request, out: &mut Writer) -> Result<()> {
    if interfaces::is_asked(request) {
        return interfaces::describe(request, out);
    }
    crate::pipes::handle(request, out)
}
