//! A machine that loses power says nothing. This ends the clients' wait for it.

use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::{io, thread};

/// Passes connections on until it is dropped, and then closes them.
pub(super) struct Relay {
    pub address: SocketAddr,
    sockets: Arc<Mutex<Option<Vec<TcpStream>>>>,
}

impl Relay {
    pub(super) fn to(server: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let sockets = Arc::new(Mutex::new(Some(Vec::new())));
        let relay = Self { address: listener.local_addr().unwrap(), sockets: Arc::clone(&sockets) };
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let mut sockets = sockets.lock().unwrap();
                let Some(sockets) = sockets.as_mut() else { return };
                let far = TcpStream::connect(server).unwrap();
                pass(&near, &far);
                pass(&far, &near);
                sockets.extend([near, far]);
            }
        });
        relay
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        for socket in self.sockets.lock().unwrap().take().into_iter().flatten() {
            socket.shutdown(Shutdown::Both).ok();
        }
        // Wakes the listener, so that it ends.
        TcpStream::connect(self.address).ok();
    }
}

fn pass(from: &TcpStream, to: &TcpStream) {
    to.set_nodelay(true).unwrap();
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    thread::spawn(move || {
        io::copy(&mut from, &mut to).ok();
        to.shutdown(Shutdown::Write).ok();
    });
}
