//! The SQL type in a field's metadata, which alone tells json from varchar.

use arrow::datatypes::{DataType, Field};

const TYPE_NAME: &str = "ARROW:FLIGHT:SQL:TYPE_NAME";

/// The SQL type that the gateway gave a field.
pub(crate) fn type_name(field: &Field) -> Option<&str> {
    field.metadata().get(TYPE_NAME).map(String::as_str)
}

pub(crate) fn is_json(field: &Field) -> bool {
    type_name(field) == Some("json")
}

pub(crate) fn typed_field(name: &str, data_type: DataType, type_name: &str) -> Field {
    Field::new(name, data_type, true).with_metadata(std::collections::HashMap::from([(
        TYPE_NAME.to_owned(),
        type_name.to_owned(),
    )]))
}
