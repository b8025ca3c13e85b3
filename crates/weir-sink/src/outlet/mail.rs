//! Plain-text mail by SMTP.

use std::time::Duration;

use async_trait::async_trait;
use lettre::Message;
use lettre::message::Mailbox;
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS};
use lettre::transport::smtp::client::{AsyncSmtpConnection, TlsParameters};
use lettre::transport::smtp::commands::{Data, Mail, Rcpt};
use lettre::transport::smtp::extension::ClientId;
use serde::Deserialize;
use weir_core::{Context, Error, ErrorKind, Result};

use super::{Appetite, Content, Failure, Outlet, Parcel, first_that_answers};
use crate::Permit;
use crate::grants::{Secret, Text, Vault};

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    host: String,
    port: Option<u16>,
    #[serde(default)]
    tls: Tls,
    user: Option<Text>,
    password: Option<Secret>,
    from: String,
    to: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Tls {
    #[default]
    Starttls,
    Implicit,
    None,
}

struct Mailer {
    permit: Permit,
    host: String,
    port: u16,
    tls: Tls,
    login: Option<Credentials>,
    from: Mailbox,
    to: Vec<Mailbox>,
}

impl Settings {
    pub fn open(&self, vault: &mut Vault) -> Result<Box<dyn Outlet>> {
        let port = self.port.unwrap_or(match self.tls {
            Tls::Starttls => 587,
            Tls::Implicit => 465,
            Tls::None => 25,
        });
        vault.permit.check_host(&self.host, port)?;
        let login = match (&self.user, &self.password) {
            (Some(user), Some(password)) => Some(Credentials::new(vault.text(user)?, vault.secret(password)?)),
            (None, None) => None,
            _ => return Err(Error::invalid("`user` and `password` go together")),
        };
        if self.to.is_empty() {
            return Err(Error::invalid("to: name at least one recipient"));
        }
        let mailbox = |text: &String| text.parse::<Mailbox>().or_invalid(format_args!("the mail address `{text}`"));
        let (from, to) = (mailbox(&self.from)?, self.to.iter().map(mailbox).collect::<Result<_>>()?);
        Ok(Box::new(Mailer {
            permit: vault.permit.clone(),
            host: self.host.clone(),
            port,
            tls: self.tls,
            login,
            from,
            to,
        }))
    }
}

impl Mailer {
    async fn connect(&self) -> Result<AsyncSmtpConnection> {
        let tls = || TlsParameters::new(self.host.clone()).context("preparing TLS");
        let (hello, at_once) = (ClientId::default(), (self.tls == Tls::Implicit).then(tls).transpose()?);
        let connect = |address| {
            let connecting = AsyncSmtpConnection::connect_tokio1(address, None, &hello, at_once.clone(), None);
            async { connecting.await.or_invalid("connecting") }
        };
        let mut server = first_that_answers(self.permit.resolve(&self.host, self.port).await?, connect).await?;
        if self.tls == Tls::Starttls {
            server.starttls(tls()?, &hello).await.or_invalid("starting TLS")?;
        }
        if let Some(login) = &self.login {
            // Only the code: the server's words could repeat the password, in base64.
            let refused = |error: lettre::transport::smtp::Error| match error.status() {
                Some(code) => Error::invalid(format!("the server refused the login with {code}")),
                None => Error::from_cause(ErrorKind::Invalid, &error).within("logging in"),
            };
            server.auth(DEFAULT_MECHANISMS, login).await.map_err(refused)?;
        }
        Ok(server)
    }

    fn message(&self, parcel: &Parcel) -> Result<Message> {
        let (letter, message_id) = (parcel.letter(false)?, |id: &str| format!("<{id}@{}>", self.from.email.domain()));
        let mut builder = Message::builder()
            .from(self.from.clone())
            .message_id(Some(message_id(&parcel.id)))
            // A reader would decode `=?…?=` into any text at all.
            .subject(letter.title.replace("=?", "= ?"))
            .header(ContentType::TEXT_PLAIN)
            .raw_header(HeaderValue::new(HeaderName::new_from_ascii_str("Auto-Submitted"), "auto-generated".into()));
        if let Content::Notice(episode) = &parcel.content
            && !letter.is_firing
        {
            builder = builder.in_reply_to(message_id(&episode.notice_id("firing")));
        }
        self.to.iter().cloned().fold(builder, |builder, to| builder.to(to)).body(letter.body).context("writing a mail")
    }
}

#[async_trait]
impl Outlet for Mailer {
    fn appetite(&self) -> Appetite {
        Appetite { most_changes: 100, pace: Duration::from_secs(10) }
    }

    async fn send(&mut self, parcel: &Parcel) -> Result<Option<String>, Failure> {
        let (message, mut server) = (self.message(parcel)?.formatted(), self.connect().await?);
        server.command(Mail::new(Some(self.from.email.clone()), Vec::new())).await.or_invalid("naming the sender")?;
        // One person who has left must not keep an alert from the others.
        let mut unknown = Vec::new();
        for Mailbox { email, .. } in &self.to {
            match server.command(Rcpt::new(email.clone(), Vec::new())).await {
                Err(error) if error.is_permanent() => unknown.push(format!("{email}: {error}")),
                answer => drop(answer.or_invalid(email)?),
            }
        }
        if unknown.len() == self.to.len() {
            return Err(Error::invalid(unknown.join("; ")).into());
        }
        if !server.command(Data).await.or_invalid("starting the mail")?.has_code(354) {
            return Err(Error::invalid("the server did not ask for the mail's text").into());
        }
        server.message(&message).await.map_err(|error| Failure {
            is_refusal: error.is_permanent(),
            ..Error::from_cause(ErrorKind::Invalid, &error).into()
        })?;
        // The mail is taken, however long the goodbye lasts.
        tokio::spawn(tokio::time::timeout(Duration::from_secs(5), async move { server.quit().await }));
        Ok((!unknown.is_empty()).then(|| unknown.join("; ")))
    }
}
