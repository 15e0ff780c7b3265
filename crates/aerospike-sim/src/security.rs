//! Users, logins and session tokens, which only the Enterprise Edition has.
//!
//! No public server shows this protocol, so it follows what the official clients send and expect.

use std::fmt;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::code::{self, Code, require};
use crate::connection::Connection;
use crate::wire::{self, Message};

const AUTHENTICATE: u8 = 0;
const LOGIN: u8 = 20;
const USER: u8 = 0;
const CREDENTIAL: u8 = 3;
const CLEAR_PASSWORD: u8 = 4;
const TOKEN: u8 = 5;
const TOKEN_TTL: u8 = 6;

/// Every client hashes its password with this bcrypt salt and cost.
const SALT: [u8; 16] = *b"\xf4\x6b\x0b\xbe\xcf\xfe\x8d\x1b\x06\x67\xd8\x4f\x6d\xc1\xd8\xa9";
const COST: u32 = 10;

/// Makes the nodes demand a login.
#[derive(Clone, Debug)]
pub struct Security {
    pub users: Vec<User>,
    pub session_ttl: Duration,
}

impl Security {
    /// These users, with sessions that last a day.
    pub fn new(users: impl IntoIterator<Item = User>) -> Self {
        Security { users: users.into_iter().collect(), session_ttl: Duration::from_secs(24 * 3600) }
    }
}

/// Someone who may log in, with every right unless restricted.
#[derive(Clone)]
pub struct User {
    name: String,
    proof: Proof,
    read_only: bool,
    /// Namespaces, each whole or one set of it; none means everything.
    scopes: Vec<(String, Option<String>)>,
}

#[derive(Clone)]
enum Proof {
    Internal { password: String, hash: OnceLock<Option<String>> },
    External { password: String },
    Certificate(Option<CertificateDer<'static>>),
}

impl fmt::Debug for User {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("User").field("name", &self.name).finish_non_exhaustive()
    }
}

/// What a request needs the right to do. The names are a namespace and a set.
#[derive(Clone, Copy)]
pub(crate) enum Access<'a> {
    Connect,
    Read(&'a str, &'a str),
    Write(&'a str, &'a str),
}

impl User {
    /// A user who logs in with the hash of a password.
    pub fn internal(name: &str, password: &str) -> Self {
        User::new(name, Proof::Internal { password: password.to_owned(), hash: OnceLock::new() })
    }

    /// A user of a directory such as LDAP, who logs in with the password itself.
    pub fn external(name: &str, password: &str) -> Self {
        User::new(name, Proof::External { password: password.to_owned() })
    }

    /// A user who logs in by presenting this certificate over mutual TLS.
    pub fn pki(name: &str, certificate_pem: &str) -> Self {
        User::new(
            name,
            Proof::Certificate(CertificateDer::from_pem_slice(certificate_pem.as_bytes()).ok()),
        )
    }

    fn new(name: &str, proof: Proof) -> Self {
        User { name: name.to_owned(), proof, read_only: false, scopes: Vec::new() }
    }

    /// Takes away the right to write.
    pub fn read_only(self) -> Self {
        User { read_only: true, ..self }
    }

    /// Confines the user to a namespace or to one set of it. Each call adds a place.
    pub fn only(mut self, namespace: &str, set: Option<&str>) -> Self {
        self.scopes.push((namespace.to_owned(), set.map(str::to_owned)));
        self
    }

    pub(crate) fn may(&self, access: Access<'_>) -> bool {
        match access {
            Access::Connect => true,
            Access::Write(..) if self.read_only => false,
            Access::Read(namespace, set) | Access::Write(namespace, set) => {
                let covers = |scope: &(String, Option<String>)| {
                    scope.0 == namespace && scope.1.as_ref().is_none_or(|only| only == set)
                };
                self.scopes.is_empty() || self.scopes.iter().any(covers)
            }
        }
    }

    fn is_proved_by(&self, request: &Message<'_>) -> bool {
        match &self.proof {
            Proof::Internal { password, hash } => {
                let hash = hash.get_or_init(|| {
                    let parts = bcrypt::hash_with_salt(password, COST, SALT).ok()?;
                    Some(parts.format_for_version(bcrypt::Version::TwoA))
                });
                hash.as_deref() == Some(request.name(CREDENTIAL))
            }
            Proof::External { password } => {
                request.field(CLEAR_PASSWORD) == Some(password.as_bytes())
            }
            Proof::Certificate(_) => false,
        }
    }
}

