//! System calls that are on the allow-list, with arguments that are not.

use std::fs::{self, File};
use std::io;
use std::net::UdpSocket;
use std::process::Command;

use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketType, ipproto, socket};
use rustix::process::{Pid, Resource, getrlimit, prlimit};

type Attempt = fn() -> io::Result<()>;

pub(crate) const ATTEMPTS: [(&str, Attempt); 9] = [
    ("netlink", || Ok(socket(AddressFamily::NETLINK, SocketType::DGRAM, None).map(drop)?)),
    ("raw", || Ok(socket(AddressFamily::INET, SocketType::RAW, Some(ipproto::UDP)).map(drop)?)),
    ("protocol", || {
        Ok(socket(AddressFamily::INET, SocketType::DGRAM, Some(ipproto::ICMP)).map(drop)?)
    }),
    ("setsockopt", || UdpSocket::bind("127.0.0.1:0").unwrap().set_broadcast(true)),
    ("ioctl", || Ok(rustix::fs::ioctl_getflags(File::open("/run").unwrap()).map(drop)?)),
    ("prctl", || Ok(rustix::process::dumpable_behavior().map(drop)?)),
    ("prlimit", || {
        let (by_number, same) = (Pid::from_raw(std::process::id().cast_signed()), Resource::Core);
        Ok(prlimit(by_number, same, getrlimit(same)).map(drop)?)
    }),
    // A child's `exec` would fail in the same way, but the child would stay: waiting is not allowed.
    ("clone", || {
        let error = Command::new("/run/none").status().unwrap_err();
        let children = fs::read_to_string("/proc/thread-self/children").unwrap();
        if children.is_empty() { Err(error) } else { Ok(()) }
    }),
    ("mmap", || {
        sys::isolation::keep_loaded("libresolv.so.2");
        let maps = fs::read_to_string("/proc/self/maps").unwrap();
        let is_loaded = maps.lines().any(|it| it.contains("libresolv") && it.contains("r-xp"));
        if is_loaded { Ok(()) } else { Err(Errno::NOSYS.into()) }
    }),
];

/// Prints the names of those that the filter refuses.
pub(crate) fn try_all() {
    for (name, attempt) in ATTEMPTS {
        if attempt().is_err_and(|error| Errno::from_io_error(&error) == Some(Errno::NOSYS)) {
            println!("{name}");
        }
    }
}
