//! Logging in to a node, and opening further connections with the session's token.

use std::time::{Duration, Instant};

use super::connection::Connection;
use crate::error::Malformed;
use crate::wire::request::{Body, frame_header, put_field};
use crate::wire::response::{Message, split_field};
use crate::wire::{SECURITY_FRAME, code, flag};
use crate::{Error, Login, Result};

const AUTHENTICATE: u8 = 0;
const LOG_IN: u8 = 20;

const USER: u8 = 0;
const PASSWORD_HASH: u8 = 3;
const CLEAR_PASSWORD: u8 = 4;
const SESSION_TOKEN: u8 = 5;
const SESSION_SECONDS: u8 = 6;

const HEADER: usize = 16;

/// Every client hashes with this cost and salt, since the server compares the hashes.
const BCRYPT_COST: u32 = 10;
const BCRYPT_SALT: [u8; 16] = 0xf46b_0bbe_cffe_8d1b_0667_d84f_6dc1_d8a9_u128.to_be_bytes();

pub(super) struct Credentials {
    login: Login,
    password_hash: String,
}

/// What a login gives.
#[derive(Clone)]
pub(super) struct Session {
    /// `None` if the cluster has security turned off.
    token: Option<Vec<u8>>,
    renew_at: Option<Instant>,
}

impl Session {
    pub(super) fn is_fresh(&self) -> bool {
        self.renew_at.is_none_or(|at| Instant::now() < at)
    }
}

impl Credentials {
    /// Takes tens of milliseconds of CPU.
    pub(super) fn new(login: Login) -> Result<Self> {
        let password_hash = match login.user_and_password() {
            Some((_, password)) => bcrypt::hash_with_salt(password, BCRYPT_COST, BCRYPT_SALT)
                .map_err(|_| Error::InvalidInput("the cluster password cannot be hashed".into()))?
                .format_for_version(bcrypt::Version::TwoA),
            None => String::new(),
        };
        Ok(Self { login, password_hash })
    }

    /// Authenticates this connection, and starts a session for others.
    pub(super) async fn log_in(
        &self,
        connection: &mut Connection,
        patience: Duration,
    ) -> Result<Session> {
        let mut fields = Vec::new();
        if let Some((user, password)) = self.login.user_and_password() {
            fields.push((USER, user.as_bytes()));
            fields.push((PASSWORD_HASH, self.password_hash.as_bytes()));
            if !matches!(self.login, Login::Internal { .. }) {
                fields.push((CLEAR_PASSWORD, password.as_bytes()));
            }
        }
        let mut session = Session { token: None, renew_at: None };
        let mut answer = self.command(connection, LOG_IN, &fields, patience).await?;
        while !answer.is_empty() {
            match split_field(&mut answer)? {
                (SESSION_TOKEN, token) => session.token = Some(token.to_vec()),
                (SESSION_SECONDS, &[a, b, c, d]) => {
                    let life = Duration::from_secs(u32::from_be_bytes([a, b, c, d]).into());
                    session.renew_at = Some(Instant::now() + life * 3 / 4);
                }
                _ => {}
            }
        }
        Ok(session)
    }

    /// Authenticates this connection by an existing session.
    pub(super) async fn resume(
        &self,
        session: &Session,
        connection: &mut Connection,
        patience: Duration,
    ) -> Result<()> {
        let Some(token) = &session.token else {
            return Ok(());
        };
        let user = self.login.user_and_password();
        let user = user.map(|(user, _)| (USER, user.as_bytes()));
        let fields: Vec<_> = user.into_iter().chain([(SESSION_TOKEN, &token[..])]).collect();
        self.command(connection, AUTHENTICATE, &fields, patience).await?;
        Ok(())
    }

    /// Gives the answer's fields.
    async fn command<'a>(
        &self,
        connection: &'a mut Connection,
        command: u8,
        fields: &[(u8, &[u8])],
        patience: Duration,
    ) -> Result<&'a [u8]> {
        let mut body = vec![0, 0, command, fields.len() as u8];
        body.resize(HEADER, 0);
        for (kind, data) in fields {
            put_field(&mut body, *kind, data);
        }
        let frame = [&frame_header(SECURITY_FRAME, body.len())[..], &body].concat();
        connection.send(&frame, patience).await?;
        let doing = match self.login.user_and_password() {
            Some((user, _)) => format!("cannot log in to {} as {user:?}", connection.address),
            None => format!("cannot log in to {} by certificate", connection.address),
        };
        let answer = connection.receive(patience).await?;
        let (header, fields) = answer.split_at_checked(HEADER).ok_or(Malformed::Message)?;
        match header[1] {
            code::OK => Ok(fields),
            code::SECURITY_NOT_ENABLED => Ok(&[]),
            refusal => Err(code::error(refusal, doing)),
        }
    }
}

/// Fails if the node serves no request without a login. The probe names no namespace, so it reads nothing.
pub(super) async fn check_none_needed(
    connection: &mut Connection,
    patience: Duration,
) -> Result<()> {
    let probe = Body::default().message(flag::READ, patience);
    connection.send(&probe, patience).await?;
    match Message::parse(connection.receive(patience).await?)?.code {
        code::NOT_AUTHENTICATED => Err(code::error(
            code::NOT_AUTHENTICATED,
            format!("cannot connect to {}", connection.address),
        )),
        _ => Ok(()),
    }
}
