//! Encrypts and signs what clients hold for us, so that any replica with the secret can serve it.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use prost::Message;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce};
use ring::hkdf;

use crate::proto::{Claims, Envelope, PreparedStatement, SessionNote, Ticket, Token};

const VERSION: u32 = 1;
const SALT_BYTES: usize = 16;

/// A message that travels sealed. One kind never opens as another.
pub(crate) trait Sealable: Message + Default {
    /// What users call it.
    const KIND: &'static str;
    /// What to do about one that is refused.
    const REMEDY: &'static str;
}

impl Sealable for Ticket {
    const KIND: &'static str = "ticket";
    const REMEDY: &'static str = "get a new one from GetFlightInfo; it lasts for --ticket-lifetime";
}

impl Sealable for PreparedStatement {
    const KIND: &'static str = "prepared statement";
    const REMEDY: &'static str = "prepare the statement again";
}

impl Sealable for Token {
    const KIND: &'static str = "bearer token";
    const REMEDY: &'static str = "connect again; a login lasts for --token-lifetime";
}

impl Sealable for SessionNote {
    const KIND: &'static str = "session cookie";
    const REMEDY: &'static str = "connect again";
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Flaw {
    #[error(
        "was not issued by this gateway (replicas need the same --secret, and without one a \
         restart forgets it)"
    )]
    Forged,
    #[error("comes from another release of the gateway")]
    OtherVersion,
    #[error("has expired")]
    Expired,
    #[error("belongs to another user")]
    Foreign,
}

#[derive(Debug, thiserror::Error)]
#[error("the {kind} {flaw}: {remedy}")]
pub(crate) struct Refusal {
    pub(crate) flaw: Flaw,
    kind: &'static str,
    remedy: &'static str,
}

impl Refusal {
    pub(crate) fn of<T: Sealable>(flaw: Flaw) -> Self {
        Self { flaw, kind: T::KIND, remedy: T::REMEDY }
    }
}

/// A message with its owner and its end.
pub(crate) struct Opened<T> {
    pub(crate) content: T,
    pub(crate) user: Option<String>,
    pub(crate) expires_at: Option<SystemTime>,
}

#[derive(Clone)]
pub(crate) struct Sealer {
    secret: hkdf::Prk,
}

impl fmt::Debug for Sealer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sealer").finish_non_exhaustive()
    }
}

impl Sealer {
    pub(crate) fn new(secret: &[u8]) -> Self {
        Self { secret: hkdf::Salt::new(hkdf::HKDF_SHA256, b"aeroflight").extract(secret) }
    }

    pub(crate) fn seal<T: Sealable>(
        &self,
        content: &T,
        user: Option<&str>,
        expires_at: Option<SystemTime>,
    ) -> Bytes {
        let millis = |time: SystemTime| {
            let since_epoch = time.duration_since(UNIX_EPOCH).unwrap_or_default();
            u64::try_from(since_epoch.as_millis()).unwrap_or(u64::MAX)
        };
        let claims = Claims {
            user: user.map(str::to_owned),
            expires_at: expires_at.map(millis),
            content: content.encode_to_vec().into(),
        };
        let salt: [u8; SALT_BYTES] = rand::random();
        let (key, nonce) = self.key(&salt);
        let mut ciphertext = claims.encode_to_vec();
        key.seal_in_place_append_tag(nonce, Aad::from(T::KIND), &mut ciphertext)
            .expect("AES-GCM takes up to 64 GiB");
        let salt = Bytes::copy_from_slice(&salt);
        Envelope { version: VERSION, salt, ciphertext: ciphertext.into() }.encode_to_vec().into()
    }

    /// Opens a message that must be this user's.
    pub(crate) fn open<T: Sealable>(
        &self,
        sealed: &[u8],
        user: Option<&str>,
    ) -> Result<T, Refusal> {
        let opened = self.open_any(sealed)?;
        if opened.user.as_deref() != user {
            return Err(Refusal::of::<T>(Flaw::Foreign));
        }
        Ok(opened.content)
    }

