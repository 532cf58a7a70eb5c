//! `allocate` for device and pinned data.
//!
//! gfortran keeps the descriptor and calls `malloc`, which the runtime wraps. Told beforehand, it
//! answers the next call from the device. So nothing else may allocate in between: the bounds are
//! evaluated first, each object gets its own statement, and the runtime checks the outcome.

use itertools::Itertools;

use super::assign::bounds_of;
use super::{Rewriter, in_block};
use crate::problem::{Problem, Result};
use crate::sema::{Call, Expr, ExprKind, Subscript, Type};
use crate::syntax::ast::{self, Arg, Space, TypeSpec};

impl Rewriter<'_, '_> {
    /// The statements that allocate the objects, if any is not plain host data.
    pub(super) fn allocate(
        &mut self,
        ty: Option<&TypeSpec>,
        objects: &[ast::Expr],
        options: &[Arg],
    ) -> Result<Option<Vec<String>>> {
        let objects = self.program.exprs(self.scope, objects)?;
        let mut option = |name: &str| {
            let found =
                options.iter().find(|option| option.keyword.as_ref().is_some_and(|keyword| keyword.name == name));
            found.map(|option| self.program.expr(self.scope, &option.value)).transpose()
        };
        let (source, mold, stat, message, pinned) =
            (option("source")?, option("mold")?, option("stat")?, option("errmsg")?, option("pinned")?);
        if let Some(stream) = option("stream")? {
            return Err(Problem::unsupported(stream.span, "allocation on a stream"));
        }
        for object in &objects {
            object.subscripts().try_for_each(|subscript| self.evaluate(subscript).map(drop))?;
        }
        source.iter().try_for_each(|source| self.check_copy(source))?;
        let plain = |data: &Expr| self.program.space(data) == Space::Host;
        let typeless = objects.iter().all(|object| object.ty == Type::Unknown);
        if objects.iter().all(plain)
            && pinned.is_none()
            && (typeless || source.as_ref().is_none_or(|source| !self.is_device(source)))
        {
            return source.as_ref().map_or(Ok(None), |source| self.evaluate(source).map(|_| None));
        }
        objects.iter().for_each(|object| self.pin_subscripts(object));
        for model in source.iter().chain(&mold) {
            if self.program.is_variable(model) {
                self.designator(model)?;
                self.pin_subscripts(model);
            } else {
                self.evaluate(model)?;
                self.pin(model);
            }
        }
        let keywords = [("stat", &stat), ("errmsg", &message)].into_iter();
        let status = keywords
            .filter_map(|(keyword, value)| Some(format!(", {keyword}={}", self.render(value.as_ref()?.span))))
            .join("");
        let stat = stat.map(|stat| self.render(stat.span));
        let guarded = |statements: Vec<String>| match &stat {
            Some(stat) => [vec![format!("if ({stat} == 0) then")], statements, vec!["end if".into()]].concat(),
            None => statements,
        };
        let mut statements: Vec<_> = stat.iter().map(|stat| format!("{stat} = 0")).collect();
        for object in &objects {
            let (variable, bounds) = self.object(object, source.as_ref().or(mold.as_ref()))?;
            if !variable.whole().is_some_and(|id| self.program[id].is_dynamic()) && variable.root().is_some() {
                return Err(Problem::typing(
                    variable.span,
                    format!("`{}` is neither allocatable nor a pointer", self.text(variable.span)),
                ));
            }
            let prefix = ty
                .filter(|_| variable.ty.kind().is_none())
                .map(|ty| format!("{} :: ", self.text(ty.span)))
                .unwrap_or_default();
            let name = self.render(variable.span);
            statements.extend(guarded(
                self.allocation(variable, &name, bounds, None, &status)
                    .into_iter()
                    .map(|statement| {
                        statement
                            .strip_prefix("allocate(")
                            .map_or(statement.clone(), |rest| format!("allocate({prefix}{rest}"))
                    })
                    .collect(),
            ));
            if let Some(source) = &source {
                let copy = self.assignment(variable, source, false)?;
                statements
                    .extend(guarded(copy.unwrap_or_else(|| vec![format!("{name} = {}", self.render(source.span))])));
            }
        }
        if let Some(pinned) = pinned {
            let all = objects.iter().all(|object| self.program.space(object) == Space::Pinned);
            let outcome =
                if all { stat.map_or(".true.".into(), |stat| format!("{stat} == 0")) } else { ".false.".into() };
            statements.push(format!("{} = {outcome}", self.render(pinned.span)));
        }
        Ok(Some(statements))
    }

