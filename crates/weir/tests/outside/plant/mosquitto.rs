//! A Mosquitto of one test's own.

use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::port_of;
use crate::setting;
use crate::support::*;

pub struct Mosquitto {
    pub address: String,
    folder: std::path::PathBuf,
    process: Child,
}

impl Mosquitto {
    /// It keeps its sessions in the project's folder. `more` is further lines of its configuration.
    pub fn start(project: &Project, more: &str) -> Self {
        let (address, folder) = (unused_address(), project.path(""));
        // As root it would become another user, who cannot enter the folder.
        let general = "user root\npersistence true\nmax_queued_messages 0\nallow_anonymous true\nset_tcp_nodelay true";
        project.write("mosquitto.conf", format!("{general}\nlistener {} 127.0.0.1\n{more}\n", port_of(&address)));
        Self { process: launch(&folder, &address), address, folder }
    }

    pub fn restart(&mut self) {
        kill_process(Pid::from_child(&self.process), Signal::TERM).unwrap();
        self.process.wait().unwrap();
        self.process = launch(&self.folder, &self.address);
    }

    /// Those of a connector that reaches it without TLS.
    pub fn settings(&self) -> String {
        format!("host: 127.0.0.1, port: {}, tls: none", port_of(&self.address))
    }
}

fn launch(folder: &std::path::Path, address: &str) -> Child {
    let mut command = Command::new(setting("WEIR_MOSQUITTO"));
    let process = command.args(["-c", "mosquitto.conf"]).current_dir(folder).stderr(Stdio::null()).spawn().unwrap();
    eventually("Mosquitto", || TcpStream::connect(address).ok());
    process
}

impl Drop for Mosquitto {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}
