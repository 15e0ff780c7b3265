//! Functions of strings, which count in code points from 1.

use datafusion::logical_expr::{Expr, Like};
use unicode_normalization::UnicodeNormalization;

use super::{Body, Call, Registry, call, check_length, join_texts};
use crate::Result;
use crate::datum::Datum;
use crate::error::{ensure, invalid};
use crate::kernel::Row;
use crate::typed::Typed;
use crate::types::Type;

pub(super) fn register(registry: &mut Registry) {
    registry.strict("length", "varchar -> bigint", |row| Ok(row[0].text().chars().count().into()));
    registry.strict("lower", "TEXT -> TEXT", |row| {
        Ok(change_case(row[0].text(), str::to_ascii_lowercase, lower).into())
    });
    registry.strict("upper", "TEXT -> TEXT", |row| {
        Ok(change_case(row[0].text(), str::to_ascii_uppercase, upper).into())
    });
    registry.strict("reverse", "TEXT -> TEXT", |row| {
        Ok(row[0].text().chars().rev().collect::<String>().into())
    });
    registry.strict("concat", "varchar, varchar... -> varchar", |row| join_texts(row.iter(), ""));
    registry.nullable(
        "concat_ws",
        "varchar, varchar... -> varchar | varchar, array(varchar) -> varchar",
        |row| {
            if row[0].is_null() || (row[1].is_null() && row.types[1].is_nested()) {
                return Ok(Datum::Null);
            }
            let parts = if row.types[1].is_nested() { row[1].list() } else { &row[1..] };
            join_texts(parts.iter().filter_map(Datum::present), row[0].text())
        },
    );
    registry.strict("substr|substring", "TEXT, bigint, bigint? -> TEXT", |row| {
        let text = row[0].text();
        if text.is_ascii() {
            return Ok(text[substring(text.len(), row)].into());
        }
        let span = substring(text.chars().count(), row);
        Ok(text.chars().skip(span.start).take(span.len()).collect::<String>().into())
    });
    registry.strict("trim", "TEXT, varchar? -> TEXT", |row| {
        Ok(row[0].text().trim_matches(is_trimmed(row)).into())
    });
    registry.strict("ltrim", "TEXT, varchar? -> TEXT", |row| {
        Ok(row[0].text().trim_start_matches(is_trimmed(row)).into())
    });
    registry.strict("rtrim", "TEXT, varchar? -> TEXT", |row| {
        Ok(row[0].text().trim_end_matches(is_trimmed(row)).into())
    });
    registry.strict("lpad", "varchar, bigint, varchar -> varchar", |row| pad_text(row, true));
    registry.strict("rpad", "varchar, bigint, varchar -> varchar", |row| pad_text(row, false));
    registry.strict("replace", "varchar, varchar, varchar? -> varchar", |row| {
        let (text, sought, replacement) =
            (row[0].text(), row[1].text(), row.get(2).map_or("", Datum::text));
        if replacement.len() > sought.len() {
            check_length(text.matches(sought).count() * (replacement.len() - sought.len()))?;
        }
        Ok(text.replace(sought, replacement).into())
    });
    registry.strict("translate", "varchar, varchar, varchar -> varchar", |row| {
        let translate = |character| {
            row[1]
                .text()
                .chars()
                .position(|from| from == character)
                .map_or(Some(character), |index| row[2].text().chars().nth(index))
        };
        Ok(row[0].text().chars().filter_map(translate).collect::<String>().into())
    });
    registry.strict("strpos", "varchar, varchar, bigint? -> bigint", position);
    registry.composed("starts_with", "varchar, varchar -> boolean", |call| {
        Ok(Typed::native(datafusion::functions::string::starts_with(), call.values, call.returns))
    });
    registry.strict("split", "TEXT, varchar, bigint? -> array(TEXT)", |row| {
        let limit = row.get(2).map_or(i32::MAX.into(), Datum::integer);
        ensure!(
            (1..=i32::MAX.into()).contains(&limit),
            "split needs a limit from 1 to {}",
            i32::MAX
        );
        ensure!(!row[1].text().is_empty(), "split needs a delimiter that is not empty");
        Ok(row[0].text().splitn(limit as usize, row[1].text()).collect())
    });
    registry.strict("split_part", "TEXT, varchar, bigint -> TEXT", |row| {
        ensure!(row[2].integer() > 0, "split_part needs an index from 1 up");
        let (text, index) = (row[0].text(), row[2].integer() as usize - 1);
        Ok(match row[1].text() {
            "" => text.chars().nth(index).map(String::from).into(),
            delimiter => text.split(delimiter).nth(index).into(),
        })
    });
    registry.strict("chr", "bigint -> varchar(1)", |row| {
        let character = u32::try_from(row[0].integer()).ok().and_then(char::from_u32);
        Ok(character
            .ok_or_else(|| invalid!("{} is not a Unicode code point", row[0].integer()))?
            .to_string()
            .into())
    });
    registry.strict("codepoint", "varchar -> integer", |row| {
        Ok(u32::from(
            row[0]
                .text()
                .parse::<char>()
                .map_err(|_| invalid!("codepoint needs exactly one character"))?,
        )
        .into())
    });
    registry.strict("normalize", "varchar, varchar? -> varchar", |row| {
        let text = row[0].text();
        Ok(Datum::from(match row.get(1).map_or("NFC", Datum::text).to_ascii_uppercase().as_str() {
            "NFC" => text.nfc().collect::<String>(),
            "NFD" => text.nfd().collect(),
            "NFKC" => text.nfkc().collect(),
            "NFKD" => text.nfkd().collect(),
            _ => return Err(invalid!("a normal form is one of NFC, NFD, NFKC and NFKD")),
        }))
    });
    registry.strict("hamming_distance", "varchar, varchar -> bigint", |row| {
        Ok(strsim::hamming(row[0].text(), row[1].text())
            .map_err(|_| invalid!("hamming_distance needs strings of the same length"))?
            .into())
    });
    registry.strict("levenshtein_distance", "varchar, varchar -> bigint", |row| {
        let [left, right] = [0, 1].map(|index| row[index].text().chars().count());
        ensure!(
            left.max(right) * left.min(right).saturating_sub(1) <= 1_000_000,
            "the strings are too long for levenshtein_distance"
        );
        Ok(strsim::levenshtein(row[0].text(), row[1].text()).into())
    });
    registry.strict("luhn_check", "varchar -> boolean", |row| {
        let digits: Option<Vec<_>> =
            row[0].text().chars().rev().map(|digit| digit.to_digit(10)).collect();
        let digits = digits.ok_or_else(|| invalid!("luhn_check needs only digits"))?;
        let sum: u64 = digits
            .iter()
            .zip([1, 2].iter().cycle())
            .map(|(digit, weight)| u64::from(digit * weight / 10 + digit * weight % 10))
            .sum();
        Ok((!digits.is_empty() && sum.is_multiple_of(10)).into())
    });
    registry.strict("soundex", "varchar -> varchar", |row| Ok(soundex(row[0].text())?.into()));
    registry.add(
        "uuid",
        "-> uuid",
        Body::Volatile(|_| Ok(uuid::Uuid::new_v4().to_string().into())),
    );
    registry.composed("$like", "varchar, varchar, varchar? -> boolean", like);
    registry.strict("$like_pattern", "varchar, varchar? -> varchar", like_pattern);
}

