//! Statements.

use itertools::Itertools;

use super::Printer;
use crate::ir::{Expr, ExprKind, Stmt, StmtKind, Storage, VarId};

impl Printer<'_> {
    pub(super) fn block(&mut self, body: &[Stmt]) {
        body.iter().for_each(|stmt| self.statement(stmt));
    }

    fn braced(&mut self, heading: String, body: &[Stmt]) {
        self.out.line(format!("{heading} {{"));
        self.block(body);
        self.out.line("}");
    }

    /// The text of a statement that has no body.
    fn simple(&mut self, stmt: &Stmt) -> Option<String> {
        Some(match &stmt.kind {
            StmtKind::Assign(target, value) => format!("{} = {};", self.expr(target), self.expr(value)),
            StmtKind::Evaluate(call) => format!("{};", self.expr(call)),
            StmtKind::Reduce { operation, partial, total } => {
                format!("cufo::reduce<cufo::{operation:?}>({}, {});", self.variables[*total], self.variables[*partial])
            }
            StmtKind::Launch { configuration, call } => self.launch(configuration, call),
            StmtKind::Break => "break;".into(),
            StmtKind::Continue => "continue;".into(),
            StmtKind::Goto(label) => format!("goto {};", self.labels[*label].as_ref()?),
            StmtKind::Return => {
                self.procedure.result.map_or("return;".into(), |result| format!("return {};", self.variables[result]))
            }
            _ => return None,
        })
    }

    fn statement(&mut self, stmt: &Stmt) {
        match &stmt.kind {
            // What is left of the directive where nothing is staged.
            StmtKind::Evaluate(call) if call.builtin_name() == Some("cache") => return,
            StmtKind::Comment(text) => return self.out.comment(text),
            StmtKind::Label(label) => {
                return self.labels[*label].iter().for_each(|name| self.out.line(format!("{name}:;")));
            }
            StmtKind::Parallel { unroll: count @ 2.., .. } => self.out.line(format!("#pragma unroll {count}")),
            StmtKind::Do { hints: Some(hints), .. } if !self.out.flat => {
                hints.unroll.iter().for_each(|count| self.out.line(format!("#pragma unroll {count}")))
            }
            // Unrolling a loop that mostly makes one trip would only add a division.
            StmtKind::Parallel { .. } if !self.procedure.synchronizes => self.out.line("#pragma unroll 1"),
            _ => {}
        }
        self.out.locate(self.shared.cooked, stmt.span);
        match &stmt.kind {
            StmtKind::If(branches, otherwise) => {
                if let ([branch], []) = (&branches[..], &otherwise[..])
                    && let [only] = &branch.body[..]
                    && let Some(action) = self.simple(only).filter(|_| self.same_line(stmt, only))
                {
                    let condition = self.expr(&branch.condition);
                    return self.out.line(format!("if ({condition}) {action}"));
                }
                for (index, branch) in branches.iter().enumerate() {
                    let condition = self.expr(&branch.condition);
                    self.out.locate(self.shared.cooked, branch.span);
                    self.out.line(format!("{}if ({condition}) {{", if index == 0 { "" } else { "} else " }));
                    self.block(&branch.body);
                }
                if !otherwise.is_empty() {
                    self.out.line("} else {");
                    self.block(otherwise);
                }
                self.out.line("}");
            }
            StmtKind::Do { variable, first, last, step, body, .. } => {
                let heading = self.loop_heading(*variable, [first, last, step], body);
                self.braced(heading, body);
            }
            StmtKind::While(condition, body) => {
                let heading = format!("while ({})", self.expr(condition));
                self.braced(heading, body);
            }
            StmtKind::Share { team, counters, body } => {
                let names = counters.iter().map(|counter| &self.variables[counter.variable]).join(", ");
                let trip = self.names.claim(&format!("{names}_trip"));
                let mut loops = counters.iter().map(|it| {
                    let step = (it.step.integer() != Some(1)).then_some(&it.step);
                    format!("cufo::over({})", self.list([&it.first, &it.last].into_iter().chain(step)))
                });
                let share = format!("cufo::Share<cufo::{team:?}, {}> {trip}({})", counters.len(), loops.join(", "));
                self.braced(format!("for ({share}; {trip}.gives({names}); {trip}.advance())"), body);
            }
            StmtKind::Parallel { variable, bounds, axis, step, body, .. } => {
                let (name, bounds) = (&self.variables[*variable], &self.variables[*bounds]);
                let trip = self.names.claim(&format!("{name}_trip"));
                let step = step.map_or(format!("{bounds}.step"), |step| step.to_string());
                let share = if self.procedure.one_trip_each { "OneTrip" } else { "Spread" };
                let heading = format!(
                    "for (cufo::{share}<Index, {axis}> {trip}({bounds}, {step}); {trip}.gives({name}); {trip}.advance())"
                );
                self.braced(heading, body);
            }
            _ => self.simple(stmt).into_iter().for_each(|text| self.out.line(text)),
        }
    }

    fn same_line(&self, a: &Stmt, b: &Stmt) -> bool {
        self.shared.cooked.origin(a.span).line == self.shared.cooked.origin(b.span).line
    }

    fn loop_heading(&mut self, variable: VarId, [first, last, step]: [&Expr; 3], body: &[Stmt]) -> String {
        let name = self.variables[variable].clone();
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
        let Some(stride) = constant_step.filter(|&stride| {
            stride != 0 && !last.any(may_change) && first.ty.kind().is_none_or(|kind| kind == 0 || kind >= 4)
        }) else {
            let counter = self.names.claim(&format!("{name}_loop"));
            let bounds = self.list([first, last, step]);
            return format!(
                "for (auto {counter} = cufo::start({name}, {bounds}); {counter}.trips > 0; {counter}.advance({name}))"
            );
        };
        let advance = match step.integer() {
            Some(1) => format!("{name}++"),
            Some(-1) => format!("{name}--"),
            _ => format!("{name} += {}", self.expr(step)),
        };
        let test = if stride > 0 { "<=" } else { ">=" };
        format!(
            "for ({name} = {}; {name} {test} {}; {advance})",
            self.expr(first),
            self.operand(last, super::expr::SUM)
        )
    }
}
