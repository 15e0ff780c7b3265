//! As much of SQL's lexical syntax as a client needs: where statements end, and quoted names.

use anyhow::{Result, ensure};

/// One statement of a script, without its semicolon or the comments before it.
#[derive(Debug, PartialEq)]
pub(crate) struct Statement<'a> {
    pub(crate) text: &'a str,
    /// Where it starts, from 1.
    pub(crate) line: usize,
}

/// The statements that a semicolon ends, and the unfinished one after them.
pub(crate) fn split(script: &str) -> (Vec<Statement<'_>>, Option<Statement<'_>>) {
    let mut statements = Vec::new();
    let mut start = None;
    let (mut offset, mut line) = (0, 1);
    let statement = |(start, line): (usize, usize), end| Statement {
        text: script[start..end].trim_end(),
        line,
    };
    while let Some(first) = script[offset..].chars().next() {
        let rest = &script[offset..];
        let through = |opening: usize, closing: &str| {
            rest[opening..].find(closing).map(|at| opening + at + closing.len())
        };
        let (length, is_content) = match first {
            '\'' | '"' => (through(1, &rest[..1]), true),
            '-' if rest.starts_with("--") => (through(2, "\n"), false),
            // An unclosed comment counts as content, so that it is reported and not skipped.
            '/' if rest.starts_with("/*") => (through(2, "*/"), through(2, "*/").is_none()),
            _ => (Some(first.len_utf8()), first != ';' && !first.is_whitespace()),
        };
        if is_content {
            start.get_or_insert((offset, line));
        } else if first == ';' {
            statements.extend(start.take().map(|start| statement(start, offset)));
        }
        let length = length.unwrap_or(rest.len());
        line += rest[..length].matches('\n').count();
        offset += length;
    }
    (statements, start.map(|start| statement(start, script.len())))
}

pub(crate) fn quote_name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// The parts of `[catalog.][schema.]table`, each of which may be in double quotes.
pub(crate) fn parse_name(name: &str) -> Result<Vec<String>> {
    let mut parts = vec![String::new()];
    let mut is_quoted = false;
    let mut characters = name.trim().chars().peekable();
    while let Some(character) = characters.next() {
        let last = parts.len() - 1;
        match character {
            '"' if is_quoted && characters.next_if_eq(&'"').is_some() => parts[last].push('"'),
            '"' => is_quoted = !is_quoted,
            '.' if !is_quoted => parts.push(String::new()),
            other => parts[last].push(other),
        }
    }
    ensure!(
        !is_quoted && parts.len() <= 3 && !parts.iter().any(String::is_empty),
        "a table is named as [catalog.][schema.]table, not {name:?}"
    );
    Ok(parts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn semicolons_in_quotes_and_comments_end_nothing() {
        let (statements, rest) = split(
            "-- one; two\nSELECT 'a;''b', \"c;\" /* ; */;;\r\n\nSELECT 'é\n' -- it's\n; -- done",
        );
        let expected = [
            Statement { text: "SELECT 'a;''b', \"c;\" /* ; */", line: 2 },
            Statement { text: "SELECT 'é\n' -- it's", line: 4 },
        ];
        assert_eq!((statements.as_slice(), rest), (expected.as_slice(), None));
    }

    #[test]
    fn an_open_quote_or_comment_leaves_the_statement_unfinished() {
        for text in ["SELECT 'a;", "SELECT \"a;", "/* a;", "SELECT 1"] {
            assert_eq!(split(text), (Vec::new(), Some(Statement { text, line: 1 })));
        }
    }

    #[test]
    fn quoted_parts_of_a_name_keep_their_dots_and_quotes() {
        assert_eq!(parse_name(r#"a."b.""c".D"#).unwrap(), ["a", "b.\"c", "D"]);
        for bad in ["", "a..b", "a.b.c.d", "\"a"] {
            assert!(parse_name(bad).is_err(), "{bad}");
        }
    }
}
