//! One client's conversation: the simple and the extended query protocol, with its statements, portals and cursors.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use pgwire::api::{ClientInfo, Type};
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::*;
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse, ReadyForQuery, TransactionStatus};
use pgwire::messages::{PgWireBackendMessage as Reply, PgWireFrontendMessage as Request};
use tokio::net::TcpStream;
use weir_core::{Result, text};
use weir_engine::Session;

use crate::Server;
use crate::answer::{Answer, description};
use crate::catalog::Question;
use crate::command::{Command, commands};
use crate::prepared::Prepared;
use crate::settings::Settings;
use crate::sign_in::{Credentials, sign_in};
use crate::wire::{CANCELLED, CONNECTION_LOST, NOT_SUPPORTED, Refusal, Wire};

const MOST_STATEMENTS: usize = 2000;
const MOST_STATEMENT_BYTES: usize = 64 << 20;
const MOST_PORTALS: usize = 32;

/// A command with its parameters in place. A cursor is one too.
struct Portal {
    command: Command,
    formats: Vec<i16>,
    promised: Option<Vec<Type>>,
    answer: Option<Answer>,
    outlasts_transaction: bool,
}

impl Portal {
    fn of(command: Command) -> Self {
        Self { command, formats: Vec::new(), promised: None, answer: None, outlasts_transaction: false }
    }
}

struct Connection {
    wire: Wire,
    settings: Settings,
    statements: HashMap<String, Prepared>,
    portals: HashMap<String, Portal>,
    is_in_transaction: bool,
}

pub(crate) async fn converse(server: Arc<Server>, socket: TcpStream, has_room: bool) -> Result<()> {
    let mut wire = Wire::open(socket, server.patience).await?;
    let outcome = match sign_in(&server, &mut wire, has_room).await {
        Ok(Some((credentials, settings))) => {
            let (statements, portals) = Default::default();
            let mut connection = Connection { wire, settings, statements, portals, is_in_transaction: false };
            let outcome = connection.serve(&server, &credentials).await;
            wire = connection.wire;
            outcome
        }
        other => other.map(drop),
    };
    let Err(refusal) = outcome else { return Ok(()) };
    if refusal.code != CONNECTION_LOST {
        let _ = wire.refuse("FATAL", &refusal).await;
    }
    Err(refusal.error)
}

impl Connection {
    async fn serve(&mut self, server: &Server, credentials: &Credentials) -> Result<(), Refusal> {
        let (id, key) = self.wire.socket.pid_and_secret_key();
        let (handle, _registered) = server.running.register(id, key);
        // After an error in the extended protocol, all is skipped up to the next `Sync`.
        let mut is_skipping = false;
        self.ready().await?;
        loop {
            let holds_query =
                self.portals.values().any(|portal| portal.answer.as_ref().is_some_and(Answer::is_running));
            let request = if holds_query { self.wire.receive_soon().await } else { self.wire.receive().await }?;
            let is_last = matches!(request, Request::Query(_) | Request::Sync(_));
            match request {
                Request::Terminate(_) => return Ok(()),
                Request::Flush(_) => self.wire.send().await?,
                Request::Sync(_) => {}
                _ if is_skipping => continue,
                request => {
                    let (session, cancelled) = (credentials.session(server)?, handle.start_query().await);
                    let limit = self.settings.statement_timeout().unwrap_or(Duration::MAX);
                    let work = session.in_time(async { Ok(self.respond(&session, request).await) });
                    let outcome = tokio::select! {
                        outcome = work => outcome.unwrap_or_else(|error| Err(Refusal { code: CANCELLED, error })),
                        Ok(()) = cancelled => Err(Refusal::new(CANCELLED, "the query was cancelled")),
                        () = tokio::time::sleep(limit) => Err(Refusal::new(CANCELLED, "the query ran past statement_timeout")),
                    };
                    match outcome {
                        Err(refusal) if refusal.code == CONNECTION_LOST => return Err(refusal),
                        Err(refusal) => self.wire.refuse("ERROR", &refusal).await.map(|()| is_skipping = true)?,
                        Ok(()) => {}
                    }
                }
            }
            if is_last {
                is_skipping = false;
                self.ready().await?;
            }
        }
    }

