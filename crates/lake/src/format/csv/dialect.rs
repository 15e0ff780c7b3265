//! Splits CSV into cells, and joins them.
//!
//! The `csv` crate cannot tell NULL from `""`, and reads an unclosed quote as a cell that holds the
//! rest of the file.

use std::borrow::Cow;

use crate::decode::Number;
use crate::error::{Result, bail, excerpt};
use crate::format::text::Rest;
use crate::layout::CsvOptions;

/// None is NULL.
pub(super) type Cell<'a> = Option<Cow<'a, str>>;

pub(super) fn is_blank(cell: &Cell) -> bool {
    cell.as_deref().is_none_or(|text| text.trim().is_empty())
}

/// One of the records at the top of a file.
pub(super) struct Record<'a> {
    pub cells: Vec<Cell<'a>>,
    pub text: &'a str,
    pub start: usize,
    pub end: usize,
}

/// The marks are all ASCII.
#[derive(Debug, Clone)]
pub(crate) struct Dialect {
    pub separator: char,
    quote: char,
    escape: char,
    /// None where the file suggests a decimal comma, but nobody has said.
    decimal_separator: Option<char>,
    null: String,
    /// Whether a space follows each separator.
    skips_padding: bool,
    /// Whether everything is in quotes, so that `""` is how NULL looks.
    quotes_nulls: bool,
}

impl Dialect {
    pub(crate) fn new(options: &CsvOptions, found_separator: Option<char>) -> Self {
        let separator = options.separator.or(found_separator).unwrap_or(',');
        let quote = options.quote.unwrap_or('"');
        Self {
            separator,
            quote,
            escape: options.escape.unwrap_or(quote),
            decimal_separator: options.decimal_separator.or(Some('.')),
            skips_padding: false,
            quotes_nulls: false,
            null: options.null_format.clone().unwrap_or_default(),
        }
    }

    /// Takes on the habits of the program that saved a file, from the top of that file.
    pub(super) fn learn(&mut self, options: &CsvOptions, header: Option<&Record>, rows: &[Record]) {
        let cells = || rows.iter().flat_map(|row| &row.cells).flatten().map(|cell| cell.trim());
        let has_decimal = |mark: char| {
            let mut marked =
                cells().filter(|cell| cell.contains(mark)).map(|cell| cell.replace(mark, "."));
            marked.any(|cell| Number::parse(&cell).is_some_and(|number| !may_be_thousands(&number)))
        };
        let may_have_decimal_commas = match self.separator {
            ',' => false,
            ';' => has_decimal(',') || !has_decimal('.'),
            _ => has_decimal(','),
        };
        if may_have_decimal_commas {
            self.decimal_separator = options.decimal_separator;
        }
        let is_padded = |cell: &Cell| cell.as_deref().is_some_and(|name| name.starts_with(' '));
        self.skips_padding = header.is_some_and(|header| {
            header.cells.len() > 1 && header.cells[1..].iter().all(is_padded)
        });
        let between = String::from_iter([self.quote, self.separator, self.quote]);
        let is_all_quoted = |row: &Record| {
            row.text.starts_with(self.quote)
                && row.text.matches(&between).count() + 1 >= row.cells.len()
        };
        // Quotes around text alone are no such sign: those programs leave NULL bare.
        self.quotes_nulls =
            rows.iter().all(is_all_quoted) && cells().any(|cell| Number::parse(cell).is_some());
    }

