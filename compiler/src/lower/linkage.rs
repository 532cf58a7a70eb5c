//! Procedures that are not the user's Fortran: cufo's own, CUDA's mathematics, and those of `.cu` files.

use super::{Device, Lowerer};
use crate::cuda::is_mathematical;
use crate::ir::{Linkage, Storage, Type};
use crate::problem::{Problem, Result};
use crate::sema::{Flags, ProcedureId, Program};
use crate::source::Span;
use crate::syntax::ast::Intent;

fn is_identifier(symbol: &str) -> bool {
    let is_letter = |c: char| c.is_ascii_alphabetic() || c == '_';
    symbol.starts_with(is_letter) && symbol.chars().all(|c| is_letter(c) || c.is_ascii_digit())
}

impl Device {
    /// The index in the module of a procedure that is named at `span`. One from elsewhere is added at its first use.
    pub fn procedure(&mut self, program: &mut Program, id: ProcedureId, span: Span) -> Result<usize> {
        let id = program.definition(id).unwrap_or(id);
        if let Some(&index) = self.procedures.get(&id) {
            return Ok(index);
        }
        let linkage = if program[id].interface { linkage(program, id, span)? } else { Linkage::Internal };
        // A routine may call itself.
        let (index, scope) = (self.module.procedures.len(), program[id].scope);
        self.module.procedures.push(Default::default());
        self.procedures.insert(id, index);
        let was_on_device = std::mem::replace(&mut program[scope].on_device, true);
        let mut procedure = Lowerer::new(program, self, id.into()).procedure(id);
        program[scope].on_device = was_on_device;
        if program[id].interface {
            for (&dummy, &parameter) in program[id].dummies.iter().zip(&procedure.parameters) {
                let (dummy, variable) = (&program[dummy], &mut procedure.variables[parameter]);
                variable.written = dummy.intent != Some(Intent::In) && !dummy.has(Flags::VALUE);
                variable.rebound = false;
            }
            // Its body may do anything.
            let unknown = matches!(linkage, Linkage::Imported(_));
            (procedure.synchronizes, procedure.communicates, procedure.follows_addresses) = (unknown, unknown, unknown);
            self.module.relocatable |= unknown || program[program[id].scope].parent == program.module("cudadevice");
        }
        procedure.linkage = linkage;
        self.module.procedures[index] = procedure;
        Ok(index)
    }
}

/// Where the body of a procedure with only an interface is.
fn linkage(program: &Program, id: ProcedureId, span: Span) -> Result<Linkage> {
    let (procedure, name) = (&program[id], program.cooked.text(span));
    let symbol = procedure.unit.header.binding.clone().unwrap_or_else(|| format!("{}_", procedure.name()));
    if program[procedure.scope].builtin || is_mathematical(&symbol) {
        return Ok(Linkage::Provided(symbol));
    }
    let described = procedure.dummies.iter().chain(&procedure.result).map(|&dummy| &program[dummy]).find(|it| {
        it.has_descriptor() || it.has(Flags::ASSUMED_LENGTH) || (it.has(Flags::RESULT) && it.shape.is_some())
    });
    match described {
        _ if !program.foreign.device => {
            let kind = if procedure.target().is_kernel() { "kernel" } else { "device procedure" };
            Err(Problem::name(span, format!("no source defines the {kind} `{name}`")))
        }
        _ if !is_identifier(&symbol) => Err(Problem::name(span, format!("the C name of `{name}` is no identifier"))),
        Some(dummy) => {
            Err(Problem::typing(dummy.span, format!("CUDA C cannot take `{}` with its shape or length", dummy.name)))
        }
        None => Ok(Linkage::Imported(symbol)),
    }
}

impl Lowerer<'_, '_> {
    /// Lets `.cu` files call a `bind(C)` device procedure, if it needs nothing that C cannot pass.
    pub(super) fn export(&mut self, id: ProcedureId) {
        let binding = self.program[id].unit.header.binding.as_ref().filter(|symbol| is_identifier(symbol));
        let mut parameters = self.procedure.variables.iter().filter(|it| it.storage == Storage::Reference);
        let is_plain = parameters.all(|it| !it.shape.has_strides() && it.ty != Type::Character);
        if let Some(symbol) = binding.filter(|_| self.program.foreign.device && is_plain && !self.procedure.is_kernel) {
            self.procedure.linkage = Linkage::Exported(symbol.clone());
            self.device.module.relocatable = true;
        }
    }
}