    async fn ready(&mut self) -> Result<(), Refusal> {
        self.portals.retain(|_, portal| self.is_in_transaction || portal.outlasts_transaction);
        let status = if self.is_in_transaction { TransactionStatus::Transaction } else { TransactionStatus::Idle };
        self.wire.put(Reply::ReadyForQuery(ReadyForQuery::new(status))).await?;
        self.wire.send().await
    }

    async fn respond(&mut self, session: &Session, request: Request) -> Result<(), Refusal> {
        let reply = match request {
            Request::Query(query) => {
                let all = commands(&query.query)?;
                for command in if all.is_empty() { vec![Command::Nothing] } else { all } {
                    let mut portal = Portal::of(command);
                    if let Some(columns) = self.describe(session, &mut portal).await? {
                        self.wire.put(columns).await?;
                    }
                    let end = self.execute(session, &mut portal, usize::MAX).await?;
                    self.wire.put(end).await?;
                }
                return Ok(());
            }
            Request::Parse(parse) => {
                let (name, held) = (parse.name.unwrap_or_default(), self.statements.values().map(|it| it.text_bytes));
                if self.statements.len() >= MOST_STATEMENTS || held.sum::<usize>() > MOST_STATEMENT_BYTES {
                    return Err(Refusal::new("54000", "too many statements are prepared").hint("deallocate some"));
                }
                self.statements
                    .insert(name, Prepared::new(session, &self.settings, &parse.query, &parse.type_oids).await?);
                Reply::ParseComplete(ParseComplete::new())
            }
            Request::Bind(bind) => {
                let name = bind.statement_name.clone().unwrap_or_default();
                let statement = self.statements.get(&name).ok_or_else(|| no_statement(&name))?;
                let (portal, promised) = (Portal::of(statement.bind(&bind)?), statement.promised.clone());
                let portal = Portal { formats: bind.result_column_format_codes, promised, ..portal };
                self.keep(bind.portal_name.unwrap_or_default(), portal)?;
                Reply::BindComplete(BindComplete::new())
            }
            Request::Describe(Describe { target_type: TARGET_TYPE_BYTE_STATEMENT, name, .. }) => {
                let name = name.unwrap_or_default();
                let statement = self.statements.get_mut(&name).ok_or_else(|| no_statement(&name))?;
                let columns = statement.columns(session, &self.settings).await?;
                let parameters = ParameterDescription::new(statement.parameters.iter().map(Type::oid).collect());
                self.wire.put(Reply::ParameterDescription(parameters)).await?;
                columns.map_or(Reply::NoData(NoData::new()), |columns| description(&columns, &[]))
            }
            Request::Describe(describe) => {
                let (name, mut portal) = self.take(&describe.name.unwrap_or_default())?;
                let columns = self.describe(session, &mut portal).await?;
                self.keep(name, portal)?;
                columns.unwrap_or(Reply::NoData(NoData::new()))
            }
            Request::Execute(execute) => {
                let (name, mut portal) = self.take(&execute.name.unwrap_or_default())?;
                let most = usize::try_from(execute.max_rows).ok().filter(|most| *most > 0).unwrap_or(usize::MAX);
                let end = self.execute(session, &mut portal, most).await?;
                self.keep(name, portal)?;
                end
            }
            Request::Close(Close { target_type, name, .. }) => {
                match target_type {
                    TARGET_TYPE_BYTE_STATEMENT => drop(self.statements.remove(&name.unwrap_or_default())),
                    _ => drop(self.portals.remove(&name.unwrap_or_default())),
                }
                Reply::CloseComplete(CloseComplete::new())
            }
            _ => return Err(Refusal::new("08P01", "that message has no place here")),
        };
        self.wire.put(reply).await
    }

