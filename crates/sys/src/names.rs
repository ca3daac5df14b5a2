//! Hosts and netgroups, from the C library's name service.
//!
//! `getnameinfo` gives no aliases, so hosts are found by the older calls. All of these may wait for
//! the network.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};
use std::{io, ptr};

use libc::{hostent, size_t, socklen_t};

/// The room for one host's names and addresses starts at the first size and stops at the second.
const FIRST_BUFFER_LEN: usize = 4 << 10;
const MAX_BUFFER_LEN: usize = 1 << 20;

// Values of `h_errno`, from <netdb.h>.
const HOST_NOT_FOUND: c_int = 1;
const TRY_AGAIN: c_int = 2;
const NO_RECOVERY: c_int = 3;
const NO_DATA: c_int = 4;

unsafe extern "C" {
    fn gethostbyaddr_r(
        address: *const c_void,
        address_len: socklen_t,
        family: c_int,
        host: *mut hostent,
        buffer: *mut c_char,
        buffer_len: size_t,
        found: *mut *mut hostent,
        h_errno: *mut c_int,
    ) -> c_int;

    fn gethostbyname2_r(
        name: *const c_char,
        family: c_int,
        host: *mut hostent,
        buffer: *mut c_char,
        buffer_len: size_t,
        found: *mut *mut hostent,
        h_errno: *mut c_int,
    ) -> c_int;

    fn innetgr(
        netgroup: *const c_char,
        host: *const c_char,
        user: *const c_char,
        domain: *const c_char,
    ) -> c_int;
}

/// The name that `address` claims, then its aliases, less any that are not UTF-8. An error means
/// that there is no answer at present.
pub fn claimed_by(address: IpAddr) -> io::Result<Vec<String>> {
    let (family, octets) = family_and_octets(address);
    let octets_len = socklen_t::try_from(octets.len()).map_err(io::Error::other)?;
    // SAFETY: `octets` has the length given, and `find_host` vouches for the other pointers.
    let host = find_host(|host, buffer, len, found, h_errno| unsafe {
        let octets = octets.as_ptr().cast();
        gethostbyaddr_r(octets, octets_len, family, host, buffer, len, found, h_errno)
    })?;
    Ok(host.names)
}

/// Whether `address` is among those of `name`. An error means that there is no answer at present.
pub fn resolves_to(name: &str, address: IpAddr) -> io::Result<bool> {
    let name = CString::new(name)?;
    let (family, octets) = family_and_octets(address);
    // SAFETY: `name` ends in NUL, and `find_host` vouches for the other pointers.
    let host = find_host(|host, buffer, len, found, h_errno| unsafe {
        gethostbyname2_r(name.as_ptr(), family, host, buffer, len, found, h_errno)
    })?;
    Ok(host.addresses.contains(&octets))
}

/// Whether the host field of some member of `netgroup` matches. The C library reports a failure as
/// "no".
pub fn in_netgroup(netgroup: &str, host: &str) -> io::Result<bool> {
    static NOT_THREAD_SAFE: Mutex<()> = Mutex::new(());
    let (netgroup, host) = (CString::new(netgroup)?, CString::new(host)?);
    let _only_caller = NOT_THREAD_SAFE.lock().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: both strings end in NUL, null stands for "any", and the lock keeps other threads out.
    Ok(unsafe { innetgr(netgroup.as_ptr(), host.as_ptr(), ptr::null(), ptr::null()) } == 1)
}

fn family_and_octets(address: IpAddr) -> (c_int, Vec<u8>) {
    match address {
        IpAddr::V4(address) => (libc::AF_INET, address.octets().to_vec()),
        IpAddr::V6(address) => (libc::AF_INET6, address.octets().to_vec()),
    }
}

#[derive(Default)]
struct Host {
    names: Vec<String>,
    addresses: Vec<Vec<u8>>,
}

/// Gives `call` the last five arguments of a `gethostby*_r` function, all valid for writing. An
/// unknown host comes back empty.
fn find_host(
    call: impl Fn(*mut hostent, *mut c_char, size_t, *mut *mut hostent, *mut c_int) -> c_int,
) -> io::Result<Host> {
    let mut len = FIRST_BUFFER_LEN;
    loop {
        let mut buffer: Vec<c_char> = vec![0; len];
        let mut host = MaybeUninit::uninit();
        let (mut found, mut h_errno) = (ptr::null_mut(), 0);
        let errno = call(host.as_mut_ptr(), buffer.as_mut_ptr(), len, &mut found, &mut h_errno);
        match (errno, h_errno) {
            // SAFETY: on success `found` points to `host`, filled with pointers into `buffer`.
            (0, _) if !found.is_null() => return Ok(unsafe { copy_host(&*found) }),
            (libc::ERANGE, _) if len < MAX_BUFFER_LEN => len *= 4,
            (libc::ERANGE, _) => return Err(io::Error::other("the host's entry is too large")),
            (_, TRY_AGAIN) => return Err(io::Error::other("temporary failure in name resolution")),
            // ENOENT comes from a system with no hosts file.
            (0 | libc::ENOENT, _) | (_, HOST_NOT_FOUND | NO_RECOVERY | NO_DATA) => {
                return Ok(Host::default());
            }
            _ => return Err(io::Error::from_raw_os_error(errno)),
        }
    }
}

/// # Safety
///
/// The C library must have filled `host`, and the buffer that it was given must still be alive.
unsafe fn copy_host(host: &hostent) -> Host {
    let address_len = usize::try_from(host.h_length).unwrap_or(0);
    // SAFETY: as gethostbyname(3) lays it out, both lists end in null, each name ends in NUL, and
    // each address has `h_length` bytes.
    unsafe {
        let names = [host.h_name].into_iter().chain(until_null(host.h_aliases));
        let names = names.filter(|name| !name.is_null()).map(|name| CStr::from_ptr(name));
        let addresses = until_null(host.h_addr_list)
            .map(|address| std::slice::from_raw_parts(address.cast::<u8>(), address_len).to_vec());
        Host {
            names: names.filter_map(|name| Some(name.to_str().ok()?.to_owned())).collect(),
            addresses: addresses.collect(),
        }
    }
}

/// # Safety
///
/// `list` must be null, or an array that ends in null and outlives the iterator.
unsafe fn until_null(list: *mut *mut c_char) -> impl Iterator<Item = *mut c_char> {
    let indexes = (0..).take_while(move |_| !list.is_null());
    // SAFETY: no element is read beyond the null that ends the array.
    let items = indexes.map(move |index| unsafe { list.add(index).read_unaligned() });
    items.take_while(|item| !item.is_null())
}
