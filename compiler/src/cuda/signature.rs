//! The headings of procedures, their declarations, and kernels' entry points.

use itertools::Itertools;

use super::{Names, Printer};
use crate::ir::{GlobalStorage, Shape, Storage, VarId, Variable};

impl Printer<'_> {
    fn parameters(&self) -> impl Iterator<Item = VarId> {
        self.shared.module.all_parameters(self.procedure)
    }

    /// The type of a variable's data, with its qualifiers.
    fn qualified(&self, variable: &Variable) -> String {
        let constant = if variable.written { "" } else { "const " };
        format!("{constant}{}{}", if variable.volatile { "volatile " } else { "" }, self.shared.type_name(variable.ty))
    }

    /// The declaration of a parameter that is the same in a body and in an entry point.
    fn plain_parameter(&self, variable: &Variable, name: &str) -> Option<String> {
        let ty = self.shared.type_name(variable.ty);
        match variable.storage {
            Storage::Value => Some(format!("{ty} {name}")),
            Storage::Loop => Some(format!("cufo::Loop {name}")),
            Storage::Reduction => Some(format!("cufo::Reduction<{ty}> {name}")),
            _ => None,
        }
    }

    pub(super) fn heading(&self, index: usize) -> String {
        let parameters = self.parameters().map(|id| {
            let (variable, name) = (&self.procedure.variables[id], &self.data[id]);
            self.plain_parameter(variable, name).unwrap_or_else(|| match &variable.shape {
                Shape::Scalar if !variable.optional => format!("{}& {name}", self.qualified(variable)),
                Shape::Scalar | Shape::Explicit(_) => format!("{}* {name}", self.qualified(variable)),
                shape => format!("cufo::Array<{}, {}, Index> {name}", self.qualified(variable), shape.rank()),
            })
        });
        let template = if self.shared.templates[index] { "template <class Index> " } else { "" };
        let inline = if self.procedure.is_kernel { "__forceinline__" } else { "inline" };
        let result = self.procedure.result.map_or("void", |id| self.shared.type_name(self.procedure.variables[id].ty));
        format!("{template}__device__ {inline} {result} {}({})", self.shared.procedures[index], parameters.format(", "))
    }

    pub(super) fn definition(&mut self, index: usize) {
        let procedure = self.procedure;
        self.shared.cooked.comments(procedure.span).for_each(|comment| self.out.comment(comment));
        self.out.locate(self.shared.cooked, procedure.span);
        self.out.line(format!("{} {{", self.heading(index)));
        self.declarations();
        self.block(&procedure.body);
        if let Some(result) = procedure
            .result
            .filter(|_| !matches!(procedure.body.last().map(|last| &last.kind), Some(crate::ir::StmtKind::Return)))
        {
            self.out.line(format!("return {};", self.variables[result]));
        }
        self.out.line("}");
    }

    fn declarations(&mut self) {
        let (shared, variables) = (self.shared, &self.procedure.variables);
        for (index, name) in &self.constants {
            let constant = &shared.module.constants[*index];
            self.out.line(format!(
                "constexpr {} {name} = {};",
                shared.type_name(constant.ty),
                shared.literal(&constant.value, constant.ty)
            ));
        }
        let (scalars, others): (Vec<_>, Vec<_>) = (0..variables.len())
            .partition(|&id| variables[id].storage == Storage::Local && variables[id].shape.rank() == 0);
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

    fn declare(&mut self, id: VarId) {
        let (shared, variable) = (self.shared, &self.procedure.variables[id]);
        let (ty, name, mut data) = (shared.type_name(variable.ty), self.variables[id].clone(), self.data[id].clone());
        match variable.storage {
            Storage::Local | Storage::Shared => {
                let space = if variable.storage == Storage::Shared { "__shared__ " } else { "" };
                let length = variable
                    .shape
                    .length()
                    .filter(|_| variable.shape.rank() > 0)
                    .map(|length| format!("[{}]", length.max(1)));
                self.out.line(format!(
                    "{space}{}{ty} {data}{};",
                    if variable.volatile { "volatile " } else { "" },
                    length.unwrap_or_default()
                ));
            }
            Storage::Heap => self.out.line(format!("cufo::Owned<{ty}, {}, Index> {name};", variable.shape.rank())),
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
            Shape::Explicit(bounds) => {
                let mut dims = bounds.iter().map(|(lower, upper)| {
                    format!(
                        "{{{}, {}}}",
                        self.expr(lower),
                        upper.as_ref().map_or("cufo::any".into(), |upper| self.expr(upper))
                    )
                });
                format!("shape<{index}>({data}, {{{}}})", dims.join(", "))
            }
        };
        self.out.line(format!("const auto {} = cufo::{array};", self.variables[id]));
    }

    /// Prints a kernel's entry points, and returns their symbols.
    pub(super) fn entry_points(&mut self, index: usize, names: &mut Names) -> (String, Option<String>) {
        let differs = self.parameters().any(|id| self.procedure.variables[id].storage != Storage::Value);
        let mut entry = |form: &str| {
            let symbol = names.claim(&format!("{}_{form}", self.shared.procedures[index]));
            self.entry_point(index, &symbol, form);
            symbol
        };
        (entry("tuned"), differs.then(|| entry("general")))
    }

    fn entry_point(&mut self, index: usize, symbol: &str, form: &str) {
        let (mut parameters, mut args) = (Vec::new(), Vec::new());
        for id in self.parameters().collect::<Vec<_>>() {
            let (variable, name) = (&self.procedure.variables[id], self.variables[id].clone());
            let restrict = if form == "tuned" && self.procedure.may_restrict(variable) { " __restrict__" } else { "" };
            let plain = self.plain_parameter(variable, &name);
            args.push(match &variable.shape {
                Shape::Scalar if plain.is_none() && !variable.optional => format!("*{name}"),
                shape if shape.has_strides() => format!("cufo::{form}({name}, {})", self.layout_name(id)),
                _ => name.clone(),
            });
            parameters.push(plain.unwrap_or_else(|| format!("{}*{restrict} {name}", self.qualified(variable))));
            if variable.shape.has_strides() {
                let bounds = if let Shape::Deferred(_) = variable.shape { ", cufo::with_bounds" } else { "" };
                parameters.push(format!("cufo::Layout<{}{bounds}> {}", variable.shape.rank(), self.layout_name(id)));
            }
        }
        let bounds = match &self.procedure.launch_bounds[..] {
            [] => String::new(),
            bounds => format!("__launch_bounds__({}) ", bounds.iter().join(", ")),
        };
        let offsets = if !self.shared.templates[index] {
            ""
        } else if form == "tuned" {
            "<int>"
        } else {
            "<cufo::int64>"
        };
        self.out.locate(self.shared.cooked, self.procedure.span);
        self.out.line(format!("extern \"C\" __global__ void {bounds}{symbol}({}) {{", parameters.join(", ")));
        self.out.line(format!("fortran::{}{offsets}({});", self.shared.procedures[index], args.join(", ")));
        self.out.line("}");
    }

    /// No other name ends in an underscore after a word that is not reserved.
    fn layout_name(&self, id: VarId) -> String {
        format!("{}_layout_", self.variables[id].trim_end_matches('_'))
    }
}
