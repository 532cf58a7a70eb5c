//! Diagnostics as the phases make them: tied to a span, and located only at the end.

use crate::source::{Cooked, Span};
use crate::{Code, Diagnostic, Severity};

#[derive(Debug)]
pub struct Problem {
    span: Span,
    diagnostic: Box<Diagnostic>,
}

pub type Result<T> = std::result::Result<T, Problem>;

impl Problem {
    pub fn new(code: Code, span: Span, message: impl Into<String>) -> Self {
        Self { span, diagnostic: Box::new(Diagnostic::error(code, message)) }
    }

    pub fn syntax(span: Span, message: impl Into<String>) -> Self {
        Self::new(Code::Syntax, span, message)
    }

    pub fn name(span: Span, message: impl Into<String>) -> Self {
        Self::new(Code::Name, span, message)
    }

    pub fn typing(span: Span, message: impl Into<String>) -> Self {
        Self::new(Code::Type, span, message)
    }

    pub fn device(span: Span, message: impl Into<String>) -> Self {
        Self::new(Code::Device, span, message)
    }

    pub fn info(span: Span, message: String) -> Self {
        Self { span, diagnostic: Box::new(Diagnostic::new(Severity::Note, Code::Info, message)) }
    }

    /// Valid Fortran that cufo cannot translate. `what` is a singular noun phrase.
    pub fn unsupported(span: Span, what: impl std::fmt::Display) -> Self {
        Self::new(Code::Unsupported, span, format!("{what} is not supported yet"))
    }

    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.diagnostic.hint = Some(hint.into());
        self
    }

    #[must_use]
    pub fn into_warning(mut self) -> Self {
        self.diagnostic.severity = Severity::Warning;
        self
    }
}

/// The problems found so far. A phase notes one and carries on with the next statement.
#[derive(Debug, Default)]
pub struct Problems(Vec<Problem>);

/// More than this many messages help nobody.
const MOST_SHOWN: usize = 50;

impl Problems {
    pub fn push(&mut self, problem: Problem) {
        self.0.push(problem);
    }

    pub fn note<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|problem| self.push(problem)).ok()
    }

    pub fn has_errors(&self) -> bool {
        self.errors_since(0)
    }

    /// A point in time, for `errors_since`.
    pub fn mark(&self) -> usize {
        self.0.len()
    }

    pub fn errors_since(&self, mark: usize) -> bool {
        self.0[mark..].iter().any(|problem| problem.diagnostic.severity == Severity::Error)
    }

    /// In source order, with each error said once, and errors preferred if there are too many.
    pub fn locate(mut self, cooked: &Cooked) -> Vec<Diagnostic> {
        self.0.sort_by_key(|problem| (problem.diagnostic.severity != Severity::Error, problem.span.lo));
        let mut seen = rustc_hash::FxHashSet::default();
        self.0.retain(|problem| {
            // One undeclared or misplaced name would otherwise be reported at each use.
            let once = matches!(problem.diagnostic.code, Code::Name | Code::Unsupported);
            seen.insert((if once { 0 } else { problem.span.lo }, problem.diagnostic.message.clone()))
        });
        // What the user has asked to be told is not cut short.
        let mut asked: Vec<_> = self.0.extract_if(.., |problem| problem.diagnostic.code == Code::Info).collect();
        let left_out = self.0.len().saturating_sub(MOST_SHOWN);
        self.0.truncate(MOST_SHOWN);
        self.0.append(&mut asked);
        self.0.sort_by_key(|problem| problem.span.lo);
        let located = self.0.into_iter().map(|problem| problem.diagnostic.at(cooked.locate(problem.span)));
        let more = format!("{left_out} more messages are not shown");
        located.chain((left_out > 0).then(|| Diagnostic::new(Severity::Note, Code::Input, more))).collect()
    }
}
