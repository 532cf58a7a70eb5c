//! The `loop` and `cache` directives, and `do concurrent`. The loops stay in order, with hints for the scheduler.

use super::region::private_variable;
use crate::ir::{
    self, Bound, Hints, Order, Reduction, Source, StmtKind, Storage, Supply, Unroll, VarId, Variable, reduction_of,
};
use crate::lower::Lowerer;
use crate::problem::{Problem, Result};
use crate::sema::{Expr, ExprKind, Subscript, SymbolId};
use crate::syntax::acc::{Construct, Directive, Key, Kind};
use crate::syntax::ast::{self, Ident, LoopControl};

/// The hints of a loop and of the loops tightly inside it, up to `depth` in all.
fn each_hints(
    stmt: &mut ir::Stmt,
    depth: usize,
    visit: &mut impl FnMut(usize, &mut Hints, &mut Vec<ir::Stmt>),
) -> usize {
    let StmtKind::Do { body, hints: Some(hints), .. } = &mut stmt.kind else { return 0 };
    visit(depth, hints, body);
    let mut inside = body.iter_mut().filter(|stmt| !matches!(stmt.kind, StmtKind::Comment(_) | StmtKind::Label(_)));
    match (inside.next(), inside.next()) {
        (Some(inner), None) if depth > 1 => 1 + each_hints(inner, depth - 1, visit),
        _ => 1,
    }
}

