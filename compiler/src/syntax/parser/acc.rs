//! OpenACC's directives, and which clauses each takes.

use super::*;
use crate::diagnostic::nearest;
use crate::syntax::acc::Kind::*;
use crate::syntax::acc::{self, Clause, Directive, Key};

/// What follows a clause's name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Takes {
    Nothing,
    One,
    Several,
    /// Expressions, or not even the parentheses.
    Any,
    Variables,
}

/// A clause's names, its meaning, its arguments, and the directives that take it.
pub(super) type Rule = (&'static str, Key, Takes, &'static [acc::Kind]);

/// A directive, whether it is combined with `loop`, and any clause whose arguments follow its name.
pub(super) type Name = (acc::Kind, bool, Option<(Key, Takes)>);

const COMPUTE: &[acc::Kind] = &[Parallel, Kernels, Serial];
const QUEUED: &[acc::Kind] = &[Parallel, Kernels, Serial, Data, EnterData, ExitData, Update, Wait];
const SIZED: &[acc::Kind] = &[Parallel, Kernels];
const HOLDING: &[acc::Kind] = &[Parallel, Kernels, Serial, Data, Declare];
pub(super) const ENTERING: &[acc::Kind] = &[Parallel, Kernels, Serial, Data, Declare, EnterData];

const RULES: &[Rule] = &[
    ("async", Key::Async, Takes::Any, QUEUED),
    ("attach", Key::Attach, Takes::Variables, &[Parallel, Kernels, Serial, Data, EnterData]),
    ("auto", Key::Auto, Takes::Nothing, &[Loop]),
    ("bind", Key::Bind, Takes::One, &[Routine]),
    ("capture", Key::Capture, Takes::Nothing, &[Atomic]),
    ("collapse", Key::Collapse, Takes::One, &[Loop]),
    ("copy pcopy present_or_copy", Key::Copy, Takes::Variables, HOLDING),
    ("copyin pcopyin present_or_copyin", Key::Copyin, Takes::Variables, ENTERING),
    (
        "copyout pcopyout present_or_copyout",
        Key::Copyout,
        Takes::Variables,
        &[Parallel, Kernels, Serial, Data, Declare, ExitData],
    ),
    ("create pcreate present_or_create", Key::Create, Takes::Variables, ENTERING),
    ("default", Key::Default, Takes::One, &[Parallel, Kernels, Serial, Data]),
    ("default_async", Key::DefaultAsync, Takes::One, &[Set]),
    ("delete", Key::Delete, Takes::Variables, &[ExitData]),
    ("detach", Key::Detach, Takes::Variables, &[ExitData]),
    ("device", Key::ToDevice, Takes::Variables, &[Update]),
    ("device_num", Key::DeviceNum, Takes::One, &[Set, Init, Shutdown]),
    ("device_resident", Key::Create, Takes::Variables, &[Declare]),
    (
        "device_type dtype",
        Key::DeviceType,
        Takes::Several,
        &[Parallel, Kernels, Serial, Data, Loop, Update, Routine, Set, Init, Shutdown],
    ),
    ("deviceptr", Key::Deviceptr, Takes::Variables, HOLDING),
    ("finalize", Key::Finalize, Takes::Nothing, &[ExitData]),
    ("firstprivate", Key::Firstprivate, Takes::Variables, &[Parallel, Serial]),
    ("gang", Key::Gang, Takes::Any, &[Loop, Routine]),
    ("host self", Key::ToHost, Takes::Variables, &[Update]),
    (
        "if",
        Key::If,
        Takes::One,
        &[Parallel, Kernels, Serial, Data, HostData, EnterData, ExitData, Update, Wait, Set, Init, Shutdown],
    ),
    ("if_present", Key::IfPresent, Takes::Nothing, &[Update, HostData]),
    ("independent", Key::Independent, Takes::Nothing, &[Loop]),
    ("link", Key::Link, Takes::Variables, &[Declare]),
    ("no_create", Key::NoCreate, Takes::Variables, &[Parallel, Kernels, Serial, Data]),
    ("nohost", Key::Ignored, Takes::Nothing, &[Routine]),
    ("num_gangs", Key::NumGangs, Takes::Several, SIZED),
    ("num_workers", Key::NumWorkers, Takes::One, SIZED),
    ("present", Key::Present, Takes::Variables, HOLDING),
    ("private", Key::Private, Takes::Variables, &[Parallel, Kernels, Serial, Loop]),
    ("read", Key::Read, Takes::Nothing, &[Atomic]),
    ("reduction", Key::Reduction, Takes::Variables, &[Parallel, Kernels, Serial, Loop]),
    ("self", Key::OnHost, Takes::Any, COMPUTE),
    ("seq", Key::Seq, Takes::Any, &[Loop, Routine]),
    ("tile", Key::Tile, Takes::Several, &[Loop]),
    ("update", Key::Ignored, Takes::Nothing, &[Atomic]),
    ("use_device", Key::UseDevice, Takes::Variables, &[HostData]),
    ("vector", Key::Vector, Takes::Any, &[Loop, Routine]),
    ("vector_length", Key::VectorLength, Takes::One, SIZED),
    ("wait", Key::Wait, Takes::Any, &[Parallel, Kernels, Serial, Data, EnterData, ExitData, Update]),
    ("worker", Key::Worker, Takes::Any, &[Loop, Routine]),
    ("write", Key::Write, Takes::Nothing, &[Atomic]),
];

