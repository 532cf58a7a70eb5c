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

    /// `ignore_tkr [[(letters)] name]...`
    pub(super) fn ignore_tkr(&mut self) -> Result<ItemKind> {
        let entries = self.list(|parser| {
            let letters = if parser.at("(") { parser.parenthesised(Self::ident)?.name } else { "tkrdm".into() };
            Ok((letters, parser.optional_ident()))
        })?;
        Ok(ItemKind::Stmt(StmtKind::Spec(Spec::IgnoreTkr(entries))))
    }
}
