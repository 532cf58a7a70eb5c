//! `!$cuf kernel do`: a loop nest in host code becomes a kernel.

use super::{Device, Lowerer, Subject};
use crate::ir::{self, Shape, StmtKind, Storage, Type, Variable};
use crate::problem::{Problem, Result};
use crate::sema::{Program, ScopeId, SymbolId};
use crate::source::Span;
use crate::syntax::ast::{self, Counter, CufKernel, LoopControl, Stmt};

/// A designator in host code that the kernel takes as an argument.
#[derive(Clone, Copy)]
pub struct Capture {
    pub span: Span,
    pub ty: Type,
    /// Whether it is a host scalar.
    pub by_value: bool,
    /// Whether the kernel needs its lower bounds.
    pub with_bounds: bool,
    /// Whether it is an assumed-size array.
    pub is_open: bool,
    /// Whether it gets a result back.
    pub is_reduction: bool,
}

/// What host code must pass to launch a loop nest: the loops' bounds, then the captures.
pub struct KernelLoop<'a> {
    /// The kernel's index in the module.
    pub procedure: usize,
    /// Innermost first.
    pub loops: Vec<&'a Counter>,
    pub captures: Vec<Capture>,
}

impl Device {
    /// Lowers the nest under a directive at `span`, which stands in `scope`.
    pub fn region<'a>(
        &mut self,
        program: &mut Program<'a>,
        scope: ScopeId,
        directive: &CufKernel,
        nest: &'a Stmt,
        span: Span,
    ) -> Result<KernelLoop<'a>> {
        let unit = program[program.unit_scope(scope)].unit.map_or("", |unit| unit.header.name.name.as_str());
        let name = format!("{unit}_{}", program.cooked.origin(span).line);
        let first = self.module.procedures.len();
        let mut lowerer = Lowerer::new(program, self, Subject::Region(scope));
        lowerer.procedure = ir::Procedure { name, span, is_kernel: true, ..ir::Procedure::default() };
        lowerer.span = span;
        let mark = lowerer.program.problems.mark();
        let loops = lowerer.nest_of(directive, nest)?;
        // With statements missing, scalars would seem to be read before they are set.
        let captures = if lowerer.program.problems.errors_since(mark) {
            Vec::new()
        } else {
            lowerer.classify(&reductions(directive, nest))?
        };
        let procedure = lowerer.procedure;
        self.module.procedures.push(procedure);
        let procedure = self.module.procedures.len() - 1;
        self.settle(program, first);
        Ok(KernelLoop { procedure, loops, captures })
    }
}

/// The operators and variables that the directive names, and a `do concurrent` under it.
fn reductions<'r>(directive: &'r CufKernel, nest: &'r Stmt) -> Vec<(&'r ast::Ident, &'r ast::Ident)> {
    let clauses =
        if let Some((_, LoopControl::Concurrent(header))) = nest.as_loop() { &header.locality[..] } else { &[] };
    let stated = clauses.iter().flat_map(|clause| itertools::iproduct!(&clause.operator, &clause.names));
    directive.reductions.iter().map(|(operator, name)| (operator, name)).chain(stated).collect()
}

impl<'a> Lowerer<'_, 'a> {
    /// Finds the parallel loops and lowers what is inside them.
    fn nest_of(&mut self, directive: &CufKernel, nest: &'a Stmt) -> Result<Vec<&'a Counter>> {
        let mut depth = 1;
        if let Some(given) = &directive.depth {
            let value = self.analyse(given)?.integer().filter(|depth| (1..=7).contains(depth));
            depth = value
                .ok_or_else(|| Problem::typing(given.span, "the number of loops must be a constant from 1 to 7"))?
                as usize;
        }
        let (mut loops, mut stmt) = (Vec::new(), nest);
        let (innermost, header) = loop {
            let not_counted = || {
                Problem::device(
                    stmt.site.span,
                    format!("the directive needs {depth} counted loops with nothing between them"),
                )
            };
            let (construct, control) = stmt.as_loop().ok_or_else(not_counted)?;
            self.enter(construct, true);
            match control {
                LoopControl::Counted(counter) => loops.insert(0, &**counter),
                LoopControl::Concurrent(header) => {
                    self.scope = self.program.concurrent_scope(self.scope, header)?;
                    self.localise(header)?;
                    loops.splice(0..0, &header.counters);
                    break (construct, Some(header));
                }
                _ => return Err(not_counted()),
            }
            let mut inside = construct.arms[0].body.iter().filter(|stmt| !matches!(stmt.kind, ast::StmtKind::Continue));
            stmt = match (inside.next(), inside.next_back()) {
                _ if loops.len() == depth => break (construct, None),
                (Some(only), None) => only,
                (first, last) => {
                    let stray = first.filter(|first| first.as_loop().is_none()).or(last).unwrap_or(stmt);
                    return Err(Problem::device(
                        stray.site.span,
                        format!("the directive needs {depth} counted loops with nothing between them"),
                    ));
                }
            };
        };

        let indices = self.indices(loops.iter().map(|counter| &counter.variable))?;
        let index_ids: Vec<SymbolId> = indices.iter().map(|&(id, _)| id).collect();
        let variables: Vec<_> = indices.iter().filter_map(|(_, index)| index.variable()).collect();
        self.meanings.extend(indices);
        let mut body = self.loop_body(innermost);
        if let Some(header) = header {
            body = self.under_mask(header, body)?;
        }
        for (axis, (counter, variable)) in loops.iter().zip(variables).enumerate() {
            let bounds = self.program.exprs(self.scope, counter.bounds())?;
            if let Some(bound) =
                bounds.iter().find(|bound| bound.any(&|part| part.whole().is_some_and(|id| index_ids.contains(&id))))
            {
                return Err(Problem::device(
                    bound.span,
                    "the bounds of a parallel loop cannot depend on another parallel loop",
                )
                .hint("make fewer loops parallel: those inside them run in order in each thread"));
            }
            let step = bounds
                .get(2)
                .map_or(Some(1), |step| step.integer().filter(|&step| step != 0 && i32::try_from(step).is_ok()));
            let name = format!("{}_loop", self.text(counter.variable.span));
            let bounds = self.add_variable(Variable::new(name, Type::Integer(8), Storage::Loop, Shape::Scalar));
            self.procedure.parameters.push(bounds);
            let unroll = ir::Unroll::trips_each(self.unroll(counter));
            if unroll > 1 && self.program.options.tells_of_unrolling {
                let text = format!("each thread's share of this loop is unrolled {unroll} times");
                self.program.problems.push(Problem::info(counter.variable.span, text));
            }
            body = vec![ir::Stmt {
                kind: StmtKind::Parallel { variable, bounds, axis, step, unroll, body },
                span: counter.variable.span,
            }];
        }
        self.procedure.body = body;
        Ok(loops)
    }
}