impl<'a> Lowerer<'_, 'a> {
    /// For a loop whose variables begin at `first`.
    pub(in crate::lower) fn hints(&self, first: VarId, written: bool) -> Option<Box<Hints>> {
        self.acc.map(|_| Box::new(Hints { written, own: first..self.procedure.variables.len(), ..Hints::default() }))
    }

    /// Says of the loops that were emitted last that their trips are independent.
    pub(in crate::lower) fn free_last(&mut self, depth: usize) {
        self.output.last_mut().map(|nest| each_hints(nest, depth, &mut |_, hints, _| hints.order = Order::Free));
    }

    pub(in crate::lower) fn directive(&mut self, construct: &'a Construct) -> Result<()> {
        let directive = &construct.directive;
        match directive.kind {
            // CUDA Fortran has placed its threads itself.
            Kind::Loop if self.acc.is_none() => {
                self.inline(&construct.body)?;
                let (count, mut lowered) = (self.count(directive, Key::Unroll)?, self.output.iter_mut().rev());
                let outermost =
                    lowered.find(|stmt| !matches!(stmt.kind, StmtKind::Label(_))).map(|stmt| &mut stmt.kind);
                if let (Some(StmtKind::Do { hints, .. }), Some(count)) = (outermost, count) {
                    hints.get_or_insert_default().unroll = Some(Unroll::By(count));
                }
                Ok(())
            }
            Kind::Loop => self.directed_loop(directive, &construct.body),
            Kind::Atomic => self.atomic_construct(directive, &construct.body),
            Kind::Cache => directive.args(Key::Cache).try_for_each(|arg| self.cache(arg)),
            kind => Err(Problem::device(directive.span, format!("`{}` cannot stand in device code", kind.name()))),
        }
    }

    fn directed_loop(&mut self, directive: &'a Directive, body: &'a [ast::Stmt]) -> Result<()> {
        let first = self.procedure.variables.len();
        let private = directive
            .args(Key::Private)
            .map(|arg| private_variable(self.program, self.scope, arg))
            .collect::<Result<Vec<_>>>()?;
        let (meanings, has_copies) = self.private_copies(&private)?;
        let private: Vec<_> = meanings.iter().filter_map(|(_, meaning)| meaning.variable()).collect();
        let lowered = self.with_meanings(meanings, |lowerer| {
            let clauses = directive.clauses.iter().filter(|clause| clause.key == Key::Reduction);
            let stated = clauses.flat_map(|clause| itertools::iproduct!(&clause.modifier, &clause.args));
            let reductions = stated
                .map(|(operator, arg)| lowerer.analyse(arg).and_then(|it| lowerer.reduced(operator, &it)))
                .collect::<Result<Vec<_>>>()?;
            let (cache, ()) = lowerer.collect(|it| directive.args(Key::Cache).try_for_each(|arg| it.cache(arg)))?;
            Ok((lowerer.block(body, None), reductions, cache))
        });
        let (mut lowered, reductions, mut cache) = lowered?;
        let Some(at) = lowered.iter().rposition(|stmt| matches!(stmt.kind, StmtKind::Do { .. })) else {
            self.output.extend(lowered);
            return match body[0].as_loop() {
                Some((_, LoopControl::While(_) | LoopControl::Forever)) if !directive.has(Key::Seq) => {
                    Err(Problem::device(body[0].site.span, "a `loop` directive needs a loop that counts its trips")
                        .hint("add `seq`, or drop the directive"))
                }
                _ => Ok(()),
            };
        };
        let (tiles, indices): (Vec<_>, _) = (directive.args(Key::Tile).collect(), body[0].heads()[0].counters().len());
        let depth =
            self.count(directive, Key::Collapse)?.map_or(1, |depth| depth as usize).max(tiles.len()).max(indices);
        // A part of an array can be reduced as the whole, if nothing else of it is used.
        let is_plain = reductions
            .iter()
            .all(|&(id, operation, is_whole)| is_whole || reduction_of(&lowered, id) == Some(operation));
        let is_free = directive.has(Key::Independent)
            || indices > 1
            || self.region().is_none_or(|region| region.kind != Kind::Kernels);
        let order = match (directive.has(Key::Seq) || !has_copies, directive.has(Key::Auto) || !is_free || !is_plain) {
            (true, _) => Order::Kept,
            (_, true) => Order::Unknown,
            _ => Order::Free,
        };
        let size = |key| directive.args(key).next().map(|size| size.span);
        let (own, unroll) =
            (first..self.procedure.variables.len(), self.count(directive, Key::Unroll)?.map(Unroll::By));
        let reductions: Vec<_> =
            reductions.into_iter().filter(|it| it.2 || is_plain).map(|(id, operation, _)| (id, operation)).collect();
        let found = each_hints(&mut lowered[at], depth, &mut |left, hints, body| {
            // The first size of a tile is for the innermost loop.
            let tile =
                tiles.get(left - 1).filter(|size| !matches!(size.kind, ast::ExprKind::Star)).map(|size| size.span);
            *hints = Hints {
                order: if order == Order::Unknown && !directive.has(Key::Auto) && is_plain {
                    hints.order
                } else {
                    order
                },
                written: true,
                directed: true,
                gang: directive.has(Key::Gang),
                worker: directive.has(Key::Worker),
                vector: directive.has(Key::Vector),
                width: tile.or(size(Key::Vector).or(size(Key::Worker)).filter(|_| depth == 1)),
                gangs: size(Key::Gang),
                unroll: unroll.filter(|_| left == 1).or(hints.unroll),
                reductions: [&hints.reductions[..], &reductions].concat(),
                private: [&hints.private[..], &private].concat(),
                own: own.clone(),
            };
            if left == 1 {
                body.splice(0..0, std::mem::take(&mut cache));
            }
        });
        self.output.extend(lowered);
        match directive.clauses.iter().find(|it| matches!(it.key, Key::Collapse | Key::Tile)) {
            Some(clause) if found < depth && clause.modifier.is_none() && !self.program.problems.has_errors() => {
                Err(Problem::device(
                    clause.span,
                    format!("this clause needs {depth} counted loops with nothing between them"),
                ))
            }
            _ => Ok(()),
        }
    }

    /// The argument of a clause that takes a small constant.
    fn count(&mut self, directive: &Directive, key: Key) -> Result<Option<i64>> {
        // PGI takes one `unroll` after `parallel` and another after `vector`. Each multiplies a thread's trips.
        let mut product = None;
        for arg in directive.args(key).take(if key == Key::Unroll { usize::MAX } else { 1 }) {
            let count = self.analyse(arg)?.integer().filter(|count| (1..=1024).contains(count));
            let count = count.ok_or_else(|| Problem::typing(arg.span, "this must be a constant from 1 to 1024"))?;
            product = Some((product.unwrap_or(1) * count).min(1024));
        }
        Ok(product)
    }

    /// New variables for these, and whether all could have one. The rest serve as they are, to trips in order.
    fn private_copies(&mut self, variables: &[Expr]) -> Result<(Vec<(SymbolId, ir::Expr)>, bool)> {
        let mut meanings = Vec::new();
        for expr in variables {
            let (Some(id), copy) = (expr.whole(), self.like(expr, Storage::Local)?) else { continue };
            let is_hosts = self.region().is_some()
                && !self.program.enclosing(self.program[id].scope).any(|scope| scope == self.home);
            let source = Source { text: self.text(expr.span).into(), symbol: Some(id), supply: Supply::Private };
            let (source, dynamic) = (Some(source).filter(|_| is_hosts && !expr.is_scalar()), copy.shape.has_strides());
            if source.is_some() || !dynamic {
                let copy = self.add_variable(Variable { source, dynamic, ..copy });
                meanings.push((id, self.variable(copy)));
            }
        }
        let has_all = meanings.len() == variables.len();
        Ok((meanings, has_all))
    }

    /// The variable that an item of a reduction clause is in, the operation, and whether the item is all of the variable.
    pub(super) fn reduced(&mut self, operator: &Ident, item: &Expr) -> Result<(VarId, Reduction, bool)> {
        let operation = Reduction::named(&operator.name)
            .ok_or_else(|| Problem::syntax(operator.span, format!("`{}` is no reduction", operator.name)))?;
        if !operation.accepts(item.ty) || !self.program.is_variable(item) {
            return Err(Problem::typing(
                item.span,
                format!("`{}` cannot reduce {}", operator.name, self.program.type_name(item.ty)),
            ));
        }
        let (whole, is_whole) = match &item.kind {
            ExprKind::Index(array, subscripts) => (&**array, subscripts.iter().all(Subscript::is_whole)),
            _ => (item, true),
        };
        let id = self.whole(whole)?.variable().filter(|&id| !self.procedure.variables[id].open);
        let id = id.ok_or_else(|| {
            Problem::unsupported(item.span, "a reduction into this data").hint("reduce into a scalar, and assign that")
        })?;
        Ok((id, operation, is_whole))
    }

    /// A `do concurrent`, whose trips are independent by definition.
    pub(in crate::lower) fn concurrent_loop(
        &mut self,
        header: &ast::Concurrent,
        construct: &'a ast::Construct,
    ) -> Result<()> {
        self.scope = self.program.concurrent_scope(self.scope, header)?;
        let (first, mut locals, mut starts, mut reductions) =
            (self.procedure.variables.len(), Vec::new(), Vec::new(), Vec::new());
        for (clause, name) in
            header.locality.iter().flat_map(|clause| clause.names.iter().map(move |name| (clause, name)))
        {
            match (clause.keyword.name.as_str(), &clause.operator) {
                (_, Some(operator)) => {
                    let variable = self.program.name(self.scope, name)?;
                    reductions.push(self.reduced(operator, &variable).map(|(id, operation, _)| (id, operation))?);
                }
                (keyword @ ("local" | "local_init"), _) => {
                    let variable = self.program.name(self.scope, name)?;
                    starts.push((keyword == "local_init").then(|| self.whole(&variable)).transpose()?);
                    locals.push(variable);
                }
                _ => {}
            }
        }
        let (meanings, has_copies) = self.private_copies(&locals)?;
        if !has_copies {
            return Err(Problem::unsupported(
                header.locality_span,
                "a local copy of an array of this shape, in device code,",
            ));
        }
        let private: Vec<_> = meanings.iter().filter_map(|(_, meaning)| meaning.variable()).collect();
        let body = |lowerer: &mut Self| {
            let (start, ()) = lowerer.collect(|lowerer| {
                for (&id, original) in private.iter().zip(starts).filter_map(|(id, start)| Some((id, start?))) {
                    let rank = lowerer.procedure.variables[id].shape.rank();
                    let extents: Vec<_> =
                        (0..rank).map(|dim| lowerer.declared_bound(&original, Bound::Extent, dim)).collect();
                    let [to, from] = [lowerer.variable(id), original].map(|array| lowerer.typical_element(array, rank));
                    lowerer.for_each(&extents, |at| vec![StmtKind::Assign(to.at(at), from.at(at))]);
                }
                Ok(())
            })?;
            Ok([start, lowerer.with_meanings(meanings, |lowerer| lowerer.loop_body(construct))].concat())
        };
        self.over_indices(header, body)?;
        let own = first..self.procedure.variables.len();
        let mut mark = |_, hints: &mut Hints, _: &mut Vec<_>| {
            *hints = Hints {
                order: Order::Free,
                written: true,
                directed: true,
                reductions: reductions.clone(),
                private: private.clone(),
                own: own.clone(),
                ..Hints::default()
            };
        };
        self.output.last_mut().map(|nest| each_hints(nest, header.counters.len(), &mut mark));
        Ok(())
    }

    fn cache(&mut self, arg: &ast::Expr) -> Result<()> {
        let item = self.analyse(arg)?;
        let (whole, subscripts) = if let ExprKind::Index(array, subscripts) = &item.kind {
            (&**array, &subscripts[..])
        } else {
            (&item, &[][..])
        };
        let Some(rank @ 1..) = whole.rank.filter(|_| whole.whole().is_some()) else {
            return Err(Problem::typing(arg.span, "`cache` takes arrays and their sections"));
        };
        let mut args = vec![self.whole(whole)?];
        for dim in 0..rank {
            for (end, bound) in [Bound::Lower, Bound::Upper].into_iter().enumerate() {
                let given = subscripts.get(dim).and_then(|subscript| match subscript {
                    Subscript::Index(index) => Some(index),
                    Subscript::Range(range) => range[end].as_ref(),
                });
                let declared = self.declared_bound(&args[0], bound, dim);
                args.push(given.map_or(Ok(declared), |given| self.integer(given))?);
            }
        }
        self.perform("cache", args);
        Ok(())
    }
}
