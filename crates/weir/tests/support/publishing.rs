//! An MQTT 3.1.1 client that does only what it is told, on packets from another library than the server's.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::Duration;

use bytes::BytesMut;
use rumqttc::{ConnAck, Connect, ConnectReturnCode, Packet, Publish, QoS};
use serde_json::{Value, json};

use super::{Project, eventually, reading};

pub struct Publisher {
    pub socket: TcpStream,
    incoming: BytesMut,
    last_id: u16,
}

/// For a server that must come back at the same address.
pub fn unused_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

pub fn greeting(client_id: &str, password: &str) -> Connect {
    let mut connect = Connect { keep_alive: 600, ..Connect::new(client_id) };
    connect.set_login("device", password);
    connect
}

impl Publisher {
    pub fn greet(address: &str, connect: Connect) -> io::Result<(Self, ConnAck)> {
        let socket = TcpStream::connect(address)?;
        socket.set_read_timeout(Some(Duration::from_secs(120))).and(socket.set_nodelay(true))?;
        let mut publisher = Self { socket, incoming: BytesMut::new(), last_id: 0 };
        publisher.send(Packet::Connect(connect))?;
        let Packet::ConnAck(welcome) = publisher.next()? else { panic!("no CONNACK") };
        Ok((publisher, welcome))
    }

    pub fn new(address: &str, password: &str) -> Self {
        let (publisher, welcome) = Self::greet(address, greeting("", password)).unwrap();
        assert_eq!(welcome.code, ConnectReturnCode::Success);
        publisher
    }

    pub fn send(&mut self, packet: Packet) -> io::Result<()> {
        let mut bytes = BytesMut::new();
        packet.write(&mut bytes, usize::MAX).unwrap();
        self.socket.write_all(&bytes)
    }

    pub fn next(&mut self) -> io::Result<Packet> {
        loop {
            match Packet::read(&mut self.incoming, usize::MAX) {
                Err(rumqttc::Error::InsufficientBytes(_)) => {}
                packet => return Ok(packet.unwrap()),
            }
            let mut bytes = [0; 4096];
            match self.socket.read(&mut bytes)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => self.incoming.extend_from_slice(&bytes[..count]),
            }
        }
    }

    /// Whether the server closes the connection with nothing more to say.
    pub fn is_closed(&mut self) -> bool {
        self.next().is_err_and(|error| error.kind() != io::ErrorKind::WouldBlock)
    }

    /// Sends them all at QoS 1, and then waits for their acknowledgements, which must come in order.
    pub fn publish_all(&mut self, topic: &str, payloads: &[impl AsRef<[u8]>]) -> io::Result<()> {
        let mut ids = Vec::new();
        for payload in payloads {
            self.last_id = self.last_id % u16::MAX + 1;
            ids.push(self.last_id);
            let publish = Publish::new(topic, QoS::AtLeastOnce, payload.as_ref());
            self.send(Packet::Publish(Publish { pkid: self.last_id, ..publish }))?;
        }
        ids.into_iter()
            .try_for_each(|id| self.next().map(|it| assert_eq!(it, Packet::PubAck(rumqttc::PubAck::new(id)))))
    }

    pub fn publish(&mut self, topic: &str, payload: impl AsRef<[u8]>) {
        self.publish_all(topic, &[payload]).unwrap();
    }
}

/// Four devices that send readings without a pause, and send again only what was not acknowledged.
pub struct Flood {
    acknowledged: Arc<AtomicU32>,
    is_over: Arc<AtomicBool>,
    senders: Vec<JoinHandle<()>>,
}

