//! The host's data in a compute construct, and the module data and procedures that routines use.

use super::{Directed, Region};
use crate::ir::{self, BinaryOp, Shape, Source, Storage, Supply, Type, VarId, Variable};
use crate::lower::Lowerer;
use crate::lower::data::constant_shape;
use crate::problem::{Problem, Result};
use crate::sema::{Call, Expr, Flags, Symbol};

impl<'l, 'a> Lowerer<'l, 'a> {
    pub(in crate::lower) fn region(&self) -> Option<&'l Region<'a>> {
        if let Some(Directed::Construct(region)) = self.acc { Some(region) } else { None }
    }

    /// A variable like the data that a designator names.
    pub(super) fn like(&mut self, expr: &Expr, storage: Storage) -> Result<Variable> {
        let ty = self.value_type(expr)?;
        if ty == Type::Character {
            return Err(Problem::unsupported(expr.span, "character data of this length in device code"));
        }
        let rank = expr.rank.ok_or_else(|| Problem::unsupported(expr.span, "an assumed-rank array in device code"))?;
        let bounds = expr
            .whole()
            .map(|id| &self.program[id])
            .filter(|symbol| symbol.rank() == Some(rank))
            .and_then(Symbol::constant_bounds);
        let shape = if rank == 0 { Shape::Scalar } else { bounds.map_or(Shape::Deferred(rank), constant_shape) };
        let alike = self.alike(expr.whole(), &shape);
        Ok(Variable { span: expr.span, alike, ..Variable::new(self.text(expr.span), ty, storage, shape) })
    }

    /// Makes a designator, or an inquiry that the host can answer, a parameter of the construct's kernels.
    pub(in crate::lower) fn host_data(&mut self, region: &Region, expr: &Expr) -> Result<VarId> {
        let spelling = self.spelling(expr.span);
        let is_same =
            |it: &Variable| it.supply().is_some_and(|it| it != Supply::Private) && self.spelling(it.span) == spelling;
        if let Some(known) = self.procedure.variables.iter().position(is_same) {
            return Ok(known);
        }
        let (storage, supply) = match self.program.space(expr).is_device() {
            true => (Storage::Reference, Supply::Device),
            false if expr.root().is_none() || region.travels(self.program, expr) => {
                (Storage::Value, Supply::Travelling)
            }
            false => (Storage::Reference, Supply::Present),
        };
        let variable = self.like(expr, storage)?;
        let symbol = expr.whole().map(|id| &self.program[id]);
        let has = |flags| symbol.is_some_and(|it| it.has(flags));
        let in_chain = |flags| expr.chain().filter_map(Expr::whole).any(|id| self.program[id].has(flags));
        let is_own = expr.root().is_some_and(|id| region.is_private(id));
        let variable = Variable {
            source: Some(Source { text: self.text(expr.span).into(), symbol: expr.root(), supply }),
            pointer: self.through_pointer(expr) && !is_own,
            target: in_chain(Flags::TARGET) || symbol.is_some_and(|it| !it.is_variable()),
            overlaid: in_chain(Flags::EQUIVALENCED),
            open: symbol.is_some_and(Symbol::is_assumed_size),
            optional: in_chain(Flags::OPTIONAL) && !is_own,
            dynamic: expr.is_scalar() && has(Flags::ALLOCATABLE | Flags::POINTER) && !is_own,
            ..variable
        };
        Ok(self.add_variable(variable))
    }

    /// Whether the host can find the components of an object, so that each is data in its own right.
    pub(in crate::lower) fn is_steady_object(&self, region: &Region, object: &Expr) -> bool {
        let is_hosts = |id: crate::sema::SymbolId| {
            let is_own = |meaning: &ir::Expr| {
                meaning
                    .variable()
                    .and_then(|id| self.procedure.variables[id].supply())
                    .is_none_or(|it| it == Supply::Private)
            };
            let is_inside = self.program.enclosing(self.program[id].scope).any(|scope| scope == self.home);
            !is_inside && !self.program[id].has(Flags::PARAMETER) && !self.meanings.get(&id).is_some_and(is_own)
        };
        let is_steady = |it: &Expr| {
            region.is_steady(self.program, it)
                && !it.any(&|part| part.value.is_none() && part.whole().is_some_and(|id| !is_hosts(id)))
        };
        object.is_scalar()
            && !self.program.space(object).is_reachable()
            && object.root().is_some_and(|id| is_hosts(id) && !region.is_private(id))
            && object.subscripts().all(is_steady)
    }

    /// The value of a call of the module `openacc`, of which device code has only `acc_on_device`.
    pub(in crate::lower) fn openacc_call(&mut self, call: &Call, expr: &Expr) -> Result<ir::Expr> {
        let name = self.text(call.name);
        let (Some("acc_on_device"), [Some(kind)]) =
            (call.procedure.map(|id| self.program[id].name().as_str()), &call.args[..])
        else {
            return Err(Problem::device(call.name, format!("`{name}` is for host code")));
        };
        let kind = self.value_as(kind, Type::INTEGER)?;
        let is = |name| {
            let value =
                self.program.builtin_symbol("openacc", name).and_then(|id| self.program[id].value.as_ref()?.integer());
            ir::Expr::binary(BinaryOp::Eq, kind.clone(), ir::Expr::int(value.unwrap_or_default(), Type::INTEGER))
        };
        Ok(ir::Expr::binary(BinaryOp::Or, is("acc_device_nvidia"), is("acc_device_not_host")).convert(expr.ty))
    }
}
