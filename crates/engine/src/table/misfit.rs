//! What happens when a stored value does not fit its column.

use aerospike_arrow::{Misfit, Observed, Source};

use super::SetTable;
use crate::catalog::table::Table;
use crate::error::{Error, error};

/// Explains a misfit and, in an inferred table, widens the column so that a second run works.
pub(super) async fn report(scan: &SetTable, misfit: &Misfit) -> Error {
    let table = &scan.table;
    let column = table.position(&misfit.column).map(|position| table.column(position));
    let is_key = column.is_some_and(|column| column.source == Source::Key);
    if table.is_inferred()
        && let Err(cause) = scan.catalog.connection.sample(&table.set).await
    {
        // Another replica planned the query, and this one could not take a sample to widen.
        return cause;
    }
    let mut found = Observed::default();
    found.observe_kind(misfit.found);
    let widened =
        scan.catalog.connection.widen(&table.set, (!is_key).then_some(&misfit.bin), &found);
    let is_widened =
        table.is_inferred() && widened.as_ref() != column.map(|column| &column.data_type);
    error!(FailedPrecondition, "table {}, {}", table.name, describe(table, misfit, is_widened))
}

pub(crate) fn describe(table: &Table, misfit: &Misfit, is_widened: bool) -> String {
    let Misfit { column, bin, found, detail, .. } = misfit;
    let digest = hex::encode(misfit.digest);
    let Some(column) = table.position(column).map(|position| table.column(position)) else {
        return format!(
            "bin {bin}: the record with digest {digest} has this bin ({found}), which the sample missed and this copy would \
             lose. It is a column now: run the statement again"
        );
    };
    let remedy = match column.source {
        _ if is_widened => "The inferred type has been widened: run the query again",
        Source::Key if !table.key_type_known => {
            "Declare the column with the keys' type, or as json"
        }
        _ => "Define the column with a type that fits, or mend the record",
    };
    format!(
        "column {}: the record with digest {digest} holds a value that does not fit {}; found {found} ({detail}). {remedy}. \
         With aerospike.strict-schemas=false such values read as NULL",
        column.name,
        aeroflight_sql::types::name(&column.data_type),
    )
}