fn change_case(text: &str, ascii: fn(&str) -> String, unicode: fn(char) -> char) -> String {
    if text.is_ascii() { ascii(text) } else { text.chars().map(unicode).collect() }
}

// Trino maps each code point to one code point, so `ß` has no upper case.
fn lower(character: char) -> char {
    character.to_lowercase().next().unwrap_or(character)
}

fn upper(character: char) -> char {
    itertools::Itertools::exactly_one(character.to_uppercase()).unwrap_or(character)
}

/// Java's white space, which leaves out the spaces that do not break.
fn is_trimmed<'a>(row: &'a Row) -> impl Fn(char) -> bool + 'a {
    let characters = row.get(1).map(Datum::text);
    move |character| match (characters, character) {
        (Some(characters), _) => characters.contains(character),
        (None, '\u{85}' | '\u{a0}' | '\u{2007}' | '\u{202f}') => false,
        (None, _) => character.is_whitespace() || ('\u{1c}'..='\u{1f}').contains(&character),
    }
}

/// What `substr` takes of something `total` long. A negative start counts from the end.
pub(super) fn substring(total: usize, row: &Row) -> std::ops::Range<usize> {
    let (start, length) = (row[1].integer(), row.get(2).map_or(i64::MAX, Datum::integer));
    match usize::try_from(if start > 0 { start - 1 } else { total as i64 + start }) {
        Ok(first) if first < total && length > 0 => {
            first..first + (total - first).min(length as usize)
        }
        _ => 0..0,
    }
}

