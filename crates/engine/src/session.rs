//! A client's state between statements.

use std::collections::BTreeMap;
use std::fmt::{self, Debug, Display};

use aerospike_arrow::PARTITIONS;
use serde::{Deserialize, Serialize};

use crate::error::{Result, bail, error};
use crate::names;

const MAX_VALUE_BYTES: usize = 1024;
const MAX_PREPARED_BYTES: usize = 16 << 20;

/// Everything that `USE`, `SET SESSION`, `PREPARE` and `START TRANSACTION` change.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Session {
    /// The authenticated user, if the gateway asks for one.
    pub user: Option<String>,
    pub(crate) catalog: Option<String>,
    pub(crate) schema: Option<String>,
    pub(crate) splits: Option<Splits>,
    pub(crate) index: Option<String>,
    pub(crate) pushdown_off: bool,
    pub(crate) cluster_user: Option<String>,
    pub(crate) cluster_password: Option<Password>,
    pub(crate) prepared: BTreeMap<String, String>,
    pub(crate) in_transaction: bool,
}

/// How many endpoints a client has asked for.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Splits {
    Exactly(u16),
    Auto,
}

/// Text that never shows in a log or a listing.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Password(pub(crate) String);

impl Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("********")
    }
}

impl Display for Splits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exactly(count) => write!(f, "{count}"),
            Self::Auto => f.write_str("auto"),
        }
    }
}

/// One line of `SHOW SESSION`.
#[derive(Debug)]
pub(crate) struct Property {
    pub(crate) name: &'static str,
    pub(crate) value: Option<String>,
    pub(crate) default: &'static str,
    pub(crate) description: &'static str,
}

impl Session {
    /// The names that [`Self::set`] takes.
    pub const PROPERTIES: &[&str] = &[
        "catalog",
        "schema",
        "split_number",
        "sindex_name",
        "pushdown",
        "client_policy_user",
        "client_policy_password",
    ];

    pub fn for_user(user: Option<String>) -> Self {
        Self { user, ..Self::default() }
    }

    /// What a ticket or a handle needs of the session: all but its prepared statements, which can be large.
    pub fn without_prepared(&self) -> Self {
        Self { prepared: BTreeMap::new(), ..self.clone() }
    }

    /// Sets a property. An empty value resets it.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        if value.len() > MAX_VALUE_BYTES {
            bail!(InvalidArgument, "a session property takes at most {MAX_VALUE_BYTES} bytes");
        }
        let text = (!value.is_empty()).then(|| value.to_owned());
        match name.to_ascii_lowercase().as_str() {
            "catalog" => self.catalog = text,
            "schema" => self.schema = text,
            "split_number" => self.splits = text.as_deref().map(parse_splits).transpose()?,
            "sindex_name" => self.index = text,
            "pushdown" => {
                self.pushdown_off = match value.trim().to_ascii_lowercase().as_str() {
                    "" | "true" => false,
                    "false" => true,
                    _ => bail!(InvalidArgument, "pushdown must be true or false, not '{value}'"),
                }
            }
            "client_policy_user" => self.cluster_user = text,
            "client_policy_password" => self.cluster_password = text.map(Password),
            _ => bail!(
                InvalidArgument,
                "there is no session property {name}; SHOW SESSION lists them.{}",
                names::suggestion(name, Self::PROPERTIES.iter().copied())
            ),
        }
        Ok(())
    }

    pub fn reset(&mut self, name: &str) -> Result<()> {
        self.set(name, "")
    }

    /// The properties that are set, with the password masked.
    pub fn options(&self) -> Vec<(&'static str, String)> {
        self.properties()
            .into_iter()
            .filter_map(|property| Some((property.name, property.value?)))
            .collect()
    }

    pub(crate) fn properties(&self) -> Vec<Property> {
        let details = [
            (self.catalog.clone(), "", "The catalog of names that give none"),
            (self.schema.clone(), "", "The schema of names that give none"),
            (
                self.splits.map(|splits| splits.to_string()),
                "1",
                "Endpoints per scan: a number, or auto",
            ),
            (self.index.clone(), "", "The secondary index that queries must use"),
            (
                self.pushdown_off.then(|| "false".to_owned()),
                "true",
                "Whether filters, look-ups, indexes and limits are left to Aerospike",
            ),
            (self.cluster_user.clone(), "", "The user that logs in to Aerospike"),
            (
                self.cluster_password.as_ref().map(|password| format!("{password:?}")),
                "",
                "That user's password",
            ),
        ];
        std::iter::zip(Self::PROPERTIES, details)
            .map(|(name, (value, default, description))| Property {
                name,
                value,
                default,
                description,
            })
            .collect()
    }

    pub(crate) fn prepare(&mut self, name: &str, sql: String) -> Result<()> {
        self.prepared.insert(name.to_lowercase(), sql);
        let bytes: usize = self.prepared.iter().map(|(name, sql)| name.len() + sql.len()).sum();
        if bytes > MAX_PREPARED_BYTES {
            bail!(
                ResourceExhausted,
                "a session keeps at most {} MiB of prepared statements; DEALLOCATE PREPARE some",
                MAX_PREPARED_BYTES >> 20
            );
        }
        Ok(())
    }

    pub(crate) fn prepared(&self, name: &str) -> Result<&str> {
        let sql = self.prepared.get(&name.to_lowercase());
        sql.map(String::as_str).ok_or_else(|| {
            error!(NotFound, "this session has no prepared statement {name}; PREPARE it first")
        })
    }
}

fn parse_splits(value: &str) -> Result<Splits> {
    let value = value.trim();
    if value.eq_ignore_ascii_case("auto") {
        return Ok(Splits::Auto);
    }
    match value.parse() {
        Ok(count @ 1..=PARTITIONS) => Ok(Splits::Exactly(count)),
        _ => bail!(
            InvalidArgument,
            "split_number must be auto or a number from 1 to {PARTITIONS}, not '{value}'"
        ),
    }
}
