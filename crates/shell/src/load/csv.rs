//! Rows from CSV as programs and spreadsheets save it.

use std::io::{BufRead, Chain, Cursor, Read, Take};
use std::mem;

use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;

use super::text::{Cell, MAX_COLUMNS, MAX_ROW_BYTES, NOT_UTF8, Row, Rows, Text, TextArgs, excerpt};
use super::{dialect, notation};

const SAMPLE_BYTES: u64 = 256 << 10;

/// A last row of our own. An open quote swallows it, which the parser would otherwise not report.
const END: &str = "\r\n\0\n";

type Input = Take<Chain<Chain<Cursor<Vec<u8>>, Text>, &'static [u8]>>;

pub(super) struct Csv {
    reader: csv::Reader<Input>,
    delimiter: u8,
    lines_skipped: u64,
    /// The parser leaves a row after a lone line feed, but within a carriage return and line feed.
    ends_lines_with_line_feed: bool,
    /// The line on which `record` starts.
    line: u64,
    record: StringRecord,
    names: Vec<String>,
    /// A header such as `a, b` shows that spaces around values are only layout.
    is_padded: bool,
    null_texts: Vec<String>,
}

impl Csv {
    pub(super) fn open(mut text: Text, arguments: &TextArgs) -> Result<Self> {
        let mut lines_skipped = 0;
        while lines_skipped < arguments.skip_lines && text.skip_until(b'\n')? > 0 {
            lines_skipped += 1;
        }
        let mut sample = Vec::new();
        text.by_ref().take(SAMPLE_BYTES).read_to_end(&mut sample)?;
        ensure!(
            !sample.starts_with(b"PK\x03\x04"),
            "it is a workbook or a zip archive; save the sheet as CSV"
        );
        ensure!(!sample.iter().take(4).any(|byte| *byte == 0), NOT_UTF8);
        // Excel's own way to name the delimiter. The line's ending stays, as a blank line.
        let declared = match sample[..] {
            [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter, b'\r' | b'\n', ..] => {
                Some(delimiter)
            }
            _ => None,
        };
        sample.drain(..declared.map_or(0, |_| "sep=,".len()));
        let delimiter = arguments
            .delimiter
            .or(declared)
            .map_or_else(|| dialect::find_delimiter(&sample), Ok)?;
        let ends_lines_with_line_feed =
            sample.iter().find(|byte| matches!(byte, b'\r' | b'\n')) != Some(&b'\r');
        let end = &END[usize::from(ends_lines_with_line_feed)..];
        let input = Cursor::new(sample).chain(text).chain(end.as_bytes()).take(MAX_ROW_BYTES);
        let mut csv = Csv {
            reader: dialect::reader(delimiter).from_reader(input),
            delimiter,
            lines_skipped,
            ends_lines_with_line_feed,
            line: lines_skipped,
            record: StringRecord::new(),
            names: arguments.columns.iter().map(|name| name.trim().to_owned()).collect(),
            is_padded: false,
            null_texts: arguments.null.clone(),
        };
        if csv.names.is_empty() {
            csv.read_header(arguments.header)?;
        }
        ensure!(csv.names.len() <= MAX_COLUMNS, "it has more than {MAX_COLUMNS} columns");
        let mut seen = std::collections::HashSet::new();
        if let Some(name) = csv.names.iter().find(|name| !name.is_empty() && !seen.insert(*name)) {
            bail!("two columns are named {name}; rename one");
        }
        Ok(csv)
    }

    fn read_header(&mut self, is_certain: bool) -> Result<()> {
        while self.read_record()? {
            if self.is_blank() {
                continue;
            }
            self.names = self.record.iter().map(|name| name.trim().to_owned()).collect();
            self.is_padded = self.record.len() > 1
                && self.record.iter().skip(1).all(|name| name.starts_with(' '));
            if let Some(value) =
                self.names.iter().find(|name| !is_certain && notation::is_number_or_date(name))
            {
                bail!(
                    "line {} should name the columns, but has {}; give --columns if the file has no header, --skip-lines if it comes later, or --header if this is it",
                    self.line,
                    excerpt(value)
                );
            }
            break;
        }
        Ok(())
    }

    /// Returns false at the end of the file.
    fn read_record(&mut self) -> Result<bool> {
        self.reader.get_mut().set_limit(MAX_ROW_BYTES);
        let mut record = mem::take(&mut self.record).into_byte_record();
        if !self.reader.read_byte_record(&mut record)? {
            return Ok(false);
        }
        // The parser dates a row from before any blank lines, so count back from its end instead.
        let breaks = record.as_slice().iter().filter(|byte| **byte == b'\n').count() as u64;
        let end = self.lines_skipped + self.reader.position().line();
        let is_swallowed = record.as_slice().ends_with(b"\n\0\n");
        let is_past_line_feed = self.ends_lines_with_line_feed && !is_swallowed;
        self.line =
            (end - breaks - u64::from(is_past_line_feed && end > breaks)).max(self.line + 1);
        let line = self.line;
        ensure!(!is_swallowed, "line {line} opens a quote that is never closed");
        ensure!(
            self.reader.get_ref().limit() > 0,
            "line {line} is over {} MiB, or opens a quote that is never closed",
            MAX_ROW_BYTES >> 20
        );
        self.record = StringRecord::from_byte_record(record)
            .ok()
            .context(NOT_UTF8)
            .with_context(|| format!("line {line}"))?;
        Ok(self.record.as_slice() != "\0")
    }

    /// Spreadsheets save the empty rows of a sheet as bare delimiters.
    fn is_blank(&self) -> bool {
        let is_lone_null = self.names.len() == 1 && self.record.as_slice().is_empty();
        !is_lone_null && self.record.as_slice().trim().is_empty()
    }

    /// As where files have been joined. With one column, it could as well be a value.
    fn repeats_header(&self) -> bool {
        self.names.len() > 1
            && self
                .record
                .iter()
                .map(|name| name.trim_start_matches('\u{feff}').trim())
                .eq(&self.names)
    }
}

impl Rows for Csv {
    fn next_row(&mut self) -> Result<Option<Row<'_>>> {
        loop {
            if !self.read_record()? {
                return Ok(None);
            }
            if !self.is_blank() && !self.repeats_header() {
                break;
            }
        }
        let line = self.line;
        let is_named =
            |position: usize| self.names.get(position).is_some_and(|name| !name.is_empty());
        let needed =
            self.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        ensure!(
            self.record.len() >= needed,
            "line {line} has {} of the {needed} values that the header names",
            self.record.len()
        );
        let mut cells = Vec::with_capacity(needed);
        for (position, value) in self.record.iter().enumerate() {
            let value = if self.is_padded { value.trim() } else { value };
            if value.is_empty() || self.null_texts.iter().any(|null| null == value.trim()) {
                continue;
            }
            if is_named(position) {
                cells.push((position, Cell::Text(value)));
            } else if !value.trim().is_empty() {
                bail!(
                    "line {line} has {} in column {}, which has no name; name it in the header, give --skip-lines if a title comes first, or quote values that hold {:?}",
                    excerpt(value),
                    position + 1,
                    char::from(self.delimiter)
                );
            }
        }
        Ok(Some(Row { line, cells }))
    }

    fn names(&self) -> &[String] {
        &self.names
    }

    fn suggests_decimal_comma(&self) -> bool {
        self.delimiter == b';'
    }
}
