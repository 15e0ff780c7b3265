//! The flags that decide who gets in.

use std::path::PathBuf;
use std::time::Duration;

const MIN_SECRET_BYTES: usize = 16;

/// Has no `Debug`, because of the secret.
#[derive(clap::Args)]
#[command(next_help_heading = "Users")]
#[group(id = "users")]
pub(crate) struct Settings {
    /// Users and their bcrypt hashes, in Trino's format
    #[arg(long, env = "AEROFLIGHT_PASSWORD_FILE", value_name = "FILE")]
    pub(crate) password_file: Option<PathBuf>,

    /// Accept JWTs signed by this PEM public key, or by a key in this JWKS file
    #[arg(long, env = "AEROFLIGHT_JWT_KEY", value_name = "FILE")]
    pub(crate) jwt_key: Option<PathBuf>,

    /// The `iss` that a JWT must have
    #[arg(long, env = "AEROFLIGHT_JWT_ISSUER", value_name = "ISSUER", requires = "jwt_key")]
    pub(crate) jwt_issuer: Option<String>,

    /// The `aud` that a JWT must have; without this, it must have none
    #[arg(long, env = "AEROFLIGHT_JWT_AUDIENCE", value_name = "AUDIENCE", requires = "jwt_key")]
    pub(crate) jwt_audience: Option<String>,

    /// The JWT claim that names the user
    #[arg(long, env = "AEROFLIGHT_JWT_USER_CLAIM", value_name = "CLAIM", default_value = "sub")]
    pub(crate) jwt_user_claim: String,

    /// Who may read and write which tables, as JSON
    #[arg(long, env = "AEROFLIGHT_RULES_FILE", value_name = "FILE")]
    pub(crate) rules_file: Option<PathBuf>,

    /// Serve callers who do not log in, on any address
    #[arg(long, env = "AEROFLIGHT_ALLOW_ANONYMOUS", value_parser = clap::builder::BoolishValueParser::new())]
    pub(crate) allow_anonymous: bool,

    /// Seals tickets and tokens; replicas must share it [default: random]
    #[arg(long, env = "AEROFLIGHT_SECRET", hide_env_values = true)]
    secret: Option<String>,

    /// How long a login lasts
    #[arg(long, env = "AEROFLIGHT_TOKEN_LIFETIME", value_name = "TIME", default_value = "24h", value_parser = crate::duration::parse)]
    pub(crate) token_lifetime: Duration,
}

impl Settings {
    pub(crate) fn secret(&self) -> anyhow::Result<Vec<u8>> {
        // A secret read from a file often keeps the file's last newline, on one replica only.
        let Some(secret) = self.secret.as_deref().map(str::trim) else {
            return Ok(rand::random::<[u8; 32]>().into());
        };
        anyhow::ensure!(
            secret.len() >= MIN_SECRET_BYTES,
            "--secret needs at least {MIN_SECRET_BYTES} characters; try `openssl rand -hex 32`"
        );
        Ok(secret.into())
    }
}
