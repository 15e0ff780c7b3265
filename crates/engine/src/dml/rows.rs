//! Takes a batch of a lowered query's rows apart into each branch's changes.

use std::sync::Arc;

use aerospike_arrow::{Column, Digest, Operation, Source};
use arrow::array::{Array, ArrayRef, AsArray, Int32Array, Int64Array, RecordBatch, StringArray};
use arrow::compute::kernels::cmp::eq;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{cast, cast_with_options, filter_record_batch, is_null};
use arrow::datatypes::{DataType, Schema};
use arrow::util::display::array_value_to_string;
use itertools::Itertools;

use super::Destination;
use super::lower::is_key;
use crate::catalog::table::{self, Table};
use crate::error::{Result, bail};
use crate::lineage::key_digest::digests;
use crate::wire::CHECKED_CAST;

const SELECTOR: usize = 0;
const DIGEST: usize = 1;
const GENERATION: usize = 2;

/// Which of the query's columns holds what.
#[derive(Debug)]
pub(super) struct Layout {
    branches: Vec<BranchLayout>,
    reads_target: bool,
    generates_keys: bool,
}

#[derive(Debug)]
pub(super) struct BranchLayout {
    pub(super) operation: Operation,
    pub(super) values: Vec<Value>,
}

#[derive(Debug)]
pub(super) struct Value {
    /// In the table.
    pub(super) column: usize,
    /// In the query.
    pub(super) position: usize,
    /// The query gives the stored bytes in place of a decoded value.
    pub(super) is_as_stored: bool,
}

/// Rows that all get the same operation on the same columns.
#[derive(Debug)]
pub(super) struct Changes {
    pub(super) operation: Operation,
    /// The first is the key for an insert, and the digest otherwise.
    pub(super) columns: Vec<Column>,
    pub(super) rows: RecordBatch,
}

impl Layout {
    pub(super) fn new(
        Destination { catalog, table }: &Destination,
        branches: Vec<BranchLayout>,
        reads_target: bool,
    ) -> Result<Self> {
        let has_no_key = table.storage().is_some() && !table.key_type_known;
        let generates_keys = has_no_key || !catalog.settings.insert_requires_key;
        let lacks_key = |branch: &BranchLayout| {
            branch.operation == Operation::Create
                && !branch.values.iter().any(|value| is_key(table, value.column))
        };
        if !generates_keys && branches.iter().any(lacks_key) {
            bail!(
                InvalidArgument,
                "each row of {} needs a key: give {} a value, or set aerospike.insert-require-key=false to have keys generated",
                table.name,
                key_name(table)
            );
        }
        Ok(Self { branches, reads_target, generates_keys })
    }

    pub(super) fn changes(&self, batch: &RecordBatch, table: &Table) -> Result<Vec<Changes>> {
        let mut changes = Vec::new();
        for (number, branch) in (0..).zip(&self.branches) {
            let rows = match self.reads_target {
                true => filter_record_batch(
                    batch,
                    &eq(batch.column(SELECTOR), &Int32Array::new_scalar(number))?,
                )?,
                false => batch.clone(),
            };
            if rows.num_rows() > 0 {
                changes.push(self.branch_changes(branch, &rows, table)?);
            }
        }
        Ok(changes)
    }

    /// The records that a batch would change.
    pub(super) fn digests(&self, batch: &RecordBatch, table: &Table) -> Result<Vec<Digest>> {
        self.changes(batch, table)?
            .iter()
            .map(|changes| changes.digests(table))
            .flatten_ok()
            .try_collect()
    }

