//! Who makes a call, and where their session is found.
//!
//! A session is named by the cookie, or else by our bearer token, or else by the connection. A JWT
//! or a password names none, since a pool of connections shares it. When a session changes, the
//! reply renews the cookie, which JDBC keeps, and the token, which ADBC keeps.

use std::sync::Arc;

use aeroflight_engine::Session;
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::Bytes;
use http::header::{AUTHORIZATION, COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue};
use parking_lot::Mutex;

use super::Gateway;
use super::error::{Error, Result};
use super::sessions::{self, Headers, State};
use crate::auth::Identity;
use crate::proto::SessionNote;

const COOKIE_NAME: &str = "arrow_flight_session_id";

pub(super) struct Caller {
    pub(super) gateway: Arc<Gateway>,
    identity: Identity,
    connection_id: Bytes,
    headers: HeaderMap,
    reply_headers: Mutex<HeaderMap>,
}

impl Caller {
    pub(super) fn new(
        gateway: Arc<Gateway>,
        identity: Identity,
        connection_id: Bytes,
        headers: HeaderMap,
    ) -> Self {
        Self { gateway, identity, connection_id, headers, reply_headers: Mutex::default() }
    }

    pub(super) fn user(&self) -> Option<&str> {
        self.identity.user.as_deref()
    }

    /// A header's text, under its name or under that name with hyphens, which proxies prefer.
    pub(super) fn header(&self, name: &str) -> Option<String> {
        let value = self.headers.get(name).or_else(|| self.headers.get(name.replace('_', "-")))?;
        Some(String::from_utf8_lossy(value.as_bytes()).into_owned())
    }

    pub(super) fn take_reply_headers(&self) -> HeaderMap {
        std::mem::take(&mut self.reply_headers.lock())
    }

    /// Replies with a token that starts a session of its own.
    pub(super) fn grant_token(&self) -> String {
        self.reply_with_token(SessionNote { id: super::random_id(), ..SessionNote::default() })
    }

    /// The caller's session, with this call's headers applied.
    pub(super) fn session(&self) -> Result<Session> {
        self.session_or(None)
    }

    /// The same, starting from `fallback` for a caller who has never changed their session.
    pub(super) fn session_or(&self, fallback: Option<Session>) -> Result<Session> {
        let kept = match self.gateway.sessions.find(self.user(), &self.note()?) {
            Ok(kept) => kept,
            Err(sessions::Lost) => {
                // Once told, the client goes on from a clean session.
                self.close_session();
                return Err(Error::SessionLost);
            }
        };
        let state = kept.unwrap_or_else(|| self.fresh_state(fallback));
        Ok(state.under(&self.property_headers())?)
    }

    /// Keeps a session for later calls.
    pub(super) fn keep(&self, session: Session) -> Result<()> {
        self.store(&self.note()?, &State { session, headers: self.property_headers() });
        Ok(())
    }

    /// Never fails: JDBC would throw from `close`, and a session that we cannot find is closed.
    pub(super) fn close_session(&self) {
        if let Ok(note) = self.note()
            && !matches!(self.gateway.sessions.find(self.user(), &note), Ok(None))
        {
            self.store(&note, &self.fresh_state(None));
        }
    }

    fn fresh_state(&self, session: Option<Session>) -> State {
        let session = session.unwrap_or_else(|| Session::for_user(self.identity.user.clone()));
        State { session, headers: Headers::new() }
    }

    fn store(&self, note: &SessionNote, state: &State) {
        let note = self.gateway.sessions.keep(self.user(), note, state);
        let cookie =
            URL_SAFE_NO_PAD.encode(self.gateway.auth.sealer().seal(&note, self.user(), None));
        self.reply(SET_COOKIE, format!("{COOKIE_NAME}={cookie}"));
        // A token of ours must not take the place of a password or a JWT that the client renews.
        if self.identity.session.is_some() || !self.headers.contains_key(AUTHORIZATION) {
            self.reply_with_token(note);
        }
    }

    fn note(&self) -> Result<SessionNote> {
        let mut cookies = (self.headers.get_all(COOKIE).iter())
            .filter_map(|header| header.to_str().ok())
            .flat_map(|header| header.split(';'))
            .filter_map(|cookie| cookie.trim().strip_prefix(COOKIE_NAME)?.strip_prefix('='));
        let Some(cookie) = cookies.find(|cookie| !cookie.is_empty()) else {
            let of_connection =
                SessionNote { id: self.connection_id.clone(), ..SessionNote::default() };
            return Ok(self.identity.session.clone().unwrap_or(of_connection));
        };
        let sealed = URL_SAFE_NO_PAD.decode(cookie.trim_matches('"')).unwrap_or_default();
        self.gateway.auth.sealer().open(&sealed, self.user()).map_err(|refusal| {
            self.reply(SET_COOKIE, format!("{COOKIE_NAME}=; Max-Age=0"));
            refusal.into()
        })
    }

    fn property_headers(&self) -> Headers {
        let given = |name: &&str| Some(((*name).to_owned(), self.header(name)?));
        Session::PROPERTIES.iter().filter_map(given).collect()
    }

    fn reply_with_token(&self, note: SessionNote) -> String {
        let token = self.gateway.auth.issue(&self.identity, note);
        self.reply(AUTHORIZATION, format!("Bearer {token}"));
        token
    }

    fn reply(&self, name: HeaderName, text: String) {
        let mut value = HeaderValue::try_from(text).expect("base64 is valid in a header");
        value.set_sensitive(true);
        self.reply_headers.lock().insert(name, value);
    }
}