impl Flood {
    pub fn new(address: &str, password: &str, topic: &'static str) -> Self {
        let (acknowledged, is_over) = (Arc::<AtomicU32>::default(), Arc::<AtomicBool>::default());
        let sender = |device: &'static str| {
            let (address, password, acknowledged, is_over) =
                (address.to_owned(), password.to_owned(), acknowledged.clone(), is_over.clone());
            std::thread::spawn(move || {
                let mut connection = None;
                for first in (0..).step_by(20).take_while(|_| !is_over.load(SeqCst)) {
                    let window: Vec<_> =
                        (first..first + 20).map(|second| reading(device, second, 1).to_string()).collect();
                    eventually("an acknowledgement", || {
                        let mut publisher = connection
                            .take()
                            .or_else(|| Some(Publisher::greet(&address, greeting(device, &password)).ok()?.0))?;
                        publisher.publish_all(topic, &window).ok().map(|()| connection = Some(publisher))
                    });
                    acknowledged.fetch_add(20, SeqCst);
                    // A broker takes them faster than an unoptimised server does.
                    std::thread::sleep(Duration::from_millis(10));
                }
            })
        };
        let senders = ["a", "b", "c", "d"].map(sender).into();
        Self { acknowledged, is_over, senders }
    }

    pub fn await_more(&self) {
        let wanted = self.acknowledged.load(SeqCst) + 500;
        eventually("more acknowledgements", || (self.acknowledged.load(SeqCst) >= wanted).then_some(()));
    }

    /// How many were acknowledged.
    pub fn end(self) -> u64 {
        self.is_over.store(true, SeqCst);
        self.senders.into_iter().for_each(|sender| sender.join().unwrap());
        self.acknowledged.load(SeqCst).into()
    }
}

/// Messages in JSON with every kind of outcome in `readings`.
pub fn mixed_messages() -> Vec<String> {
    let odd = [json!(1), json!(1), json!(2), json!(260), json!(null), json!("n/a"), json!("3")];
    let mut messages: Vec<_> =
        (0..28).map(|at| reading("a", at / 3, odd[at as usize % 7].clone()).to_string()).collect();
    let pretty = serde_json::to_string_pretty(&json!([reading("b", 0, 1), reading("b", 0, 2), reading("b", 1, 101)]));
    messages.extend([pretty.unwrap(), r#"{"device": "c", "at": "2026-01-01T00:00:00Z", "value": NaN}"#.to_owned()]);
    messages
        .extend([r#"{"device": "c", "at": 1700000000, "value": 1, "x": 1}"#.to_owned(), r#"{"device": "#.to_owned()]);
    messages
}

impl Project {
    /// A source of `readings`. `settings` is the inside of that mapping, and `more` is further lines.
    pub fn source(&self, name: &str, type_name: &str, settings: &str, more: &str) {
        let text = format!(
            "kind: Connector\nname: {name}\ntype: {type_name}\nstream: readings\nsettings: {{{settings}}}\n{more}\n"
        );
        self.write(&format!("connectors/{name}.yaml"), text);
    }

    /// Gives the address of its MQTT listener.
    pub fn start_listening(&mut self, address: &str) -> String {
        self.start_with(&["serve", ".", "--mqtt", address]);
        let log = self.read("server.log");
        log.rsplit_once("mqtt://").unwrap().1.split('"').next().unwrap().to_owned()
    }

    /// The counts, the rows and the reasons in quarantine of `readings`.
    pub fn verdicts(&self) -> Value {
        let (_, stream) = super::answer(self.request("GET", "/api/v1/streams"));
        let rows = self.sql(
            "select * except (_partition, _offset, _ingested_at, _contract, _producer) from readings order by 1, 2, 3",
        );
        json!([super::counts(&stream[0]), rows, self.sql("select _reasons from quarantine.readings order by 1")])
    }

    /// What `verdicts` gives where each body is a request of its own.
    pub fn verdicts_by_http(contract: &str, bodies: &[String]) -> Value {
        let project = Self::serving(&[contract]);
        bodies
            .iter()
            .for_each(|it| _ = super::answer(project.push_request("readings", "application/json").body(it.clone())));
        let verdicts = project.verdicts();
        assert!(verdicts[0].as_array().unwrap().iter().all(|count| count != 0), "{verdicts}");
        verdicts
    }

    pub fn await_count(&self, table: &str, rows: u64) {
        eventually(&format!("{rows} rows in {table}"), || (self.count(table) >= rows).then_some(()));
        assert_eq!(self.count(table), rows, "{table}");
    }
}
