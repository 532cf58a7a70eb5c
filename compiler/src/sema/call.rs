//! Procedure references: putting arguments in order, and choosing among the specifics of a generic.

use super::expr::elemental_rank;
use super::intrinsics::{self, Intrinsic};
use super::*;
use crate::problem::{Problem, Result};
use crate::syntax::ast::{ASSIGNMENT_NAME, Arg, Ident, UnitKind};

#[derive(Clone)]
pub(super) struct Actual {
    keyword: Option<Ident>,
    pub value: Expr,
}

impl Actual {
    pub fn positional(value: Expr) -> Self {
        Self { keyword: None, value }
    }
}

/// Puts arguments in the order of `parameters`, which pairs each name with whether it is optional.
fn arrange(callee: &str, parameters: &[(&str, bool)], actuals: &[Actual], span: Span) -> Result<Vec<Option<usize>>> {
    let mut slots = vec![None; parameters.len()];
    for (position, actual) in actuals.iter().enumerate() {
        let slot = match &actual.keyword {
            Some(keyword) => parameters.iter().position(|(name, _)| *name == keyword.name).ok_or_else(|| {
                Problem::typing(keyword.span, format!("`{callee}` has no argument named `{}`", keyword.name))
            })?,
            None if position < slots.len() => position,
            None => {
                let message = format!("`{callee}` takes {} arguments, not {}", slots.len(), actuals.len());
                return Err(Problem::typing(actual.value.span, message));
            }
        };
        if slots[slot].replace(position).is_some() {
            return Err(Problem::typing(
                actual.value.span,
                format!("the argument `{}` is given twice", parameters[slot].0),
            ));
        }
    }
    match parameters.iter().zip(&slots).find(|((_, optional), slot)| !optional && slot.is_none()) {
        Some(((name, _), _)) => Err(Problem::typing(span, format!("the argument `{name}` of `{callee}` is missing"))),
        None => Ok(slots),
    }
}

fn take(slots: &[Option<usize>], actuals: Vec<Actual>) -> Vec<Option<Expr>> {
    let mut values: Vec<_> = actuals.into_iter().map(|actual| Some(actual.value)).collect();
    slots.iter().map(|slot| values[(*slot)?].take()).collect()
}

/// The error for a function in a `call`, or for a subroutine elsewhere.
fn misused(span: Span, name: &str, call: bool) -> Problem {
    let (is, used) = if call { ("function", "subroutine") } else { ("subroutine", "function") };
    Problem::typing(span, format!("`{name}` is a {is}, not a {used}"))
}

fn unresolved(via: Via, name: Span, actuals: Vec<Actual>, ty: Type, span: Span) -> Expr {
    let args = actuals.into_iter().map(|actual| Some(actual.value)).collect();
    let rank = (ty != Type::Unknown).then_some(0);
    Expr::new(ExprKind::Call(Call { procedure: None, via, name, args }), ty, rank, span)
}

