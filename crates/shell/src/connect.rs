//! The options that say where a gateway is and who is calling, and the channel that they open.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, fs};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::*;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};
use url::Url;

const DEFAULT_PORT: u16 = 50051;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// HTTP/2's default of 64 KiB would make a scan wait for acknowledgements.
const WINDOW_BYTES: u32 = 16 << 20;
const MAX_FRAME_BYTES: u32 = 1 << 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub(crate) struct ConnectArgs {
    /// The gateway, as grpc://HOST:PORT or grpc+tls://HOST:PORT
    #[arg(long, env = "AEROFLIGHT_URL", default_value = "grpc://127.0.0.1:50051")]
    url: String,
    /// User to log in as
    #[arg(long, short, env = "AEROFLIGHT_USER")]
    user: Option<String>,
    /// The user's password [default: ask for it]
    #[arg(long, env = "AEROFLIGHT_PASSWORD", hide_env_values = true)]
    password: Option<String>,
    /// Bearer token, such as a JWT, in place of a user
    #[arg(long, env = "AEROFLIGHT_TOKEN", hide_env_values = true, conflicts_with = "user")]
    token: Option<String>,
    /// Send a password or a token to another machine without TLS
    #[arg(long)]
    allow_plaintext: bool,
    /// PEM file of the authorities to trust [default: the system's]
    #[arg(long, value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// PEM file of a client certificate, for mutual TLS
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// PEM file of that certificate's key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Name to expect in the gateway's certificate [default: the URL's host]
    #[arg(long, value_name = "NAME")]
    tls_name: Option<String>,
    /// Catalog in which names are looked up
    #[arg(long)]
    catalog: Option<String>,
    /// Schema in which table names are looked up
    #[arg(long, short)]
    schema: Option<String>,
    /// Session property, as SET SESSION takes it; may be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    session: Vec<String>,
}

impl fmt::Debug for ConnectArgs {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ConnectArgs").field("user", &self.user).finish_non_exhaustive()
    }
}

/// A parsed `--url`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Address {
    host: String,
    port: u16,
    is_tls: bool,
}

impl Address {
    fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        let url = Url::parse(&if text.contains("://") {
            text.to_owned()
        } else {
            format!("grpc://{text}")
        });
        let url = url.context("--url must look like grpc://HOST:PORT")?;
        ensure!(
            url.username().is_empty() && url.password().is_none(),
            "--url cannot hold a login; use --user"
        );
        ensure!(
            matches!(url.path(), "" | "/") && url.query().is_none(),
            "--url takes only a host and a port; use --schema or --session for the rest"
        );
        let is_tls = match url.scheme() {
            "grpc" | "grpc+tcp" | "http" => false,
            "grpc+tls" | "https" => true,
            other => bail!("--url must start with grpc:// or grpc+tls://, not {other}://"),
        };
        let host = url.host_str().context("--url names no host")?.to_owned();
        Ok(Address { host, port: url.port_or_known_default().unwrap_or(DEFAULT_PORT), is_tls })
    }

    fn bare_host(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }

    fn is_loopback(&self) -> bool {
        self.host.eq_ignore_ascii_case("localhost")
            || self.bare_host().parse().is_ok_and(|address: IpAddr| address.is_loopback())
    }

    /// Explains a failure of the connection itself, as opposed to a refusal by the gateway.
    pub(crate) fn unreachable(&self, error: &(dyn std::error::Error + 'static)) -> anyhow::Error {
        let cause = anyhow::Chain::new(error).last().map(ToString::to_string).unwrap_or_default();
        let advice = match self.is_tls {
            true => {
                "Check that it is running with TLS, and that --tls-ca, --tls-name and --tls-cert suit it"
            }
            false => "Check that it is running; if it uses TLS, start --url with grpc+tls://",
        };
        anyhow!("no connection to the gateway at {self}: {cause}. {advice}")
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "grpc{}://{}:{}",
            if self.is_tls { "+tls" } else { "" },
            self.host,
            self.port
        )
    }
}

impl ConnectArgs {
    pub(crate) fn address(&self) -> Result<Address> {
        Address::parse(&self.url)
    }

    /// The `authorization` header to log in with. May ask for the password.
    pub(crate) fn credentials(&self, address: &Address) -> Result<Option<AsciiMetadataValue>> {
        let is_exposed = !(address.is_tls || address.is_loopback() || self.allow_plaintext);
        ensure!(
            !is_exposed || (self.user.is_none() && self.token.is_none()),
            "{address} is not encrypted, so others could read your credentials; use grpc+tls://, or give --allow-plaintext"
        );
        let header = match (&self.token, &self.user) {
            (Some(token), _) => format!("Bearer {}", token.trim()),
            (None, Some(user)) => {
                let ask = || rpassword::prompt_password(format!("Password for {user}: "));
                let password = self.password.clone().map_or_else(ask, Ok);
                let password = password.ok().context(
                    "there is no terminal to ask for the password; set AEROFLIGHT_PASSWORD",
                )?;
                format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
            }
            (None, None) => return Ok(None),
        };
        let mut header: AsciiMetadataValue =
            header.parse().context("the token holds characters that no token has")?;
        header.set_sensitive(true);
        Ok(Some(header))
    }

