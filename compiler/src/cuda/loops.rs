//! Loops: those that are statements, and those that fold an array within an expression.

use itertools::Itertools;

use super::Printer;
use super::expr::SUM;
use super::scopes::{Place, accumulator};
use crate::ir::{BinaryOp, Expr, ExprKind, INDEX, Reduction, Stmt, StmtKind, Storage, Unroll, VarId};

/// Memory is kept busy if every thread waits for this much at once. Unrolling further would only cost registers.
const BUSY_BYTES: usize = 16;

impl Printer<'_> {
    /// The size of the different elements of device memory that a loop's body names.
    fn bytes_each_trip(&self, stmt: &Stmt) -> usize {
        let is_far =
            |id: VarId| matches!(self.procedure.variables[id].storage, Storage::Reference | Storage::Global(_));
        let (mut elements, mut bytes) = (Vec::new(), 0);
        stmt.each_expr(&mut |expr| {
            let is_element = matches!(expr.kind, ExprKind::Element(..)) && expr.root().is_some_and(is_far);
            if is_element && bytes < BUSY_BYTES && !elements.contains(&expr) {
                elements.push(expr);
                bytes += self.shared.module.layout(expr.ty).0;
            }
        });
        bytes
    }

    pub(super) fn pragma(&self, stmt: &Stmt) -> Option<String> {
        let unroll = match &stmt.kind {
            StmtKind::Do { hints: Some(hints), .. } => hints.unroll?,
            StmtKind::Parallel { unroll: count @ 2.., .. } => Unroll::By(*count),
            // Unrolling a loop that mostly makes one trip would only add a division.
            StmtKind::Parallel { .. } if !self.procedure.synchronizes => Unroll::By(1),
            StmtKind::Parallel { .. } if self.bytes_each_trip(stmt) >= BUSY_BYTES => Unroll::By(1),
            _ => return None,
        };
        Some(match unroll {
            Unroll::Fully => "#pragma unroll".into(),
            Unroll::By(factor) => format!("#pragma unroll {factor}"),
        })
    }

    pub(super) fn repetition(&mut self, stmt: &Stmt) {
        let heading = match &stmt.kind {
            StmtKind::Do { variable, first, last, step, body, .. } => {
                self.counted(*variable, [first, last, step], body)
            }
            StmtKind::While(condition, _) => format!("while ({})", self.expr(condition)),
            StmtKind::Share { team, counters, .. } => {
                let loops = counters.iter().map(|it| {
                    let step = (it.step.integer() != Some(1)).then_some(&it.step);
                    format!("cufo::over({})", self.list([&it.first, &it.last].into_iter().chain(step)))
                });
                let loops = loops.collect_vec().join(", ");
                let depth = if counters.len() > 1 { format!(", {}", counters.len()) } else { String::new() };
                let share = format!("cufo::Share<cufo::{team:?}{depth}>({loops})");
                return self.ranged(stmt, &stmt.own_variables(), share);
            }
            StmtKind::Parallel { variable, bounds, axis, step, .. } => {
                let (share, bounds) =
                    (if self.procedure.one_trip_each { "OneTrip" } else { "Spread" }, &self.variables[*bounds]);
                let step = match step {
                    Some(1) => String::new(),
                    Some(step) => format!(", {step}"),
                    None => format!(", {bounds}.step"),
                };
                return self.ranged(stmt, &[*variable], format!("cufo::{share}<Index, {axis}>({bounds}{step})"));
            }
            _ => unreachable!("only loops come here"),
        };
        self.begin_loop(stmt);
        self.braced(heading, stmt.parts().1[0]);
    }

    fn begin_loop(&mut self, stmt: &Stmt) {
        let pragma = self.pragma(stmt).filter(|_| !self.out.flat);
        self.out.locate(self.shared.cooked, stmt.span, usize::from(pragma.is_some()));
        pragma.into_iter().for_each(|pragma| self.out.line(pragma));
    }

    /// A loop over a range of the header's, whose items are the values of `variables`.
    fn ranged(&mut self, stmt: &Stmt, variables: &[VarId], range: String) {
        let below = height(stmt.parts().1[0]);
        let types = variables.iter().enumerate().map(|(above, &id)| self.own(id, below + above)).collect_vec();
        let (mut item, mut copies) = (format!("{}{}", types[0], self.variables[variables[0]]), Vec::new());
        if let ([id], true) = (variables, types[0].is_empty()) {
            let (ty, trip) = (self.shared.type_name(self.procedure.variables[*id].ty), self.claim("trip"));
            copies.push(format!("{item} = {trip};"));
            item = format!("{ty} {trip}");
        } else if variables.len() > 1 {
            let trip = self.claim("trip");
            let each = types.iter().zip(variables).enumerate();
            copies.extend(each.map(|(depth, (ty, &id))| format!("{ty}{} = {trip}.of[{depth}];", self.variables[id])));
            item = format!("auto {trip}");
        }
        self.begin_loop(stmt);
        self.out.line(format!("for ({item} : {range}) {{"));
        if !copies.is_empty() {
            self.out.line(copies.join(" "));
        }
        self.block(stmt.parts().1[0]);
        self.out.line("}");
    }

    fn counted(&mut self, variable: VarId, [first, last, step]: [&Expr; 3], body: &[Stmt]) -> String {
        let constant_step = match step.kind {
            ExprKind::Constant(index) => self.shared.module.constants[index].value.integer(),
            _ => step.integer(),
        };
        let written = self.shared.module.written_by(body);
        let may_change = |part: &Expr| match part.kind {
            ExprKind::Variable(id) => {
                let it = &self.procedure.variables[id];
                let is_private = matches!(it.storage, Storage::Local | Storage::Value) && !it.pointer;
                let resized = it.storage == Storage::Heap || it.rebound;
                id == variable || resized || (it.shape.rank() == 0 && (!is_private || written.contains(&id)))
            }
            ExprKind::Target(_) | ExprKind::Pointee(_) | ExprKind::Described(_) => true,
            ExprKind::Builtin(name, _) => !matches!(name, "max" | "min" | "mod" | "trips"),
            ExprKind::Element(..) | ExprKind::Call(..) | ExprKind::Block(..) => true,
            _ => false,
        };
        // C's loop tests its bound on every trip, which is the same only if the bound stays as it is.
        let stride = constant_step.filter(|&stride| {
            stride != 0 && !last.any(may_change) && first.ty.kind().is_none_or(|kind| kind == 0 || kind >= 4)
        });
        let ty = self.own(variable, height(body));
        let name = self.variables[variable].clone();
        let Some(stride) = stride else {
            if !ty.is_empty() {
                let bounds = self.list([first, last].into_iter().chain((step.integer() != Some(1)).then_some(step)));
                return format!("for ({ty}{name} : cufo::Range<{}>({bounds}))", ty.trim_end());
            }
            let (counter, bounds) = (self.claim(&format!("{name}_loop")), self.list([first, last, step]));
            return format!(
                "for (auto {counter} = cufo::start({name}, {bounds}); {counter}.trips > 0; {counter}.advance({name}))"
            );
        };
        let advance = match step.integer() {
            Some(1) => format!("{name}++"),
            Some(-1) => format!("{name}--"),
            Some(step @ -1000..=-2) => format!("{name} -= {}", -step),
            _ => format!("{name} += {}", self.expr(step)),
        };
        let test = if stride > 0 { "<=" } else { ">=" };
        format!("for ({ty}{name} = {}; {name} {test} {}; {advance})", self.expr(first), self.operand(last, SUM))
    }

    /// Statements and then a value, within an expression.
    pub(super) fn inner_block(&mut self, body: &[Stmt], value: &Expr) -> String {
        let ty = self.shared.type_name(value.ty);
        self.scoped(|printer| {
            if let Some(fold) = Fold::of(body, value).filter(|fold| printer.owns_all(fold)) {
                let bounds = fold.loops.iter().map(|(_, bounds)| format!("{{{}}}", printer.list(*bounds))).join(", ");
                let mut counters = fold.loops.iter().map(|&(id, _)| printer.own(id, 0) + &printer.variables[id]);
                let (counters, element) = (counters.join(", "), printer.expr(fold.element));
                return format!(
                    "cufo::{}<{ty}, Index>({{{bounds}}}, [&]({counters}) {{ return {element}; }})",
                    fold.name
                );
            }
            let statements = printer.flattened(|printer| {
                if let Some(id) = accumulator(body).filter(|&id| !printer.own(id, 0).is_empty()) {
                    printer.declare(id);
                }
                printer.block(body);
            });
            // In parentheses, as `[[` would begin an attribute.
            format!("([&]() -> {ty} {{ {statements} return {}; }}())", printer.expr(value))
        })
    }

    fn owns_all(&self, fold: &Fold) -> bool {
        let mut variables = fold.loops.iter().map(|&(id, _)| id).chain([fold.total]);
        variables.all(|id| self.scopes.places[id] == Place::Own && !self.is_live[id])
    }
}