/// The words that may stand before a colon in a clause's parentheses.
const MODIFIERS: &[(Key, &str)] = &[
    (Key::Cache, "readonly"),
    (Key::Collapse, "force"),
    (Key::Copyin, "readonly"),
    (Key::Copyout, "zero"),
    (Key::Create, "zero"),
    (Key::Gang, "num"),
    (Key::Vector, "length"),
    (Key::Wait, "queues"),
    (Key::Worker, "num"),
];

/// Sets of clauses of which a directive may have only one.
const EXCLUSIVE: &[&[Key]] = &[
    &[Key::Seq, Key::Auto, Key::Independent],
    &[Key::Read, Key::Write, Key::Capture],
    &[Key::Async],
    &[Key::If],
    &[Key::Default],
    &[Key::Collapse],
    &[Key::Tile],
    &[Key::NumGangs],
    &[Key::NumWorkers],
    &[Key::VectorLength],
];

const DEVICE_TYPES: [&str; 7] = ["nvidia", "tesla", "gpu", "default", "host", "multicore", "radeon"];

fn names(rule: &Rule) -> impl Iterator<Item = &'static str> {
    rule.0.split(' ')
}

impl Parser<'_> {
    pub(super) fn acc_directive(&mut self) -> Result<ItemKind> {
        let start = self.peek().span;
        let ends = self.eat("end");
        let (kind, combined, first) = self.acc_name()?;
        if ends {
            return Ok(ItemKind::AccEnd(kind, combined));
        }
        let mut clauses = Vec::from_iter(first.map(|(key, takes)| self.acc_arguments(key, takes, start)).transpose()?);
        let kinds = [combined.then_some(Loop), Some(kind)];
        let mut owners = vec![kind; clauses.len()];
        while !self.at_end() {
            self.eat(",");
            let (owner, clause) = self.acc_clause(kinds)?;
            owners.push(owner);
            clauses.push(clause);
        }
        let mut owned: Vec<_> = owners.into_iter().zip(clauses).collect();
        if !matches!(kind, Set | Init | Shutdown) {
            owned = for_our_device(owned);
        }
        let (own, of_loop): (Vec<_>, Vec<_>) = owned.into_iter().partition(|(owner, _)| *owner == kind);
        let directive = |kind, clauses: Vec<(_, _)>| {
            let directive =
                Directive { kind, span: self.since(start), clauses: clauses.into_iter().map(|it| it.1).collect() };
            self.check_clauses(&directive).map(|()| Box::new(directive))
        };
        Ok(ItemKind::Acc(directive(kind, own)?, combined.then(|| directive(Loop, of_loop)).transpose()?))
    }

    fn acc_name(&mut self) -> Result<Name> {
        if let Some(found) = self.pgi_name() {
            return Ok(found);
        }
        for (name, kind) in acc::Kind::NAMED {
            let name = name.replace(' ', "");
            if kind.is_compute() && (self.eat_words(&format!("{name}loop")) || self.eat_words(&format!("{name}do"))) {
                return Ok((kind, true, None));
            } else if self.eat_words(&name) {
                let first = match kind {
                    Cache => Some((Key::Cache, Takes::Variables)),
                    Wait => Some((Key::Wait, Takes::Any)),
                    Routine if self.at("(") => Some((Key::Name, Takes::One)),
                    _ => None,
                };
                return Ok((kind, false, first));
            }
        }
        let problem = self.expected("an OpenACC directive");
        Err(match nearest(&self.peek().text.to_ascii_lowercase(), acc::Kind::NAMED.map(|(name, _)| name)) {
            Some(similar) => problem.hint(format!("did you mean `{similar}`?")),
            None => problem,
        })
    }

    /// The next clause, with the first of `kinds` that takes it.
    fn acc_clause(&mut self, kinds: [Option<acc::Kind>; 2]) -> Result<(acc::Kind, Clause)> {
        let before = self.token(self.at.saturating_sub(1)).span;
        let name = self.optional_ident().ok_or_else(|| self.expected("a clause"))?;
        let kinds = || kinds.into_iter().flatten();
        let rules = || RULES.iter().chain(super::pgi::RULES);
        let named = || rules().filter(|rule| names(rule).any(|it| it == name.name));
        let found = kinds().find_map(|kind| Some((kind, named().find(|rule| rule.3.contains(&kind))?)));
        if let Some((kind, &(_, key, takes, _))) = found {
            let key = self.pgi_direction(key)?;
            return Ok((kind, self.acc_arguments(key, takes, name.span)?));
        }
        let directive = itertools::join(kinds().rev().map(acc::Kind::name), " ");
        let begins_line = self.cooked.origin(before).line != self.cooked.origin(name.span).line;
        let is_directive =
            name.name == "end" || acc::Kind::NAMED.iter().any(|(it, _)| it.split(' ').next() == Some(&name.name));
        if begins_line && is_directive {
            let message =
                format!("the `&` after this continues the directive, so `{}` is taken for a clause", name.name);
            return Err(Problem::syntax(before, message).hint("remove the `&`"));
        } else if named().next().is_some() {
            return Err(Problem::syntax(name.span, format!("`{directive}` takes no `{}` clause", name.name)));
        }
        let problem = Problem::syntax(name.span, format!("`{}` is not a clause of `{directive}`", name.name));
        let fitting = RULES.iter().filter(|rule| kinds().any(|kind| rule.3.contains(&kind)));
        Err(match nearest(&name.name, fitting.flat_map(names)) {
            Some(similar) => problem.hint(format!("did you mean `{similar}`?")),
            None => problem,
        })
    }

    fn acc_arguments(&mut self, key: Key, takes: Takes, span: Span) -> Result<Clause> {
        let mut clause = Clause { key, span, modifier: None, args: Vec::new() };
        if takes == Takes::Nothing || (takes == Takes::Any && !self.at("(")) {
            return Ok(clause);
        }
        self.expect("(")?;
        if key == Key::Reduction
            || MODIFIERS.iter().any(|&(it, word)| it == key && self.at(word) && self.nth(1).text == ":")
        {
            clause.modifier = Some(self.word());
            self.expect(":")?;
        }
        let args = self.list(|parser| match takes {
            _ if parser.at("devnum") && parser.nth(1).text == ":" => {
                Err(Problem::unsupported(parser.peek().span, "waiting for another device's queue"))
            }
            // How trips are dealt to gangs cannot change a result.
            _ if key == Key::Gang && (parser.at("static") || parser.at("dim")) && parser.nth(1).text == ":" => {
                parser.at += 2;
                parser.expr_or_star().map(|_| None)
            }
            Takes::Variables if parser.at("/") => {
                Err(Problem::unsupported(parser.peek().span, "a common block in a clause").hint("name its variables"))
            }
            Takes::Variables => parser.designator().map(Some),
            _ if matches!(key, Key::Tile | Key::DeviceType) => parser.expr_or_star().map(Some),
            _ => parser.expr().map(Some),
        })?;
        clause.args = args.into_iter().flatten().collect();
        if let Some(extra) =
            clause.args.get(1).filter(|_| takes == Takes::One || (takes == Takes::Any && key != Key::Wait))
        {
            return Err(Problem::syntax(extra.span, format!("`{}` takes one argument", self.cooked.text(span))));
        }
        let words: &[&str] = match key {
            Key::Default => &["none", "present"],
            Key::DeviceType => &DEVICE_TYPES,
            _ => &[],
        };
        let is_known =
            |arg: &Expr| matches!(arg.kind, ExprKind::Star) || arg.name().is_some_and(|it| words.contains(&&*it.name));
        if let Some(other) = clause.args.iter().find(|arg| !words.is_empty() && !is_known(arg)) {
            return Err(Problem::syntax(other.span, format!("expected one of `{}`", words.join("`, `"))));
        }
        self.expect(")").map(|()| clause)
    }

    fn check_clauses(&self, directive: &Directive) -> Result<()> {
        for keys in EXCLUSIVE {
            let mut found = directive.clauses.iter().filter(|clause| keys.contains(&clause.key));
            if let (Some(first), Some(second)) = (found.next(), found.next()) {
                let [first_name, second_name] = [first, second].map(|clause| self.cooked.text(clause.span));
                return Err(Problem::syntax(
                    second.span,
                    format!("`{second_name}` cannot follow `{first_name}` on one directive"),
                ));
            }
        }
        let names_data = |clause: &Clause| {
            clause.key.is_data()
                || matches!(
                    clause.key,
                    Key::Attach | Key::Detach | Key::Delete | Key::ToDevice | Key::ToHost | Key::UseDevice
                )
        };
        match directive.kind {
            EnterData | ExitData | Update | HostData | Declare if !directive.clauses.iter().any(names_data) => Err(
                Problem::syntax(directive.span, format!("`{}` needs a clause that names data", directive.kind.name())),
            ),
            _ => Ok(()),
        }
    }
}