/// A login, by its place in the list of all logins.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Session(usize);

#[derive(Debug)]
struct Login {
    user: usize,
    token: [u8; 16],
    expires: Instant,
}

#[derive(Debug)]
pub(crate) struct Authority {
    settings: Security,
    logins: Mutex<Vec<Login>>,
}

impl Authority {
    pub(crate) fn new(settings: Security) -> Self {
        Authority { settings, logins: Mutex::default() }
    }

    /// The session's user, unless it has expired.
    pub(crate) fn user_of(&self, session: Session) -> Option<&User> {
        let login = &self.logins.lock()[session.0];
        (Instant::now() < login.expires).then(|| &self.settings.users[login.user])
    }

    pub(crate) fn expire_sessions(&self) {
        let now = Instant::now();
        self.logins.lock().iter_mut().for_each(|login| login.expires = now);
    }

    fn log_in(
        &self,
        request: &Message<'_>,
        certificate: Option<&[u8]>,
    ) -> Result<(Session, [u8; 16]), Code> {
        let users = &self.settings.users;
        let named = request.field(USER);
        let identifies = |user: &User| match (named, &user.proof) {
            (Some(name), _) => user.name.as_bytes() == name,
            (None, Proof::Certificate(Some(own))) => certificate == Some(own.as_ref()),
            (None, _) => false,
        };
        let user = users.iter().position(identifies).ok_or(code::UNKNOWN_USER)?;
        require(named.is_none() || users[user].is_proved_by(request), code::BAD_CREDENTIAL)?;
        let token = rand::random();
        let mut logins = self.logins.lock();
        logins.push(Login { user, token, expires: Instant::now() + self.settings.session_ttl });
        Ok((Session(logins.len() - 1), token))
    }

    fn authenticate(&self, request: &Message<'_>) -> Result<Session, Code> {
        let token = request.field(TOKEN).ok_or(code::BAD_CREDENTIAL)?;
        let session = self
            .logins
            .lock()
            .iter()
            .position(|login| login.token == token)
            .map(Session)
            .ok_or(code::BAD_CREDENTIAL)?;
        let user = self.user_of(session).ok_or(code::EXPIRED_SESSION)?;
        let is_owner =
            matches!(user.proof, Proof::Certificate(_)) || user.name == request.name(USER);
        require(is_owner, code::BAD_CREDENTIAL).map(|()| session)
    }
}

/// Answers a security frame.
pub(crate) fn respond(connection: &mut Connection<'_>, body: &[u8]) -> Vec<u8> {
    let (code, fields) = match execute(connection, body) {
        Ok(fields) => (code::OK, fields),
        Err(code) => (code, Vec::new()),
    };
    let mut reply = vec![0; 16];
    (reply[1], reply[3]) = (code, fields.len() as u8);
    for (kind, data) in fields {
        wire::write_field(kind, &data, &mut reply);
    }
    reply
}

fn execute(connection: &mut Connection<'_>, mut body: &[u8]) -> Result<Vec<(u8, Vec<u8>)>, Code> {
    let cluster = connection.cluster;
    require(cluster.config.is_enterprise(), code::SECURITY_NOT_SUPPORTED)?;
    let authority = cluster.authority.as_ref().ok_or(code::SECURITY_NOT_ENABLED)?;
    let [_, _, command, field_count, ..] =
        wire::take::<16>(&mut body).ok_or(code::SECURITY_FIELD)?;
    let fields = (0..field_count).map(|_| wire::take_field(&mut body)).collect::<Option<_>>();
    let request = Message { fields: fields.ok_or(code::SECURITY_FIELD)?, ..Message::default() };
    connection.session = None;
    match command {
        LOGIN => {
            let (session, token) = authority.log_in(&request, connection.certificate.as_deref())?;
            connection.session = Some(session);
            cluster.activity.lock().logins += 1;
            let seconds = authority.settings.session_ttl.as_secs() as u32;
            Ok(vec![(TOKEN, token.to_vec()), (TOKEN_TTL, seconds.to_be_bytes().to_vec())])
        }
        AUTHENTICATE => {
            connection.session = Some(authority.authenticate(&request)?);
            Ok(Vec::new())
        }
        _ => Err(code::SECURITY_COMMAND),
    }
}
