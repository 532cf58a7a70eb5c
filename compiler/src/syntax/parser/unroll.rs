//! The directives that ask for unrolling, in PGI's, Intel's and Cray's spellings.

use super::*;

/// What a directive reaches: `!pgi$r` and `!pgi$g` last beyond the next loop.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    Loop,
    Routine,
    File,
}

/// The directives in force, with where each is.
#[derive(Default)]
pub(super) struct Pending(Vec<(Reach, Span, Unroll)>);

impl Parser<'_> {
    /// Takes the directive if it is about unrolling. Only speed is at stake, so a bad one gets a warning.
    pub(super) fn unroll_directive(&mut self, span: Span) {
        let reach = [("l", Reach::Loop), ("r", Reach::Routine), ("g", Reach::File)].into_iter();
        let reach = reach.filter(|(letter, _)| self.at(letter)).map(|(_, reach)| reach).next();
        self.at += usize::from(reach.is_some());
        let unroll = if self.eat_words("nounroll") {
            Ok(Unroll::Never)
        } else if self.eat("unroll") {
            self.unroll_count()
        } else {
            return;
        };
        match unroll.and_then(|unroll| self.expect_end().map(|()| unroll)) {
            Ok(unroll) => self.unrolls.0.push((reach.unwrap_or(Reach::Loop), span, unroll)),
            Err(problem) => self.warnings.push(problem.hint("the directive is ignored").into_warning()),
        }
    }

    /// Nothing, `N`, `(N)`, `= N`, or PGI's `= c:N`, `= n:N` and `= m:N`.
    fn unroll_count(&mut self) -> Result<Unroll> {
        if self.at_end() {
            return Ok(Unroll::Fully);
        }
        self.eat("=");
        if self.nth(1).text == ":" && ["c", "n", "m"].iter().any(|letter| self.at(letter)) {
            self.at += 2;
        }
        self.expr().map(|count| Unroll::By(Rc::new(count)))
    }

    /// Gives a loop the directive that is in force, and forgets those that `item` ends.
    pub(super) fn apply_unroll(&mut self, item: &mut ItemKind) {
        let pending = &mut self.unrolls.0;
        match item {
            ItemKind::Open(_, Head::Do(_, LoopControl::Counted(counter))) => {
                counter.unroll = pending.last().map(|(.., unroll)| unroll.clone());
                pending.retain(|(reach, ..)| *reach != Reach::Loop);
            }
            ItemKind::Open(_, Head::Do(..)) => self.drop_unused_unroll(),
            ItemKind::End("" | "subroutine" | "function" | "procedure" | "program", _) => {
                pending.retain(|(reach, ..)| *reach != Reach::Routine);
                self.drop_unused_unroll();
            }
            _ => {}
        }
    }

    fn drop_unused_unroll(&mut self) {
        let unused = self.unrolls.0.extract_if(.., |(reach, ..)| *reach == Reach::Loop);
        let message = "this directive has no effect: it is for a counted `do` loop, and none comes next";
        self.warnings.extend(unused.map(|(_, span, _)| Problem::syntax(span, message).into_warning()));
    }
}
