//! Turns batches into the bytes of a Parquet, JSON Lines or CSV file.

use std::sync::Arc;

use arrow::array::{RecordBatch, StructArray};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef, TimeUnit};
use bytes::Bytes;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{LogicalType, Type as PhysicalType};
use parquet::errors::ParquetError;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use crate::conform::{conform, map_leaves};
use crate::encode::Encoder;
use crate::error::{Error, Result, error};
use crate::format::csv::Dialect;
use crate::layout::{Format, Layout};

/// A row group is held whole until it ends, and the allocator keeps the last one's memory for a while.
const MAX_GROUP_ROWS: usize = 256 << 10;

/// What all the files of an export share.
#[derive(Clone)]
pub(super) struct Encoding {
    /// The table's columns that go in the files, and their types there.
    columns: Arc<[usize]>,
    schema: SchemaRef,
    layout: Arc<Layout>,
}

pub(super) struct FileEncoder {
    encoding: Encoding,
    body: Body,
}

enum Body {
    Parquet(Box<ArrowWriter<Vec<u8>>>),
    Json(String),
    Csv(String, Dialect),
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        error!(InvalidArgument, "the rows cannot be written as Parquet: {error}")
    }
}

impl Encoding {
    pub(super) fn new(
        layout: &Layout,
        table: &Schema,
        partition_columns: &[usize],
    ) -> Result<Self> {
        let columns: Arc<[_]> = (0..table.fields().len())
            .filter(|column| !partition_columns.contains(column))
            .collect();
        // Parquet has no unit of seconds, and other programs would see plain integers.
        let in_file = &mut |leaf: &DataType| match leaf {
            DataType::Timestamp(TimeUnit::Second, zone) => {
                DataType::Timestamp(TimeUnit::Millisecond, zone.clone())
            }
            DataType::Time32(TimeUnit::Second) => DataType::Time32(TimeUnit::Millisecond),
            other => other.clone(),
        };
        let stored = table.project(&columns)?;
        let fields = stored
            .fields()
            .iter()
            .map(|field| Field::new(field.name(), map_leaves(field.data_type(), in_file), true));
        Ok(Self {
            columns,
            schema: Arc::new(Schema::new(fields.collect::<Fields>())),
            layout: Arc::new(layout.clone()),
        })
    }

    pub(super) fn start(&self) -> Result<FileEncoder> {
        let body = match self.layout.format {
            Format::Parquet => Body::Parquet(Box::new(self.parquet_writer()?)),
            Format::Json => Body::Json(String::new()),
            Format::Csv => {
                let (mut header, dialect) = (String::new(), Dialect::new(&self.layout.csv, None));
                if let lines @ 1.. = self.layout.csv.header_lines.unwrap_or(1) {
                    header = "\n".repeat(usize::from(lines) - 1);
                    for field in self.schema.fields() {
                        dialect.write_cell(Some(field.name()), false, &mut header);
                        header.push(dialect.separator);
                    }
                    end_line(&mut header);
                }
                Body::Csv(header, dialect)
            }
        };
        Ok(FileEncoder { encoding: self.clone(), body })
    }

    fn parquet_writer(&self) -> Result<ArrowWriter<Vec<u8>>> {
        // Coercion gives lists and maps the names that the format prescribes.
        let plain = ArrowSchemaConverter::new().with_coerce_types(true).convert(&self.schema)?;
        let mut is_json = Vec::new();
        map_leaves(&DataType::Struct(self.schema.fields().clone()), &mut |leaf| {
            is_json.push(*leaf == DataType::LargeUtf8);
            leaf.clone()
        });
        let root = mark_json(&plain.root_schema_ptr(), &mut is_json.into_iter())?;
        let properties = aeroflight_parquet::writer_properties(&plain)
            .set_max_row_group_row_count(Some(MAX_GROUP_ROWS));
        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_parquet_schema(SchemaDescriptor::new(root))
            .with_skip_arrow_metadata(true);
        Ok(ArrowWriter::try_new_with_options(Vec::new(), Arc::clone(&self.schema), options)?)
    }
}

/// Gives Parquet's JSON type to the leaves for which `is_json` says so, in order.
fn mark_json(node: &TypePtr, is_json: &mut impl Iterator<Item = bool>) -> Result<TypePtr> {
    Ok(match &**node {
        Type::GroupType { basic_info, fields } => {
            let fields =
                fields.iter().map(|field| mark_json(field, is_json)).collect::<Result<_>>()?;
            Arc::new(Type::GroupType { basic_info: basic_info.clone(), fields })
        }
        leaf if is_json.next() == Some(true) => {
            let builder = Type::primitive_type_builder(leaf.name(), PhysicalType::BYTE_ARRAY);
            Arc::new(
                builder
                    .with_repetition(leaf.get_basic_info().repetition())
                    .with_logical_type(Some(LogicalType::Json))
                    .build()?,
            )
        }
        _ => Arc::clone(node),
    })
}

impl FileEncoder {
    /// Takes rows with all of the table's columns.
    pub(super) fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        let Encoding { columns, schema, .. } = &self.encoding;
        let columns = std::iter::zip(&**columns, schema.fields())
            .map(|(&column, field)| conform(rows.column(column), field.data_type()));
        let rows = RecordBatch::try_new(Arc::clone(schema), columns.collect::<Result<_>>()?)?;
        match &mut self.body {
            Body::Parquet(writer) => writer.write(&rows)?,
            Body::Json(text) => {
                let (count, objects) = (rows.num_rows(), StructArray::from(rows));
                let encoder = Encoder::new(&objects)?;
                for row in 0..count {
                    encoder.write_json(row, text)?;
                    text.push('\n');
                }
            }
            Body::Csv(text, dialect) => {
                let encoders = rows
                    .columns()
                    .iter()
                    .map(|column| Ok((Encoder::new(column)?, column.data_type().is_numeric())));
                let (encoders, mut cell) = (encoders.collect::<Result<Vec<_>>>()?, String::new());
                for row in 0..rows.num_rows() {
                    for (encoder, is_number) in &encoders {
                        dialect.write_cell(encoder.text(row, &mut cell)?, *is_number, text);
                        text.push(dialect.separator);
                    }
                    end_line(text);
                }
            }
        }
        Ok(())
    }

    /// The memory that [`Self::flush`] would free.
    pub(super) fn buffered_bytes(&self) -> usize {
        match &self.body {
            Body::Parquet(writer) => writer.memory_size(),
            Body::Json(_) | Body::Csv(..) => 0,
        }
    }

    /// Ends the row group in progress.
    pub(super) fn flush(&mut self) -> Result<()> {
        if let Body::Parquet(writer) = &mut self.body {
            // Growing by doubling would hold the row group three times over.
            let bytes = writer.memory_size();
            writer.inner_mut().reserve(bytes);
            writer.flush()?;
        }
        Ok(())
    }

    pub(super) fn finish(&mut self) -> Result<()> {
        if let Body::Parquet(writer) = &mut self.body {
            writer.finish()?;
        }
        Ok(())
    }

    /// The bytes that have become ready since the last call.
    pub(super) fn take_bytes(&mut self) -> Bytes {
        match &mut self.body {
            Body::Parquet(writer) => std::mem::take(writer.inner_mut()).into(),
            Body::Json(text) | Body::Csv(text, _) => std::mem::take(text).into(),
        }
    }
}

/// Puts a line break in place of the last separator.
fn end_line(text: &mut String) {
    text.pop();
    text.push('\n');
}
