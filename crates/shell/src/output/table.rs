//! Aligned tables, written in pages so that no result is held whole.

use std::borrow::Cow;
use std::iter::{repeat_n, zip};

use anyhow::Result;
use arrow::array::RecordBatch;
use arrow::datatypes::Schema;

use super::PAGE_ROWS;
use super::cell::Cells;

const PAGE_BYTES: usize = 4 << 20;
/// A longer value runs past its column, whole, instead of making every row as long.
const MAX_PADDED_WIDTH: usize = 200;
const SEPARATOR: &str = " | ";

pub(super) struct Table {
    names: Vec<String>,
    is_numeric: Vec<bool>,
    terminal_width: Option<usize>,
    /// The widths of the last header written. They only grow.
    widths: Option<Vec<usize>>,
    page: Vec<Vec<String>>,
    page_bytes: usize,
    rows_written: usize,
}

impl Table {
    pub(super) fn new(schema: &Schema, terminal_width: Option<usize>) -> Self {
        Table {
            names: schema
                .fields()
                .iter()
                .map(|field| printable(field.name()).into_owned())
                .collect(),
            is_numeric: schema
                .fields()
                .iter()
                .map(|field| field.data_type().is_numeric())
                .collect(),
            terminal_width,
            widths: None,
            page: Vec::new(),
            page_bytes: 0,
            rows_written: 0,
        }
    }

    pub(super) fn add(
        &mut self,
        schema: &Schema,
        batch: &RecordBatch,
        out: &mut String,
    ) -> Result<()> {
        let columns = Cells::of_columns(schema, batch)?;
        for row in 0..batch.num_rows() {
            let texts: Vec<String> =
                columns.iter().map(|cells| text(cells, row)).collect::<Result<_>>()?;
            self.page_bytes += texts.iter().map(String::len).sum::<usize>();
            self.page.push(texts);
            if self.page.len() == PAGE_ROWS || self.page_bytes > PAGE_BYTES {
                self.write_page(out);
            }
        }
        Ok(())
    }

    pub(super) fn write_page(&mut self, out: &mut String) {
        let mut widths = self
            .widths
            .clone()
            .unwrap_or_else(|| self.names.iter().map(|name| width(name)).collect());
        for row in &self.page {
            for (column_width, text) in zip(&mut widths, row) {
                *column_width = width(text).min(MAX_PADDED_WIDTH).max(*column_width);
            }
        }
        let total: usize = widths.iter().map(|width| width + SEPARATOR.len()).sum();
        let overflows =
            self.terminal_width.is_some_and(|terminal| total > terminal + SEPARATOR.len());
        let has_rows = self.rows_written + self.page.len() > 0;
        if overflows && widths.len() > 1 && has_rows {
            self.write_records(out);
        } else {
            self.write_grid(&widths, out);
        }
        self.widths = Some(widths);
        self.rows_written += self.page.len();
        self.page.clear();
        self.page_bytes = 0;
    }

    fn write_grid(&self, widths: &[usize], out: &mut String) {
        if self.widths.as_deref() != Some(widths) {
            out.extend(self.widths.is_some().then_some('\n'));
            self.write_row(&self.names, widths, out);
            let longest = self.terminal_width.unwrap_or(usize::MAX);
            let rules: Vec<String> =
                widths.iter().map(|width| "-".repeat(longest.min(*width))).collect();
            out.extend([&rules.join("-+-"), "\n"]);
        }
        for row in &self.page {
            self.write_row(row, widths, out);
        }
    }

    fn write_row(&self, texts: &[String], widths: &[usize], out: &mut String) {
        for (column, text) in texts.iter().enumerate() {
            out.extend((column > 0).then_some(SEPARATOR));
            let padding = widths[column].saturating_sub(width(text));
            let is_last = column + 1 == texts.len();
            out.extend(repeat_n(' ', if self.is_numeric[column] { padding } else { 0 }));
            out.push_str(text);
            out.extend(repeat_n(' ', if self.is_numeric[column] || is_last { 0 } else { padding }));
        }
        out.push('\n');
    }

    /// One line to a value, since rows that wrap cannot be read.
    fn write_records(&self, out: &mut String) {
        let name_width = self.names.iter().map(|name| width(name)).max().unwrap_or(0);
        for (number, row) in (self.rows_written + 1..).zip(&self.page) {
            out.push_str(&format!("-- row {number} --\n"));
            for (name, text) in zip(&self.names, row) {
                out.extend([name, &" ".repeat(name_width - width(name)), SEPARATOR, text, "\n"]);
            }
        }
    }
}

fn text(cells: &Cells<'_>, row: usize) -> Result<String> {
    if cells.is_null(row) {
        return Ok("NULL".to_owned());
    }
    let mut text = String::new();
    cells.write_text(row, &mut text)?;
    Ok(printable(&text).into_owned())
}

/// Spells out control characters, with which stored text could break a table or command the terminal.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return Cow::Borrowed(text);
    }
    let spell = |character: char| {
        if character.is_control() {
            character.escape_debug().to_string()
        } else {
            character.to_string()
        }
    };
    text.chars().map(spell).collect()
}

fn width(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { console::measure_text_width(text) }
}
