//! Expressions, by precedence climbing.

use super::*;

const MOST_DEPTH: usize = 200;
/// Later phases recurse along a chain such as `a + b + c`, so its length needs a limit too.
const MOST_OPERATIONS: usize = 5_000;

const DEFINED_BINARY: u8 = 1;
const NOT: u8 = 5;
const SUM: u8 = 8;
const POWER: u8 = 10;
const DEFINED_UNARY: u8 = 11;

/// The intrinsic operator that a token spells, with its precedence.
pub(super) fn binary_operator(token: Token) -> Option<(BinaryOp, u8)> {
    use BinaryOp::*;
    if !matches!(token.kind, Kind::Punctuation | Kind::Dotted) {
        return None;
    }
    let dotted = (token.kind == Kind::Dotted).then(|| token.text.to_ascii_lowercase_smolstr());
    Some(match dotted.as_deref().unwrap_or(token.text) {
        ".eqv." => (Eqv, 2),
        ".neqv." | ".xor." => (Neqv, 2),
        ".or." => (Or, 3),
        ".and." => (And, 4),
        "==" | ".eq." => (Eq, 6),
        "/=" | "<>" | ".ne." => (Ne, 6),
        "<" | ".lt." => (Lt, 6),
        "<=" | ".le." => (Le, 6),
        ">" | ".gt." => (Gt, 6),
        ">=" | ".ge." => (Ge, 6),
        "//" => (Concat, 7),
        "+" => (Add, SUM),
        "-" => (Subtract, SUM),
        "*" => (Multiply, 9),
        "/" => (Divide, 9),
        "**" => (Power, POWER),
        _ => return None,
    })
}

