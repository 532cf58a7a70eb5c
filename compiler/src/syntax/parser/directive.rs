//! The directives that change what a program means.

use super::*;

impl Parser<'_> {
    /// `kernel do[(n)] [<<<grid, block>>>] [reduce(op:variables)]...`
    pub(super) fn cuf_directive(&mut self) -> Result<ItemKind> {
        if !self.eat_words("kerneldo") {
            return Err(self.expected("`kernel do`"));
        }
        let depth = self.at("(").then(|| self.parenthesised(Self::expr)).transpose()?;
        let chevrons = self.at("<<<").then(|| self.chevrons(Self::loop_sizes)).transpose()?;
        let mut reductions = Vec::new();
        self.eat(",");
        while self.eat("reduce") || self.eat("reduction") {
            self.parenthesised(|parser| {
                let operator = parser.word();
                parser.expect(":")?;
                reductions.extend(parser.list(Self::ident)?.into_iter().map(|variable| (operator.clone(), variable)));
                Ok(())
            })?;
            self.eat(",");
        }
        Ok(ItemKind::CufKernel(Box::new(CufKernel { depth, chevrons, reductions })))
    }

    fn loop_sizes(&mut self) -> Result<Vec<Expr>> {
        // `(n + 31) / 32` also starts with a parenthesis.
        let after = self.after_parentheses(self.at).filter(|_| self.at("("));
        if after.is_some_and(|after| matches!(self.token(after).text, "," | ">>>")) {
            return self.parenthesised(|parser| parser.list(Self::expr_or_star));
        }
        Ok(vec![self.expr_or_star()?])
    }

    /// Of OpenMP, only what concerns the device is read.
    pub(super) fn omp_directive(&mut self) -> Result<ItemKind> {
        let (mut words, mut copied) = (String::new(), Vec::new());
        while self.nth(1).text != "(" || words.is_empty() {
            let Some(word) = self.optional_ident() else { break };
            words += &word.name;
        }
        while !self.at_end() {
            let clause = self.word();
            let copies = ["private", "firstprivate", "lastprivate", "copyin", "copyprivate", "reduction"]
                .contains(&&*clause.name);
            let end = self.after_parentheses(self.at).filter(|_| self.at("(")).unwrap_or(self.at);
            while self.at < end {
                let is_variable = copies && self.peek().kind == Kind::Name && self.nth(1).text != ":";
                let word = self.word();
                copied.extend(is_variable.then(|| (clause.clone(), word)));
            }
        }
        Ok(ItemKind::Stmt(match ["threadprivate", "declare", "requires"].iter().any(|it| words.starts_with(it)) {
            true => StmtKind::Spec(Spec::Inert),
            false => StmtKind::Omp(Box::new(Omp { words, copied })),
        }))
    }

    /// `ignore_tkr [[(letters)] name]...`
    pub(super) fn ignore_tkr(&mut self) -> Result<ItemKind> {
        let entries = self.list(|parser| {
            let letters = if parser.at("(") { parser.parenthesised(Self::ident)?.name } else { "tkrdm".into() };
            Ok((letters, parser.optional_ident()))
        })?;
        Ok(ItemKind::Stmt(StmtKind::Spec(Spec::IgnoreTkr(entries))))
    }
}