    fn branch_changes(
        &self,
        branch: &BranchLayout,
        rows: &RecordBatch,
        table: &Table,
    ) -> Result<Changes> {
        let mut keys = None;
        let mut written = Vec::new();
        for &Value { column, position, is_as_stored } in &branch.values {
            let values = Arc::clone(rows.column(position));
            match table.column(column) {
                _ if is_key(table, column) => keys = Some(values),
                Column { name, source: Source::Bin { name: bin, .. }, .. } if is_as_stored => {
                    written.push((
                        Column::new(name, DataType::Binary, Source::RawBin { name: bin.clone() }),
                        values,
                    ));
                }
                other => written.push((other.clone(), values)),
            }
        }
        let identity = match branch.operation {
            Operation::Create => self.keys(keys, rows.num_rows(), table)?,
            _ => vec![
                (table.column(table.digest).clone(), Arc::clone(rows.column(DIGEST))),
                (
                    Column::new(table::GENERATION, DataType::Int64, Source::Generation),
                    Arc::clone(rows.column(GENERATION)),
                ),
            ],
        };
        Changes::new(branch.operation, identity.into_iter().chain(written))
    }

    /// The key column of an insert, and the primary key's bin.
    fn keys(
        &self,
        given: Option<ArrayRef>,
        rows: usize,
        table: &Table,
    ) -> Result<Vec<(Column, ArrayRef)>> {
        let key = table.column(table.key);
        let keys = match given {
            Some(keys) if keys.logical_null_count() == 0 => keys,
            Some(keys) if self.generates_keys => {
                zip(&is_null(&keys)?, &new_keys(keys.data_type(), rows, table)?, &keys)?
            }
            Some(_) => bail!(
                InvalidArgument,
                "table {}: a row's key is NULL; give {} a value in every row",
                table.name,
                key_name(table)
            ),
            None => new_keys(&key.data_type, rows, table)?,
        };
        let mut columns = vec![(
            Column { data_type: keys.data_type().clone(), ..key.clone() },
            Arc::clone(&keys),
        )];
        if let Some(bin) = table
            .primary_key
            .filter(|&primary_key| primary_key != table.key)
            .map(|bin| table.column(bin))
        {
            columns.push((bin.clone(), cast_with_options(&keys, &bin.data_type, &CHECKED_CAST)?));
        }
        Ok(columns)
    }
}

impl Changes {
    fn new(
        operation: Operation,
        columns: impl Iterator<Item = (Column, ArrayRef)>,
    ) -> Result<Self> {
        let (columns, values): (Vec<_>, _) = columns.unzip();
        let rows = RecordBatch::try_new(
            Arc::new(Schema::new(columns.iter().map(table::field).collect_vec())),
            values,
        )?;
        Ok(Self { operation, columns, rows })
    }

    pub(super) fn digests(&self, table: &Table) -> Result<Vec<Digest>> {
        let digests = match self.operation {
            Operation::Create => digests(table.digest_set(), self.rows.column(0))?,
            _ => Arc::clone(self.rows.column(0)),
        };
        Ok(digests.as_binary::<i32>().iter().filter_map(|digest| digest?.try_into().ok()).collect())
    }

    /// A row's record, as a message names it.
    pub(super) fn record(&self, row: usize, table: &Table) -> String {
        let value: String = array_value_to_string(self.rows.column(0), row)
            .unwrap_or_default()
            .chars()
            .take(100)
            .collect();
        match self.operation {
            Operation::Create => format!("{} = {value}", key_name(table)),
            _ => format!("{} = X'{value}'", self.columns[0].name),
        }
    }
}

fn key_name(table: &Table) -> &str {
    &table.column(table.primary_key.unwrap_or(table.key)).name
}

/// Random keys, which are UUIDs where the type can hold one.
fn new_keys(key_type: &DataType, count: usize, table: &Table) -> Result<ArrayRef> {
    let uuid = || uuid::Builder::from_random_bytes(rand::random()).into_uuid();
    match key_type {
        DataType::Int64 => Ok(Arc::new(Int64Array::from_iter_values(
            (0..count).map(|_| rand::random::<i64>() & i64::MAX),
        ))),
        DataType::Utf8 | DataType::Binary => Ok(cast(
            &StringArray::from_iter_values((0..count).map(|_| uuid().to_string())),
            key_type,
        )?),
        other => bail!(
            InvalidArgument,
            "keys of type {} cannot be generated; give {} a value in every row",
            aeroflight_sql::types::name(other),
            key_name(table)
        ),
    }
}
