//! Gateway schemas: further schemas whose tables live in a namespace.

use super::check_name;
use crate::Right;
use crate::catalog::INFORMATION_SCHEMA;
use crate::catalog::connection::Freshness;
use crate::catalog::directory::Directory;
use crate::error::{Result, bail};
use crate::run::Run;
use crate::statement::{IfExists, Name, Properties};

impl Run {
    pub(super) async fn create_schema(
        &self,
        name: &Name,
        if_exists: IfExists,
        mut properties: Properties,
    ) -> Result<()> {
        let catalog = self.catalog(self.qualifier(&name.0)?.0)?.open(&self.session).await?;
        let schema = name.last();
        self.require_whole_schema(catalog.name(), schema)?;
        check_name(schema)?;
        let asked = properties.text("namespace")?;
        properties.finish("namespace")?;
        if schema.eq_ignore_ascii_case(INFORMATION_SCHEMA)
            || catalog.find_schema(schema).await?.is_some()
        {
            return if if_exists == IfExists::Keep {
                Ok(())
            } else {
                bail!(AlreadyExists, "the schema {name} already exists")
            };
        }
        let namespaces = catalog.connection.namespaces(Freshness::Current).await?;
        let namespace = match (asked.as_ref().or(self.session.schema.as_ref()), &namespaces[..]) {
            (Some(typed), _) => {
                self.place(&[catalog.name().to_owned(), typed.clone()]).await?.schema.namespace
            }
            (None, [only]) => only.name.clone(),
            (None, _) => bail!(
                InvalidArgument,
                "say where the schema's tables are to live: CREATE SCHEMA {name} WITH (namespace = '...')"
            ),
        };
        if !self.allows(Right::Write, catalog.name(), Some(&namespace), None) {
            return Err(self.denied(Right::Write, format_args!("in namespace {namespace}")));
        }
        catalog
            .store
            .change(&namespace, |directory| Ok(directory.schemas.insert(schema.to_owned())))
            .await
            .map(drop)
    }

    pub(super) async fn drop_schema(&self, name: &Name) -> Result<()> {
        let place = self.place(&name.0).await?;
        let schema = &place.schema.name;
        self.require_whole_schema(place.catalog.name(), schema)?;
        if *schema == place.schema.namespace {
            bail!(
                FailedPrecondition,
                "{schema} is a namespace, which only Aerospike's configuration can remove"
            );
        }
        let remove = |directory: &mut Directory| {
            let has_relations = directory.relations().any(|relation| relation.names().0 == schema);
            if has_relations
                || directory.functions().any(|function| function.schema_name == *schema)
            {
                bail!(
                    FailedPrecondition,
                    "the schema {schema} is not empty; drop its tables, views and functions first"
                );
            }
            Ok(directory.schemas.remove(schema))
        };
        place.catalog.store.change(&place.schema.namespace, remove).await.map(drop)
    }

    /// No table has an empty name, so only a rule for every table of the schema covers it.
    fn require_whole_schema(&self, catalog: &str, schema: &str) -> Result<()> {
        match self.allows(Right::Write, catalog, Some(schema), Some("")) {
            true => Ok(()),
            false => Err(self.denied(Right::Write, format_args!("schema {catalog}.{schema}"))),
        }
    }
}
