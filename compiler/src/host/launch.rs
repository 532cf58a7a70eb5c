//! Kernel launches: chevrons, and the loop nests under `!$cuf kernel do`.

use super::Rewriter;
use crate::problem::{Problem, Result};
use crate::sema::{Expr, Flags, ProcedureId, SymbolId, Type};
use crate::source::Span;
use crate::syntax::ast::{self, Arg, Chevrons, CufKernel, Stmt};

impl<'a> Rewriter<'_, 'a> {
    pub(super) fn launch(
        &mut self,
        callee: &ast::Expr,
        chevrons: &Chevrons,
        args: &[Arg],
        span: Span,
    ) -> Result<Vec<String>> {
        let call = self.program.subroutine(self.scope, callee, args, span)?;
        let (id, args) = self.program.launched(&call, callee.span)?;
        let kernel = self.device.procedure(self.program, id, callee.span)?;
        let id = self.program.checked_definition(id, callee.span)?;
        self.program.check_arguments(id, args)?;
        let cooperative = self.device.module.procedures[kernel].cooperative;
        let sizes = [(&chevrons.grid, cooperative), (&chevrons.block, false)].map(|(size, open)| match &size[..] {
            [ast::Expr { kind: ast::ExprKind::Star, .. }] if open => Ok("cufo_star".into()),
            [size] => self.launch_size(size),
            _ => Err(Problem::syntax(chevrons.span, "expected a grid and a block")),
        });
        let [grid, block] = sizes;
        let mut statements = vec![self.configure(kernel, [grid?, block?], Some(chevrons))?];
        for (dummy, actual) in self.program[id].dummies.clone().into_iter().zip(args) {
            match actual {
                Some(actual) => statements.extend(self.kernel_argument(id, dummy, actual)?),
                None => statements.push("call cufo_pass()".into()),
            }
        }
        statements.push("call cufo_launch()".into());
        Ok(statements)
    }

    /// The index in the manifest of the kernel with this index among all device procedures.
    pub(super) fn kernel_index(&self, procedure: usize) -> usize {
        self.device.module.procedures[..procedure].iter().filter(|procedure| procedure.is_kernel).count()
    }

    /// A grid or a block: an integer or a `dim3`.
    fn launch_size(&mut self, syntax: &ast::Expr) -> Result<String> {
        if let ast::ExprKind::Star = syntax.kind {
            return Err(Problem::device(
                syntax.span,
                "only a kernel loop, or the grid of a `grid_global` kernel, can leave its size to `*`",
            ));
        }
        let size = self.program.expr(self.scope, syntax)?;
        let is_dim3 = matches!(size.ty, Type::Record(record) if self.program[record].definition.name.name == "dim3");
        if !(is_dim3 || matches!(size.ty, Type::Integer(_) | Type::Unknown)) || size.rank.is_some_and(|rank| rank > 0) {
            return Err(Problem::typing(size.span, "a grid or a block must be one integer or a `type(dim3)`"));
        }
        self.evaluate(&size).map(|_| self.render(size.span))
    }

    /// `procedure` is the kernel's index among all device procedures.
    fn configure(
        &mut self,
        procedure: usize,
        [grid, block]: [String; 2],
        chevrons: Option<&Chevrons>,
    ) -> Result<String> {
        let mut integer = |syntax: Option<&ast::Expr>, absent: &str| {
            syntax.map_or(Ok(absent.into()), |syntax| self.operand(syntax).map(|text| format!("cufo_int({text}, 8)")))
        };
        let bytes = integer(chevrons.and_then(|chevrons| chevrons.bytes.as_ref()), "0_8")?;
        let stream = integer(chevrons.and_then(|chevrons| chevrons.stream.as_ref()), "cufo_star")?;
        let kernel = self.kernel_index(procedure);
        Ok(format!("call cufo_configure({}, {kernel}, {grid}, {block}, {bytes}, {stream})", self.site()))
    }

    fn kernel_argument(&mut self, kernel: ProcedureId, dummy: SymbolId, actual: &Expr) -> Result<Vec<String>> {
        let symbol = self.program[dummy].clone();
        if symbol.has(Flags::VALUE) {
            self.evaluate(actual)?;
            let text = self.converted(actual, symbol.length.map_or(symbol.ty, Type::Text));
            return Ok(vec![self.pass_expression(&text, symbol.ty, self.program.is_variable(actual))]);
        }
        if !self.program.is_variable(actual)
            || !(self.program.space(actual).is_reachable() || self.program.may_be_managed(actual))
        {
            let problem = self.misplaced(actual, false, Some(dummy), self.program[kernel].name());
            return Err(match symbol.rank() {
                Some(0) => problem
                    .hint(format!("to hand a host scalar to a kernel, give `{}` the `value` attribute", symbol.name)),
                _ => problem.hint("copy it to an array with the `device` attribute, and pass that"),
            });
        }
        match self.parted_array(actual) {
            Some(_) => self.gathered(actual, symbol.intent != Some(ast::Intent::In))?,
            None => self.designator(actual)?,
        }
        let open = actual.whole().is_some_and(|id| self.program[id].is_assumed_size());
        Ok(self.pass(&self.render(actual.span), actual.ty, symbol.is_dynamic() && symbol.rank() > Some(0), open))
    }

    /// Passes data by its address. `open` is for an assumed-size array.
    pub(super) fn pass(&self, text: &str, ty: Type, with_bounds: bool, open: bool) -> Vec<String> {
        let bounds = with_bounds.then(|| format!("call cufo_pass_bounds(cufo_lbound({text}, kind=8))"));
        let open = open.then(|| "call cufo_pass_open()".into());
        std::iter::once(format!("call {}({text})", self.routine("cufo_pass", ty))).chain(bounds).chain(open).collect()
    }

    /// For a variable, or an expression of an intrinsic type.
    pub(super) fn pass_value(&self, text: String, ty: Type) -> String {
        self.pass_expression(&text, ty, true)
    }

    /// `type(*)` refuses types with bindings, and gfortran 12 crashes on C's pointers and on a pointer function's
    /// result. Bytes do for all of them, but cost an allocation.
    fn pass_expression(&self, text: &str, ty: Type, is_variable: bool) -> String {
        let Type::Record(record) = ty else { return format!("call cufo_pass({text})") };
        match &*self.program[record].definition.name.name {
            "c_ptr" => format!("call cufo_pass(cufo_bits({text}))"),
            name if is_variable && name != "c_funptr" && !self.program.has_bindings(ty) => {
                format!("call cufo_pass({text})")
            }
            _ => format!("call cufo_pass(cufo_transfer({text}, [0_1]))"),
        }
    }

    pub(super) fn kernel_loop(&mut self, directive: &CufKernel, nest: &'a Stmt, span: Span) -> Result<Vec<String>> {
        let region = self.device.region(self.program, self.scope, directive, nest, span)?;
        let chevrons = directive.chevrons.as_ref();
        let grid = self.loop_sizes(chevrons.map_or(&[], |chevrons| &chevrons.grid), region.loops.len())?;
        let block = self.loop_sizes(chevrons.map_or(&[], |chevrons| &chevrons.block), region.loops.len())?;
        let mut statements = vec![self.configure(region.procedure, [grid, block], chevrons)?];
        for counter in region.loops {
            let mut bounds = counter.bounds().map(|bound| self.operand(bound)).collect::<Result<Vec<_>>>()?;
            bounds.resize(3, "1".into());
            statements.push(format!("call cufo_pass([integer(8) :: {}])", bounds.join(", ")));
        }
        for capture in &region.captures {
            match capture.by_value {
                true => statements.push(self.pass_value(self.text(capture.span).into(), capture.ty)),
                false => statements.extend(self.pass(
                    &self.render(capture.span),
                    capture.ty,
                    capture.with_bounds,
                    capture.is_open,
                )),
            }
        }
        statements.push("call cufo_launch()".into());
        let reductions = region.captures.iter().filter(|capture| capture.is_reduction);
        statements.extend(reductions.map(|capture| format!("call cufo_take({})", self.text(capture.span))));
        Ok(statements)
    }

    /// A kernel loop's grid or block, as a list in which a star is left to the runtime.
    fn loop_sizes(&mut self, sizes: &[ast::Expr], loops: usize) -> Result<String> {
        if let Some(extra) = sizes.get(loops.min(3)) {
            return Err(Problem::device(
                extra.span,
                format!("there are more sizes here than the {} parallel loops", loops.min(3)),
            ));
        }
        let is_star = |size: &ast::Expr| matches!(size.kind, ast::ExprKind::Star);
        if let [only] = sizes
            && !is_star(only)
        {
            return self.launch_size(only);
        }
        let listed = sizes.iter().map(|size| if is_star(size) { Ok("cufo_star".into()) } else { self.operand(size) });
        let mut listed = listed.collect::<Result<Vec<_>>>()?;
        listed.resize(3, if sizes.len() > 1 { "1" } else { "cufo_star" }.into());
        Ok(format!("[integer(8) :: {}]", listed.join(", ")))
    }
}
