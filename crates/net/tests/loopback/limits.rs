//! Limits on connections and bytes, and clients that try to sit on them.

use std::io::Write;
use std::thread;
use std::time::Duration;

use net::{Limits, MAX_RECORD, Server};

use crate::rig::{Client, LAST, MIB, Rig, fragment, pattern, timeless};

const SOON: Duration = Duration::from_millis(50);

fn half_sender(rig: &Rig, host: u8) -> Client {
    let mut client = rig.client(host);
    let half = &fragment(&pattern(MIB), LAST)[..MIB / 4];
    socket2::SockRef::from(&client.0).set_send_buffer_size(MIB).unwrap();
    client.0.write_all(half).unwrap();
    client
}

fn non_reader(rig: &Rig, host: u8) -> Client {
    let mut client = rig.client(host);
    client.send(&[&b"big"[..]; 32]);
    client
}

#[test]
fn half_records_and_unread_replies_hold_no_worker() {
    let rig = Rig::new(Limits { workers: 1, ..timeless() });
    let (mut half, mut deaf) = (half_sender(&rig, 1), non_reader(&rig, 1));
    rig.until(|stats| stats.buffered_bytes > 2 * MIB);
    rig.settle();
    assert!(rig.stats().buffered_bytes < 3 * MIB);
    assert!((0..32).all(|_| deaf.receive().len() == MAX_RECORD));
    half.write(&pattern(MIB)[MIB / 4 - 4..]);
    assert!(half.receive() == pattern(MIB));
    rig.until(|stats| stats.buffered_bytes == 0);
}

#[test]
fn a_header_costs_what_was_sent_and_an_idle_connection_nothing() {
    let rig = Rig::new(timeless());
    let mut clients: Vec<_> = (0..100).map(|_| rig.client(1)).collect();
    clients.iter_mut().for_each(|client| client.echo(&pattern(9000)));
    clients[0].write(&fragment(&pattern(MIB), LAST)[..10]);
    rig.until(|stats| stats.buffered_bytes == 10 && stats.connections == 100);
}

#[test]
fn deadlines_close_those_who_hold_bytes_but_not_the_idle_or_the_blocked() {
    let rig = Rig::new(Limits { deadline: SOON, workers_per_connection: 1, ..timeless() });
    let (mut idle, mut blocked) = (rig.client(1), rig.client(1));
    blocked.send(&[b"block", b"queued"]);
    let held = rig.held();
    let (_deaf, mut dripping) = (non_reader(&rig, 1), rig.client(1));
    dripping.write(&fragment(&pattern(MIB), LAST)[..4]);
    crate::rig::eventually(|| dripping.0.write(b"x").is_err());
    rig.until(|stats| stats.connections == 2);
    drop(held);
    assert_eq!([blocked.receive(), blocked.receive()], [&b"block"[..], b"queued"]);
    idle.echo(b"still here");
}

#[test]
fn one_address_cannot_use_up_the_bytes_of_others() {
    let rig = Rig::new(Limits { buffered_bytes_per_address: 6 * MIB, ..timeless() });
    let hogs: Vec<_> = (0..8).flat_map(|_| [half_sender(&rig, 1), non_reader(&rig, 1)]).collect();
    rig.until(|stats| stats.buffered_bytes > 3 * MIB);
    rig.settle();
    assert!(rig.stats().buffered_bytes <= 6 * MIB);
    rig.client(2).echo(&pattern(MAX_RECORD));
    drop(hogs);
    rig.until(|stats| stats.connections == 0 && stats.buffered_bytes == 0);
}

#[test]
fn in_a_crowd_short_calls_go_on_and_long_ones_wait_for_room() {
    let rig = Rig::new(Limits { buffered_bytes: 16 * MIB, ..timeless() });
    let hogs: Vec<_> = (10..30).map(|host| half_sender(&rig, host)).collect();
    rig.until(|stats| stats.buffered_bytes > 8 * MIB);
    let mut long = rig.client(2);
    let mut writer = Client(long.0.try_clone().unwrap());
    let writing = thread::spawn(move || writer.send(&[&pattern(MIB)]));
    rig.settle();
    assert!(rig.stats().buffered_bytes <= 16 * MIB);
    long.assert_unanswered();
    drop(hogs);
    assert!(long.receive() == pattern(MIB));
    writing.join().unwrap();
}

