//! The declarations of a procedure's variables.

use itertools::Itertools;

use super::Printer;
use super::scopes::Place;
use super::signature::handle_type;
use crate::ir::{BinaryOp, Expr, GlobalStorage, Shape, Storage, VarId, Variable};
use crate::manifest::Checking;
use crate::source::Span;

impl Printer<'_> {
    /// Those at the top.
    pub(super) fn declarations(&mut self) {
        let (shared, variables) = (self.shared, &self.procedure.variables);
        for (index, name) in &self.constants {
            let constant = &shared.module.constants[*index];
            self.out.line(format!(
                "constexpr {} {name} = {};",
                shared.type_name(constant.ty),
                shared.literal(&constant.value, constant.ty)
            ));
        }
        let (scalars, others): (Vec<_>, Vec<_>) =
            (0..variables.len()).filter(|&id| self.scopes.places[id] == Place::Top).partition(|&id| {
                let it = &variables[id];
                it.storage == Storage::Local
                    && it.shape.rank() == 0
                    && !it.dynamic
                    && it.initial.is_none()
                    && !self.owns_parts(id)
            });
        for (ty, ids) in &scalars.into_iter().chunk_by(|&id| variables[id].ty) {
            self.out.line(format!("{} {};", shared.type_name(ty), ids.map(|id| &self.variables[id]).join(", ")));
        }
        // The most strictly aligned come first, so that the launch's bytes need hold no padding.
        let (mut pooled, others): (Vec<_>, Vec<_>) =
            others.into_iter().partition(|&id| variables[id].storage == Storage::DynamicShared);
        pooled.sort_by_key(|&id| std::cmp::Reverse(shared.module.layout(variables[id].ty).1));
        // Bounds may read module data, even what was added to the procedure last.
        let (globals, others): (Vec<_>, Vec<_>) =
            others.into_iter().partition(|&id| matches!(variables[id].storage, Storage::Global(_)));
        globals.into_iter().chain(others).for_each(|id| self.declare(id));
        let mut offset = None;
        for id in pooled {
            let (ty, name) = (shared.type_name(variables[id].ty), self.variables[id].clone());
            let assumed = matches!(&variables[id].shape, Shape::Explicit(bounds) if bounds.iter().any(|(_, upper)| upper.is_none()));
            let after = offset.clone().filter(|_| !assumed).unwrap_or_default();
            self.shaped(
                id,
                &format!(
                    "cufo::dynamic_shared<{}{ty}>({after})",
                    if variables[id].volatile { "volatile " } else { "" }
                ),
            );
            offset = if assumed { offset } else { Some(name) };
        }
    }

    /// Whether it is a local whose allocatable components end with it. Temporaries, which have no span, only borrow them.
    fn owns_parts(&self, id: VarId) -> bool {
        let variable = &self.procedure.variables[id];
        let is_declared =
            variable.storage == Storage::Local && variable.span != Span::default() && self.procedure.result != Some(id);
        is_declared && self.shared.module.record(variable.ty).is_some_and(|record| record.owns_data)
    }

    pub(super) fn declare(&mut self, id: VarId) {
        let (shared, variable) = (self.shared, &self.procedure.variables[id]);
        let (ty, name, mut data) = (shared.type_name(variable.ty), self.variables[id].clone(), self.data[id].clone());
        match variable.storage {
            Storage::Heap if variable.automatic => self.out.line(format!("{} {name};", handle_type(variable, &ty))),
            Storage::Local | Storage::Heap if variable.dynamic => {
                self.out.line(format!("{} {name}{{}};", handle_type(variable, &ty)));
                if variable.storage == Storage::Heap {
                    let owner = self.claim(&format!("{name}_owner"));
                    self.out.line(format!("const cufo::Owner<decltype({name})> {owner}{{{name}}};"));
                }
            }
            Storage::Local | Storage::Shared => {
                let length = variable.shape.length().unwrap_or(0).max(1);
                let bytes = length.wrapping_mul(shared.module.layout(variable.ty).0);
                let space = match variable.storage {
                    // So that neighbouring elements can be loaded together, where that costs no padding.
                    _ if is_tile(variable) && bytes.is_multiple_of(16) => "__shared__ __align__(16) ",
                    Storage::Shared => "__shared__ ",
                    _ => "",
                };
                let volatile = if variable.volatile { "volatile " } else { "" };
                let brackets = if variable.shape.rank() > 0 {
                    format!("[{}]", self.named_length(id).unwrap_or(length.to_string()))
                } else {
                    String::new()
                };
                let initial =
                    variable.initial.as_ref().map(|value| format!(" = {}", shared.literal(value, variable.ty)));
                let initial = initial.or_else(|| self.owns_parts(id).then(|| "{}".into())).unwrap_or_default();
                self.out.line(format!("{space}{volatile}{ty} {data}{brackets}{initial};"));
                if variable.storage == Storage::Shared && shared.checking == Checking::Everything {
                    self.out.line(format!("cufo::declare_shared({data});"));
                }
                if self.owns_parts(id) {
                    let (owner, address) =
                        (self.claim(&format!("{name}_owner")), if brackets.is_empty() { "&" } else { "" });
                    self.out.line(format!("const cufo::PartsOwner<{ty}> {owner}{{{address}{data}, {length}}};"));
                }
            }
            Storage::Table(table) if variable.written => data = format!("const_cast<{ty}*>({})", shared.tables[table]),
            Storage::Table(table) => data.clone_from(&shared.tables[table]),
            Storage::Global(global) if matches!(shared.module.globals[global].storage, GlobalStorage::Constant(_)) => {
                data.clone_from(&shared.globals[global]);
                if variable.shape.rank() == 0 {
                    self.out.line(format!("{}& {name} = {data}[0];", self.qualified(variable)));
                }
            }
            _ => {}
        }
        self.shaped(id, &data);
    }

    /// So that an edit to a constant reaches the arrays that it sizes.
    fn named_length(&mut self, id: VarId) -> Option<String> {
        let variable = &self.procedure.variables[id];
        let is_named = variable.named_bounds.iter().flatten().any(Option::is_some);
        variable.shape.length().filter(|&length| length > 0 && is_named)?;
        let extent = |(lower, upper): (&Expr, Option<&Expr>)| {
            let (upper, more) = (upper?.clone(), Expr::int(1 - lower.integer().unwrap_or(0), upper?.ty));
            let upper = if lower.integer().is_some() {
                upper
            } else {
                Expr::arithmetic(BinaryOp::Subtract, upper, lower.clone())
            };
            Some(Expr::arithmetic(BinaryOp::Add, upper, more))
        };
        let extents = written_bounds(variable).filter_map(extent);
        extents.reduce(|a, b| Expr::arithmetic(BinaryOp::Multiply, a, b)).map(|length| self.expr(&length))
    }

    /// Declares the array that gives `data` a variable's bounds.
    fn shaped(&mut self, id: VarId, data: &str) {
        let variable = &self.procedure.variables[id];
        let small =
            matches!(variable.storage, Storage::Local | Storage::Shared | Storage::DynamicShared | Storage::Table(_));
        let index = if variable.shape.is_wide() {
            "cufo::int64"
        } else if small {
            "int"
        } else {
            "Index"
        };
        let array = match &variable.shape {
            Shape::Scalar | Shape::Deferred(_) => return,
            Shape::Assumed(lowers) => format!("rebase<{index}>({data}, {{{}}})", self.list(lowers)),
            Shape::Explicit(_) => {
                let mut dims = written_bounds(variable).map(|(lower, upper)| {
                    format!(
                        "{{{}, {}}}",
                        self.expr(lower),
                        upper.map_or("cufo::assumed".into(), |upper| self.expr(upper))
                    )
                });
                let function = if is_tile(variable) { "tile".into() } else { format!("shape<{index}>") };
                format!("{function}({data}, {{{}}})", dims.join(", "))
            }
        };
        let array = if variable.read_whole { format!("Whole(cufo::{array})") } else { array };
        self.out.line(format!("const auto {} = cufo::{array};", self.variables[id]));
    }
}

fn is_tile(variable: &Variable) -> bool {
    variable.storage == Storage::Shared && variable.shape.rank() > 1 && !variable.volatile && !variable.shape.is_wide()
}

/// Of an explicit-shape array.
fn written_bounds(variable: &Variable) -> impl Iterator<Item = (&Expr, Option<&Expr>)> {
    let bounds = if let Shape::Explicit(bounds) = &variable.shape { &bounds[..] } else { &[] };
    bounds.iter().enumerate().map(|(dim, (lower, upper))| {
        let named = |side: usize| variable.named_bounds.get(dim)?[side].as_ref();
        (named(0).unwrap_or(lower), upper.as_ref().map(|upper| named(1).unwrap_or(upper)))
    })
}
