//! Java's patterns, translated for the `regex` crate. What cannot mean the same there is refused.

use regex::{Captures, Regex};

use crate::Result;
use crate::error::{excerpt, invalid, unsupported};

pub(super) struct Pattern {
    regex: Regex,
    /// Java's `$` also matches before a final line break. This variant, in which it consumes that
    /// break, says rightly whether there is a match, but not where.
    before_final_break: Option<Regex>,
}

impl Pattern {
    pub(super) fn compile(pattern: &str) -> Result<Self> {
        let build = |translated: &str| {
            Regex::new(translated).map_err(|error| {
                let message = error.to_string();
                let reason = message.lines().last().unwrap_or_default().trim_start_matches("error: ");
                if reason.contains("unclosed") || reason.contains("unopened") {
                    invalid!("'{}' is not a valid regular expression: {reason}", excerpt(pattern))
                } else {
                    unsupported!("the regular expression '{}' ({reason})", excerpt(pattern))
                }
            })
        };
        let (plain, lenient) = (translate(pattern, "$")?, translate(pattern, r"(?:$|\n\z)")?);
        Ok(Self { regex: build(&plain)?, before_final_break: (plain != lenient).then(|| build(&lenient)).transpose()? })
    }

    pub(super) fn group_count(&self) -> usize {
        self.regex.captures_len() - 1
    }

    pub(super) fn is_match(&self, text: &str) -> bool {
        self.before_final_break.as_ref().unwrap_or(&self.regex).is_match(text)
    }

    /// The matches from the byte `from` on. As in Java, an empty one can directly follow another match.
    pub(super) fn matches<'t>(&self, text: &'t str, from: usize) -> Result<impl Iterator<Item = Captures<'t>>> {
        if let Some(lenient) = &self.before_final_break
            && text.ends_with('\n')
            && !lenient.find_iter(text).map(|found| found.range()).eq(self.regex.find_iter(text).map(|found| found.range()))
        {
            return Err(unsupported!("matching $ before a final line break, other than in regexp_like,"));
        }
        let mut next = Some(from);
        Ok(std::iter::from_fn(move || {
            let found = self.regex.captures_at(text, next?)?;
            let end = found.get_match().end();
            next = if found.get_match().is_empty() { text[end..].chars().next().map(|skipped| end + skipped.len_utf8()) } else { Some(end) };
            Some(found)
        }))
    }
}

/// `end` is what `$` becomes.
fn translate(pattern: &str, end: &str) -> Result<String> {
    let (mut out, mut rest, mut class_depth, mut after_quantifier) = (String::new(), pattern, 0_usize, false);
    while let Some(character) = rest.chars().next() {
        rest = &rest[character.len_utf8()..];
        let follows_quantifier = std::mem::take(&mut after_quantifier);
        match character {
            '\\' => rest = translate_escape(rest, end, &mut out),
            '[' if class_depth > 0 && rest.starts_with(':') => return Err(unsupported!("a class such as [:alpha:], in place of \\p{{Alpha}},")),
            '[' => {
                class_depth += 1;
                out.push('[');
            }
            ']' if class_depth > 0 && !out.ends_with('[') && !out.ends_with("[^") || class_depth > 0 && out.ends_with("\\[") => {
                class_depth -= 1;
                out.push(']');
            }
            // Doubled, these are operators on sets in Rust.
            '~' | '-' if class_depth > 0 && out.ends_with(character) => out.extend(['\\', character]),
            _ if class_depth > 0 => out.push(character),
            '+' if follows_quantifier => return Err(unsupported!("a possessive quantifier")),
            '$' => out.push_str(end),
            '{' if !rest.starts_with(|next: char| next.is_ascii_digit()) => out.push_str("\\{"),
            _ => {
                after_quantifier = matches!(character, '*' | '+' | '?' | '}');
                out.push(character);
            }
        }
    }
    Ok(out)
}

/// Translates what follows a backslash, and returns the rest.
fn translate_escape<'a>(escaped: &'a str, end: &str, out: &mut String) -> &'a str {
    let mut characters = escaped.chars();
    let (first, rest) = (characters.next(), characters.as_str());
    match first {
        Some('Q') => {
            let (quoted, rest) = rest.split_once("\\E").unwrap_or((rest, ""));
            out.push_str(&regex::escape(quoted));
            return rest;
        }
        Some(kind @ ('p' | 'P' | 'x')) if let Some((name, rest)) = rest.strip_prefix('{').and_then(|rest| rest.split_once('}')) => {
            let name = match name {
                "Digit" => "Nd",
                "Punct" => "P",
                "Space" => "White_Space",
                other => other,
            };
            out.push_str(&match name {
                "Alnum" => format!(r"[{}\p{{Alpha}}\p{{Nd}}]", if kind == 'P' { "^" } else { "" }),
                _ => format!("\\{kind}{{{name}}}"),
            });
            return rest;
        }
        // These know only ASCII, though `\b` and the named classes know all of Unicode.
        Some('d') => out.push_str("[0-9]"),
        Some('D') => out.push_str("[^0-9]"),
        Some('w') => out.push_str("[0-9A-Za-z_]"),
        Some('W') => out.push_str("[^0-9A-Za-z_]"),
        Some('s') => out.push_str(r"[\t-\r\x20]"),
        Some('S') => out.push_str(r"[^\t-\r\x20]"),
        Some('Z') => out.push_str(end),
        Some('e') => out.push_str(r"\x1B"),
        Some(literal) if matches!(literal, '<' | '>') || !literal.is_ascii() => out.push(literal),
        _ => out.extend(['\\'].into_iter().chain(first)),
    }
    rest
}
