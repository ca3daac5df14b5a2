//! Replies from a filer that lies, as they reach the clients of an `nfs://` source.
//!
//! The steps are those of [`crate::calls`]. The filer is a real server, whose replies are changed
//! on their way: [`Act::Tamper`] has an overlay for a reply, and its flags say how many to skip.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use drivers::{Handles, Proxy, ProxySettings};
use parking_lot::Mutex;
use rustix::net::sockopt::set_socket_linger;
use testkit::client::rpc::fragment;

use crate::calls::seeds::{TOP, of_files};
use crate::calls::writing::{step, with};
use crate::calls::{Act, Caller, Step, nfs4_seeds};
use crate::input::{join, steps};
use crate::line::SERVER;
use crate::site::{PLAIN, Storage};
use crate::{Refusals, Target};

pub(crate) const TARGET: Target =
    Target { name: "upstream", run, seeds, words: "zero|drop|more|stop|\0\0\0\x01|\0\0\x27\x18" };

/// The replies that mounting takes.
const MOUNTING: u8 = 6;

#[derive(Default)]
struct Filer {
    /// With the replies that each has yet to skip.
    overlays: Mutex<Vec<(u8, Vec<u8>)>>,
    connection: Mutex<Option<TcpStream>>,
}

fn run(input: &[u8], refusals: &mut Refusals) {
    let (listener, filer) = (TcpListener::bind(SERVER).expect("loopback"), Arc::<Filer>::default());
    let address = listener.local_addr().expect("a port");
    let serving = thread::spawn({
        let (listener, filer) = (listener.try_clone().expect("a descriptor"), Arc::clone(&filer));
        move || filer.serve(&listener)
    });
    let storage = Storage::with(Arc::new(Proxy::new(ProxySettings {
        name: "the filer".into(),
        host: address.ip().to_string(),
        port: Some(address.port()),
        mount_port: None,
        path: PLAIN.into(),
        handles: Handles::new(None).expect("a table in memory"),
        short_ids: false,
    })));
    let (mut caller, mut has_mounted) = (Caller::new(&storage, Arc::default()), false);
    for step in steps(input).into_iter().filter_map(Step::read) {
        if step.act == Act::Tamper {
            filer.overlays.lock().push((step.flags % 16, step.args.into()));
            continue;
        }
        if !std::mem::replace(&mut has_mounted, true) {
            caller.mount(refusals);
        }
        caller.take(step, refusals);
    }
    caller.leave();
    drop(storage);
    rustix::net::shutdown(&listener, rustix::net::Shutdown::Both).expect("a listener");
    filer.connection.lock().iter().for_each(|last| _ = last.shutdown(Shutdown::Both));
    serving.join().expect("no panic");
}

impl Filer {
    fn serve(&self, listener: &TcpListener) {
        let storage = Storage::new();
        let mut server = Caller::new(&storage, Arc::default());
        for socket in listener.incoming().map_while(Result::ok) {
            set_socket_linger(&socket, Some(Duration::ZERO)).ok();
            *self.connection.lock() = socket.try_clone().ok();
            while self.answer(&socket, &mut server).is_some() {}
            self.connection.lock().take();
        }
        server.leave();
    }

    /// `None` ends the connection.
    fn answer(&self, mut socket: &TcpStream, server: &mut Caller) -> Option<()> {
        let mut mark = [0; 4];
        socket.read_exact(&mut mark).ok()?;
        let mut call = vec![0; (u32::from_be_bytes(mark) << 1 >> 1) as usize];
        socket.read_exact(&mut call).ok()?;
        let reply = server.line(0).call(call)?;
        let overlay = self.next_overlay();
        let (own_mark, overlay) = overlay.split_first_chunk().unwrap_or((&[0; 4], &[]));
        let mut record = fragment(&overlaid(&reply, overlay), true);
        if *own_mark != [0; 4] {
            record[..4].copy_from_slice(own_mark);
        }
        socket.write_all(&record).ok()?;
        // Otherwise the proxy would wait, as it should, for a reply that it can recognise.
        (*own_mark == [0; 4] && record.get(4..8) == reply.get(..4)).then_some(())
    }

    fn next_overlay(&self) -> Vec<u8> {
        let mut overlays = self.overlays.lock();
        let due = overlays.extract_if(.., |(left, _)| *left == 0).last();
        overlays.iter_mut().for_each(|(left, _)| *left -= 1);
        due.map(|(_, overlay)| overlay).unwrap_or_default()
    }
}

/// A word of zeros keeps the reply's. Any other takes its place, but for those of the dictionary.
fn overlaid(reply: &[u8], overlay: &[u8]) -> Vec<u8> {
    let (mut words, mut changed) = (reply.chunks(4), Vec::new());
    for word in overlay.as_chunks::<4>().0 {
        let own = if word == b"more" { None } else { words.next() };
        match word {
            [0, 0, 0, 0] => changed.extend(own.unwrap_or_default()),
            b"zero" | b"more" => changed.extend([0; 4]),
            b"drop" => {}
            b"stop" => return changed,
            _ => changed.extend(word),
        }
    }
    changed.extend(words.flatten());
    changed
}

fn seeds() -> Vec<Vec<u8>> {
    let tamper = |skipped, words: usize| with(skipped, step(Act::Tamper, 0, vec![0; 4 * words]));
    let mut scripts = of_files(TOP);
    let looks = scripts[1].clone();
    scripts.push(nfs4_seeds::descriptions(TOP));
    scripts.push(nfs4_seeds::copying(TOP));
    let mut seeds = vec![join(&[(0..MOUNTING).map(|it| tamper(it, 48)).collect(), looks].concat())];
    for skipped in 0..2 {
        seeds.extend(scripts.iter().map(|calls| {
            // A call goes first, so that mounting is left alone.
            let tampered = calls.iter().flat_map(|call| [tamper(skipped, 72), call.clone()]);
            join(&Vec::from_iter([vec![0, 1, 0]].into_iter().chain(tampered)))
        }));
    }
    seeds
}