    /// Starts the portal's query, if it has one.
    async fn start<'a>(
        &mut self,
        session: &Session,
        portal: &'a mut Portal,
    ) -> Result<Option<&'a mut Answer>, Refusal> {
        if portal.answer.is_none() {
            let question = match &portal.command {
                Command::Query(sql) => Question::new(session, &self.settings, sql)?,
                Command::Show(name) => Question::setting(&self.settings, name)?,
                _ => return Ok(None),
            };
            let answer = Answer::start(session, question).await?;
            let types = answer.columns.iter().map(|column| &column.sent_as);
            if portal.promised.as_ref().is_some_and(|promised| !promised.iter().eq(types)) {
                return Err(Refusal::new(NOT_SUPPORTED, "the columns have changed since the statement was prepared"));
            }
            portal.answer = Some(answer);
        }
        Ok(portal.answer.as_mut())
    }

    async fn describe(&mut self, session: &Session, portal: &mut Portal) -> Result<Option<Reply>, Refusal> {
        self.start(session, portal).await?;
        let answer = match &portal.command {
            Command::Fetch { cursor, .. } => &self.portals.get(cursor).ok_or_else(|| no_portal(cursor))?.answer,
            _ => &portal.answer,
        };
        Ok(answer.as_ref().map(|answer| description(&answer.columns, &portal.formats)))
    }

    /// Sends the rows, and returns the message that ends them.
    async fn execute(&mut self, session: &Session, portal: &mut Portal, most: usize) -> Result<Reply, Refusal> {
        let complete = |tag: String| Reply::CommandComplete(CommandComplete::new(tag));
        let formats = portal.formats.clone();
        if let Some(answer) = self.start(session, portal).await? {
            let sent = answer.send(most, &formats, &mut self.wire).await?;
            let suspended = Reply::PortalSuspended(PortalSuspended::new());
            return Ok(if sent == most { suspended } else { complete(format!("SELECT {sent}")) });
        }
        let tag = match &portal.command {
            Command::Nothing | Command::Query(_) | Command::Show(_) => {
                return Ok(Reply::EmptyQueryResponse(EmptyQueryResponse::new()));
            }
            Command::Set(name, value) => self.settings.set(name, value.as_deref()).map(|()| "SET")?,
            Command::Ignored(tag) => tag,
            Command::Begin => {
                self.is_in_transaction = true;
                "BEGIN"
            }
            Command::End(tag) => {
                self.is_in_transaction = false;
                tag
            }
            Command::Deallocate(which) => {
                self.statements.retain(|name, _| which.as_ref().is_some_and(|which| which != name));
                "DEALLOCATE"
            }
            Command::Close(which) => {
                self.portals.retain(|name, _| which.as_ref().is_some_and(|which| which != name));
                "CLOSE CURSOR"
            }
            Command::Declare { cursor, outlasts_transaction, query } => {
                let mut declared = Portal::of(Command::Query(query.clone()));
                declared.outlasts_transaction = *outlasts_transaction;
                self.start(session, &mut declared).await?;
                self.keep(cursor.clone(), declared).map(|()| "DECLARE CURSOR")?
            }
            Command::Fetch { cursor, rows } => {
                // Taken out, so that a cursor that fails half way is gone, and cannot go on with rows missing.
                let (name, mut declared) = self.take(cursor)?;
                let answer = declared.answer.as_mut().ok_or_else(|| no_portal(cursor))?;
                let sent = answer.send(*rows, &formats, &mut self.wire).await?;
                return self.keep(name, declared).map(|()| complete(format!("FETCH {sent}")));
            }
        };
        Ok(complete(tag.to_owned()))
    }

    fn take(&mut self, name: &str) -> Result<(String, Portal), Refusal> {
        self.portals.remove_entry(name).ok_or_else(|| no_portal(name))
    }

    fn keep(&mut self, name: String, portal: Portal) -> Result<(), Refusal> {
        if self.portals.len() >= MOST_PORTALS {
            // Some drivers never close a portal that they have read to its end.
            let is_spent = |portal: &Portal| portal.answer.as_ref().is_some_and(|answer| !answer.is_running());
            self.portals.retain(|_, portal| !is_spent(portal));
        }
        if self.portals.len() >= MOST_PORTALS && !self.portals.contains_key(&name) {
            return Err(Refusal::new("54000", format!("a connection may have {MOST_PORTALS} open cursors at most")));
        }
        self.portals.insert(name, portal);
        Ok(())
    }
}

fn no_statement(name: &str) -> Refusal {
    Refusal::new("26000", format!("there is no prepared statement `{}`", text::clipped(name)))
}

fn no_portal(name: &str) -> Refusal {
    Refusal::new("34000", format!("there is no cursor `{}`", text::clipped(name)))
}
