//! The PGI Accelerator directives, which came before OpenACC, as the OpenACC that means the same.

use super::acc::{ENTERING, Name, Rule, Takes};
use super::*;
use crate::syntax::acc::Key;
use crate::syntax::acc::Kind::*;

/// A name comes before those that it begins with.
const DIRECTIVES: &[(&str, Name)] = &[
    ("regiondo", (Kernels, true, None)),
    ("region", (Kernels, false, None)),
    ("scalarregion", (Serial, false, None)),
    ("dataregion", (Data, false, None)),
    ("do", (Loop, false, None)),
    ("mirror", (Declare, false, Some((Key::Create, Takes::Variables)))),
    ("reflected", (Declare, false, Some((Key::Present, Takes::Variables)))),
    ("local", (Declare, false, Some((Key::Create, Takes::Variables)))),
    ("updatein", (Update, false, Some((Key::ToDevice, Takes::Variables)))),
    ("updateout", (Update, false, Some((Key::ToHost, Takes::Variables)))),
];

pub(super) const RULES: &[Rule] = &[
    ("cache", Key::Cache, Takes::Variables, &[Loop]),
    ("host", Key::Seq, Takes::Any, &[Loop]),
    ("kernel shortloop", Key::Ignored, Takes::Nothing, &[Loop]),
    ("local", Key::Create, Takes::Variables, ENTERING),
    ("mirror", Key::Create, Takes::Variables, &[Data]),
    ("parallel", Key::Gang, Takes::Any, &[Loop]),
    ("unroll", Key::Unroll, Takes::One, &[Loop]),
    ("update updatein", Key::ToDevice, Takes::Variables, &[Kernels, Data]),
    ("updateout", Key::ToHost, Takes::Variables, &[Kernels, Data]),
];

impl Parser<'_> {
    pub(super) fn pgi_name(&mut self) -> Option<Name> {
        DIRECTIVES.iter().find(|(name, _)| self.eat_words(name)).map(|&(_, meaning)| meaning)
    }

    /// As a clause, `update` has a second word for its direction.
    pub(super) fn pgi_direction(&mut self, key: Key) -> Result<Key> {
        match key {
            Key::ToDevice if self.at("(") || self.eat("device") => Ok(key),
            Key::ToDevice => self.expect("host").map(|()| Key::ToHost),
            _ => Ok(key),
        }
    }
}
