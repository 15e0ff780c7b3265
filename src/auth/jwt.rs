//! Checks JSON Web Tokens against a PEM public key or a JWKS file.

use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{JwkSet, PublicKeyUse};
use jsonwebtoken::{DecodingKey, Validation};
use serde_json::Value;

use super::watched::Watched;

/// How far the issuer's clock may be from ours.
const LEEWAY_SECONDS: u64 = 5;

#[derive(Debug)]
pub(crate) struct JwtVerifier {
    keys: Watched<Vec<Key>>,
    expected: Expected,
}

/// What a token must say.
#[derive(Debug)]
pub(crate) struct Expected {
    pub(crate) issuer: Option<String>,
    pub(crate) audience: Option<String>,
    pub(crate) user_claim: String,
}

struct Key {
    id: Option<String>,
    key: DecodingKey,
}

impl JwtVerifier {
    pub(crate) fn load(path: &Path, expected: Expected) -> Result<Self> {
        Ok(Self { keys: Watched::load(path, parse_keys)?, expected })
    }

    /// Returns the token's user and end, or why it is refused.
    pub(crate) fn verify(&self, token: &str) -> Result<(String, SystemTime), String> {
        let header = jsonwebtoken::decode_header(token).map_err(explain)?;
        let mut outcome = Err("no key in --jwt-key has its id and algorithm".to_owned());
        for Key { id, key } in self.keys.get().iter() {
            // The key decides the family, or a public key could be passed off as an HMAC secret.
            let is_named = id.is_none() || header.kid.is_none() || *id == header.kid;
            if is_named && key.family() == header.alg.family() {
                let validation = self.validation(header.alg);
                outcome = jsonwebtoken::decode::<Value>(token, key, &validation).map_err(explain);
                if outcome.is_ok() {
                    break;
                }
            }
        }
        let claims = outcome?.claims;
        let claim = &self.expected.user_claim;
        let user = claims[claim].as_str().filter(|user| !user.is_empty());
        let user = user.ok_or_else(|| format!("it has no {claim} claim (see --jwt-user-claim)"))?;
        let end = claims["exp"].as_f64().and_then(|end| Duration::try_from_secs_f64(end).ok());
        let end = end.and_then(|end| UNIX_EPOCH.checked_add(end)).ok_or("its exp is no time")?;
        Ok((user.to_owned(), end))
    }

    fn validation(&self, algorithm: jsonwebtoken::Algorithm) -> Validation {
        let mut validation = Validation::new(algorithm);
        validation.leeway = LEEWAY_SECONDS;
        validation.validate_nbf = true;
        if let Some(issuer) = &self.expected.issuer {
            validation.set_issuer(&[issuer]);
            validation.required_spec_claims.insert("iss".into());
        }
        if let Some(audience) = &self.expected.audience {
            validation.set_audience(&[audience]);
            validation.required_spec_claims.insert("aud".into());
        }
        validation
    }
}

fn explain(error: jsonwebtoken::errors::Error) -> String {
    match error.kind() {
        ErrorKind::ExpiredSignature => "it has expired".into(),
        ErrorKind::ImmatureSignature => "it is not valid yet".into(),
        ErrorKind::InvalidSignature => "its signature does not match --jwt-key".into(),
        ErrorKind::InvalidIssuer => "its issuer is not --jwt-issuer".into(),
        ErrorKind::InvalidAudience => "its audience is not --jwt-audience".into(),
        ErrorKind::MissingRequiredClaim(claim) => format!("it has no {claim} claim"),
        _ => "it is not a signed JWT".into(),
    }
}

fn parse_keys(text: &str) -> Result<Vec<Key>> {
    if text.trim_start().starts_with('{') {
        return parse_key_set(text);
    }
    ensure!(!text.contains("PRIVATE KEY"), "this is a private key; give the public one");
    let pem = text.as_bytes();
    let key = DecodingKey::from_rsa_pem(pem)
        .or_else(|_| DecodingKey::from_ec_pem(pem))
        .or_else(|_| DecodingKey::from_ed_pem(pem))
        .context("expected a JWKS, or an RSA, EC or Ed25519 public key in PEM")?;
    Ok(vec![Key { id: None, key }])
}

fn parse_key_set(text: &str) -> Result<Vec<Key>> {
    let set: JwkSet = serde_json::from_str(text).context("not a JWKS")?;
    // Providers publish encryption keys, and kinds that we lack, beside their signing keys.
    let keys: Vec<Key> = (set.keys.iter())
        .filter(|jwk| jwk.common.public_key_use != Some(PublicKeyUse::Encryption))
        .filter_map(|jwk| {
            Some(Key { id: jwk.common.key_id.clone(), key: DecodingKey::from_jwk(jwk).ok()? })
        })
        .collect();
    ensure!(!keys.is_empty(), "the JWKS has no RSA, EC, Ed25519 or HMAC signing key");
    Ok(keys)
}
