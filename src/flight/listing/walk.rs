//! Finds the schemas and tables that a listing's filters select, sampling none of them.

use aeroflight_engine::{Engine, ErrorKind, Session, TableKind};
use arrow::array::StringArray;
use arrow::compute::kernels::comparison::{ilike, like};

use crate::flight::error::{Error, Result};

#[derive(Clone, Copy)]
pub(super) struct Walk<'a> {
    pub(super) engine: &'a Engine,
    pub(super) session: &'a Session,
}

pub(super) struct Table {
    pub(super) path: [String; 3],
    pub(super) kind: TableKind,
}

impl Walk<'_> {
    /// Catalog and schema names, in order.
    pub(super) async fn schemas(
        self,
        catalog: Option<&str>,
        pattern: Option<&str>,
    ) -> Result<Vec<[String; 2]>> {
        // ODBC passes on the "" and "%" with which applications ask for every catalog.
        let catalog = catalog.filter(|name| !matches!(*name, "" | "%")).map(escape);
        let catalogs = select(self.engine.catalogs(self.session), |name| name, catalog.as_deref())?;
        let listed = catalogs.iter().map(|catalog| self.engine.schemas(self.session, catalog));
        let mut listed: Vec<_> =
            std::iter::zip(&catalogs, futures::future::join_all(listed).await).collect();

        // One cluster being down must not blank a tool's view of the others.
        if listed.iter().any(|(_, schemas)| schemas.is_ok()) {
            listed.retain(|(catalog, schemas)| match schemas {
                Err(error) if error.kind() == ErrorKind::Unavailable => {
                    tracing::warn!(catalog, cause = error.to_string(), "left out of a listing");
                    false
                }
                _ => true,
            });
        }
        let mut found = Vec::new();
        for (catalog, schemas) in listed {
            found.extend(schemas?.into_iter().map(|schema| [catalog.clone(), schema]));
        }
        found.sort_unstable();
        select(found, |[_, schema]| schema, pattern)
    }

    /// The listed tables of these schemas, in order.
    pub(super) async fn tables(
        self,
        schemas: Vec<[String; 2]>,
        pattern: Option<&str>,
    ) -> Result<Vec<Table>> {
        let mut found = Vec::new();
        for [catalog, schema] in schemas {
            let entries = self.engine.tables(self.session, &catalog, &schema).await?;
            found.extend(entries.into_iter().map(|entry| Table {
                path: [catalog.clone(), schema.clone(), entry.name],
                kind: entry.kind,
            }));
        }
        found.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        select(found, |table| &table.path[2], pattern)
    }
}

/// Keeps the items whose name is LIKE `pattern`. As in SQL, a whole name that matches nothing
/// exactly is tried ignoring case: JDBC tells tools that names are stored in upper case.
fn select<T>(items: Vec<T>, name: fn(&T) -> &String, pattern: Option<&str>) -> Result<Vec<T>> {
    let Some(pattern) = pattern else {
        return Ok(items);
    };
    let invalid = |error| Error::Invalid(format!("the pattern is not valid: {error}"));
    let names = StringArray::from_iter_values(items.iter().map(name));
    let scalar = StringArray::new_scalar(pattern);
    let mut matches = like(&names, &scalar).map_err(invalid)?;
    if matches.true_count() == 0 && whole_name(pattern).is_some() {
        matches = ilike(&names, &scalar).map_err(invalid)?;
    }
    Ok(std::iter::zip(items, matches.values())
        .filter_map(|(item, kept)| kept.then_some(item))
        .collect())
}

/// The pattern that matches this name alone.
pub(super) fn escape(name: &str) -> String {
    name.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_")
}

/// The name that a pattern without `%` spells. Clients leave `_` unescaped, so it stands for itself.
pub(super) fn whole_name(pattern: &str) -> Option<String> {
    let (mut name, mut characters) = (String::new(), pattern.chars());
    while let Some(character) = characters.next() {
        name.push(match character {
            '%' => return None,
            '\\' => characters.next().unwrap_or('\\'),
            other => other,
        });
    }
    Some(name)
}