impl Program<'_> {
    fn actuals(&mut self, scope: ScopeId, args: &[Arg]) -> Result<Vec<Actual>> {
        args.iter()
            .map(|arg| Ok(Actual { keyword: arg.keyword.clone(), value: self.expr(scope, &arg.value)? }))
            .collect()
    }

    /// The reference in a `call` statement.
    pub fn subroutine(&mut self, scope: ScopeId, callee: &ast::Expr, args: &[Arg], span: Span) -> Result<Expr> {
        match &callee.kind {
            ast::ExprKind::Name(name) => self.reference(scope, name, args, span, true),
            ast::ExprKind::Component(object, name) => {
                let object = self.expr(scope, object)?;
                self.bound_reference(scope, object, name, args, span)
            }
            _ => Err(Problem::syntax(callee.span, "expected the name of a subroutine")),
        }
    }

    /// The kernel and the arguments of a call with chevrons, whose callee is written at `callee`.
    pub fn launched<'e>(&self, call: &'e Expr, callee: Span) -> Result<(ProcedureId, &'e [Option<Expr>])> {
        let name = self.cooked.text(callee);
        match &call.kind {
            ExprKind::Call(Call { via: Via::Pointer, .. }) => {
                Err(Problem::unsupported(callee, "launching a kernel through a pointer or an argument"))
            }
            ExprKind::Call(Call { procedure: Some(id), args, .. }) if self[*id].target().is_kernel() => Ok((*id, args)),
            ExprKind::Call(Call { procedure: None, .. }) => {
                Err(Problem::name(callee, format!("no kernel named `{name}` takes these arguments")))
            }
            _ => Err(Problem::device(callee, format!("`{name}` is not a kernel, so it takes no launch configuration"))
                .hint("a kernel has `attributes(global)`")),
        }
    }

    /// The call that an assignment stands for, if the user has defined one for these operands.
    pub fn defined_assignment(&self, scope: ScopeId, target: &Expr, value: &Expr) -> Option<Expr> {
        let derived = [target, value].iter().any(|side| matches!(side.ty, Type::Record(_)));
        if !derived && self.generic(scope, ASSIGNMENT_NAME).is_none() {
            return None;
        }
        let (actuals, span) =
            ([target, value].map(|side| Actual::positional(side.clone())), target.span.to(value.span));
        self.overloaded(scope, ASSIGNMENT_NAME, span, &actuals, span)
    }

    /// `name(args)`, where the name is not that of an array.
    pub(super) fn reference(
        &mut self,
        scope: ScopeId,
        name: &Ident,
        args: &[Arg],
        span: Span,
        call: bool,
    ) -> Result<Expr> {
        let actuals = self.actuals(scope, args)?;
        if let Some(id) = self.device_api(scope, &name.name) {
            return self.checked_call(id, Via::Name, name.span, actuals, span, call);
        }
        let symbol = self.lookup(scope, &name.name);
        let known = if name.name == "atan" && args.len() == 2 { "atan2" } else { &name.name };
        let intrinsic = match self[scope].on_device && !self.externals.contains_key(known) {
            true => intrinsics::on_device(known),
            false => intrinsics::standard(known),
        };
        let mut class = symbol.map(|symbol| self[symbol].class.clone());
        if let Some(specifics) = self.generic(scope, &name.name) {
            let (listed, mut specifics) = (specifics.len(), self.specifics(&specifics));
            // A module that we know only in part may add specifics, but none for device data.
            let has_device_data = actuals.iter().any(|it| self.space(&it.value).is_device());
            let knows_all = listed == specifics.len() && (has_device_data || !self[scope].open);
            specifics.retain(|&id| self[id].result.is_none() == call);
            if let Some(call) = self.choose(scope, specifics.clone(), Via::Generic, name.span, &actuals, span) {
                return Ok(call);
            }
            // A generic may extend an intrinsic or a structure constructor.
            let certain = actuals.iter().all(|actual| actual.value.ty != Type::Unknown && actual.value.rank.is_some());
            class = class.filter(|class| matches!(class, Class::Record(_)));
            // If no rank matches, nvfortran lets an array stand for a sequence of its elements.
            if certain && knows_all && class.is_none() && intrinsic.is_none() {
                let fits = |&id: &ProcedureId| {
                    let args = self.slots(id, &actuals, span).map(|slots| take(&slots, actuals.clone()));
                    !self[self[id].scope].builtin && args.is_ok_and(|args| self.check_arguments(id, &args).is_ok())
                };
                let fitting = specifics.iter().copied().filter(fits).collect();
                if let Some(mut chosen) = self.choose(scope, fitting, Via::Name, name.span, &actuals, span) {
                    if let ExprKind::Call(call) = &mut chosen.kind {
                        call.via = Via::Generic;
                    }
                    return Ok(chosen);
                }
            }
            let is_ours = ["cu", "nvtx", "acc_"].iter().any(|start| name.name.starts_with(start)) || has_device_data;
            if is_ours
                && class.is_none()
                && intrinsic.is_none()
                && specifics.iter().all(|&id| self[self[id].scope].builtin)
            {
                self.explain_misfit(&specifics, name, &actuals, span, call)?;
            }
            if self[scope].on_device && class.is_none() && intrinsic.is_none() {
                return Err(Problem::typing(
                    span,
                    format!("no device procedure of the generic `{}` takes these arguments", name.name),
                ));
            } else if !certain || (class.is_none() && intrinsic.is_none()) {
                return Ok(unresolved(Via::Generic, name.span, actuals, Type::Unknown, span));
            }
        }
        let flags = symbol.map(|symbol| self[symbol].flags).unwrap_or_default();
        let indirect = flags.intersects(Flags::DUMMY | Flags::POINTER);
        let ty = symbol
            .map_or_else(|| self.implicit_type(scope, &name.name).unwrap_or(Type::Unknown), |symbol| self[symbol].ty);
        match (class, symbol, intrinsic) {
            (Some(Class::Procedure(id)), ..) => {
                self.checked_call(id, if indirect { Via::Pointer } else { Via::Name }, name.span, actuals, span, call)
            }
            (Some(Class::Record(record)), ..) => self.structure(scope, record, actuals, span),
            (Some(Class::StatementFunction(..)), Some(symbol), _) => {
                let args = actuals.into_iter().map(|actual| actual.value).collect();
                Ok(Expr::new(ExprKind::StatementFunction(symbol, args), ty, Some(0), span))
            }
            (Some(Class::Intrinsic), Some(symbol), _) => match intrinsics::find(&self[symbol].name) {
                Some(intrinsic) => self.intrinsic(scope, intrinsic, actuals, span),
                None => Ok(unresolved(Via::Implicit, name.span, actuals, Type::Unknown, span)),
            },
            (Some(Class::Opaque), ..) => Ok(unresolved(Via::Implicit, name.span, actuals, Type::Unknown, span)),
            _ if indirect => Ok(unresolved(Via::Pointer, name.span, actuals, ty, span)),
            (None | Some(Class::Variable), _, Some(intrinsic)) if intrinsic.is_subroutine() == call => {
                self.intrinsic(scope, intrinsic, actuals, span)
            }
            (None, ..) if self.is_missing_api(scope, &name.name) => Err(self.undeclared(scope, name)),
            (class, ..) => {
                // Without a declaration it may be one of gfortran's many intrinsics, of any type and rank.
                let procedure = self.externals.get(&name.name).copied();
                let ty = if class.is_some() || procedure.is_some() { ty } else { Type::Unknown };
                let mut expr = unresolved(Via::Implicit, name.span, actuals, ty, span);
                if let ExprKind::Call(call) = &mut expr.kind {
                    call.procedure = procedure.filter(|&id| self[id].dummies.len() == call.args.len());
                }
                Ok(expr)
            }
        }
    }

    /// Says why the nearest specific of a built-in generic does not fit. gfortran never sees these, so it cannot.
    fn explain_misfit(
        &self,
        specifics: &[ProcedureId],
        name: &Ident,
        actuals: &[Actual],
        span: Span,
        call: bool,
    ) -> Result<()> {
        let spelling = self.cooked.text(name.span);
        let misfits = |id: ProcedureId, slots: &[Option<usize>]| {
            let pairs =
                self[id].dummies.iter().zip(slots).filter_map(|(&dummy, slot)| Some((dummy, &actuals[(*slot)?].value)));
            pairs
                .filter(|&(dummy, actual)| {
                    !self.type_fits(dummy, actual)
                        || !self.rank_fits(dummy, actual)
                        || self.distance(id, dummy, actual).is_none()
                })
                .count()
        };
        let arranged = specifics.iter().map(|&id| (id, self.slots_as(spelling, id, actuals, span)));
        match arranged.min_by_key(|(id, slots)| slots.as_ref().map_or(usize::MAX, |slots| misfits(*id, slots))) {
            Some((id, slots)) => self.check_arguments_as(spelling, id, &take(&slots?, actuals.to_vec())),
            None => Err(misused(name.span, spelling, call)),
        }
    }

    /// What a function of the runtime API is in device code, where it takes the place of the host's.
    fn device_api(&self, scope: ScopeId, name: &str) -> Option<ProcedureId> {
        let id = self[self.unit_scope(scope)].procedure.filter(|_| self[scope].on_device)?;
        let is_ours = self.lookup(scope, name).is_none_or(|symbol| self[self[symbol].scope].builtin);
        match self[self.builtin_symbol("cudadevice", name)?].class {
            Class::Procedure(api) if is_ours && !self[id].target().runs_on_host() => Some(api),
            _ => None,
        }
    }

    pub(super) fn has_binding(&self, ty: Type, name: &str) -> bool {
        matches!(ty, Type::Record(record) if self[record].bindings.contains_key(name))
    }

    /// The specific bindings behind a binding's name.
    pub fn bindings(&self, ty: Type, name: &str) -> Vec<(ProcedureId, Pass)> {
        let Type::Record(record) = ty else { return Vec::new() };
        let specific = |name: &str| match self[record].bindings.get(name)? {
            Binding::Specific(procedure, pass) => Some(((*procedure)?, pass.clone())),
            Binding::Generic(_) => None,
        };
        match self[record].bindings.get(name) {
            Some(Binding::Generic(names)) => names.iter().filter_map(|name| specific(name)).collect(),
            _ => specific(name).into_iter().collect(),
        }
    }

    pub(super) fn bound_reference(
        &mut self,
        scope: ScopeId,
        object: Expr,
        name: &Ident,
        args: &[Arg],
        span: Span,
    ) -> Result<Expr> {
        let mut actuals = self.actuals(scope, args)?;
        let bindings = self.bindings(object.ty, &name.name);
        // With one candidate, ranks need not match: an element may start a sequence.
        let via = if bindings.len() == 1 { Via::Name } else { Via::Generic };
        let fitting = bindings.into_iter().filter_map(|(id, pass)| {
            let position = match &pass {
                Pass::First => Some(0),
                Pass::Named(name) => self[id].dummies.iter().position(|&dummy| self[dummy].name == *name),
                Pass::None => None,
            };
            let mut actuals = actuals.clone();
            if let Some((position, &dummy)) =
                position.and_then(|position| Some((position, self[id].dummies.get(position)?)))
            {
                let keyword = Some(Ident { name: self[dummy].name.clone(), span: name.span });
                actuals.insert(position.min(actuals.len()), Actual { keyword, value: object.clone() });
            }
            let mut chosen = self.choose(scope, vec![id], via, name.span, &actuals, span)?;
            if let ExprKind::Call(call) = &mut chosen.kind {
                // Only gfortran can tell which procedure an extension's binding leads to.
                let polymorphic =
                    object.chain().find_map(Expr::whole).is_some_and(|it| self[it].has(Flags::POLYMORPHIC));
                let varies = polymorphic && matches!(object.ty, Type::Record(record) if self.is_overridden(record, id));
                call.via = if varies
                    && self[id].target() != Target::Host
                    && (self[scope].on_device || !self[id].target().runs_on_host())
                {
                    Via::Pointer
                } else {
                    Via::Binding
                };
            }
            Some(chosen)
        });
        let chosen = fitting.min_by_key(|call| self.misfit(scope, call));
        Ok(chosen.unwrap_or_else(|| {
            actuals.insert(0, Actual::positional(object));
            unresolved(Via::Pointer, name.span, actuals, Type::Unknown, span)
        }))
    }

    /// How badly a call suits the side of the machine that makes it, and the memory of its arguments.
    fn misfit(&self, scope: ScopeId, call: &Expr) -> (bool, u32) {
        let ExprKind::Call(Call { procedure: Some(id), args, .. }) = &call.kind else { return (true, u32::MAX) };
        if self[scope].on_device {
            return (self[*id].target() == Target::Host, 0);
        }
        let pairs = self[*id].dummies.iter().zip(args).filter_map(|(&dummy, actual)| Some((dummy, actual.as_ref()?)));
        let distances = pairs.map(|(dummy, actual)| u32::from(self.distance(*id, dummy, actual).unwrap_or(u8::MAX)));
        (self[*id].target() == Target::Device, distances.sum())
    }

    /// An operator or assignment that the user defined, in an interface or bound to an operand's type.
    pub(super) fn overloaded(
        &self,
        scope: ScopeId,
        name: &str,
        at: Span,
        actuals: &[Actual],
        span: Span,
    ) -> Option<Expr> {
        let mut candidates = self.specifics(&self.generic(scope, name).unwrap_or_default());
        candidates.extend(actuals.iter().flat_map(|actual| self.bindings(actual.value.ty, name)).map(|(id, _)| id));
        self.choose(scope, candidates, Via::Generic, at, actuals, span)
    }

    fn specifics(&self, symbols: &[SymbolId]) -> Vec<ProcedureId> {
        let procedure = |&symbol: &SymbolId| match self[symbol].class {
            Class::Procedure(id) => Some(id),
            _ => None,
        };
        symbols.iter().filter_map(procedure).collect()
    }

    /// The candidate that fits best: by side of the machine, by memory space, then by not being elemental.
    fn choose(
        &self,
        scope: ScopeId,
        mut candidates: Vec<ProcedureId>,
        via: Via,
        name: Span,
        actuals: &[Actual],
        span: Span,
    ) -> Option<Expr> {
        candidates.sort();
        candidates.dedup();
        let on_device = self[scope].on_device;
        let mut fitting: Vec<_> = candidates
            .into_iter()
            .filter_map(|id| {
                let slots = self.slots(id, actuals, span).ok()?;
                let elemental = self[id].unit.header.elemental;
                let any_rank = elemental || via == Via::Name;
                let pairs = self[id]
                    .dummies
                    .iter()
                    .zip(&slots)
                    .filter_map(|(&dummy, slot)| Some((dummy, &actuals[(*slot)?].value)));
                let pairs: Vec<_> = pairs.collect();
                let distances = pairs.iter().map(|&(dummy, actual)| {
                    (self.type_fits(dummy, actual) && (any_rank || self.rank_fits(dummy, actual)))
                        .then(|| if on_device { 0 } else { self.distance(id, dummy, actual).unwrap_or(u8::MAX) })
                });
                let distances = distances.collect::<Option<Vec<_>>>()?;
                let wrong_side = self[id].target() == if on_device { Target::Host } else { Target::Device };
                let misplaced = distances.contains(&u8::MAX);
                let looseness: u32 = pairs.iter().map(|&(dummy, actual)| self.looseness(dummy, actual)).sum();
                Some(((wrong_side, misplaced, distances, elemental, looseness), id, slots))
            })
            .collect();
        fitting.sort();
        let (score, id, slots) = fitting.first()?;
        let tied = fitting.get(1).is_some_and(|(next, ..)| next == score);
        (!tied || self[self[*id].scope].builtin)
            .then(|| self.call_expr(*id, via, name, take(slots, actuals.to_vec()), span))
    }

    fn slots(&self, id: ProcedureId, actuals: &[Actual], span: Span) -> Result<Vec<Option<usize>>> {
        self.slots_as(self.cooked.text(self[id].unit.header.name.span), id, actuals, span)
    }

    fn slots_as(&self, name: &str, id: ProcedureId, actuals: &[Actual], span: Span) -> Result<Vec<Option<usize>>> {
        let dummies =
            self[id].dummies.iter().map(|&dummy| (self[dummy].name.as_str(), self[dummy].has(Flags::OPTIONAL)));
        arrange(name, &dummies.collect::<Vec<_>>(), actuals, span)
    }

    fn checked_call(
        &self,
        id: ProcedureId,
        via: Via,
        name: Span,
        actuals: Vec<Actual>,
        span: Span,
        call: bool,
    ) -> Result<Expr> {
        if call != (self[id].unit.header.kind == UnitKind::Subroutine) {
            return Err(misused(name, self[id].name(), call));
        }
        let slots = self.slots(id, &actuals, span)?;
        Ok(self.call_expr(id, via, name, take(&slots, actuals), span))
    }

    fn call_expr(&self, id: ProcedureId, via: Via, name: Span, args: Vec<Option<Expr>>, span: Span) -> Expr {
        let result = self[id].result.map(|result| &self[result]);
        let rank = match self[id].unit.header.elemental {
            true => elemental_rank(args.iter().flatten()),
            false => result.map_or(Some(0), Symbol::rank),
        };
        let ty = result.map_or(Type::Unknown, |result| result.ty);
        Expr::new(ExprKind::Call(Call { procedure: Some(id), via, name, args }), ty, rank, span)
    }

    fn structure(&self, scope: ScopeId, record: RecordId, actuals: Vec<Actual>, span: Span) -> Result<Expr> {
        let components = self[record].components.iter().map(|&id| &self[id]);
        let parameters: Vec<_> =
            components.map(|it| (it.name.as_str(), it.init.is_some() || it.is_dynamic())).collect();
        let kind = match arrange(&self[record].definition.name.name, &parameters, &actuals, span) {
            Ok(slots) => {
                let values = take(&slots, actuals);
                for (&id, value) in self[record].components.iter().zip(&values).filter(|_| self[scope].on_device) {
                    if let Some(value) = value.as_ref().filter(|it| it.rank > Some(0) && it.rank != self[id].rank()) {
                        let message = format!("this has another rank than the component `{}`", self[id].name);
                        return Err(Problem::typing(value.span, message));
                    }
                }
                ExprKind::Structure(record, values)
            }
            Err(problem) if self[scope].on_device => return Err(problem),
            Err(_) => ExprKind::Opaque(actuals.into_iter().map(|actual| actual.value).collect()),
        };
        Ok(Expr::new(kind, Type::Record(record), Some(0), span))
    }

    /// nvfortran widens the arguments of a name such as `dsqrt`, and gives `merge`'s two sources one type.
    fn widen(&self, intrinsic: &Intrinsic, actuals: &mut [Actual], span: Span) {
        let written = self.cooked.text(span).split(['(', ' ']).next().unwrap_or_default().to_ascii_lowercase();
        let is_double =
            written != intrinsic.name && ["d", "cd", "id", "z"].iter().any(|start| written.starts_with(start));
        let common = match (intrinsic.name, &*actuals) {
            ("merge", [first, second, _]) if second.keyword.is_none() => first.value.ty.promote(second.value.ty),
            _ => None,
        };
        for (position, Actual { value, .. }) in actuals.iter_mut().enumerate() {
            let ty = match (common, value.ty) {
                (Some(common), _) if position < 2 && common.is_numeric() => common,
                (_, Type::Real(4) | Type::Complex(4)) if is_double => value.ty.with_kind(8),
                _ => continue,
            };
            *value = self.implied(value.clone(), ty);
        }
    }

    fn intrinsic(
        &self,
        scope: ScopeId,
        intrinsic: &'static Intrinsic,
        mut actuals: Vec<Actual>,
        span: Span,
    ) -> Result<Expr> {
        let mut parameters: Vec<_> =
            intrinsic.parameters.iter().map(|parameter| (parameter.name, parameter.optional)).collect();
        if intrinsic.variadic && actuals.len() > parameters.len() {
            parameters.resize(actuals.len(), ("", true));
        }
        // `sum(a, mask)` leaves out `dim` without naming what follows.
        let dim =
            parameters.iter().position(|(name, _)| *name == "dim").filter(|_| parameters.contains(&("mask", true)));
        if let Some(actual) = dim.and_then(|dim| actuals.get_mut(dim)).filter(|actual| actual.value.ty.is_logical()) {
            actual.keyword.get_or_insert(Ident { name: "mask".into(), span: actual.value.span });
        }
        self.widen(intrinsic, &mut actuals, span);
        let checked = arrange(intrinsic.name, &parameters, &actuals, span).and_then(|slots| {
            let args: Vec<_> = slots.iter().map(|slot| slot.map(|slot| &actuals[slot].value)).collect();
            Ok((self.intrinsic_result(scope, intrinsic, &args)?, slots))
        });
        match checked {
            Ok(((ty, rank), slots)) => {
                Ok(Expr::new(ExprKind::Intrinsic(intrinsic, take(&slots, actuals)), ty, rank, span))
            }
            Err(problem) if self[scope].on_device => Err(problem),
            Err(_) => Ok(Expr::opaque(actuals.into_iter().map(|actual| actual.value).collect(), span)),
        }
    }
}