/// How deeply loops over elements, or over threads, are nested in these statements.
fn height(body: &[Stmt]) -> usize {
    let within = |stmt: &Stmt| {
        let inner = stmt.parts().1.into_iter().map(|body| height(body)).max().unwrap_or(0);
        match &stmt.kind {
            StmtKind::Do { first, .. } if first.ty == INDEX => inner + 1,
            StmtKind::Parallel { .. } => inner + 1,
            _ => inner,
        }
    };
    body.iter().map(within).max().unwrap_or(0)
}

/// A block that does what one of the header's intrinsics does.
struct Fold<'e> {
    name: &'static str,
    total: VarId,
    /// Innermost first.
    loops: Vec<(VarId, [&'e Expr; 2])>,
    element: &'e Expr,
}

impl<'e> Fold<'e> {
    fn of(body: &'e [Stmt], value: &Expr) -> Option<Self> {
        let ([Stmt { kind: StmtKind::Assign(_, start), .. }, nest], total) = (body, accumulator(body)?) else {
            return None;
        };
        let (mut loops, mut stmt) = (Vec::new(), nest);
        while let StmtKind::Do { variable, first, last, step, body, .. } = &stmt.kind {
            let ([only], Some(1), INDEX) = (&body[..], step.integer(), first.ty) else { return None };
            loops.insert(0, (*variable, [first, last]));
            stmt = only;
        }
        let StmtKind::Assign(target, next) = &stmt.kind else { return None };
        let (name, operation, so_far, element) = match &next.kind {
            ExprKind::Binary(BinaryOp::Add, left, right) => ("sum", Reduction::Sum, &**left, &**right),
            ExprKind::Binary(BinaryOp::Multiply, left, right) => ("product", Reduction::Product, &**left, &**right),
            ExprKind::Binary(BinaryOp::Or, left, right) => ("any", Reduction::Or, &**left, &**right),
            ExprKind::Binary(BinaryOp::And, left, right) => ("all", Reduction::And, &**left, &**right),
            ExprKind::Builtin("max", args) if args.len() == 2 => ("maxval", Reduction::Max, &args[0], &args[1]),
            ExprKind::Builtin("min", args) if args.len() == 2 => ("minval", Reduction::Min, &args[0], &args[1]),
            _ => return None,
        };
        let is_usual = *start == operation.of_nothing(value.ty);
        let is_plain = [value, target, so_far].iter().all(|it| it.variable() == Some(total))
            && !element.any(|part| part.variable() == Some(total));
        (is_usual && is_plain && !loops.is_empty()).then_some(Self { name, total, loops, element })
    }
}