    /// Opens a message, whoever it belongs to.
    pub(crate) fn open_any<T: Sealable>(&self, sealed: &[u8]) -> Result<Opened<T>, Refusal> {
        self.decrypt(sealed).map_err(Refusal::of::<T>)
    }

    fn decrypt<T: Sealable>(&self, sealed: &[u8]) -> Result<Opened<T>, Flaw> {
        let envelope = Envelope::decode(sealed).map_err(|_| Flaw::Forged)?;
        if envelope.salt.len() != SALT_BYTES {
            return Err(Flaw::Forged);
        }
        if envelope.version != VERSION {
            return Err(Flaw::OtherVersion);
        }
        let (key, nonce) = self.key(&envelope.salt);
        let mut buffer = Vec::from(envelope.ciphertext);
        let plaintext =
            key.open_in_place(nonce, Aad::from(T::KIND), &mut buffer).map_err(|_| Flaw::Forged)?;
        let claims = Claims::decode(&*plaintext).map_err(|_| Flaw::OtherVersion)?;
        let expires_at = claims.expires_at.map(|at| UNIX_EPOCH + Duration::from_millis(at));
        if expires_at.is_some_and(|at| at <= SystemTime::now()) {
            return Err(Flaw::Expired);
        }
        let content = T::decode(claims.content).map_err(|_| Flaw::OtherVersion)?;
        Ok(Opened { content, user: claims.user, expires_at })
    }

    /// Each message has a key of its own, so the nonce may be constant and a secret never wears out.
    fn key(&self, salt: &[u8]) -> (LessSafeKey, Nonce) {
        let info = [salt];
        let key = self.secret.expand(&info, &AES_256_GCM).expect("HKDF yields 32 bytes");
        (LessSafeKey::new(key.into()), Nonce::assume_unique_for_key([0; 12]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn statement() -> PreparedStatement {
        PreparedStatement { sql: "SELECT 'classified'".into(), ..Default::default() }
    }

    fn flaw<T: Sealable>(sealer: &Sealer, sealed: &[u8], user: Option<&str>) -> Option<Flaw> {
        sealer.open::<T>(sealed, user).err().map(|refusal| refusal.flaw)
    }

    #[test]
    fn a_message_opens_only_for_its_secret_kind_and_user() {
        let sealer = Sealer::new(b"one");
        let sealed = sealer.seal(&statement(), Some("ann"), None);
        let opened: PreparedStatement = Sealer::new(b"one").open(&sealed, Some("ann")).unwrap();
        assert_eq!(opened, statement());
        assert!(!sealed.windows(10).any(|window| window == b"classified"));

        let other = Sealer::new(b"two");
        assert_eq!(flaw::<PreparedStatement>(&other, &sealed, Some("ann")), Some(Flaw::Forged));
        assert_eq!(flaw::<Ticket>(&sealer, &sealed, Some("ann")), Some(Flaw::Forged));
        for user in [None, Some(""), Some("Ann")] {
            assert_eq!(flaw::<PreparedStatement>(&sealer, &sealed, user), Some(Flaw::Foreign));
        }
    }

    #[test]
    fn a_message_past_its_end_is_refused() {
        let sealer = Sealer::new(b"one");
        let sealed = sealer.seal(&statement(), None, Some(SystemTime::now()));
        assert_eq!(flaw::<PreparedStatement>(&sealer, &sealed, None), Some(Flaw::Expired));
    }

    #[test]
    fn no_bit_can_be_changed_and_no_byte_cut() {
        let sealer = Sealer::new(b"one");
        let sealed = sealer.seal(&statement(), None, None);
        for bit in 0..sealed.len() * 8 {
            let mut changed = sealed.to_vec();
            changed[bit / 8] ^= 1 << (bit % 8);
            assert!(flaw::<PreparedStatement>(&sealer, &changed, None).is_some(), "bit {bit}");
            assert!(flaw::<PreparedStatement>(&sealer, &sealed[..bit / 8], None).is_some());
        }
    }
}
