//! ALTER TABLE and COMMENT. They change definitions, and never a record.

use super::{already_exists, check_vacant, columns, take_relation};
use crate::catalog::definition::TableDefinition;
use crate::catalog::directory::Directory;
use crate::catalog::objects::{ExternalTable, Object, Relation, StoredObject};
use crate::catalog::table::{Storage, record_columns};
use crate::error::{Result, bail};
use crate::names::{self, FullName};
use crate::run::{Place, Run};
use crate::statement::Alteration;
use crate::{CatalogSettings, Right};

impl Run {
    pub(super) async fn alter(
        &self,
        place: &Place,
        relation: &Relation,
        alteration: Alteration,
    ) -> Result<()> {
        let name = relation.full_name(place.catalog.name());
        let new_name = match &alteration {
            Alteration::Rename(to) => {
                let mut to = to.clone();
                if to.qualifier().is_empty() {
                    to.0.splice(..0, [name.catalog.clone(), name.schema.clone()]);
                }
                let (new_place, taken, existing) = self.vacancy(&to).await?;
                if existing.is_some() && taken != name {
                    return Err(already_exists(&taken));
                }
                if (new_place.catalog.name(), &new_place.schema.namespace)
                    != (place.catalog.name(), &place.schema.namespace)
                {
                    bail!(
                        InvalidArgument,
                        "a table cannot move to another namespace; copy it with CREATE TABLE AS"
                    );
                }
                let new_name = new_place.name(to.last());
                self.require(Right::Write, &new_name)?;
                // Or else a user who may only write a table could rename it into one that they may read.
                self.require(Right::Read, &name)?;
                new_name
            }
            _ => name.clone(),
        };
        let settings = &place.catalog.settings;
        let edit = |directory: &mut Directory| {
            let mut object = Object::Relation(take_relation(directory, &name)?).stored();
            check_vacant(directory, &new_name)?;
            apply(settings, &mut object, &alteration, &new_name)?;
            directory.insert(settings, object)
        };
        place.catalog.store.change(&place.schema.namespace, edit).await
    }
}

fn apply(
    settings: &CatalogSettings,
    object: &mut StoredObject,
    alteration: &Alteration,
    name: &FullName,
) -> Result<()> {
    match (object, alteration) {
        (StoredObject::Table { definition, .. }, Alteration::Rename(_)) => {
            definition.set = Some(definition.set_name().to_owned());
            (definition.schema_name, definition.table_name) =
                (name.schema.clone(), name.name.clone());
        }
        (StoredObject::External(table), Alteration::Rename(_)) => {
            (table.definition.schema_name, table.definition.table_name) =
                (name.schema.clone(), name.name.clone());
        }
        (StoredObject::View(view), Alteration::Rename(_)) => {
            (view.schema_name, view.view_name) = (name.schema.clone(), name.name.clone())
        }
        (
            StoredObject::Table { definition, .. }
            | StoredObject::External(ExternalTable { definition, .. }),
            Alteration::Comment { column: None, comment },
        ) => definition.comment.clone_from(comment),
        (StoredObject::View(view), Alteration::Comment { column: None, comment }) => {
            view.comment.clone_from(comment)
        }
        (StoredObject::Table { definition, storage }, _) => {
            alter_columns(settings, definition, storage, alteration)
                .map_err(|cause| cause.within(format_args!("table {name}")))?;
        }
        _ => bail!(InvalidArgument, "the columns of {name} cannot be altered; replace it instead"),
    }
    Ok(())
}

fn alter_columns(
    settings: &CatalogSettings,
    table: &mut TableDefinition,
    storage: &mut Storage,
    alteration: &Alteration,
) -> Result<()> {
    let find = |typed: &str| {
        let found =
            names::resolve(typed, table.columns.iter().enumerate(), |(_, column)| &column.name)?;
        Ok::<_, crate::Error>(found.map(|(position, _)| position))
    };
    let (typed, may_be_absent) = match alteration {
        Alteration::AddColumn { column, may_exist } => {
            return match find(&column.name)? {
                Some(_) if *may_exist => Ok(()),
                Some(_) => bail!(AlreadyExists, "column {} already exists", column.name),
                None if column.is_primary_key => {
                    bail!(InvalidArgument, "records cannot change their key; create a new table")
                }
                None => {
                    columns::add(settings, table, storage, storage.lease.is_some(), column.clone())
                }
            };
        }
        Alteration::DropColumn { column, may_be_absent }
        | Alteration::RenameColumn { column, may_be_absent, .. } => (column, *may_be_absent),
        Alteration::Comment { column: Some(column), .. } => (column, false),
        Alteration::Comment { column: None, .. } | Alteration::Rename(_) => return Ok(()),
    };
    let Some(position) = find(typed)? else {
        return if may_be_absent {
            Ok(())
        } else {
            bail!(InvalidArgument, "there is no column {typed}")
        };
    };
    let is_primary_key =
        table.primary_key.as_deref().map(find).transpose()?.flatten() == Some(position);
    let is_record_column =
        |name: &str| record_columns(settings).iter().any(|record| record.name == name);
    match alteration {
        Alteration::Comment { comment, .. } => table.columns[position].comment.clone_from(comment),
        Alteration::RenameColumn { to, .. } => {
            if is_record_column(to) || is_record_column(&table.columns[position].name) {
                bail!(
                    InvalidArgument,
                    "record columns such as {} keep their names",
                    settings.key_name
                );
            }
            if find(to)?.is_some_and(|other| other != position) {
                bail!(AlreadyExists, "column {to} already exists");
            }
            let column = &mut table.columns[position];
            column.bin = Some(column.bin_name().to_owned());
            column.name.clone_from(to);
            if is_primary_key {
                table.primary_key = Some(to.clone());
            }
        }
        _ if is_primary_key || table.columns[position].name == settings.key_name => {
            bail!(InvalidArgument, "{typed} is the key, and cannot be dropped")
        }
        _ if table.columns.len() == 1 => {
            bail!(InvalidArgument, "{typed} is the only column; drop the table instead")
        }
        _ => storage.dropped_bins.push(table.columns.remove(position).bin_name().to_owned()),
    }
    Ok(())
}
