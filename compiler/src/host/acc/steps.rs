//! The host's statements that launch a compute construct's kernels.

use itertools::Itertools;

use super::clauses::Named;
use super::{COMMIT, END};
use crate::host::allocate::listed;
use crate::host::expr::mold;
use crate::host::{Rewriter, deferred_shape, in_block};
use crate::ir::{Storage, Supply, Type};
use crate::lower::{Arm, Step};
use crate::manifest::Action;
use crate::problem::Result;
use crate::schedule::Launch;
use crate::sema::Flags;
use crate::syntax::ast::{Head, Ident, LoopControl, StmtKind};

/// The host's own copy of the construct has the user's names for its loops.
fn renamed(name: Option<&Ident>, after: &str) -> String {
    name.map(|name| format!("cufo_{}{after}", name.name)).unwrap_or_default()
}

impl<'a> Rewriter<'_, 'a> {
    pub(super) fn steps(&mut self, steps: &[Step<'a>]) -> Result<Vec<String>> {
        self.steps_with(steps, &[])
    }

    fn steps_with(&mut self, steps: &[Step<'a>], held: &[(String, Type, usize)]) -> Result<Vec<String>> {
        // Taking a reduction's result waits for its kernel, so launches that can do without it go first.
        let (mut statements, mut untaken) = (Vec::new(), Vec::new());
        let take = |name: String| format!("call cufo_take({name})");
        for step in steps {
            let mut results = Vec::new();
            let lines = match step {
                Step::Launch(procedure, launch) => self.directed_launch(*procedure, launch, &mut results),
                Step::Allocate(name, bounds) => {
                    let ty = held.iter().find(|it| it.0 == *name).map_or(Type::Unknown, |it| it.1);
                    let data = Named { text: name, ty, rank: bounds.len(), is_open: false, part: Vec::new() };
                    let request = self.request(&data, Action::Hold { copy_in: false, copy_out: false, zero: false });
                    vec![format!("allocate({name}{})", listed(bounds)), request, COMMIT.into()]
                }
                Step::Holding(held, steps) if held.is_empty() => self.steps(steps)?,
                Step::Holding(held, steps) => {
                    let declarations = held.iter().map(|(name, ty, rank)| {
                        let ty = self.program.type_name(*ty);
                        format!(
                            "{ty}{}, target :: {name}{}",
                            if *rank > 0 { ", allocatable" } else { "" },
                            deferred_shape(*rank)
                        )
                    });
                    let declarations = declarations.collect();
                    in_block(
                        declarations,
                        [vec![self.plain_opening("cufo_star")], self.steps_with(steps, held)?, vec![END.into()]]
                            .concat(),
                    )
                }
                Step::Host(stmt) => match &stmt.kind {
                    StmtKind::Exit(name) => vec![format!("exit {}", renamed(name.as_ref(), ""))],
                    StmtKind::Cycle(name) => vec![format!("cycle {}", renamed(name.as_ref(), ""))],
                    _ => {
                        self.begin(stmt.site.span);
                        self.expanded(stmt)?.unwrap_or_else(|| vec![self.render(stmt.site.span)])
                    }
                },
                Step::Control(name, arms) => {
                    let mut lines = Vec::new();
                    for (position, arm) in arms.iter().enumerate() {
                        lines.push(format!("{}{}", renamed(name.filter(|_| position == 0), ": "), self.control(arm)?));
                        lines.extend(self.steps(&arm.steps)?);
                    }
                    lines.push(format!(
                        "end {} {}",
                        if let Head::Do(..) = arms[0].head { "do" } else { "if" },
                        renamed(*name, "")
                    ));
                    lines
                }
            };
            let is_mentioned = |name: &String| {
                let is_separator = |c: char| !c.is_alphanumeric() && c != '_';
                lines.iter().flat_map(|line| line.split(is_separator)).any(|word| word.eq_ignore_ascii_case(name))
            };
            let folds = |procedure: usize| {
                self.device.module.procedures[procedure].variables.iter().any(|it| it.storage == Storage::Reduction)
            };
            if !matches!(step, Step::Launch(procedure, _) if !folds(*procedure)) || untaken.iter().any(is_mentioned) {
                statements.extend(untaken.drain(..).map(take));
            }
            statements.extend(lines);
            untaken.extend(results);
        }
        statements.extend(untaken.into_iter().map(take));
        Ok(statements)
    }

    fn control(&mut self, arm: &Arm) -> Result<String> {
        for data in &arm.fetched {
            let text = self.text(data.span);
            let value = format!("cufo_transfer(cufo_acc_bytes({text}), {})", mold(data.ty).unwrap_or_default());
            self.host.edits.replace(data.span, value);
        }
        Ok(match arm.head {
            Head::If(test) => format!("if ({}) then", self.condition(test)?),
            Head::ElseIf(test) => format!("else if ({}) then", self.condition(test)?),
            Head::Do(_, LoopControl::While(test)) => format!("do while ({})", self.condition(test)?),
            Head::Do(_, LoopControl::Counted(counter)) => {
                let bounds = counter.bounds().map(|bound| self.operand(bound)).collect::<Result<Vec<_>>>()?;
                format!("do {} = {}", self.text(counter.variable.span), bounds.join(", "))
            }
            Head::Do(..) => "do".into(),
            _ => "else".into(),
        })
    }

    /// `results` gets the scalars that the launch reduces into.
    fn directed_launch(&mut self, procedure: usize, launch: &Launch, results: &mut Vec<String>) -> Vec<String> {
        let kernel = &self.device.module.procedures[procedure];
        let (span, parameters) =
            (kernel.span, kernel.parameters.iter().map(|&id| kernel.variables[id].clone()).collect_vec());
        self.begin(span);
        let sizes =
            launch.block.iter().chain([&launch.gangs]).map(|size| size.as_deref().unwrap_or("cufo_star")).join(", ");
        let mut statements = vec![format!(
            "call cufo_acc_configure({}, {}, [integer(8) :: {sizes}])",
            self.site(),
            self.kernel_index(procedure)
        )];
        statements
            .extend(launch.loops.iter().map(|bounds| format!("call cufo_pass([integer(8) :: {}])", bounds.join(", "))));
        let mut cells = Vec::new();
        for (variable, source) in parameters.iter().filter_map(|it| Some((it, it.source.as_ref()?))) {
            let (text, ty) = (&source.text, variable.ty);
            match (variable.storage, source.supply) {
                (Storage::Value, _) => {
                    statements.push(self.pass_value(text.clone(), ty));
                    continue;
                }
                (Storage::Reduction, Supply::Travelling) => results.push(text.clone()),
                (_, Supply::Travelling) => {
                    let data = Named { text, ty, rank: 0, is_open: false, part: Vec::new() };
                    cells.push(self.request(&data, Action::Hold { copy_in: true, copy_out: true, zero: false }));
                }
                _ => {}
            }
            let mut passing = self.pass(text, ty, variable.shape.has_strides(), variable.open);
            if source.symbol.is_some_and(|id| self.program[id].has(Flags::OPTIONAL))
                && (variable.optional || matches!(source.supply, Supply::Copies(_)))
            {
                passing = self.if_present(source.symbol, text, passing);
                passing.splice(passing.len() - 1..passing.len() - 1, ["else".into(), "call cufo_pass()".into()]);
            }
            statements.extend(passing);
        }
        statements.push("call cufo_launch()".into());
        if cells.is_empty() {
            return statements;
        }
        [vec![self.plain_opening("cufo_star")], cells, vec![COMMIT.into()], statements, vec![END.into()]].concat()
    }
}
