//! How typed names find stored ones, and how names are written back as SQL.

use std::fmt::{self, Display};

pub(crate) use aeroflight_sql::same_ignoring_case;
use datafusion::common::TableReference;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::error::{Result, bail};

/// The full name of a table, view or function, in its true spelling.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct FullName {
    pub(crate) catalog: String,
    pub(crate) schema: String,
    pub(crate) name: String,
}

impl FullName {
    pub(crate) fn new(catalog: &str, schema: &str, name: &str) -> Self {
        Self { catalog: catalog.to_owned(), schema: schema.to_owned(), name: name.to_owned() }
    }

    pub(crate) fn reference(&self) -> TableReference {
        TableReference::full(&*self.catalog, &*self.schema, &*self.name)
    }
}

impl Display for FullName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [&self.catalog, &self.schema, &self.name];
        write!(f, "{}", parts.iter().map(|part| identifier(part)).join("."))
    }
}

/// Finds `wanted` exactly, or else ignoring case if that leaves one candidate.
pub(crate) fn resolve<T>(
    wanted: &str,
    candidates: impl IntoIterator<Item = T>,
    name_of: impl Fn(&T) -> &str,
) -> Result<Option<T>> {
    let mut alike = Vec::new();
    for candidate in candidates {
        if name_of(&candidate) == wanted {
            return Ok(Some(candidate));
        }
        if same_ignoring_case(name_of(&candidate), wanted) {
            alike.push(candidate);
        }
    }
    if alike.len() > 1 {
        let choices = alike.iter().map(|each| quoted(name_of(each))).join(" or ");
        bail!(InvalidArgument, "the name {wanted} is ambiguous: write {choices}");
    }
    Ok(alike.pop())
}

/// A sentence that offers the candidate closest to a mistyped name, or nothing.
pub(crate) fn suggestion<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let typed = typed.to_lowercase();
    candidates
        .into_iter()
        .map(|name| (strsim::normalized_damerau_levenshtein(&typed, &name.to_lowercase()), name))
        .filter(|(likeness, _)| *likeness >= 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| format!(" Did you mean {name}?"))
        .unwrap_or_default()
}

/// A name as SQL, quoted only if its characters require that.
pub(crate) fn identifier(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_plain { name.to_owned() } else { quoted(name) }
}

pub(crate) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub(crate) fn string_literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(wanted: &str) -> Result<Option<&'static str>> {
        resolve(wanted, ["Users", "users", "Événements"], |name| name)
    }

    #[test]
    fn exact_spelling_wins_and_other_case_is_the_fallback() {
        assert_eq!(find("Users").unwrap(), Some("Users"));
        assert_eq!(find("users").unwrap(), Some("users"));
        assert_eq!(find("événements").unwrap(), Some("Événements"));
        assert_eq!(find("orders").unwrap(), None);
    }

    #[test]
    fn a_name_that_fits_two_spellings_lists_both() {
        let message = find("USERS").unwrap_err().to_string();
        assert!(message.contains(r#""Users" or "users""#), "{message}");
    }
}
