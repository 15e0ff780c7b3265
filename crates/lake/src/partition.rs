//! Hive's partition folders, `column=value`.

use std::borrow::Cow;
use std::fmt::Write;

use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use percent_encoding::percent_decode_str;

use crate::decode::Decoder;
use crate::error::{Result, bail, error, excerpt};
use crate::names::Names;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
const MAX_NAME_BYTES: usize = 255;

/// The name of the folder for a value.
pub(crate) fn folder_name(column: &str, value: Option<&str>) -> Result<String> {
    let value = match value {
        None => NULL.to_owned(),
        Some(NULL) => NULL.replacen('_', "%5F", 1),
        Some(value) => escape(value),
    };
    let name = format!("{}={value}", escape(column));
    if name.len() > MAX_NAME_BYTES {
        bail!(
            InvalidArgument,
            "the partition {} is too long for a folder's name, which has at most {MAX_NAME_BYTES} bytes",
            excerpt(&name)
        );
    }
    Ok(name)
}

/// Other scripts stay as they are: Hive and Spark decode each escape as a character, not as a byte.
fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_ascii_control() || "\"#%'*/:=?\\{}[]^<>|".contains(c) {
            let _ = write!(escaped, "%{:02X}", c as u8);
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// The columns and values that a folder's path gives.
pub(crate) fn pairs(folder: &str) -> impl Iterator<Item = (Cow<'_, str>, Option<Cow<'_, str>>)> {
    // What does not decode was never escaped, such as `50%ab`.
    let unescape = |text| percent_decode_str(text).decode_utf8().unwrap_or(Cow::Borrowed(text));
    let pairs = folder.split('/').filter_map(|name| name.split_once('='));
    pairs.map(move |(column, value)| (unescape(column), (value != NULL).then(|| unescape(value))))
}

/// Reads the values of a table's columns from folder names.
#[derive(Debug)]
pub(crate) struct Folders {
    schema: SchemaRef,
    names: Names,
}

impl Folders {
    pub(crate) fn new(schema: SchemaRef) -> Self {
        Self { names: Names::of(schema.fields()), schema }
    }

    /// For each column of the table, the value that all files in `folder` have, if its path gives one.
    pub(crate) fn values(&self, folder: &str) -> Result<Vec<Option<ScalarValue>>> {
        let (columns, texts): (Vec<_>, Vec<_>) = pairs(folder).unzip();
        let positions = self.names.positions(columns)?;
        let values = std::iter::zip(self.schema.fields(), positions).map(|(field, position)| {
            let Some(position) = position else {
                return Ok(None);
            };
            let mut decoder = Decoder::new(field.data_type())?;
            decoder
                .push_text(texts[position].as_deref())
                .map_err(|error| error.in_column(field.name()))?;
            let value = ScalarValue::try_from_array(&decoder.finish()?, 0);
            value.map(Some).map_err(|error| error!(Internal, "{error}"))
        });
        values.collect()
    }
}