    /// The first record and its length, line break included. None if it goes on past the text.
    pub(super) fn record<'a>(&self, rest: Rest<'a>) -> Result<Option<(Vec<Cell<'a>>, usize)>> {
        let (mut cells, mut text) = (Vec::new(), rest.text);
        let padding = if self.separator == ' ' { '\0' } else { ' ' };
        loop {
            if let Some(quoted) = text.trim_start_matches(padding).strip_prefix(self.quote) {
                let Some((content, after)) = self.unquote(quoted) else {
                    if rest.is_all {
                        bail!(DataLoss, "the quote that opens {} is never closed", excerpt(quoted));
                    }
                    return Ok(None);
                };
                let is_null = self.quotes_nulls && (content.is_empty() || content == self.null);
                cells.push((!is_null).then_some(content));
                text = after.trim_start_matches(padding);
            } else {
                if self.skips_padding {
                    text = text.trim_start_matches(padding);
                }
                let end = memchr::memchr3(self.separator as u8, b'\n', b'\r', text.as_bytes());
                let (content, after) = text.split_at(end.unwrap_or(text.len()));
                cells.push((!content.is_empty() && content != self.null).then_some(content.into()));
                text = after;
            }
            let line_break = match text.as_bytes() {
                [] | [b'\r'] if !rest.is_all => return Ok(None),
                [] => 0,
                [b'\r', b'\n', ..] => 2,
                [b'\r' | b'\n', ..] => 1,
                [next, ..] if *next == self.separator as u8 => {
                    text = &text[1..];
                    continue;
                }
                _ => bail!(
                    DataLoss,
                    "{} follows a closing quote. Double the quotes within a cell, or set csv_escape or csv_separator",
                    excerpt(text.lines().next().unwrap_or_default())
                ),
            };
            return Ok(Some((cells, rest.text.len() - text.len() + line_break)));
        }
    }

    /// The content up to the closing quote, and the text after it.
    fn unquote<'a>(&self, mut text: &'a str) -> Option<(Cow<'a, str>, &'a str)> {
        let mut content = Cow::Borrowed("");
        loop {
            let (before, marked) = text.split_at(memchr::memchr2(
                self.quote as u8,
                self.escape as u8,
                text.as_bytes(),
            )?);
            let (mark, after) = marked.split_at(1);
            content += before;
            if after.starts_with(self.quote)
                || (mark.starts_with(self.escape) && after.starts_with(self.escape))
            {
                content += &after[..1];
                text = &after[1..];
            } else if mark.starts_with(self.quote) {
                return Some((content, after));
            } else {
                content += mark;
                text = after;
            }
        }
    }

    /// A numeric cell, with a point as its decimal mark.
    pub(super) fn number<'a>(&self, text: &'a str) -> Result<Cow<'a, str>> {
        match self.decimal_separator {
            Some(',') if text.contains('.') => {
                bail!(
                    FailedPrecondition,
                    "{} has a point, but csv_decimal_separator is ','. Save numbers without grouping",
                    excerpt(text)
                )
            }
            Some(',') => Ok(text.replace(',', ".").into()),
            None if Number::parse(text).is_some_and(|number| may_be_thousands(&number)) => bail!(
                FailedPrecondition,
                "the point in {} may mark decimals or thousands in a file like this one. Set csv_decimal_separator",
                excerpt(text)
            ),
            _ => Ok(text.into()),
        }
    }

    /// Appends a cell, in quotes if it would not be read back without.
    pub(crate) fn write_cell(&self, text: Option<&str>, is_number: bool, out: &mut String) {
        let Some(text) = text else {
            return out.push_str(&self.null);
        };
        let text = match self.decimal_separator {
            Some(',') if is_number => Cow::Owned(text.replace('.', ",")),
            _ => Cow::Borrowed(text),
        };
        if !text.is_empty()
            && text != self.null
            && !text.contains([self.separator, self.quote, '\r', '\n', '\u{feff}'])
        {
            return out.push_str(&text);
        }
        out.push(self.quote);
        for c in text.chars() {
            if c == self.quote || c == self.escape {
                out.push(self.escape);
            }
            out.push(c);
        }
        out.push(self.quote);
    }
}

/// Whether much of Europe would read this, like 1.234, as a whole number.
pub(super) fn may_be_thousands(number: &Number) -> bool {
    (1..=3).contains(&number.whole.len())
        && !number.whole.starts_with('0')
        && number.fraction.is_some_and(|fraction| fraction.len() == 3)
        && number.exponent.is_none()
}