    pub(crate) async fn channel(&self, address: &Address) -> Result<Channel> {
        let scheme = if address.is_tls { "https" } else { "http" };
        let mut endpoint =
            Endpoint::from_shared(format!("{scheme}://{}:{}", address.host, address.port))?
                .connect_timeout(CONNECT_TIMEOUT)
                .initial_stream_window_size(WINDOW_BYTES)
                .initial_connection_window_size(WINDOW_BYTES)
                .max_frame_size(MAX_FRAME_BYTES);
        if address.is_tls {
            endpoint =
                endpoint.tls_config(self.tls(address)?).context("cannot use the TLS files")?;
        } else {
            let has_tls_option =
                self.tls_ca.is_some() || self.tls_cert.is_some() || self.tls_name.is_some();
            ensure!(!has_tls_option, "the TLS options need a --url that starts with grpc+tls://");
        }
        endpoint.connect().await.map_err(|error| address.unreachable(&error))
    }

    fn tls(&self, address: &Address) -> Result<ClientTlsConfig> {
        let read =
            |path: &Path| fs::read(path).with_context(|| format!("cannot read {}", path.display()));
        let name = self.tls_name.as_deref().unwrap_or(address.bare_host());
        let tls = ClientTlsConfig::new().domain_name(name).timeout(CONNECT_TIMEOUT);
        let tls = match &self.tls_ca {
            Some(path) => tls.ca_certificate(Certificate::from_pem(read(path)?)),
            None => tls.with_native_roots(),
        };
        Ok(match self.tls_cert.as_ref().zip(self.tls_key.as_ref()) {
            Some((certificate, key)) => {
                tls.identity(Identity::from_pem(read(certificate)?, read(key)?))
            }
            None => tls,
        })
    }

    /// The statements that set the session up. Unlike headers, they fail on a misspelt name.
    pub(crate) fn session_statements(&self) -> Result<Vec<String>> {
        let place = [("catalog", &self.catalog), ("schema", &self.schema)];
        let mut properties: Vec<(&str, &str)> =
            place.iter().filter_map(|(name, value)| Some((*name, value.as_deref()?))).collect();
        for property in &self.session {
            properties.push(property.split_once('=').context("--session takes NAME=VALUE")?);
        }
        let statement = |(name, value): (&str, &str)| {
            let name: Vec<String> = name.trim().split('.').map(crate::script::quote_name).collect();
            format!("SET SESSION {} = '{}'", name.join("."), value.replace('\'', "''"))
        };
        Ok(properties.into_iter().map(statement).collect())
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        connect: ConnectArgs,
    }

    fn arguments(words: &[&str]) -> ConnectArgs {
        Command::parse_from(["sql"].iter().chain(words)).connect
    }

    #[test]
    fn urls_are_read_in_every_usual_spelling() {
        for (text, expected) in [
            ("gateway", "grpc://gateway:50051"),
            (" gateway:99 ", "grpc://gateway:99"),
            ("GRPC+TCP://[::1]:99/", "grpc://[::1]:99"),
            ("grpc+tls://gateway", "grpc+tls://gateway:50051"),
            ("https://gateway", "grpc+tls://gateway:443"),
        ] {
            assert_eq!(Address::parse(text).unwrap().to_string(), expected);
        }
    }

    #[test]
    fn a_password_in_the_url_is_refused_without_being_repeated() {
        let message = format!("{:#}", Address::parse("grpc://ada:hunter2@gateway").unwrap_err());
        assert!(message.contains("--user") && !message.contains("hunter2"), "{message}");
    }

    #[test]
    fn credentials_leave_the_machine_in_clear_only_on_request() {
        let credentials = |url: &str, more: &[&str]| {
            arguments(&[&["--token", "t"], more].concat())
                .credentials(&Address::parse(url).unwrap())
        };
        assert!(
            credentials("grpc://gateway", &[])
                .unwrap_err()
                .to_string()
                .contains("--allow-plaintext")
        );
        assert!(credentials("grpc://gateway", &["--allow-plaintext"]).is_ok());
        assert!(credentials("grpc+tls://gateway", &[]).is_ok());
        assert!(credentials("grpc://[::1]", &[]).is_ok());
    }

    #[test]
    fn session_options_stay_text_in_their_statements() {
        let statements =
            arguments(&["--schema", "it's", "--session", "a\"b=x=y"]).session_statements().unwrap();
        assert_eq!(
            statements,
            [r#"SET SESSION "schema" = 'it''s'"#, r#"SET SESSION "a""b" = 'x=y'"#]
        );
    }
}
