//! The formats with one row to a line: CSV and JSON Lines.

use anyhow::Result;
use arrow::array::RecordBatch;
use arrow::datatypes::Schema;

use super::cell::Cells;

pub(super) fn write_header(schema: &Schema, out: &mut String) {
    for (position, field) in schema.fields().iter().enumerate() {
        out.extend((position > 0).then_some(','));
        let start = out.len();
        out.push_str(field.name());
        quote_from(start, out);
    }
    out.push('\n');
}

/// NULL is an empty field, and the empty string is `""`.
pub(super) fn write_csv(schema: &Schema, batch: &RecordBatch, out: &mut String) -> Result<()> {
    let columns = Cells::of_columns(schema, batch)?;
    for row in 0..batch.num_rows() {
        for (position, cells) in columns.iter().enumerate() {
            out.extend((position > 0).then_some(','));
            let start = out.len();
            if !cells.is_null(row) {
                cells.write_text(row, out)?;
                quote_from(start, out);
            } else if columns.len() == 1 {
                // Readers skip blank lines, and would lose the row.
                quote_from(start, out);
            }
        }
        out.push('\n');
    }
    Ok(())
}

fn quote_from(start: usize, out: &mut String) {
    let field = &out[start..];
    if field.is_empty() || field.bytes().any(|byte| matches!(byte, b',' | b'"' | b'\n' | b'\r')) {
        let quoted = format!("\"{}\"", field.replace('"', "\"\""));
        out.replace_range(start.., &quoted);
    }
}

pub(super) fn write_json_lines(
    schema: &Schema,
    batch: &RecordBatch,
    out: &mut String,
) -> Result<()> {
    let rows = Cells::of_rows(schema, batch)?;
    for row in 0..batch.num_rows() {
        rows.write_json(row, out)?;
        out.push('\n');
    }
    Ok(())
}
