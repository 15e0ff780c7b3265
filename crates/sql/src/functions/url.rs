//! Functions of URLs. As in Trino, the parts of one that is not valid are NULL.

use std::sync::LazyLock;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regex::Regex;

use super::Registry;
use crate::Result;
use crate::datum::Datum;
use crate::error::ensure;
use crate::kernel::Row;

const FORM_ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'*').remove(b' ');

pub(super) fn register(registry: &mut Registry) {
    registry.strict("url_extract_protocol", "TEXT -> TEXT", |row| part(row, |url| url.scheme));
    registry.strict("url_extract_host", "TEXT -> TEXT", |row| part(row, |url| url.host));
    registry.strict("url_extract_path", "TEXT -> TEXT", |row| part(row, |url| url.path));
    registry.strict("url_extract_query", "TEXT -> TEXT", |row| part(row, |url| url.query));
    registry.strict("url_extract_fragment", "TEXT -> TEXT", |row| part(row, |url| url.fragment));
    registry.strict("url_extract_port", "varchar -> bigint", |row| {
        Ok(Url::parse(row[0].text()).and_then(|url| url.port.parse::<i32>().ok()).into())
    });
    registry.strict("url_extract_parameter", "TEXT, varchar -> TEXT", |row| {
        let query =
            Url::parse(row[0].text()).map(|url| url.query).filter(|query| !query.is_empty());
        let mut pairs = query
            .into_iter()
            .flat_map(|query| query.split('&'))
            .map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        Ok(pairs
            .find(|(name, _)| *name == row[1].text())
            .map(|(_, value)| decode_form(value))
            .into())
    });
    registry.strict("url_encode", "varchar -> varchar", |row| {
        Ok(utf8_percent_encode(row[0].text(), FORM_ESCAPED).to_string().replace(' ', "+").into())
    });
    registry.strict("url_decode", "TEXT -> TEXT", |row| {
        ensure!(
            has_valid_escapes(row[0].text()),
            "in a URL, % must be followed by two hexadecimal digits"
        );
        Ok(decode_form(row[0].text()).into())
    });
}

fn part<'a>(row: &'a Row<'a>, pick: fn(Url<'a>) -> &'a str) -> Result<Datum<'a>> {
    Ok(Url::parse(row[0].text())
        .map(|url| percent_decode_str(pick(url)).decode_utf8_lossy())
        .into())
}

fn decode_form(text: &str) -> String {
    percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned()
}

fn has_valid_escapes(text: &str) -> bool {
    text.split('%').skip(1).all(|after| {
        after.get(..2).is_some_and(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()))
    })
}

/// The parts of a URI reference, by RFC 2396. One that is absent is empty.
#[derive(Default)]
struct Url<'a> {
    scheme: &'a str,
    host: &'a str,
    port: &'a str,
    path: &'a str,
    query: &'a str,
    fragment: &'a str,
}

impl<'a> Url<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        static SERVER: LazyLock<Regex> = LazyLock::new(|| {
            let host = r"\[[0-9A-Fa-f:.]+\]|[0-9]{1,3}(?:\.[0-9]{1,3}){3}|(?:[[:alnum:]](?:[[:alnum:]-]*[[:alnum:]])?\.)*[[:alpha:]](?:[[:alnum:]-]*[[:alnum:]])?\.?|[[:alnum:]]+";
            Regex::new(&format!("^(?:[^@]*@)?({host})(?::([0-9]*))?$"))
                .expect("the pattern is valid")
        });
        let is_illegal = |character: char| {
            character.is_whitespace() || character.is_control() || "\"<>\\^`{|}".contains(character)
        };
        let (rest, fragment) = text.split_once('#').unwrap_or((text, ""));
        if text.contains(is_illegal) || fragment.contains('#') || !has_valid_escapes(text) {
            return None;
        }
        let (scheme, rest) =
            match rest.split_once(':').filter(|(scheme, _)| !scheme.contains(['/', '?'])) {
                None => ("", rest),
                Some((scheme, rest)) => {
                    let is_name = scheme.starts_with(|first: char| first.is_ascii_alphabetic())
                        && scheme
                            .chars()
                            .all(|next| next.is_ascii_alphanumeric() || "+-.".contains(next));
                    if !is_name || rest.is_empty() || (rest == "//" && fragment.is_empty()) {
                        return None;
                    }
                    if !rest.starts_with('/') {
                        return Some(Self { scheme, fragment, ..Self::default() });
                    }
                    (scheme, rest)
                }
            };
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest
            .strip_prefix("//")
            .map_or(("", rest), |rest| rest.split_at(rest.find('/').unwrap_or(rest.len())));
        let server = SERVER.captures(authority);
        let [host, port] = [1, 2].map(|group| {
            server.as_ref().and_then(|server| server.get(group)).map_or("", |found| found.as_str())
        });
        (!path.contains(['[', ']'])).then_some(Self { scheme, host, port, path, query, fragment })
    }
}