/// `units` cut or padded to `length`.
pub(super) fn pad<T: Copy>(
    units: &[T],
    length: i64,
    padding: &[T],
    at_start: bool,
) -> Result<Vec<T>> {
    ensure!(
        length >= 0 && !padding.is_empty(),
        "padding needs a length from 0 up, and something to pad with"
    );
    check_length(length as usize)?;
    let kept = &units[..units.len().min(length as usize)];
    let filler = padding.iter().cycle().take(length as usize - kept.len());
    Ok(if at_start {
        filler.chain(kept).copied().collect()
    } else {
        kept.iter().chain(filler).copied().collect()
    })
}

fn pad_text(row: &Row, at_start: bool) -> Result<Datum<'static>> {
    let [text, padding] = [0, 2].map(|index| row[index].text().chars().collect::<Vec<_>>());
    Ok(String::from_iter(pad(&text, row[1].integer(), &padding, at_start)?).into())
}

/// Where the nth match starts, counting from the end if n is negative. Matches may overlap.
fn position<'a>(row: &'a Row<'a>) -> Result<Datum<'a>> {
    let (text, sought, instance) =
        (row[0].text(), row[1].text(), row.get(2).map_or(1, Datum::integer));
    ensure!(instance != 0, "strpos needs an instance other than 0");
    let mut starts = text
        .char_indices()
        .map(|(start, _)| start)
        .filter(|start| text[*start..].starts_with(sought));
    let skipped = instance.unsigned_abs() as usize - 1;
    let found = match instance {
        _ if sought.is_empty() => Some(0),
        1 => text.find(sought),
        2.. => starts.nth(skipped),
        _ => starts.nth_back(skipped),
    };
    Ok(found.map_or(0, |start| text[..start].chars().count() + 1).into())
}

fn soundex(text: &str) -> Result<String> {
    const CODES: &[u8; 26] = b"01230120022455012623010202";
    let letters: Vec<_> =
        text.chars().filter(|character| character.is_alphabetic()).map(upper).collect();
    ensure!(letters.iter().all(char::is_ascii), "soundex needs letters from A to Z");
    let Some(&first) = letters.first() else {
        return Ok(String::new());
    };
    let code = |letter: char| char::from(CODES[letter as usize - 'A' as usize]);
    let mut codes: Vec<_> = [first]
        .iter()
        .chain(letters[1..].iter().filter(|letter| !matches!(letter, 'H' | 'W')))
        .map(|letter| code(*letter))
        .collect();
    codes.dedup();
    Ok([first]
        .into_iter()
        .chain(codes.into_iter().skip(1).filter(|code| *code != '0'))
        .chain(['0'; 3])
        .take(4)
        .collect())
}

fn like(mut whole: Call) -> Result<Typed> {
    let text = whole.values.remove(0);
    let pattern = call("$like_pattern", whole.values)?;
    Ok(Typed::new(
        Expr::Like(Like::new(false, Box::new(text.expr), Box::new(pattern.expr), None, false)),
        Type::Boolean,
    ))
}

/// Trino's pattern, which has no escape character unless it names one, as DataFusion's, which has a backslash.
fn like_pattern<'a>(row: &'a Row<'a>) -> Result<Datum<'a>> {
    let pattern = row[0].text();
    let escape = row
        .get(1)
        .map(|escape| escape.text().parse::<char>())
        .transpose()
        .map_err(|_| invalid!("ESCAPE needs exactly one character"))?;
    if escape.is_none() && !pattern.contains('\\') {
        return Ok(pattern.into());
    }
    let (mut translated, mut characters) = (String::new(), pattern.chars());
    while let Some(mut character) = characters.next() {
        let is_escaped = Some(character) == escape;
        if is_escaped {
            let escaped =
                characters.next().filter(|next| matches!(next, '%' | '_') || Some(*next) == escape);
            character = escaped.ok_or_else(|| {
                invalid!("in LIKE, the escape character must be followed by %, _ or itself")
            })?;
        }
        if character == '\\' || (is_escaped && matches!(character, '%' | '_')) {
            translated.push('\\');
        }
        translated.push(character);
    }
    Ok(translated.into())
}
