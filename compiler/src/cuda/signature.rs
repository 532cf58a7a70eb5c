//! The headings of procedures, and kernels' entry points.

use std::borrow::Cow;

use itertools::Itertools;

use super::Printer;
use crate::ir::{Linkage, Shape, Storage, Type, VarId, Variable};

/// The type by which data that lies elsewhere is held, given the type of an element.
pub(super) fn handle_type(variable: &Variable, element: &str) -> String {
    match variable.shape.has_strides() {
        true => format!(
            "cufo::{}<{element}, {}, Index>",
            match variable.shape {
                _ if variable.automatic => "Automatic",
                Shape::Deferred(_) if variable.read_whole => "Whole",
                _ => "Array",
            },
            variable.shape.rank()
        ),
        false => format!("{element}*"),
    }
}

impl Printer<'_> {
    fn parameters(&self) -> impl Iterator<Item = VarId> {
        self.shared.module.all_parameters(self.procedure)
    }

    /// The type of a variable's data, with its qualifiers.
    pub(super) fn qualified(&self, variable: &Variable) -> String {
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

    fn parameter_list(&self) -> Vec<String> {
        let parameters = self.parameters().map(|id| {
            let (variable, name) = (&self.procedure.variables[id], &self.data[id]);
            self.plain_parameter(variable, name).unwrap_or_else(|| match &variable.shape {
                Shape::Scalar if variable.ty == Type::Character => format!("cufo::Chars {name}"),
                Shape::Scalar if !variable.is_indirect() => format!("{}& {name}", self.qualified(variable)),
                _ => format!(
                    "{}{} {name}",
                    handle_type(variable, &self.qualified(variable)),
                    if variable.rebound { "&" } else { "" }
                ),
            })
        });
        parameters.collect()
    }

    fn result_type(&self) -> Cow<'_, str> {
        self.procedure.result.map_or("void".into(), |id| self.shared.type_name(self.procedure.variables[id].ty))
    }

    fn heading(&mut self, index: usize, closing: &str) {
        if self.shared.templates[index] {
            self.out.line("template <class Index>");
        }
        let inline = if self.procedure.is_kernel { "__forceinline__" } else { "inline" };
        let opening = format!("__device__ {inline} {} {}", self.result_type(), self.shared.procedures[index]);
        self.out.list(&opening, &self.parameter_list(), closing);
    }

    fn c_heading(&mut self, symbol: &str, closing: &str) {
        let opening = format!("extern \"C\" __device__ {} {symbol}", self.result_type());
        self.out.list(&opening, &self.parameter_list(), closing);
    }

    /// What must be declared before any procedure is defined.
    pub(super) fn prototype(&mut self, index: usize) {
        match (&self.procedure.linkage, &self.shared.entries[index]) {
            (Linkage::Provided(_), _) => {}
            (_, Some(_)) if !self.shared.module.relocatable => {}
            (_, Some((tuned, None))) => self.entry_heading(tuned, "tuned", ";"),
            (_, Some((_, Some(general)))) => self.entry_heading(general, "general", ";"),
            (Linkage::Imported(symbol), _) => self.c_heading(symbol, ";"),
            _ if self.shared.is_called_early[index] => self.heading(index, ";"),
            _ => {}
        }
    }

    pub(super) fn definition(&mut self, index: usize) {
        let (procedure, cooked) = (self.procedure, self.shared.cooked);
        if !procedure.has_body() {
            return;
        }
        self.out.line("");
        let comments = cooked.comments(procedure.span).collect_vec();
        self.out.locate(cooked, procedure.span, comments.len() + usize::from(self.shared.templates[index]));
        comments.into_iter().for_each(|comment| self.out.comment(&comment.text));
        self.heading(index, " {");
        procedure.notes.iter().for_each(|note| self.out.comment(note));
        self.declarations();
        self.block(&procedure.body);
        self.out.line("}");
    }

    /// What launches and CUDA C call.
    pub(super) fn entry_points(&mut self, index: usize) {
        let offsets = |index_type| if self.shared.templates[index] { index_type } else { "" };
        match (&self.procedure.linkage, &self.shared.entries[index]) {
            _ if !self.procedure.has_body() => {}
            (_, Some((tuned, general))) => {
                self.out.line("");
                self.constant_bounds(tuned);
                let is_wide = self.shared.module.hands_on_unseen_array(self.procedure);
                self.entry_point(index, tuned, "tuned", offsets(if is_wide { "<cufo::int64>" } else { "<int>" }));
                if let Some(symbol) = general {
                    self.out.line("");
                    self.entry_point(index, symbol, "general", offsets("<cufo::int64>"));
                }
            }
            (Linkage::Exported(symbol), _) => {
                let args = self.parameters().map(|id| self.data[id].clone()).collect_vec();
                self.out.line("");
                self.c_heading(symbol, " {");
                self.out.list(
                    &format!("return {}{}", self.shared.procedures[index], offsets("<cufo::int64>")),
                    &args,
                    ";",
                );
                self.out.line("}");
            }
            _ => {}
        }
    }

    /// The parameters' types do not show these, and a launch does not pass them.
    fn constant_bounds(&mut self, symbol: &str) {
        let arrays = self.parameters().filter_map(|id| {
            let Shape::Explicit(bounds) = &self.procedure.variables[id].shape else { return None };
            let dims = bounds
                .iter()
                .map(|(lower, upper)| Some(format!("{}:{}", lower.integer()?, upper.as_ref()?.integer()?)));
            Some(format!("{}({})", self.variables[id], dims.collect::<Option<Vec<_>>>()?.join(",")))
        });
        let arrays = arrays.collect_vec();
        if !arrays.is_empty() {
            self.out.comment(&format!("{symbol}{}{}", super::BUILT_FOR, arrays.join(", ")));
        }
    }

    fn entry_heading(&mut self, symbol: &str, form: &str, closing: &str) {
        let parameters = self.parameters().map(|id| {
            let (variable, name) = (&self.procedure.variables[id], &self.variables[id]);
            let restrict = if form == "tuned" && self.procedure.may_restrict(variable) { " __restrict__" } else { "" };
            let data = self
                .plain_parameter(variable, name)
                .unwrap_or_else(|| format!("{}*{restrict} {name}", self.qualified(variable)));
            let bounds = if let Shape::Deferred(_) = variable.shape { ", cufo::with_bounds" } else { "" };
            match variable.shape.has_strides() {
                true => format!("{data}, cufo::Layout<{}{bounds}> {}", variable.shape.rank(), self.layout_name(id)),
                false => data,
            }
        });
        let parameters = parameters.collect_vec();
        let bounds = match &self.procedure.launch_bounds[..] {
            [] => String::new(),
            bounds => format!("__launch_bounds__({}) ", bounds.iter().join(", ")),
        };
        let cluster = self
            .procedure
            .cluster
            .map(|size| format!("__cluster_dims__({}) ", size.iter().join(", ")))
            .unwrap_or_default();
        self.out.list(&format!("extern \"C\" __global__ void {bounds}{cluster}{symbol}"), &parameters, closing);
    }

    fn entry_point(&mut self, index: usize, symbol: &str, form: &str, offsets: &str) {
        let (module, is_tuned) = (self.shared.module, form == "tuned");
        let args = self.parameters().map(|id| {
            let (variable, name) = (&self.procedure.variables[id], &self.variables[id]);
            // On data that is only read this would cost the read-only cache, so `Whole` does the same there.
            let data = match module.alignment(variable).filter(|_| is_tuned && variable.written && !variable.volatile) {
                Some(alignment) => format!("cufo::aligned<{alignment}>({name})"),
                None => name.clone(),
            };
            let model = module.strides_of(self.procedure, id).and_then(|position| self.parameters().nth(position));
            let layouts = [id].into_iter().chain(model.filter(|_| is_tuned)).map(|id| self.layout_name(id)).join(", ");
            match &variable.shape {
                Shape::Scalar if self.plain_parameter(variable, name).is_none() && !variable.is_indirect() => {
                    format!("*{name}")
                }
                shape if shape.has_strides() => format!("cufo::{form}({data}, {layouts})"),
                _ => data,
            }
        });
        let args = args.collect_vec();
        self.entry_heading(symbol, form, " {");
        self.out.list(&format!("fortran::{}{offsets}", self.shared.procedures[index]), &args, ";");
        self.out.line("}");
    }

    /// No other name ends in an underscore after a word that is not reserved.
    fn layout_name(&self, id: VarId) -> String {
        format!("{}_layout_", self.variables[id].trim_end_matches('_'))
    }
}
