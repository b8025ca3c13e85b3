//! Takes the demo's mail and push notices on loopback, and shows them, so that the demo calls no outside address.

use std::io;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use axum::{Json, Router, routing};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use weir_core::{Context, Result, clock};

use crate::terminal;

/// Follows the port in a connector's file.
const MARK: &str = "  # set by weir demo";
const MOST_MAIL_BYTES: u64 = 1 << 20;

pub struct Inbox {
    mail: std::net::TcpListener,
    push: std::net::TcpListener,
    folder: PathBuf,
}

impl Inbox {
    /// Takes free ports, and points the project's connectors at them. Mail is kept in `folder`.
    pub fn open(project: &Path, folder: PathBuf) -> Result<Self> {
        let listen = |connector: &str| {
            let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            listener.set_nonblocking(true)?;
            set_port(&project.join("connectors").join(connector), listener.local_addr()?.port()).map(|()| listener)
        };
        let open = || {
            std::fs::create_dir_all(&folder)?;
            io::Result::Ok((listen("maintenance_mail.yaml")?, listen("maintenance_phone.yaml")?))
        };
        let (mail, push) = open().context("opening the demo's inbox")?;
        Ok(Self { mail, push, folder })
    }

    pub async fn receive(self) -> io::Result<()> {
        let (mail, push) = (TcpListener::from_std(self.mail)?, TcpListener::from_std(self.push)?);
        tokio::spawn(axum::serve(push, Router::new().route("/", routing::post(show_push))).into_future());
        loop {
            tokio::spawn(take_mail(mail.accept().await?.0, self.folder.clone()));
        }
    }
}

/// A file that the user has removed, or taken the mark out of, is left alone.
fn set_port(file: &Path, port: u16) -> io::Result<()> {
    let text = std::fs::read_to_string(file).unwrap_or_default();
    let Some((before, after)) = text.split_once(MARK) else { return Ok(()) };
    std::fs::write(file, format!("{}{port}{MARK}{after}", before.trim_end_matches(|c: char| c.is_ascii_digit())))
}

async fn show_push(Json(notice): Json<Value>) {
    let [title, message] = ["title", "message"].map(|field| notice[field].as_str().unwrap_or_default());
    terminal::note(&format!("push: {title}. {}", message.lines().next().unwrap_or_default()));
}

/// As much of SMTP as Weir's own connector uses.
async fn take_mail(mut sender: TcpStream, folder: PathBuf) -> io::Result<()> {
    let (input, mut output) = sender.split();
    let mut lines = BufReader::new(input.take(MOST_MAIL_BYTES)).lines();
    output.write_all(b"220 localhost\r\n").await?;
    while let Some(command) = lines.next_line().await? {
        match command.as_str() {
            "QUIT" => return output.write_all(b"221 bye\r\n").await,
            "DATA" => {
                output.write_all(b"354 go on\r\n").await?;
                let mut mail = String::new();
                while let Some(line) = lines.next_line().await?.filter(|line| line != ".") {
                    mail.extend([line.strip_prefix('.').unwrap_or(&line), "\r\n"]);
                }
                let file = folder.join(format!("{}.eml", clock::now_micros()));
                tokio::fs::write(&file, &mail).await?;
                let subject = mail.lines().find_map(|line| line.strip_prefix("Subject: ")).unwrap_or_default();
                terminal::note(&format!("mail: {subject} ({})", file.display()));
            }
            _ => {}
        }
        output.write_all(b"250 ok\r\n").await?;
    }
    Ok(())
}