/// The clauses for all devices, unless those after a `device_type` that fits ours replace them.
fn for_our_device(clauses: Vec<(acc::Kind, Clause)>) -> Vec<(acc::Kind, Clause)> {
    let is_ours = |arg: &Expr| arg.name().is_some_and(|it| DEVICE_TYPES[..4].contains(&&*it.name));
    let is_named = clauses.iter().any(|(_, it)| it.key == Key::DeviceType && it.args.iter().any(is_ours));
    let (mut general, mut special, mut applies) = (Vec::new(), Vec::new(), None);
    for (owner, clause) in clauses {
        match (clause.key, applies) {
            (Key::DeviceType, _) => {
                applies = Some(clause.args.iter().any(|arg| is_ours(arg) || (!is_named && arg.name().is_none())));
            }
            // These cannot depend on the device, so they are for all wherever they stand.
            (key, _) if key.is_data() || matches!(key, Key::Private | Key::Firstprivate | Key::Reduction) => {
                general.push((owner, clause))
            }
            (_, None) => general.push((owner, clause)),
            (_, Some(true)) => special.push((owner, clause)),
            (_, Some(false)) => {}
        }
    }
    let rivals = |a: Key, b: Key| a == b || EXCLUSIVE.iter().any(|keys| keys.contains(&a) && keys.contains(&b));
    general.retain(|(_, clause)| !special.iter().any(|(_, it)| rivals(it.key, clause.key)));
    general.into_iter().chain(special).collect()
}
