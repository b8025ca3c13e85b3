//! SQL text: quoting, type names, and conditions that mean the same in DataFusion and PostgreSQL.

pub(crate) mod condition;
pub(crate) mod types;

use sqlparser::ast::Expr;
use sqlparser::dialect::{Dialect, GenericDialect};
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, Tokenizer};
use weir_contract::{Object, Property};
use weir_core::limits;

// sqlparser's own quoting leaves a quote alone after a backslash or another quote, so a value could end its string.
pub(crate) fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub(crate) fn string(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// `sign` is `<` or `>`, and an open end is itself outside the range.
pub(crate) fn comparison(measured: &str, sign: char, is_open: bool, limit: &str) -> String {
    format!("{measured} {sign}{} {limit}", if is_open { "" } else { "=" })
}

/// SQL names match whatever their case.
pub(crate) fn find_column<'a>(object: &'a Object, written: &str) -> Option<&'a Property> {
    let named = |is: fn(&str, &str) -> bool| object.properties.iter().find(|it| is(&it.name, written));
    named(str::eq).or_else(|| named(str::eq_ignore_ascii_case))
}

pub(crate) fn parse_condition(text: &str) -> Option<Expr> {
    parse_tokens(&GenericDialect, Tokenizer::new(&GenericDialect, text).tokenize().ok()?)
}

pub(crate) fn parse_tokens(dialect: &dyn Dialect, tokens: Vec<Token>) -> Option<Expr> {
    if is_too_deep(&tokens) {
        return None;
    }
    let mut parser = Parser::new(dialect).with_tokens(tokens);
    parser.parse_expr().ok().filter(|_| parser.peek_token().token == Token::EOF)
}

pub(crate) fn is_too_deep(tokens: &[Token]) -> bool {
    makes_deep_tree(tokens) || nests_calls(tokens)
}

/// The parser tries a call's arguments in several ways, so a fault inside nested calls costs exponential time.
fn nests_calls(tokens: &[Token]) -> bool {
    const DEEPEST_CALL: usize = 10;
    let is_keyword = |token: &Token, wanted| matches!(token, Token::Word(word) if word.keyword == wanted);
    let (mut open, mut before) = (vec![0], [&Token::EOF; 2]);
    for token in tokens.iter().filter(|token| !matches!(token, Token::Whitespace(_))) {
        let depth = open.len();
        // An interval that is not a constant is tried twice too, and needs no bracket.
        let is_constant = matches!(token, Token::SingleQuotedString(_) | Token::Number(..));
        open[depth - 1] += usize::from(is_keyword(before[1], Keyword::INTERVAL) && !is_constant);
        let calls = open[depth - 1];
        match token {
            // Each column of a table starts afresh, since INTERVAL is also a type.
            Token::Comma if depth == 2 => open[1] = open[1].min(1),
            Token::LParen if is_keyword(before[1], Keyword::POSITION) => open.push(calls + 3),
            Token::LParen | Token::LBracket => {
                // After a closing bracket, a word is an operator such as AND.
                open.push(calls + usize::from(matches!(before[1], Token::Word(_)) && *before[0] != Token::RParen));
            }
            Token::RParen | Token::RBracket if open.len() > 1 => open.truncate(open.len() - 1),
            _ if calls > DEEPEST_CALL => return true,
            _ => {}
        }
        before = [before[1], token];
    }
    false
}

/// The parser limits brackets, but a long chain such as `a + a + ...` also makes a tree too deep to drop.
fn makes_deep_tree(tokens: &[Token]) -> bool {
    const LONGEST_CHAIN: usize = 2_000;
    // For each open bracket: the length of the item being read, and of the longest before it.
    let mut open = vec![(0, 0)];
    for token in tokens {
        let mut length = 1;
        match token {
            Token::Whitespace(_) => continue,
            Token::LParen | Token::LBracket => open.push((0, 0)),
            Token::RParen | Token::RBracket if open.len() > 1 => {
                length = open.pop().map_or(0, |(last, longest): (usize, usize)| last.max(longest));
                // Each `[]` after a type is a level of nesting.
                length += if *token == Token::RBracket { LONGEST_CHAIN / limits::NESTING } else { 0 };
            }
            _ => {}
        }
        let depth = open.len();
        let (item, longest) = &mut open[depth - 1];
        *item += length;
        if *item > LONGEST_CHAIN || depth > limits::NESTING {
            return true;
        }
        if *token == Token::Comma {
            *longest = std::mem::take(item).max(*longest);
        }
    }
    false
}
