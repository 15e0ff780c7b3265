//! A Parquet file's metadata, read once, and the access to its bytes.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef, TimeUnit};
use bytes::Bytes;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::ParquetFileReaderFactory;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::future::{BoxFuture, FutureExt, ready};
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::{ConvertedType, LogicalType, Type as PhysicalType};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::schema::types::ColumnDescriptor;

use crate::conform::map_leaves;
use crate::error::{Error, Result, error};
use crate::names::Names;
use crate::store::{Content, Object, Store};

const FOOTER_GUESS_BYTES: usize = 64 << 10;
/// Reading a gap this small costs less than another request.
const MAX_GAP_BYTES: u64 = 256 << 10;

#[derive(Debug, Clone)]
pub(crate) struct Footer {
    file: File,
    metadata: Arc<ParquetMetaData>,
}

#[derive(Debug, Clone)]
struct File {
    url: Arc<str>,
    size: u64,
    content: Arc<dyn Content>,
}

impl Footer {
    pub(crate) async fn read(store: &dyn Store, object: &Object) -> Result<Self> {
        let url = store.location().url_of(&object.path).into();
        let file = File { url, size: object.size, content: store.open(object).await? };
        let reader = ParquetMetaDataReader::new().with_prefetch_hint(Some(FOOTER_GUESS_BYTES));
        match reader.load_and_finish(&file, object.size).await {
            Ok(metadata) => Ok(Self { file, metadata: Arc::new(metadata) }),
            Err(error) => Err(file.failure(&error)),
        }
    }

    pub(crate) fn url(&self) -> &str {
        &self.file.url
    }

    pub(crate) fn rows(&self) -> usize {
        self.metadata.file_metadata().num_rows().try_into().unwrap_or_default()
    }

    /// Before compression; at least one.
    pub(crate) fn bytes_per_row(&self) -> usize {
        let bytes = self
            .metadata
            .row_groups()
            .iter()
            .fold(0_i64, |sum, group| sum.saturating_add(group.total_byte_size()));
        (usize::try_from(bytes).unwrap_or_default() / self.rows().max(1)).max(1)
    }

    /// The file's columns, going by Parquet's own types: the Arrow schema that some writers add
    /// would bring in dictionaries, views and large strings. `wanted` are the columns to be read.
    pub(crate) fn schema(&self, wanted: &Fields) -> Result<SchemaRef> {
        let descriptor = self.metadata.file_metadata().schema_descr();
        let plain =
            parquet_to_arrow_schema(descriptor, None).map_err(|error| self.failure(&error))?;
        let declared = Names::of(wanted);
        let mut columns = descriptor.columns().iter();
        let fields = plain.fields().iter().map(|field| {
            let declared = declared.find(field.name()).ok().flatten();
            let int96_unit = declared
                .map_or(TimeUnit::Microsecond, |index| int96_unit(wanted[index].data_type()));
            retype(field, &mut |leaf| match (leaf, columns.next()) {
                (_, Some(column)) if column.physical_type() == PhysicalType::INT96 => {
                    DataType::Timestamp(int96_unit, None)
                }
                (_, Some(column)) if is_json(column) => DataType::LargeUtf8,
                (DataType::Timestamp(unit, Some(_)), _) => {
                    DataType::Timestamp(*unit, Some("UTC".into()))
                }
                _ => leaf.clone(),
            })
        });
        Ok(Arc::new(Schema::new(fields.collect::<Fields>())))
    }

    pub(crate) fn failure(&self, error: &(dyn std::error::Error + 'static)) -> Error {
        self.file.failure(error)
    }
}

/// Spark's INT96 holds years, such as 9999, that wrap around in nanoseconds. So those must be asked for.
fn int96_unit(declared: &DataType) -> TimeUnit {
    let mut finest = TimeUnit::Microsecond;
    map_leaves(declared, &mut |leaf| {
        if let DataType::Timestamp(unit, _) = leaf {
            finest = finest.max(*unit);
        }
        leaf.clone()
    });
    finest
}

fn is_json(column: &ColumnDescriptor) -> bool {
    column.logical_type_ref() == Some(&LogicalType::Json)
        || column.converted_type() == ConvertedType::JSON
}

/// Converts the leaves, and keeps the names and the nullability that the reader insists on.
fn retype(field: &Field, convert: &mut dyn FnMut(&DataType) -> DataType) -> Field {
    let data_type = match field.data_type() {
        DataType::List(item) => DataType::List(retype(item, convert).into()),
        DataType::Map(entries, is_sorted) => {
            DataType::Map(retype(entries, convert).into(), *is_sorted)
        }
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| retype(field, convert)).collect())
        }
        leaf => convert(leaf),
    };
    field.clone().with_data_type(data_type)
}

impl File {
    async fn read(&self, range: Range<u64>) -> Result<Bytes, ParquetError> {
        if range.start > range.end || range.end > self.size {
            return Err(ParquetError::General("its metadata points outside it".into()));
        }
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        self.content.read(range).await.map_err(|error| ParquetError::External(Box::new(error)))
    }

    fn failure(&self, error: &(dyn std::error::Error + 'static)) -> Error {
        let root =
            std::iter::successors(Some(error), |&cause| cause.source()).last().unwrap_or(error);
        let corrupt = || {
            error!(
                DataLoss,
                "{} is corrupt, or is not Parquet and needs the table's format set: {root}",
                self.url
            )
        };
        Error::among_causes(error).cloned().unwrap_or_else(corrupt)
    }
}

impl parquet::arrow::async_reader::MetadataFetch for &File {
    fn fetch(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes, ParquetError>> {
        self.read(range).boxed()
    }
}

impl AsyncFileReader for Footer {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes, ParquetError>> {
        self.file.read(range).boxed()
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, Result<Vec<Bytes>, ParquetError>> {
        async move {
            object_store::coalesce_ranges(&ranges, |range| self.file.read(range), MAX_GAP_BYTES)
                .await
        }
        .boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>, ParquetError>> {
        ready(Ok(Arc::clone(&self.metadata))).boxed()
    }
}

impl ParquetFileReaderFactory for Footer {
    fn create_reader(
        &self,
        _partition: usize,
        _file: PartitionedFile,
        _metadata_size_hint: Option<usize>,
        _metrics: &ExecutionPlanMetricsSet,
    ) -> datafusion::error::Result<Box<dyn AsyncFileReader + Send>> {
        Ok(Box::new(self.clone()))
    }
}
