//! Forwards TCP connections, as a Service does, and can go silent as a broken network does.

use std::{
    io::{Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

#[derive(Clone, Default)]
pub struct Relay {
    /// New connections take turns among these.
    pub backends: Arc<Mutex<Vec<SocketAddr>>>,
    /// Drops all data, and closes nothing.
    pub is_silent: Arc<AtomicBool>,
}

impl Relay {
    /// Runs until the test ends.
    pub fn listen(&self, address: &str) {
        let (listener, relay) = (TcpListener::bind(address).expect("a free address"), self.clone());
        thread::spawn(move || {
            for (turn, client) in listener.incoming().flatten().enumerate() {
                let backends = relay.backends.lock().expect("the backends").clone();
                let Some(Ok(server)) = backends.get(turn % backends.len().max(1)).map(TcpStream::connect) else {
                    continue;
                };
                relay.forward(client.try_clone().expect("a socket"), server.try_clone().expect("a socket"));
                relay.forward(server, client);
            }
        });
    }

    fn forward(&self, mut from: TcpStream, mut to: TcpStream) {
        let (is_silent, mut buffer) = (self.is_silent.clone(), vec![0; 1 << 16]);
        thread::spawn(move || {
            let _ = to.set_nodelay(true);
            while let Ok(count @ 1..) = from.read(&mut buffer) {
                if !is_silent.load(Ordering::Relaxed) && to.write_all(&buffer[..count]).is_err() {
                    break;
                }
            }
            let _ = to.shutdown(Shutdown::Write);
        });
    }
}