    pub(super) fn is_allocation_call(&self, call: &Call) -> bool {
        let procedure = call.procedure.map(|id| &self.program[id]);
        procedure
            .is_some_and(|it| self.program[it.scope].builtin && matches!(it.name().as_str(), "cudamalloc" | "cudafree"))
    }

    /// `cudaMalloc` and `cudaFree` change a descriptor, so they become statements before this one.
    pub(super) fn allocation_call(&mut self, call: &Call, expr: &Expr) -> Result<()> {
        let array = call.args[0].as_ref().unwrap_or(expr);
        let suits = array.rank == Some(1)
            && self.is_device(array)
            && array.whole().is_some_and(|id| self.program[id].is_dynamic());
        let Some(number) = self.expansion.as_ref().map(|expansion| expansion.declarations.len()).filter(|_| suits)
        else {
            return Err(Problem::unsupported(
                expr.span,
                format!("`{}` here, or on anything but a device array of rank 1,", self.text(call.name)),
            ));
        };
        self.designator(array)?;
        let (name, status) = (self.render(array.span), format!("cufo_status_{number}"));
        let (mut statements, error) = match call.args.get(1).and_then(Option::as_ref) {
            Some(count) => {
                self.evaluate(count)?;
                (
                    self.allocation(
                        array,
                        &name,
                        vec![["1".into(), self.render(count.span)]],
                        None,
                        &format!(", stat={status}"),
                    ),
                    2,
                )
            }
            None => (vec![format!("deallocate({name}, stat={status})")], 1),
        };
        statements.push(format!("if ({status} /= 0) {status} = {error}"));
        let expansion = self.expansion.get_or_insert_default();
        expansion.declarations.push(format!("integer :: {status}"));
        expansion.before.extend(statements);
        self.host.edits.replace(expr.span, status);
        Ok(())
    }

    /// Splits an object into its variable and its bounds, which `model` gives if it has none.
    fn object<'e>(&self, object: &'e Expr, model: Option<&Expr>) -> Result<(&'e Expr, Vec<[String; 2]>)> {
        let missing = || Problem::typing(object.span, "this array needs its bounds");
        let ExprKind::Index(variable, subscripts) = &object.kind else {
            return match (object.rank.unwrap_or(0), model) {
                (0, _) => Ok((object, Vec::new())),
                (rank, model) => Ok((object, bounds_of(&self.render(model.ok_or_else(missing)?.span), rank))),
            };
        };
        let bounds = subscripts.iter().map(|subscript| match subscript {
            Subscript::Index(upper) => Some(["1".into(), self.render(upper.span)]),
            Subscript::Range(range) => {
                Some([self.render(range[0].as_ref()?.span), self.render(range[1].as_ref()?.span)])
            }
        });
        Ok((variable, bounds.collect::<Option<_>>().ok_or_else(missing)?))
    }

    /// Allocates `variable`, written `name`, in its own memory. Static data has `Some` of its global's index, or -1.
    pub(super) fn allocation(
        &mut self,
        variable: &Expr,
        name: &str,
        bounds: Vec<[String; 2]>,
        global: Option<i64>,
        status: &str,
    ) -> Vec<String> {
        let place = match (self.program.space(variable), global) {
            (Space::Managed, _) => "cufo_managed",
            (_, Some(_)) => "cufo_static",
            (Space::Pinned, _) => "cufo_pinned",
            (space, _) if space.is_device() => "cufo_device",
            _ => {
                let shape = bounds.iter().map(|pair| pair.join(":")).join(", ");
                return vec![format!(
                    "allocate({name}{}{status})",
                    if bounds.is_empty() { shape } else { format!("({shape})") }
                )];
            }
        };
        let (mut declarations, mut statements, mut shape) = (Vec::new(), Vec::new(), String::new());
        if !bounds.is_empty() {
            declarations.push(format!("integer(8) :: cufo_bounds({})", 2 * bounds.len()));
            statements.push(format!("cufo_bounds = [integer(8) :: {}]", bounds.iter().flatten().join(", ")));
            shape = format!(
                "({})",
                (1..=bounds.len())
                    .map(|dim| format!("cufo_bounds({}):cufo_bounds({})", 2 * dim - 1, 2 * dim))
                    .join(", ")
            );
        }
        // gfortran stores default values as it allocates.
        let staged = self.program.has_defaults(variable.ty) && self.program.space(variable).is_device();
        let place = if staged { format!("{place} + cufo_staged") } else { place.into() };
        let checked = u8::from(status.contains("stat="));
        statements.push(format!("call cufo_place_next({}, {place}, {}, {checked})", self.site(), global.unwrap_or(-1)));
        statements.push(format!("allocate({name}{shape}{status})"));
        statements.push(format!("call cufo_placed({name})"));
        in_block(declarations, statements)
    }
}
