//! An HTTP server on loopback that keeps what it is sent, and the files of connectors that send to it.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::Value;

use super::{Project, eventually};

#[derive(Debug, Clone)]
pub struct Request {
    pub path: String,
    pub headers: HashMap<String, String>,
    pub body: String,
    pub at: Instant,
}

/// The status with any headers after it, and the body. `None` never answers.
pub type Reply = Option<(String, String)>;
type Answer = Arc<dyn Fn(&Request) -> Reply + Send + Sync>;

#[derive(Clone)]
pub struct Receiver {
    pub address: String,
    requests: Arc<Mutex<Vec<Request>>>,
    answer: Arc<Mutex<Answer>>,
}

pub fn reply(status: impl ToString, body: impl ToString) -> Reply {
    Some((status.to_string(), body.to_string()))
}

impl Request {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

impl Receiver {
    pub fn new() -> Self {
        Self::answering(|_| reply(200, ""))
    }

    pub fn answering(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let receiver = Self { address, requests: Arc::default(), answer: Arc::new(Mutex::new(Arc::new(answer))) };
        let shared = receiver.clone();
        std::thread::spawn(move || {
            for (connection, receiver) in listener.incoming().flatten().zip(std::iter::repeat(shared)) {
                std::thread::spawn(move || receiver.serve(connection));
            }
        });
        receiver
    }

    pub fn answer(&self, answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        *self.answer.lock().unwrap() = Arc::new(answer);
    }

    fn serve(&self, mut connection: TcpStream) -> Option<()> {
        let mut reader = BufReader::new(connection.try_clone().ok()?);
        let mut head = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let path = head.next()?.split(' ').nth(1)?.to_owned();
        let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
        let headers: HashMap<_, _> = head.filter_map(header).collect();
        let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body).ok()?;
        let request = Request { path, headers, body: String::from_utf8(body).unwrap(), at: Instant::now() };
        let answer = self.answer.lock().unwrap().clone();
        let answer = answer(&request);
        self.requests.lock().unwrap().push(request);
        match answer {
            None => reader.read(&mut [0]).map(drop).ok(),
            Some((status, body)) => write!(
                connection,
                "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            )
            .ok(),
        }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    /// Once there are at least this many.
    pub fn awaited(&self, count: usize) -> Vec<Request> {
        eventually(&format!("{count} requests"), || Some(self.requests()).filter(|requests| requests.len() >= count))
    }
}

impl Project {
    /// `settings` is the inside of a YAML mapping.
    pub fn connector(&self, name: &str, type_name: &str, settings: &str) {
        let text = format!("kind: Connector\nname: {name}\ntype: {type_name}\nsettings: {{{settings}}}\n");
        self.write(&format!("connectors/{name}.yaml"), text);
    }

    pub fn webhook(&self, name: &str, receiver: &Receiver) {
        self.connector(name, "webhook", &format!("url: '{}'", receiver.url("/")));
    }

    /// A pipeline with no SQL. `output` is the inside of that mapping.
    pub fn follower(&self, name: &str, output: &str) {
        self.write(&format!("pipelines/{name}.yaml"), format!("kind: Pipeline\nname: {name}\noutput: {{{output}}}\n"));
    }

    /// Starts the server with these secrets granted, and these options.
    pub fn start_granting(&mut self, secrets: &[(&str, &str)], options: &[&str]) {
        secrets.iter().for_each(|(name, value)| self.write(&format!(".secrets/{name}"), value));
        let grants: Vec<_> = secrets.iter().map(|(name, _)| format!("--grant-secret={name}:.secrets/{name}")).collect();
        let arguments =
            ["serve", "."].into_iter().chain(grants.iter().map(String::as_str)).chain(options.iter().copied());
        self.start_with(&arguments.collect::<Vec<_>>());
    }

    /// The connector as `weir connectors` shows it, once it meets the condition.
    pub fn connector_when(&self, name: &str, is_ready: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("the connector {name}"), || {
            let (_, all) = super::answer(self.request("GET", "/api/v1/connectors"));
            all.as_array().unwrap().iter().find(|it| it["name"] == name && is_ready(it)).cloned()
        })
    }
}
