//! From a sample of a set to a definition.

use aerospike_arrow::{Observed, Sample};

use super::definition::{ColumnDefinition, TableDefinition};
use super::table::{is_key_type, record_columns};
use crate::CatalogSettings;
use arrow::datatypes::DataType;

/// How lists and maps are typed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Collections {
    Json,
    Nested,
}

/// The key, if records store it, then the bins in alphabetical order.
pub(crate) fn infer(
    settings: &CatalogSettings,
    namespace: &str,
    table: &str,
    sample: &Sample,
    collections: Collections,
) -> TableDefinition {
    let reserved = record_columns(settings);
    let bin_column = |(bin, observed): (&String, &Observed)| {
        let mut column = ColumnDefinition::new(
            bin,
            match collections {
                Collections::Json => observed.flat_type(),
                Collections::Nested => observed.nested_type(),
            },
        );
        // Aerospike allows a bin with no name, or with that of a record column.
        if bin.is_empty() || reserved.iter().any(|each| each.name == *bin) {
            column.name = format!("bin named '{bin}' in the set");
            column.bin = Some(bin.clone());
        }
        column
    };
    let mut columns: Vec<_> = sample.bins.iter().map(bin_column).collect();
    columns.sort_by_cached_key(|column| column.name.to_lowercase());
    if sample.key.present > 0 {
        let key_type = Some(sample.key.flat_type()).filter(is_key_type);
        let mut key =
            ColumnDefinition::new(&settings.key_name, key_type.unwrap_or(DataType::LargeUtf8));
        key.hidden = settings.key_hidden == Some(true);
        columns.insert(0, key);
    }
    TableDefinition::new(namespace, table, columns)
}
