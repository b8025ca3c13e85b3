//! MQTT, Sparkplug B and OPC UA, against Mosquitto, paho, pysparkplug and asyncua.

mod mosquitto;
mod mqtt;
#[cfg(feature = "opcua")]
mod opcua;
mod sparkplug;

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::Value;

use crate::setting;
use crate::support::*;

const EVALUATING: &str = "
import json, sys
for line in sys.stdin:
    print(json.dumps(eval(line), default=repr), flush=True)
";

/// A Python process that has run a script, and then evaluates one expression at a time. It is killed when dropped.
struct Peer(Child, BufReader<ChildStdout>);

impl Peer {
    fn new(project: &Project, script: &str) -> Self {
        let mut command = Command::new(setting("WEIR_PLANT_PYTHON"));
        command.args(["-c", &format!("{script}{EVALUATING}")]).current_dir(project.path(""));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        Self(child, output)
    }

    #[track_caller]
    fn ask(&mut self, expression: &str) -> Value {
        let mut line = String::new();
        writeln!(self.0.stdin.as_ref().unwrap(), "{expression}").and(self.1.read_line(&mut line)).unwrap();
        serde_json::from_str(&line).unwrap_or_else(|_| panic!("`{expression}` failed"))
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// Writes NAME.pem and NAME.key, for `localhost` and the application `urn:NAME`, and gives their texts.
fn certificate(project: &Project, name: &str) -> (String, String) {
    let arguments = format!(
        "req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -addext subjectAltName=DNS:localhost,URI:urn:{name} \
         -addext basicConstraints=CA:FALSE -keyout {name}.key -out {name}.pem"
    );
    run(Command::new("openssl").args(arguments.split(' ')).current_dir(project.path("")), b"").expect(0);
    (project.read(&format!("{name}.pem")), project.read(&format!("{name}.key")))
}

fn port_of(address: &str) -> &str {
    address.rsplit(':').next().unwrap()
}

/// What Sparkplug and OPC UA give, with values up to 100.
fn tags() -> String {
    let properties = [
        "{name: device, logicalType: string, primaryKey: true}",
        "{name: metric, logicalType: string, primaryKey: true}",
        "{name: time, logicalType: timestamp, primaryKey: true}",
        "{name: value, logicalType: number, logicalTypeOptions: {maximum: 100}}",
        "{name: text, logicalType: string}",
        "{name: quality, logicalType: string}",
    ];
    contract("readings", "1.0.0", "time: time, series: [device, metric]", &properties)
}

const QUALITY_FLAGS: &str =
    "select metric, property, flag, reason from flags.readings where test = 'quality' order by time";
