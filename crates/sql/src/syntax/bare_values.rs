//! Rewrites `VALUES 1, 2` as `VALUES (1), (2)`, the only form that sqlparser reads.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

pub(super) fn parenthesize(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut insertions = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        let is_field = index > 0 && tokens[index - 1].token == Token::Period;
        if keyword(&token.token) == Keyword::VALUES && !is_field {
            find_bare_rows(&tokens, index + 1, &mut insertions);
        }
    }
    if insertions.is_empty() {
        return tokens;
    }
    insertions.sort_by_key(|(index, _)| *index);
    let mut insertions = insertions.into_iter().peekable();
    let mut rewritten = Vec::with_capacity(tokens.len() + insertions.len());
    for (index, token) in tokens.into_iter().enumerate() {
        while let Some((_, parenthesis)) = insertions.next_if(|(at, _)| *at == index) {
            rewritten.push(TokenWithSpan::new(parenthesis, token.span));
        }
        rewritten.push(token);
    }
    rewritten.extend(insertions.map(|(_, parenthesis)| TokenWithSpan::wrap(parenthesis)));
    rewritten
}

fn find_bare_rows(tokens: &[TokenWithSpan], mut start: usize, found: &mut Vec<(usize, Token)>) {
    loop {
        let (length, parts) = measure_row(&tokens[start..]);
        if length == 0 {
            return;
        }
        let end = start + length;
        if parts > 1 || tokens[start].token != Token::LParen {
            found.extend([(start, Token::LParen), (end, Token::RParen)]);
        }
        if tokens.get(end).is_none_or(|next| next.token != Token::Comma) {
            return;
        }
        start = end + 1;
    }
}

/// The tokens in the row that starts here, and how many it has if a bracketed group counts as one.
fn measure_row(tokens: &[TokenWithSpan]) -> (usize, usize) {
    use Keyword::*;
    let (mut depth, mut parts) = (0_usize, 0);
    for (index, TokenWithSpan { token, .. }) in tokens.iter().enumerate() {
        let word = keyword(token);
        let closes = matches!(token, Token::RParen | Token::RBracket) || word == END;
        if depth == 0 {
            let starts_clause = matches!(
                word,
                ORDER
                    | LIMIT
                    | OFFSET
                    | FETCH
                    | UNION
                    | EXCEPT
                    | INTERSECT
                    | ON
                    | WHEN
                    | WITH
                    | RETURNING
                    | VALUES
            );
            if closes || starts_clause || matches!(token, Token::Comma | Token::SemiColon) {
                return (index, parts);
            }
            parts += 1;
        }
        if closes {
            depth -= 1;
        } else if matches!(token, Token::LParen | Token::LBracket) || word == CASE {
            depth += 1;
        }
    }
    (tokens.len(), parts)
}

fn keyword(token: &Token) -> Keyword {
    match token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    }
}
