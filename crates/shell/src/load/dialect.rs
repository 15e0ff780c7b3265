//! Which character separates the values of a CSV file.

use std::cmp::Reverse;

use anyhow::{Result, bail};

const DELIMITERS: [u8; 4] = *b",;\t|";
const SAMPLE_ROWS: usize = 100;

pub(super) fn parse_delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [character] if !b"\"\r\n".contains(character) => Ok(*character),
        _ => Err("give one character, or the word tab"),
    }
}

pub(super) fn reader(delimiter: u8) -> csv::ReaderBuilder {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true);
    builder
}

/// The delimiter that splits the start of a file most evenly.
pub(super) fn find_delimiter(sample: &[u8]) -> Result<u8> {
    let mut ranked = DELIMITERS.map(|delimiter| (evenness(sample, delimiter), delimiter));
    ranked.sort_by_key(|(evenness, _)| Reverse(*evenness));
    match ranked {
        [(None, _), ..] => Ok(b','),
        [(best, first), (next, second), ..] if best == next => {
            bail!(
                "its values could be separated by {:?} or by {:?}; say which with --delimiter",
                char::from(first),
                char::from(second)
            )
        }
        [(_, delimiter), ..] => Ok(delimiter),
    }
}

/// Whether the first row has the usual number of values, and how many rows do; `None` if it splits nothing.
fn evenness(sample: &[u8], delimiter: u8) -> Option<(bool, usize)> {
    let rows =
        reader(delimiter).from_reader(sample).into_byte_records().take(SAMPLE_ROWS).flatten();
    let widths: Vec<usize> = rows.map(|row| row.len()).collect();
    let rows_with = |width: usize| widths.iter().filter(|other| **other == width).count();
    let first = *widths.first()?;
    let usual = widths.iter().copied().max_by_key(|width| (rows_with(*width), *width == first))?;
    (usual > 1 || first > 1).then(|| (first == usual, rows_with(usual.max(first))))
}
