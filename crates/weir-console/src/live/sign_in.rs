//! Trading a token for a cookie. The token itself never goes back to the browser.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;
use weir_core::{Error, ErrorKind, Result};
use weir_engine::{Role, Session};

use super::frame::{self, Page};
use super::visit::{Fields, SECRET_FIELD, header};
use super::{Console, links, shelf};

const COOKIE: &str = "weir_console";
/// Enough for the longest address to return to.
const MOST_FORM_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub struct Login {
    token: String,
    tenant: Option<String>,
    /// What its forms must carry.
    secret: String,
}

impl Login {
    fn session(&self, console: &Console) -> Result<Session> {
        let session = console.engine.authenticate(&self.token, self.tenant.as_deref())?;
        session.require(Role::Viewer).map(|()| session)
    }
}

fn cookie(headers: &HeaderMap) -> Option<&str> {
    let all = headers.get_all(header::COOKIE).into_iter().filter_map(|line| line.to_str().ok());
    all.flat_map(|line| line.split(';')).find_map(|pair| pair.trim().strip_prefix(COOKIE)?.strip_prefix('='))
}

/// Their session, the secret of their forms, and whether they have signed in.
pub fn visitor(console: &Console, headers: &HeaderMap) -> Option<(Session, String, bool)> {
    if let Some(login) = cookie(headers).and_then(|cookie| console.logins.get(cookie)) {
        return Some((login.session(console).ok()?, login.secret, true));
    }
    let session = console.engine.session_as(console.anonymous?, "anonymous", None).ok()?;
    session.require(Role::Viewer).ok().map(|()| (session, console.anonymous_secret.clone(), false))
}

pub async fn show(State(console): State<Arc<Console>>, request: Request) -> Response {
    let (head, _) = request.into_parts();
    let fields = Fields::of_address(&head);
    let Some(ticket) = fields.given("ticket") else { return form(&console, &fields, None) };
    let entered = match console.invitations.take(ticket) {
        Some(token) => enter(&console, &head.headers, &token, &fields),
        None if matches!(visitor(&console, &head.headers), Some((.., true))) => {
            Ok(Redirect::to(links::HOME).into_response())
        }
        None => Err(Error::new(ErrorKind::Unauthenticated, "that link has been used, or is over an hour old")
            .hint("sign in with a token")),
    };
    entered.unwrap_or_else(|error| form(&console, &fields, Some(error)))
}

pub async fn submit(State(console): State<Arc<Console>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    match Fields::of_form(&head, body, MOST_FORM_BYTES, &console.anonymous_secret).await {
        Ok(fields) => enter(&console, &head.headers, fields.text("token").trim(), &fields)
            .unwrap_or_else(|error| form(&console, &fields, Some(error))),
        Err(error) => form(&console, &Fields::default(), Some(error)),
    }
}

pub async fn sign_out(State(console): State<Arc<Console>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    if let Some((cookie, login)) = cookie(&head.headers).and_then(|it| Some((it, console.logins.get(it)?))) {
        if let Err(error) = Fields::of_form(&head, body, MOST_FORM_BYTES, &login.secret).await {
            return frame::respond(None, Err(error));
        }
        console.logins.take(cookie);
    }
    Redirect::to(&links::to("sign-in", &[])).into_response()
}

fn enter(console: &Console, headers: &HeaderMap, token: &str, fields: &Fields) -> Result<Response> {
    let login = Login { token: token.to_owned(), tenant: fields.owned("tenant"), secret: shelf::secret() };
    login.session(console)?;
    if let Some(earlier) = cookie(headers) {
        console.logins.take(earlier);
    }
    let is_encrypted = ["origin", "x-forwarded-proto"]
        .iter()
        .any(|name| header(headers, name).is_some_and(|value| value.starts_with("https")));
    let (id, secure) = (console.logins.put(login), if is_encrypted { "; Secure" } else { "" });
    let cookie = format!("{COOKIE}={id}; Path={}; HttpOnly; SameSite=Lax{secure}", links::HOME);
    let is_own = |next: &&str| next.starts_with(links::HOME) && next.bytes().all(|byte| byte.is_ascii_graphic());
    let next = fields.given("next").filter(is_own).unwrap_or(links::HOME);
    Ok(([(header::SET_COOKIE, cookie)], Redirect::to(next)).into_response())
}

fn form(console: &Console, fields: &Fields, error: Option<Error>) -> Response {
    let body = html! {
        form.card.stack method="post" action=(links::to("sign-in", &[])) {
            input type="hidden" name=(SECRET_FIELD) value=(console.anonymous_secret);
            input type="hidden" name="next" value=(fields.text("next"));
            label {
                "Token"
                input type="password" name="token" required autofocus autocomplete="current-password";
                small { "The admin's is in " code { "admin.token" } " in the data folder. " code { "weir token create" } " makes others." }
            }
            label { "Tenant" input name="tenant" value=(fields.text("tenant")) placeholder="The token's own"; }
            button.primary { "Sign in" }
        }
    };
    frame::respond(None, Page::new("Sign in", body).with_error(error).reply())
}
