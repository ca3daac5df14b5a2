//! Calls that take long, and who may use how many workers.

use std::io::Write;
use std::net::Shutdown;
use std::thread;
use std::time::{Duration, Instant};

use net::Limits;

use crate::rig::{LAST, NEVER, Rig, fragment, timeless};

fn calls_go_on_around(slow: &[u8], limits: Limits) {
    let rig = Rig::new(limits);
    let mut client = rig.client(1);
    client.send(&[b"before", slow, b"after"]);
    let held = rig.held();
    let mut replies = [client.receive(), client.receive()];
    replies.sort();
    assert_eq!(replies, [&b"after"[..], b"before"]);
    client.echo(b"later");
    rig.client(2).echo(b"other");
    drop(held);
    assert_eq!(client.receive(), slow);
}

#[test]
fn a_blocked_call_hands_its_connection_over() {
    calls_go_on_around(b"block", timeless());
}

#[test]
fn the_watchdog_hands_over_a_stall_that_nobody_announced() {
    calls_go_on_around(b"stall", Limits { stall: Limits::default().stall, ..timeless() });
}

#[test]
fn a_call_can_close_what_its_client_has_abandoned_while_no_worker_is_free_to_notice() {
    let rig = Rig::new(timeless());
    let [mut left, mut reset, mut staying, mut parting, mut stranger, mut new] =
        [1, 1, 1, 1, 2, 1].map(|host| rig.client(host));
    [&mut left, &mut reset, &mut staying, &mut parting, &mut stranger]
        .into_iter()
        .for_each(|client| client.echo(b"hello"));
    new.send(&[b"stall"]);
    let held = rig.held();
    parting.send(&[b"last words"]);
    parting.0.shutdown(Shutdown::Write).unwrap();
    socket2::SockRef::from(&reset.0).set_linger(Some(Duration::ZERO)).unwrap();
    drop((left, reset, stranger));
    assert_eq!(rig.stats().connections, 6);
    rig.until(|stats| {
        held.connection.close_abandoned_siblings();
        stats.connections == 4
    });
    drop(held);
    assert_eq!(parting.receive(), b"last words");
    staying.echo(b"still here");
}

#[test]
fn stalls_on_one_connection_do_not_add_up() {
    const STALLS: usize = 200;
    let (stall, workers) = (Duration::from_secs(1), 4 * STALLS);
    let bytes = 4 << 30;
    let rig = Rig::new(Limits {
        stall,
        workers,
        workers_per_address: workers,
        workers_per_connection: workers,
        buffered_bytes: bytes,
        buffered_bytes_per_address: bytes,
        buffered_bytes_per_connection: bytes,
        ..timeless()
    });
    let mut client = rig.client(1);
    client.send(&[&b"stall"[..]; STALLS]);
    // If the watchdog had to find each, this would outlast the client's patience.
    client.echo(b"behind them all");
    assert_eq!(rig.stats().calls, STALLS as u64 + 1);
    (0..STALLS).for_each(|_| drop(rig.held()));
}

#[test]
fn a_connection_cannot_take_more_than_its_workers() {
    let rig = Rig::new(Limits { workers_per_connection: 3, ..timeless() });
    let mut client = rig.client(1);
    client.send(&[b"block", b"block", b"block", b"queued"]);
    let mut held = vec![rig.held(), rig.held(), rig.held()];
    rig.client(1).echo(b"same address");
    rig.settle();
    client.assert_unanswered();
    held.pop();
    assert_eq!([client.receive(), client.receive()], [&b"block"[..], b"queued"]);
}

#[test]
fn an_address_cannot_take_more_than_half_the_workers_even_by_reconnecting() {
    let rig = Rig::new(Limits { workers: 4, ..timeless() });
    let mut gone = rig.client(1);
    gone.send(&[b"block", b"close"]);
    let first = rig.held();
    gone.assert_closed();
    let (mut blocked, mut queued) = (rig.client(1), [rig.client(1), rig.client(1)]);
    blocked.send(&[b"block"]);
    let _second = rig.held();
    queued.iter_mut().for_each(|client| client.send(&[b"queued"]));
    rig.settle();
    queued.iter_mut().for_each(|client| client.assert_unanswered());
    drop(first);
    assert!(queued.iter_mut().all(|client| client.receive() == b"queued"));
}

#[test]
fn workers_are_started_up_to_the_limit_and_retire_when_idle() {
    let rig =
        Rig::new(Limits { workers: 4, retire_after: Duration::from_millis(20), ..timeless() });
    let mut clients = [1, 2, 3, 4, 5].map(|host| rig.client(host));
    clients.iter_mut().for_each(|client| client.send(&[b"block"]));
    let held = [(); 4].map(|()| rig.held());
    assert_eq!((rig.stats().workers, rig.stats().calls), (4, 4));
    drop(held);
    drop(rig.held());
    assert!(clients.iter_mut().all(|client| client.receive() == b"block"));
    rig.until(|stats| stats.workers == 1);
    clients[0].echo(b"still served");
}

#[test]
fn a_connection_that_never_pauses_does_not_starve_others() {
    let rig = Rig::new(Limits { workers: 1, ..timeless() });
    let busy = rig.client(1).0;
    let flood = fragment(b"silent", LAST).repeat(100_000);
    thread::scope(|scope| {
        scope.spawn(|| while (&busy).write_all(&flood).is_ok() {});
        rig.until(|stats| stats.calls > 100_000);
        let mut other = rig.client(2);
        (0..3).for_each(|_| other.echo(b"my turn"));
        busy.shutdown(Shutdown::Both).unwrap();
    });
}

#[test]
fn a_paused_connection_gets_its_replies_holds_no_worker_and_goes_on_by_itself() {
    let rig = Rig::new(Limits { workers: 1, ..timeless() });
    let (mut paused, mut resuming) = (rig.client(1), rig.client(2));
    for (client, pause) in [(&mut paused, NEVER), (&mut resuming, Duration::from_millis(50))] {
        client.send(&[b"block", b"next"]);
        rig.held().connection.pause(Instant::now() + pause);
        assert_eq!(client.receive(), b"block");
    }
    assert_eq!(resuming.receive(), b"next");
    let mut namesake = rig.client(1);
    namesake.send(&[b"way out"]);
    rig.settle();
    paused.assert_unanswered();
    namesake.assert_unanswered();
}
