//! How Aeroflight writes Parquet, in exports and in the shell alike.

use parquet::basic::Compression;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use parquet::schema::types::SchemaDescriptor;

/// A column with more distinct values than fit here gains little from a dictionary, and hashing
/// them is the dearest part of writing it.
const MAX_DICTIONARY_BYTES: usize = 256 << 10;
/// The more columns share the processor's cache, the nearer their dictionaries come to this.
const MIN_DICTIONARY_BYTES: usize = 32 << 10;
const ALL_DICTIONARIES_BYTES: usize = 2 << 20;

/// The compression and dictionary size for a file of these columns.
pub fn writer_properties(schema: &SchemaDescriptor) -> WriterPropertiesBuilder {
    let share = ALL_DICTIONARIES_BYTES / schema.num_columns().max(1);
    WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_dictionary_page_size_limit(share.clamp(MIN_DICTIONARY_BYTES, MAX_DICTIONARY_BYTES))
}