impl Parser<'_> {
    pub(super) fn expr(&mut self) -> Result<Expr> {
        self.binary(DEFINED_BINARY)
    }

    pub(super) fn node(&self, start: Span, kind: ExprKind) -> Expr {
        Expr { kind, span: self.since(start) }
    }

    fn count_operation(&mut self) -> Result<()> {
        self.operations += 1;
        if self.operations <= MOST_OPERATIONS {
            return Ok(());
        }
        Err(Problem::syntax(self.peek().span, format!("this expression chains more than {MOST_OPERATIONS} operations")))
    }

    fn binary(&mut self, lowest: u8) -> Result<Expr> {
        let start = self.peek().span;
        if self.depth == MOST_DEPTH {
            return Err(Problem::syntax(start, format!("this expression is nested more than {MOST_DEPTH} deep")));
        }
        self.depth += 1;
        let mut left = self.unary(lowest)?;
        loop {
            let token = self.peek();
            let kind = match binary_operator(token) {
                // `/)` ends an array constructor.
                Some((BinaryOp::Divide, _)) if self.nth(1).text == ")" => break,
                Some((op, precedence)) if precedence >= lowest => {
                    self.at += 1;
                    let right = self.binary(if precedence == POWER { POWER } else { precedence + 1 })?;
                    ExprKind::Binary { op, op_span: token.span, left: Box::new(left), right: Box::new(right) }
                }
                None if token.kind == Kind::Dotted && lowest == DEFINED_BINARY => {
                    ExprKind::Defined(Box::new(self.word()), vec![left, self.binary(DEFINED_BINARY + 1)?])
                }
                _ => break,
            };
            self.count_operation()?;
            left = self.node(start, kind);
        }
        self.depth -= 1;
        Ok(left)
    }

    fn unary(&mut self, lowest: u8) -> Result<Expr> {
        let token = self.peek();
        // A sign after another operator, as in `a * -b` or `a ** -b`, is a common extension.
        let (op, operand) = match token.text {
            "+" => (UnaryOp::Plus, lowest.max(SUM + 1)),
            "-" => (UnaryOp::Minus, lowest.max(SUM + 1)),
            _ if self.at(".not.") => (UnaryOp::Not, lowest.max(NOT)),
            _ if token.kind == Kind::Dotted && binary_operator(token).is_none() && self.logical().is_none() => {
                let kind = ExprKind::Defined(Box::new(self.word()), vec![self.binary(DEFINED_UNARY)?]);
                return Ok(self.node(token.span, kind));
            }
            _ => return self.primary(),
        };
        self.at += 1;
        let operand = self.binary(operand)?;
        Ok(self.node(token.span, ExprKind::Unary(op, Box::new(operand))))
    }

    fn logical(&self) -> Option<bool> {
        [(".true.", true), (".false.", false)].into_iter().find(|(text, _)| self.at(text)).map(|(_, value)| value)
    }

    pub(super) fn primary(&mut self) -> Result<Expr> {
        let token = self.peek();
        let kind = match (token.kind, self.logical()) {
            (Kind::Name, _) if token.text.ends_with('_') && self.nth(1).kind == Kind::String => {
                self.at += 1;
                return self.primary();
            }
            (Kind::Name, _) => return self.designator(),
            (Kind::Integer, _) => {
                let value = self.next().text.parse::<u128>();
                let value = value.map_err(|_| Problem::syntax(token.span, "this integer is too large"))?;
                // Only gfortran has wider integers, and it reads the text.
                ExprKind::Integer(value.try_into().unwrap_or(u64::MAX), self.kind_suffix())
            }
            (Kind::Real, _) => ExprKind::Real(self.word().name, self.kind_suffix()),
            (_, Some(value)) => {
                self.at += 1;
                ExprKind::Logical(value, self.kind_suffix())
            }
            (Kind::String, _) => {
                let string = self.string();
                return self.selectors(string);
            }
            (Kind::Boz, _) => self.boz()?,
            (Kind::Hollerith, _) => {
                self.at += 1;
                ExprKind::Hollerith
            }
            _ if self.nth(1).text.eq_ignore_ascii_case("loc") && self.eat("%") => self.designator()?.kind,
            _ if self.eat("[") => self.constructor(&["]"])?,
            _ if self.eat("(") => match self.eat("/") {
                true => self.constructor(&["/", ")"])?,
                false => self.after_parenthesis()?,
            },
            _ => return Err(self.expected("an expression")),
        };
        Ok(self.node(token.span, kind))
    }

    fn string(&mut self) -> Expr {
        let token = self.next();
        self.node(token.span, ExprKind::String(token.string_value()))
    }

    fn boz(&mut self) -> Result<ExprKind> {
        let Token { text, span, .. } = self.next();
        let radix = match text.as_bytes()[0].to_ascii_lowercase() {
            b'b' => 2,
            b'o' => 8,
            _ => 16,
        };
        let value = u64::from_str_radix(&text[2..text.len() - 1], radix);
        value.map(ExprKind::Boz).map_err(|_| Problem::syntax(span, format!("expected up to 64 bits in base {radix}")))
    }

    fn kind_suffix(&mut self) -> Option<Box<Expr>> {
        let token = (self.peek().kind == Kind::Suffix).then(|| self.next())?;
        let (text, span) = (&token.text[1..], Span { lo: token.span.lo + 1, ..token.span });
        let kind = match text.parse() {
            Ok(value) => ExprKind::Integer(value, None),
            Err(_) => ExprKind::Name(Ident { name: text.to_ascii_lowercase_smolstr(), span }),
        };
        Some(Box::new(Expr { kind, span }))
    }

    /// A parenthesised expression, a complex literal or an implied do, after its `(`.
    fn after_parenthesis(&mut self) -> Result<ExprKind> {
        let mut items = vec![self.expr()?];
        while self.eat(",") {
            if self.peek().kind == Kind::Name && self.nth(1).text == "=" {
                let counter = self.counter(",")?;
                self.expect(")")?;
                return Ok(ExprKind::ImpliedDo(items, Box::new(counter)));
            }
            items.push(self.expr()?);
        }
        let mut items = items.into_iter().map(Box::new);
        let kind = match (items.next(), items.next(), items.next()) {
            (Some(only), None, _) => ExprKind::Paren(only),
            (Some(real), Some(imaginary), None) => ExprKind::Complex(real, imaginary),
            _ => return Err(self.expected("the variable of an implied do")),
        };
        self.expect(")")?;
        Ok(kind)
    }

    pub(super) fn counter(&mut self, separator: &str) -> Result<Counter> {
        let variable = self.ident()?;
        self.expect("=")?;
        let first = self.expr()?;
        self.expect(separator)?;
        let last = self.expr()?;
        let step = self.eat(separator).then(|| self.expr()).transpose()?;
        Ok(Counter { variable, first, last, step, unroll: None })
    }

    fn constructor(&mut self, closing: &[&str]) -> Result<ExprKind> {
        let ty = self.type_prefix()?.map(Box::new);
        let operations = self.operations;
        let item = |parser: &mut Self| {
            parser.operations = operations;
            parser.expr()
        };
        let items = if self.at(closing[0]) { Vec::new() } else { self.list(item)? };
        closing.iter().try_for_each(|token| self.expect(token))?;
        Ok(ExprKind::Array(ty, items))
    }

    pub(super) fn designator(&mut self) -> Result<Expr> {
        let name = self.ident()?;
        self.selectors(Expr { span: name.span, kind: ExprKind::Name(name) })
    }

    fn selectors(&mut self, mut base: Expr) -> Result<Expr> {
        let start = base.span;
        loop {
            let kind = if self.at("(") {
                ExprKind::Apply(Box::new(base), self.arguments()?)
            } else if self.eat("%") {
                ExprKind::Component(Box::new(base), self.ident()?)
            } else if self.at("[") {
                return Err(Problem::unsupported(self.peek().span, "a coarray"));
            } else {
                return Ok(base);
            };
            self.count_operation()?;
            base = self.node(start, kind);
        }
    }

    pub(super) fn arguments(&mut self) -> Result<Vec<Arg>> {
        self.parenthesised_list(Self::argument)
    }

    pub(super) fn argument(&mut self) -> Result<Arg> {
        let keyword = (self.peek().kind == Kind::Name && self.nth(1).text == "=").then(|| self.word());
        self.at += usize::from(keyword.is_some());
        // `%val(x)` and its kin read as references to a function of that name.
        self.eat("%");
        Ok(Arg { keyword, value: self.subscript()? })
    }

    /// An expression, a range or a star.
    pub(super) fn subscript(&mut self) -> Result<Expr> {
        let start = self.peek().span;
        let lower = if self.at(":") || self.at("::") { None } else { Some(self.expr_or_star()?) };
        let (upper, stepped) = match lower {
            _ if self.eat("::") => (None, true),
            _ if self.eat(":") => {
                let absent = matches!(self.peek().text, ":" | "," | ")");
                (if absent { None } else { Some(self.expr_or_star()?) }, self.eat(":"))
            }
            Some(only) => return Ok(only),
            None => return Err(self.expected("an expression")),
        };
        let step = stepped.then(|| self.expr()).transpose()?;
        Ok(self.node(start, ExprKind::Range([lower, upper, step].map(|part| part.map(Box::new)))))
    }

    pub(super) fn expr_or_star(&mut self) -> Result<Expr> {
        let start = self.peek().span;
        if !self.eat("*") {
            return self.expr();
        }
        self.at += usize::from(self.peek().kind == Kind::Integer);
        Ok(self.node(start, ExprKind::Star))
    }
}
