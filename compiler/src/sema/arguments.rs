//! Whether an actual argument fits its dummy in type, rank and memory.

use super::*;
use crate::problem::{Problem, Result};

impl Program<'_> {
    /// How much of an argument's type and rank goes unchecked or is converted.
    pub(super) fn looseness(&self, dummy: SymbolId, actual: &Expr) -> u32 {
        let dummy = &self[dummy];
        let open = dummy.ty == Type::Unknown || dummy.ignores('t');
        match actual.ty {
            Type::Unknown => u32::from(!open && self[dummy.scope].builtin),
            _ if open => 4,
            ty => 2 * u32::from(ty != dummy.ty && ty.kind().is_some()) + u32::from(dummy.rank() != actual.rank),
        }
    }

    /// Whether a built-in procedure takes this integer although it has another kind.
    pub fn converts(&self, dummy: SymbolId, actual: &Expr) -> bool {
        let dummy = &self[dummy];
        // OpenACC's dummies are wider than the results of `omp_lib`, whose types only gfortran knows.
        let is_guessed = actual.ty == Type::Unknown && self[dummy.scope].parent == self.module("openacc");
        let integers = dummy.ty.is_integer() && (actual.ty.is_integer() || is_guessed) && dummy.ty != actual.ty;
        integers
            && self[dummy.scope].builtin
            && dummy.rank() == Some(0)
            && (dummy.has(Flags::VALUE) || !self.space(actual).is_device())
    }

    /// The kernel that an expression names.
    pub fn kernel_named(&self, expr: &Expr) -> Option<ProcedureId> {
        let ExprKind::Procedure(symbol) = expr.kind else { return None };
        let Class::Procedure(id) = self[symbol].class else { return None };
        self[id].target().is_kernel().then_some(id)
    }

    pub(super) fn type_fits(&self, dummy: SymbolId, actual: &Expr) -> bool {
        if self.converts(dummy, actual) {
            return true;
        }
        let dummy = &self[dummy];
        match (dummy.ty, actual.ty) {
            _ if !matches!(dummy.class, Class::Variable) => !self.is_variable(actual) || actual.ty == Type::Unknown,
            (Type::Unknown, _) | (_, Type::Unknown) | (Type::Integer(_), Type::Boz) => true,
            _ if dummy.ignores('t') => true,
            (Type::Record(wanted), Type::Record(given)) if dummy.has(Flags::POLYMORPHIC) => {
                self.ancestry(given).any(|record| record == wanted)
            }
            (wanted, given) if dummy.ignores('k') => wanted.with_kind(4) == given.with_kind(4),
            (wanted, given) => wanted == given,
        }
    }

    pub(super) fn rank_fits(&self, dummy: SymbolId, actual: &Expr) -> bool {
        self[dummy].ignores('r') || self[dummy].rank().zip(actual.rank).is_none_or(|(wanted, given)| wanted == given)
    }

    /// How well an actual argument's memory suits a dummy of a procedure called from the host: 0 is best.
    pub fn distance(&self, procedure: ProcedureId, dummy: SymbolId, actual: &Expr) -> Option<u8> {
        let (dummy, given) = (&self[dummy], self.space(actual));
        let wants_device =
            dummy.space.is_device() || (self[procedure].target().is_kernel() && !dummy.has(Flags::VALUE));
        match given {
            _ if dummy.ignores('d') => Some(3),
            Space::Managed if dummy.space == Space::Managed => Some(0),
            Space::Host if self.may_be_managed(actual) && dummy.space.is_reachable() => Some(2),
            Space::Managed => Some(if wants_device { 1 } else { 2 }),
            _ => (given.is_device() == wants_device && dummy.space != Space::Managed).then_some(0),
        }
    }

    /// Checks the types and ranks of a call whose arguments gfortran will not see.
    pub fn check_arguments(&self, id: ProcedureId, args: &[Option<Expr>]) -> Result<()> {
        self.check_arguments_as(self[id].name(), id, args)
    }

    pub(super) fn check_arguments_as(&self, name: &str, id: ProcedureId, args: &[Option<Expr>]) -> Result<()> {
        for (&dummy, actual) in self[id].dummies.iter().zip(args) {
            let Some(actual) = actual else { continue };
            let (text, symbol) = (self.cooked.text(actual.span), &self[dummy]);
            let argument = format!("the argument `{}` of `{name}`", symbol.name);
            if !self.type_fits(dummy, actual) {
                let (given, wanted) = (self.type_name(actual.ty), self.type_name(symbol.ty));
                return Err(Problem::typing(actual.span, format!("`{text}` is {given}, but {argument} is {wanted}")));
            }
            let element = actual.chain().any(|part| matches!(part.kind, ExprKind::Index(..)));
            let sequence = symbol.shape.is_some() && !symbol.has_descriptor() && (element || !actual.is_scalar());
            if !sequence && !self.rank_fits(dummy, actual) && !self[id].unit.header.elemental {
                let (given, wanted) = (actual.rank.unwrap_or(0), symbol.rank().unwrap_or(0));
                return Err(Problem::typing(
                    actual.span,
                    format!("`{text}` has rank {given}, but {argument} has rank {wanted}"),
                ));
            }
            if matches!(symbol.intent, Some(Intent::Out | Intent::InOut)) && !self.is_variable(actual) {
                return Err(Problem::typing(actual.span, format!("{argument} is written, so it must be a variable")));
            }
        }
        Ok(())
    }

    /// The procedure that an interface describes, which must agree with it on how arguments are passed.
    pub fn checked_definition(&self, id: ProcedureId, span: Span) -> Result<ProcedureId> {
        let definition = self.definition(id).unwrap_or(id);
        let signature = |id: ProcedureId| {
            let symbols = self[id].dummies.iter().chain(&self[id].result).map(|&dummy| &self[dummy]);
            let passing =
                |it: &Symbol| (it.ty, it.has(Flags::VALUE), it.has_descriptor().then(|| it.rank()), it.shape.is_some());
            symbols.map(passing).collect::<Vec<_>>()
        };
        match signature(id) == signature(definition) && self[id].target() == self[definition].target() {
            true => Ok(definition),
            false => Err(Problem::typing(
                span,
                format!("the interface of `{}` does not match its definition", self[id].name()),
            )),
        }
    }
}
