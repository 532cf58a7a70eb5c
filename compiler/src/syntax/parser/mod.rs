//! Parses one statement at a time; `structure` then nests them.

mod acc;
mod action;
mod declaration;
mod directive;
mod expr;
mod heading;
mod pgi;
mod unroll;

use std::rc::Rc;

use smol_str::StrExt;

use super::acc::Directive;
use super::ast::*;
use super::lexer::{Kind, Token, tokenize};
use crate::problem::{Problem, Result};
use crate::source::{Cooked, Line, LineKind, Span};

/// A statement before nesting.
pub struct Item {
    pub site: Site,
    pub kind: ItemKind,
}

pub enum ItemKind {
    Stmt(StmtKind),
    Header(Box<Header>),
    /// The first statement of a construct, with the construct's name.
    Open(Option<Ident>, Head),
    /// `else`, `case` and the like.
    Arm(Head),
    /// The keyword after `end`, or an empty one, and any name after that.
    End(&'static str, Option<Ident>),
    Contains,
    Interface(Option<Ident>),
    /// `module procedure`: a list in an interface block, and otherwise the start of a body.
    ModuleProcedure(Vec<Ident>),
    Type(Box<TypeDefinition>),
    CufKernel(Box<CufKernel>),
    /// With the `loop` half of a combined directive.
    Acc(Box<Directive>, Option<Box<Directive>>),
    /// With whether it ends a combined construct.
    AccEnd(super::acc::Kind, bool),
}

pub struct Parser<'t> {
    cooked: &'t Cooked,
    tokens: Vec<Token<'t>>,
    at: usize,
    /// How deeply the expression being parsed is nested, and how many operations it chains.
    depth: usize,
    operations: usize,
    unrolls: unroll::Pending,
    pub warnings: Vec<Problem>,
}

impl<'t> Parser<'t> {
    pub fn new(cooked: &'t Cooked) -> Self {
        Self {
            cooked,
            tokens: Vec::new(),
            at: 0,
            depth: 0,
            operations: 0,
            unrolls: Default::default(),
            warnings: Vec::new(),
        }
    }

    /// `None` is a directive that makes no difference.
    pub fn line(&mut self, line: Line) -> Result<Option<Item>> {
        let text = self.cooked.text(line.span);
        let digits =
            if line.kind == LineKind::Statement { text.bytes().take_while(u8::is_ascii_digit).count() } else { 0 };
        let body = text[digits..].trim_start();
        let span = Span { lo: line.span.hi - body.len() as u32, hi: line.span.hi };
        let label = match digits {
            0 => None,
            1..=5 => text[..digits].parse().ok(),
            _ => return Err(Problem::syntax(line.span, "a label has at most five digits")),
        };
        let site = Site { label, line: line.span, span };
        // The inside of a format is no sequence of tokens.
        if label.is_some() && is_format(body) {
            return Ok(Some(Item { site, kind: ItemKind::Stmt(StmtKind::Spec(Spec::Inert)) }));
        }
        self.tokens.clear();
        (self.at, self.depth, self.operations) = (0, 0, 0);
        let lexed = tokenize(body, span.lo, &mut self.tokens);
        let mut kind = match line.kind {
            LineKind::Compiler if lexed.is_ok() && self.eat("ignore_tkr") => self.ignore_tkr()?,
            LineKind::Compiler => {
                if lexed.is_ok() {
                    self.unroll_directive(span);
                }
                return Ok(None);
            }
            LineKind::Cuf => lexed.and_then(|()| self.cuf_directive())?,
            LineKind::Acc => lexed.and_then(|()| self.acc_directive())?,
            LineKind::Omp => lexed.and_then(|()| self.omp_directive())?,
            LineKind::Statement => lexed.and_then(|()| self.statement())?,
        };
        self.expect_end()?;
        self.apply_unroll(&mut kind);
        Ok(Some(Item { site, kind }))
    }

    fn statement(&mut self) -> Result<ItemKind> {
        if self.peek().kind == Kind::Name && self.nth(1).text == ":" {
            let name = self.ident()?;
            self.at += 1;
            let head = self.opening()?.ok_or_else(|| self.expected("a construct after its name"))?;
            return Ok(ItemKind::Open(Some(name), head));
        }
        if !self.at_assignment() {
            if let Some(head) = self.opening()? {
                return Ok(ItemKind::Open(None, head));
            }
            if let Some(item) = self.heading()? {
                return Ok(item);
            }
            if let Some(spec) = self.specification()? {
                return Ok(ItemKind::Stmt(StmtKind::Spec(spec)));
            }
        }
        self.action().map(ItemKind::Stmt)
    }

