//! The stored catalog as files, one for each namespace, and back.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::catalog::connection::Freshness;
use crate::catalog::directory::{Claim, Directory};
use crate::catalog::files::read_folder;
use crate::catalog::objects::{Object, Relation, StoredObject};
use crate::catalog::store::FORMAT_VERSION;
use crate::error::{Result, bail, error};
use crate::names::same_ignoring_case;
use crate::run::Run;
use crate::{CatalogSettings, Engine, Session};

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an exported catalog")]
struct Export {
    format: i64,
    namespace: String,
    schemas: BTreeSet<String>,
    objects: Vec<StoredObject>,
}

impl Engine {
    /// Writes a catalog's stored tables, views and functions to `NAMESPACE.json` files in a folder.
    pub async fn export_catalog(
        &self,
        catalog: Option<&str>,
        folder: &Path,
    ) -> Result<Vec<PathBuf>> {
        let run = Run::new(&self.shared, &Session::default(), "");
        let catalog = run.catalog(catalog)?.open(&run.session).await?;
        let unwritable = |cause: std::io::Error| {
            error!(InvalidArgument, "cannot write to {}: {cause}", folder.display())
        };
        std::fs::create_dir_all(folder).map_err(unwritable)?;
        let mut paths = Vec::new();
        for namespace in catalog.connection.namespaces(Freshness::Current).await?.iter() {
            let directory = catalog.store.directory(&namespace.name, Freshness::Current).await?;
            // An empty catalog must not overwrite the copy that is about to restore it.
            if directory.objects.is_empty() && directory.schemas.is_empty() {
                continue;
            }
            let objects = directory
                .objects
                .values()
                .sorted_by_key(|object| names_of(object))
                .map(Object::stored)
                .collect();
            let export = Export {
                format: FORMAT_VERSION,
                namespace: namespace.name.clone(),
                schemas: directory.schemas.clone(),
                objects,
            };
            let mut file = tempfile::NamedTempFile::new_in(folder).map_err(unwritable)?;
            serde_json::to_writer_pretty(&mut file, &export)
                .map_err(|cause| unwritable(cause.into()))?;
            let path = folder.join(format!("{}.json", namespace.name.replace('/', "_")));
            file.persist(&path).map_err(|cause| unwritable(cause.error))?;
            paths.push(path);
        }
        Ok(paths)
    }

    /// Adds what a folder of exports holds, and counts the objects added. A namespace takes all of
    /// its file or none: an object that exists with another definition is an error.
    pub async fn import_catalog(&self, catalog: Option<&str>, folder: &Path) -> Result<usize> {
        let run = Run::new(&self.shared, &Session::default(), "");
        run.require_writes()?;
        let catalog = run.catalog(catalog)?.open(&run.session).await?;
        let texts = read_folder(folder).map_err(|cause| {
            cause.followed_by("Name a folder that `aeroflight catalog export` wrote")
        })?;
        let exports: Vec<_> = texts
            .iter()
            .map(|(path, text)| parse(text).map_err(|cause| cause.within(path.display())))
            .try_collect()?;
        if exports.is_empty() {
            bail!(NotFound, "{} has no .json files to import", folder.display());
        }
        let mut added = 0;
        for export in exports {
            if catalog.connection.namespace(&export.namespace, Freshness::Current).await?.is_none()
            {
                bail!(
                    NotFound,
                    "the cluster has no namespace {}; change it in the file",
                    export.namespace
                );
            }
            added += catalog
                .store
                .change(&export.namespace, |directory| merge(&catalog.settings, directory, &export))
                .await?;
        }
        Ok(added)
    }
}

fn parse(text: &str) -> Result<Export> {
    let export: Export =
        serde_json::from_str(text).map_err(|cause| error!(InvalidArgument, "{cause}"))?;
    if export.format != FORMAT_VERSION {
        bail!(
            InvalidArgument,
            "it has format {}, and this gateway reads format {FORMAT_VERSION}; upgrade the gateway",
            export.format
        );
    }
    Ok(export)
}

fn merge(settings: &CatalogSettings, directory: &mut Directory, export: &Export) -> Result<usize> {
    directory.schemas.extend(export.schemas.iter().cloned());
    let mut added = 0;
    for stored in &export.objects {
        let object = stored.clone().open(settings, &export.namespace)?;
        let (is_function, schema, name) = names_of(&object);
        if schema != export.namespace && !directory.schemas.contains(schema) {
            bail!(InvalidArgument, "{schema}.{name} is in a schema that the file does not list");
        }
        let is_namesake = |other: &&Object| matches!(names_of(other), (kind, within, other) if (kind, within) == (is_function, schema) && same_ignoring_case(other, name));
        match directory.objects.values().find(is_namesake) {
            Some(existing) if existing.stored() == *stored => continue,
            Some(_) => bail!(
                AlreadyExists,
                "{schema}.{name} exists with another definition; drop it, or remove it from the file"
            ),
            None => {}
        }
        if let Object::Relation(Relation::Table(table)) = &object {
            if !directory.disown(table.digest_set())
                || directory.tables().any(|other| other.set == table.set)
            {
                bail!(
                    AlreadyExists,
                    "the set {} of {schema}.{name} now belongs to another table",
                    table.digest_set()
                );
            }
            directory.sets.extend(table.lease().map(|lease| {
                (table.digest_set().to_owned(), Claim::Live { lease: lease.to_owned() })
            }));
        }
        directory.insert(settings, stored.clone())?;
        added += 1;
    }
    Ok(added)
}

/// Functions and relations have names apart.
fn names_of(object: &Object) -> (bool, &str, &str) {
    match object {
        Object::Relation(relation) => (false, relation.names().0, relation.names().1),
        Object::Function(function) => (true, &function.schema_name, &function.function_name),
    }
}