#[test]
fn a_crowd_of_honest_writers_is_only_slowed() {
    let of_address = Limits { buffered_bytes_per_address: 5 * MIB, ..timeless() };
    let of_server = Limits { buffered_bytes: 10 * MIB, ..timeless() };
    for (limits, hosts) in [(of_address, 1), (of_server.clone(), 2), (of_server, 96)] {
        let rig = Rig::new(limits);
        let record = fragment(&pattern(MIB / 2), LAST);
        // All have begun before any can finish.
        let begun = std::sync::Barrier::new(96);
        thread::scope(|scope| {
            for number in 0..96 {
                let (mut client, record, begun) = (rig.client(1 + number % hosts), &record, &begun);
                socket2::SockRef::from(&client.0).set_send_buffer_size(MIB).unwrap();
                scope.spawn(move || {
                    let (start, rest) = record.split_at(MIB / 8);
                    client.write(start);
                    begun.wait();
                    client.write(rest);
                    assert!(client.receive() == record[4..]);
                });
            }
        });
        rig.until(|stats| stats.buffered_bytes == 0);
    }
}

#[test]
fn those_who_wait_for_slow_calls_are_not_hurried() {
    let limits = Limits { buffered_bytes_per_address: 5 * MIB, ..timeless() };
    let rig = Rig::new(Limits { crowded_deadline: 4 * SOON, ..limits });
    let mut clients: Vec<_> = (0..24).map(|_| rig.client(1)).collect();
    let calls = [fragment(b"block", LAST), fragment(&pattern(MIB / 8), LAST)].concat();
    clients.iter_mut().for_each(|client| client.write(&calls));
    let first = rig.held();
    thread::sleep(10 * SOON);
    drop(first);
    thread::scope(|scope| {
        for client in &mut clients {
            scope
                .spawn(|| assert_eq!(client.receive().len() + client.receive().len(), 5 + MIB / 8));
        }
        (1..24).for_each(|_| drop(rig.held()));
    });
}

#[test]
fn a_crowd_that_makes_no_progress_is_thinned_out_early() {
    let rig = Rig::new(Limits { buffered_bytes: 16 * MIB, crowded_deadline: SOON, ..timeless() });
    let _hogs: Vec<_> = (10..20).map(|host| half_sender(&rig, host)).collect();
    rig.settle();
    rig.until(|stats| stats.buffered_bytes <= 8 * MIB && stats.connections < 10);
}

#[test]
fn a_new_connection_displaces_the_one_idle_longest() {
    let rig = Rig::new(Limits { connections: 4, ..timeless() });
    let mut clients = [1, 2, 3, 4].map(|host| rig.client(host));
    clients[0].send(&[b"block"]);
    let _held = rig.held();
    [2, 3, 1].into_iter().for_each(|index| clients[index].echo(b"used"));
    rig.client(5).echo(b"new");
    clients[2].assert_closed();
    [0, 1, 3].into_iter().for_each(|index| clients[index].echo(b"kept"));
}

#[test]
fn an_address_at_its_limit_or_with_most_connections_displaces_its_own() {
    let per_address = Limits { connections_per_address: 2, ..timeless() };
    for limits in [per_address, Limits { connections: 3, ..timeless() }] {
        let rig = Rig::new(limits);
        let mut clients = [2, 1, 1].map(|host| rig.client(host));
        clients.iter_mut().for_each(|client| client.echo(b"used"));
        rig.client(1).echo(b"new");
        clients[1].assert_closed();
        [0, 2].into_iter().for_each(|index| clients[index].echo(b"kept"));
    }
}

#[test]
fn a_new_connection_is_refused_when_none_is_idle() {
    let rig = Rig::new(Limits { connections: 1, ..timeless() });
    let mut busy = rig.client(1);
    busy.send(&[b"block"]);
    let held = rig.held();
    rig.client(2).assert_closed();
    drop(held);
    assert_eq!(busy.receive(), b"block");
}

#[test]
fn limits_that_leave_no_room_for_a_call_are_refused() {
    let error =
        Server::start(Vec::new(), Limits { buffered_bytes: MIB, ..timeless() }).err().unwrap();
    assert!(error.to_string().starts_with("the limit on buffered bytes is 1048576"), "{error}");
}
