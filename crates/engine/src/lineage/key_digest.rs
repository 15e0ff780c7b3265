//! The digest that a value has as a key of a set, as a function and for whole arrays.

use std::sync::Arc;

use aerospike_arrow::{KeyRef, digest};
use arrow::array::{Array, ArrayRef, AsArray, BinaryBuilder};
use arrow::compute::cast;
use arrow::compute::kernels::cmp::eq;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{Result, exec_err, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

/// A value seen as a key.
#[derive(Debug, Clone, Copy)]
pub(crate) enum AsKey<'a> {
    Null,
    Key(KeyRef<'a>),
    /// Such as 1.5, which equals no record's key.
    NotAKey,
}

/// Visits each value of an array as a key.
pub(crate) fn for_each_key(values: &dyn Array, mut visit: impl FnMut(AsKey<'_>)) -> Result<()> {
    let mut nullable = |key: Option<KeyRef<'_>>| visit(key.map_or(AsKey::Null, AsKey::Key));
    match values.data_type() {
        DataType::Null => (0..values.len()).for_each(|_| nullable(None)),
        DataType::Int64 => values
            .as_primitive::<Int64Type>()
            .iter()
            .for_each(|key| nullable(key.map(KeyRef::Integer))),
        DataType::Utf8 => {
            values.as_string::<i32>().iter().for_each(|key| nullable(key.map(KeyRef::String)))
        }
        DataType::Binary => {
            values.as_binary::<i32>().iter().for_each(|key| nullable(key.map(KeyRef::Blob)))
        }
        DataType::LargeUtf8 => {
            for json in values.as_string::<i64>() {
                let parsed = json.map(serde_json::from_str::<serde_json::Value>);
                visit(match &parsed {
                    None => AsKey::Null,
                    Some(Ok(serde_json::Value::String(text))) => AsKey::Key(KeyRef::String(text)),
                    Some(other) => {
                        let integer = other.as_ref().ok().and_then(serde_json::Value::as_i64);
                        integer.map_or(AsKey::NotAKey, |key| AsKey::Key(KeyRef::Integer(key)))
                    }
                });
            }
        }
        number if number.is_numeric() => {
            let integers = cast(values, &DataType::Int64)?;
            let is_whole = eq(&cast(&integers, number)?, &values)?;
            for (row, (key, is_whole)) in
                std::iter::zip(integers.as_primitive::<Int64Type>(), &is_whole).enumerate()
            {
                visit(match (key, is_whole) {
                    (Some(key), Some(true)) => AsKey::Key(KeyRef::Integer(key)),
                    _ if values.is_null(row) => AsKey::Null,
                    _ => AsKey::NotAKey,
                });
            }
        }
        other => {
            return exec_err!(
                "a value of type {} cannot be a key",
                aeroflight_sql::types::name(other)
            );
        }
    }
    Ok(())
}

/// The digests of keys in `set`. A value that is no key gets one that no record has.
pub(crate) fn digests(set: &str, keys: &dyn Array) -> Result<ArrayRef> {
    let mut digests =
        BinaryBuilder::with_capacity(keys.len(), keys.len() * size_of::<aerospike_arrow::Digest>());
    for_each_key(keys, |key| match key {
        AsKey::Null => digests.append_null(),
        AsKey::Key(key) => digests.append_value(digest(set, key)),
        AsKey::NotAKey => digests.append_value([]),
    })?;
    Ok(Arc::new(digests.finish()))
}

/// The type that a key column needs to show values of this type.
pub(crate) fn key_type_for(value_type: &DataType) -> Result<DataType> {
    match value_type {
        DataType::Null | DataType::Utf8 | DataType::Binary | DataType::LargeUtf8 => {
            Ok(value_type.clone())
        }
        number if number.is_numeric() => Ok(DataType::Int64),
        other => plan_err!(
            "a key is an integer, a varchar or a varbinary, so it cannot be compared with {}",
            aeroflight_sql::types::name(other)
        ),
    }
}

/// `key_digest(value)`, or `key_digest(key, record)` for the key of another set's record, which
/// must be stored wherever `record` is not NULL.
#[derive(Debug, PartialEq, Eq, Hash)]
struct KeyDigest {
    set: String,
    signature: Signature,
}

pub(crate) fn key_digest(set: &str, arguments: Vec<Expr>) -> Expr {
    let function = KeyDigest {
        set: set.to_owned(),
        signature: Signature::variadic_any(Volatility::Immutable),
    };
    ScalarUDF::from(function).call(arguments)
}

impl ScalarUDFImpl for KeyDigest {
    fn name(&self) -> &str {
        "key_digest"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Binary)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arguments = ColumnarValue::values_to_arrays(&call.args)?;
        match &arguments[..] {
            [keys, records] if keys.logical_null_count() > records.logical_null_count() => {
                exec_err!(
                    "keys cannot be compared across sets, or after UNION, DISTINCT or GROUP BY, where records do not store \
                 them. Compare with a bin that holds the key instead"
                )
            }
            [keys, ..] => Ok(ColumnarValue::Array(digests(&self.set, keys)?)),
            [] => exec_err!("key_digest takes a key"),
        }
    }
}