    /// Whether a variable and then `=` or `=>` come next, whatever keyword its name resembles.
    fn at_assignment(&self) -> bool {
        let mut at = self.at + 1;
        while self.peek().kind == Kind::Name {
            match self.token(at).text {
                "(" => match self.after_parentheses(at) {
                    Some(after) => at = after,
                    None => return false,
                },
                "%" => at += 2,
                text => return text == "=" || text == "=>",
            }
        }
        false
    }

    /// The index of the token after the `)` that matches the `(` at `open`.
    fn after_parentheses(&self, open: usize) -> Option<usize> {
        let mut depth = 0;
        let close = self.tokens.get(open..)?.iter().position(|token| {
            depth += i32::from(token.text == "(") - i32::from(token.text == ")");
            depth == 0
        })?;
        Some(open + close + 1)
    }

    fn skip_parentheses(&mut self) -> Result<()> {
        if self.at("(") {
            let unclosed = || Problem::syntax(self.peek().span, "this parenthesis is not closed");
            self.at = self.after_parentheses(self.at).ok_or_else(unclosed)?;
        }
        Ok(())
    }

    fn skip_to_end(&mut self) {
        self.at = self.tokens.len() - 1;
    }

    fn token(&self, index: usize) -> Token<'t> {
        self.tokens[index.min(self.tokens.len() - 1)]
    }

    fn nth(&self, ahead: usize) -> Token<'t> {
        self.token(self.at + ahead)
    }

    fn peek(&self) -> Token<'t> {
        self.nth(0)
    }

    fn next(&mut self) -> Token<'t> {
        let token = self.peek();
        self.at += usize::from(token.kind != Kind::End);
        token
    }

    /// From `start` to the end of the last token taken.
    fn since(&self, start: Span) -> Span {
        Span { lo: start.lo, hi: self.token(self.at.saturating_sub(1)).span.hi.max(start.lo) }
    }

    fn at(&self, text: &str) -> bool {
        self.peek().text.eq_ignore_ascii_case(text)
    }

    fn at_end(&self) -> bool {
        self.peek().kind == Kind::End
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.at(text);
        self.at += usize::from(found);
        found
    }

    /// Takes a keyword of several words, written with or without the blanks between them.
    fn eat_words(&mut self, joined: &str) -> bool {
        let (mut rest, mut taken) = (joined, 0);
        while !rest.is_empty() {
            let token = self.nth(taken);
            match rest.split_at_checked(token.text.len()) {
                Some((head, tail)) if token.kind == Kind::Name && head.eq_ignore_ascii_case(token.text) => rest = tail,
                _ => return false,
            }
            taken += 1;
        }
        self.at += taken;
        true
    }

    fn expected(&self, what: &str) -> Problem {
        let token = self.peek();
        let found = if self.at_end() { "the end of the statement".into() } else { format!("`{}`", token.text) };
        Problem::syntax(token.span, format!("expected {what}, found {found}"))
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    fn expect_end(&self) -> Result<()> {
        if self.at_end() { Ok(()) } else { Err(self.expected("the end of the statement")) }
    }

    /// Takes any token as a name.
    fn word(&mut self) -> Ident {
        let token = self.next();
        Ident { name: token.text.to_ascii_lowercase_smolstr(), span: token.span }
    }

    fn ident(&mut self) -> Result<Ident> {
        self.optional_ident().ok_or_else(|| self.expected("a name"))
    }

    fn optional_ident(&mut self) -> Option<Ident> {
        (self.peek().kind == Kind::Name).then(|| self.word())
    }

    fn label(&mut self) -> Result<Label> {
        let label = self.peek().text.parse().map_err(|_| self.expected("a label"))?;
        self.at += 1;
        Ok(label)
    }

    /// One or more items with commas between them.
    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            // Most lists are short, and the room for more would be much of the tree.
            items.reserve_exact(usize::from(items.len() < 4));
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn parenthesised<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect("(")?;
        let value = inner(self)?;
        self.expect(")")?;
        Ok(value)
    }

    /// Zero or more items in parentheses.
    fn parenthesised_list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.parenthesised(|parser| if parser.at(")") { Ok(Vec::new()) } else { parser.list(item) })
    }
}

fn is_format(statement: &str) -> bool {
    statement.split_at_checked(6).is_some_and(|(keyword, rest)| {
        let assigns = rest.replace(' ', "").contains(")=") && !rest.contains(['\'', '"']);
        keyword.eq_ignore_ascii_case("format") && rest.trim_start().starts_with('(') && !assigns
    })
}
