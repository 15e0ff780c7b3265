//! Definitions written back as SQL, for SHOW CREATE.

use arrow::datatypes::DataType::Utf8;
use itertools::Itertools;

use super::Columns;
use crate::catalog::definition::ColumnDefinition;
use crate::catalog::objects::{Function, Relation};
use crate::catalog::table::Table;
use crate::names::{identifier, string_literal};
use crate::run::Place;

pub(super) fn of_relation(place: &Place, relation: &Relation) -> (Columns, String) {
    let name = relation.full_name(place.catalog.name());
    let comment = comment_clause("\n", relation.comment());
    let (elements, properties) = match relation {
        Relation::View(view) => {
            return (
                &[("Create View", Utf8)],
                format!("CREATE VIEW {name}{comment} AS\n{}", view.query),
            );
        }
        Relation::Table(table) => table_parts(table),
        Relation::External(table) => {
            let properties = table
                .layout
                .properties()
                .into_iter()
                .map(|(name, value)| format!("{name} = {value}"));
            (table.definition.columns.iter().map(column).collect(), properties.collect())
        }
    };
    let with = if properties.is_empty() {
        String::new()
    } else {
        format!("\nWITH (\n   {}\n)", properties.join(",\n   "))
    };
    (
        &[("Create Table", Utf8)],
        format!("CREATE TABLE {name} (\n   {}\n){comment}{with}", elements.join(",\n   ")),
    )
}

pub(super) fn of_function(place: &Place, function: &Function) -> String {
    let type_name = aeroflight_sql::types::name;
    format!(
        "CREATE FUNCTION {}({})\nRETURNS {}{}\nRETURN {}",
        place.name(&function.function_name),
        function
            .parameters
            .iter()
            .map(|(name, sql_type)| format!("{} {}", identifier(name), type_name(&sql_type.0)))
            .join(", "),
        type_name(&function.returns.0),
        comment_clause("\n", function.comment.as_deref()),
        function.body
    )
}

/// What goes in the parentheses, and what goes in the WITH clause.
fn table_parts(table: &Table) -> (Vec<String>, Vec<String>) {
    let definition = &table.spec.definition;
    let primary_key =
        definition.primary_key.as_ref().map(|key| format!("PRIMARY KEY ({})", identifier(key)));
    let set =
        table.lease().is_none().then(|| format!("set = {}", string_literal(definition.set_name())));
    let ttl = table.storage().and_then(|storage| storage.ttl).map(|ttl| format!("ttl = {ttl}"));
    (
        definition.columns.iter().map(column).chain(primary_key).collect(),
        set.into_iter().chain(ttl).collect(),
    )
}

fn column(column: &ColumnDefinition) -> String {
    let properties = [
        column.bin.as_deref().map(|bin| format!("bin = {}", string_literal(bin))),
        column.format.and_then(|format| {
            Some(format!(
                "format = {}",
                string_literal(serde_json::to_value(format).ok()?.as_str()?)
            ))
        }),
        column.hidden.then(|| "hidden = true".to_owned()),
    ];
    let properties = properties.into_iter().flatten().join(", ");
    format!(
        "{} {}{}{}",
        identifier(&column.name),
        aeroflight_sql::types::name(&column.sql_type.0),
        comment_clause(" ", column.comment.as_deref()),
        if properties.is_empty() { properties } else { format!(" WITH ({properties})") }
    )
}

fn comment_clause(separator: &str, comment: Option<&str>) -> String {
    comment
        .map(|comment| format!("{separator}COMMENT {}", string_literal(comment)))
        .unwrap_or_default()
}
