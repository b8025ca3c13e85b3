//! Stands between Weir and a real server, to count what passes and to cut the line.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::spawn;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Line {
    #[default]
    Open,
    /// Connections close at once.
    Cut,
    /// Connections stay, and nothing passes.
    Silent,
}

#[derive(Default)]
struct State {
    line: Mutex<Line>,
    answered_bytes: AtomicU64,
}

pub struct Relay {
    pub url: String,
    state: Arc<State>,
}

impl Relay {
    pub fn to(url: &str) -> Self {
        let (listener, server) = (TcpListener::bind("127.0.0.1:0").unwrap(), url.replace("http://", ""));
        let relay = Self { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::default() };
        let state = relay.state.clone();
        spawn(move || {
            for client in listener.incoming().flatten() {
                let server = TcpStream::connect(&server).unwrap();
                for (from, to, is_answer) in [(&client, &server, false), (&server, &client, true)] {
                    let (from, to, state) = (from.try_clone().unwrap(), to.try_clone().unwrap(), state.clone());
                    spawn(move || state.pass(from, to, is_answer));
                }
            }
        });
        relay
    }

    pub fn set(&self, line: Line) {
        *self.state.line.lock().unwrap() = line;
    }

    /// What the server sends while `work` runs.
    pub fn bytes_for(&self, work: impl FnOnce()) -> u64 {
        let before = self.state.answered_bytes.load(Ordering::SeqCst);
        work();
        self.state.answered_bytes.load(Ordering::SeqCst) - before
    }
}

impl State {
    fn pass(&self, mut from: TcpStream, mut to: TcpStream, is_answer: bool) {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            self.answered_bytes.fetch_add(if is_answer { length as u64 } else { 0 }, Ordering::SeqCst);
            let line = *self.line.lock().unwrap();
            match line {
                Line::Open if to.write_all(&buffer[..length]).is_ok() => {}
                Line::Silent => {}
                _ => break,
            }
        }
        let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
    }
}
