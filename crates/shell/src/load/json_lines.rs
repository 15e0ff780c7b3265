//! Rows from JSON Lines, and the members of a JSON object with their text untouched.

use std::collections::HashMap;
use std::fmt;
use std::io::{BufRead, Read};

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::text::{Cell, MAX_COLUMNS, MAX_ROW_BYTES, NOT_UTF8, Row, Rows, Text};

pub(super) struct JsonLines {
    text: Text,
    line: u64,
    buffer: Vec<u8>,
    names: Vec<String>,
    positions: HashMap<String, usize>,
}

impl JsonLines {
    pub(super) fn new(text: Text) -> Self {
        JsonLines {
            text,
            line: 0,
            buffer: Vec::new(),
            names: Vec::new(),
            positions: HashMap::new(),
        }
    }

    fn cells(&mut self) -> Result<Vec<(usize, Cell<'_>)>> {
        ensure!(
            (self.buffer.len() as u64) < MAX_ROW_BYTES,
            "it is over {} MiB",
            MAX_ROW_BYTES >> 20
        );
        let text = str::from_utf8(&self.buffer).ok().context(NOT_UTF8)?;
        let members = members(text.trim_start_matches('\u{feff}'))
            .context("each line must be one JSON object; `jq -c` rewrites other layouts")?;
        let mut cells = Vec::with_capacity(members.len());
        for (name, cell) in members {
            ensure!(!name.is_empty(), "an empty key cannot name a column");
            let position = *self.positions.entry(name).or_insert_with_key(|name| {
                self.names.push(name.clone());
                self.names.len() - 1
            });
            ensure!(
                position < MAX_COLUMNS,
                "the objects have more than {MAX_COLUMNS} different keys"
            );
            cells.extend(cell.map(|cell| (position, cell)));
        }
        Ok(cells)
    }
}

impl Rows for JsonLines {
    fn next_row(&mut self) -> Result<Option<Row<'_>>> {
        loop {
            self.buffer.clear();
            self.line += 1;
            if self.text.by_ref().take(MAX_ROW_BYTES).read_until(b'\n', &mut self.buffer)? == 0 {
                return Ok(None);
            }
            if !self.buffer.trim_ascii().is_empty() {
                let line = self.line;
                return Ok(Some(Row {
                    line,
                    cells: self.cells().with_context(|| format!("line {line}"))?,
                }));
            }
        }
    }

    fn names(&self) -> &[String] {
        &self.names
    }
}

fn cell(value: &RawValue) -> Option<Cell<'_>> {
    Some(Cell::Json(value.get())).filter(|cell| cell.raw() != "null")
}

/// The items of a JSON array.
pub(super) fn items(json: &str) -> Result<Vec<Option<Cell<'_>>>> {
    Ok(serde_json::from_str::<Vec<&RawValue>>(json)
        .map_err(describe)?
        .into_iter()
        .map(cell)
        .collect())
}

/// The members of a JSON object, in order. A repeated key is refused, since one value would be lost.
pub(super) fn members(json: &str) -> Result<Vec<(String, Option<Cell<'_>>)>> {
    let mut parser = serde_json::Deserializer::from_str(json);
    let members = parser
        .deserialize_map(Members)
        .and_then(|members| parser.end().map(|()| members))
        .map_err(describe)?;
    let mut keys: Vec<&String> = members.iter().map(|member| &member.0).collect();
    keys.sort_unstable();
    match keys.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(anyhow!("the key {:?} appears twice", pair[0])),
        None => Ok(members),
    }
}

/// The parser's line number would be within the value, and so mislead.
fn describe(error: serde_json::Error) -> anyhow::Error {
    let place = format!(" at line {} column {}", error.line(), error.column());
    anyhow!("{}", error.to_string().replace(&place, &format!(" at character {}", error.column())))
}

struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(String, Option<Cell<'de>>)>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some((key, value)) = object.next_entry()? {
            members.push((key, cell(value)));
        }
        Ok(members)
    }
}
