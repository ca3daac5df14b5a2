//! Replies at the limits of size and depth, and just past them. No real server sends these.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::thread;

use crate::try_directory;

const MIB: usize = 1 << 20;
const SUCCESS: &[u8] = b"\x0a\x01\x00\x04\x00\x04\x00";
/// What [`element`] puts before the contents.
const HEADER: usize = 6;

fn element(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let contents = parts.concat();
    [&[tag, 0x84][..], &u32::try_from(contents.len()).unwrap().to_be_bytes(), &contents].concat()
}

/// In reply to request `id`.
fn message(id: u8, rest: &[u8]) -> Vec<u8> {
    element(0x30, &[&[2, 1, id], rest])
}

/// A message with `size` bytes of contents.
fn entry(id: u8, size: usize) -> Vec<u8> {
    let name = vec![b'x'; size - 3 - 3 * HEADER];
    message(id, &element(0x64, &[&element(4, &[&name]), &element(0x30, &[])]))
}

/// The end of a page. `paging` is the value of its control (RFC 2696, 2).
fn done(id: u8, paging: &[u8]) -> Vec<u8> {
    let control =
        element(0x30, &[&element(4, &[b"1.2.840.113556.1.4.319"]), &element(4, &[paging])]);
    message(id, &[element(0x65, &[SUCCESS]), element(0xa0, &[&control])].concat())
}

/// With no cookie, the page is the last.
fn paging(cookie: &[u8], more: &[u8]) -> Vec<u8> {
    element(0x30, &[&[2, 1, 0], &element(4, &[cookie]), more])
}

/// An empty element within `depth` others.
fn nested(depth: usize) -> Vec<u8> {
    let header = |within: usize| {
        [&[0x30, 0x84][..], &u32::try_from(within * HEADER).unwrap().to_be_bytes()].concat()
    };
    (0..=depth).rev().flat_map(header).collect()
}

/// What is wrong with a server that sends these in reply to a search for each of two bases.
fn fault(replies: Vec<Vec<u8>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let server = thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        for reply in replies {
            // A request is short, and is written at once.
            let _request = stream.read(&mut [0; 1024])?;
            stream.write_all(&reply)?;
        }
        stream.read_to_end(&mut Vec::new())
    });
    let table = format!(
        "[identity.ldap]\nservers = ['ldap://{address}']\nbase = 'dc=a'\ngroup_base = 'dc=b'\n\
         cleartext = true\ntimeout_seconds = 60"
    );
    let faults = try_directory(&table).unwrap().faults().concat();
    server.join().unwrap().ok();
    faults.split_once(&format!("{address}: ")).map_or(&*faults, |(_, why)| why).into()
}

/// The same, if the first search is answered with `first` and the second is answered well.
fn fault_of(first: &[Vec<u8>]) -> String {
    fault(vec![first.concat(), [entry(2, 99), done(2, &paging(b"", b""))].concat()])
}

#[test]
fn a_message_of_over_a_mebibyte_fails_its_search() {
    let of_size = |size| fault_of(&[entry(1, size), done(1, &paging(b"", b""))]);
    assert_eq!([MIB, MIB + 1].map(of_size), ["", "a message has more than 1048576 bytes"]);
}

#[test]
fn the_pages_of_one_search_have_a_largest_size_together() {
    let of_size = |size: usize| {
        let ends = [done(1, &paging(b"more", b"")), done(2, &paging(b"", b""))];
        let rest = size - 31 * MIB - ends.iter().map(|end| end.len() - HEADER).sum::<usize>();
        let [first_end, last_end] = ends;
        fault(vec![
            [entry(1, MIB).repeat(31), first_end].concat(),
            [entry(2, rest), last_end].concat(),
            [entry(3, 99), done(3, &paging(b"", b""))].concat(),
        ])
    };
    let refusal = "the answer to a search has more than 33554432 bytes";
    assert_eq!([32 * MIB, 32 * MIB + 1].map(of_size), ["", refusal]);
}

/// The last depth would overflow the library's stack, which ends the process.
#[test]
fn a_message_and_the_value_of_its_control_have_a_greatest_depth() {
    let in_a_message = |depth: usize| {
        let reference = message(1, &element(0x73, &[&nested(depth - 2)]));
        fault_of(&[reference, entry(1, 99), done(1, &paging(b"", b""))])
    };
    let in_a_control =
        |depth: usize| fault_of(&[entry(1, 99), done(1, &paging(b"", &nested(depth - 1)))]);
    let expected = ["", "its reply is malformed", "its reply is malformed"];
    assert_eq!([16, 17, 50_000].map(in_a_message), expected);
    assert_eq!([16, 17, 50_000].map(in_a_control), expected);
}

#[test]
fn a_reply_that_makes_the_library_panic_is_only_a_fault() {
    assert_eq!(fault_of(&[message(1, &element(0x64, &[]))]), "its reply is malformed");
}
