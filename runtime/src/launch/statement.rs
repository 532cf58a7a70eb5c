//! What a thread keeps for each statement that launches: its lists, so that the next launch allocates nothing, and
//! what the last one worked out, so that a launch on the same data need not.

use std::cell::RefCell;

use cufo_compiler::manifest::{Kernel, Passing, Storage};

use super::form::Footprint;
use super::geometry::Trips;
use super::{Configuration, Passed, Reduced, words};
use crate::data::Argument;
use crate::device::{Entry, Geometry, Parameters};
use crate::state::Runtime;

pub struct Statement {
    pub configuration: Configuration,
    pub passed: Vec<Passed>,
    /// How many of them this launch has filled.
    count: usize,
    pub prepared: Prepared,
    /// The launch that `prepared` is of, if it can be repeated, and its arguments.
    known: Option<Known>,
    earlier: Vec<Passed>,
}

#[derive(Default)]
pub struct Prepared {
    pub loops: Vec<Trips>,
    pub footprints: Vec<Footprint>,
    pub results: Vec<Reduced>,
    pub parameters: Parameters,
    /// The indices of what goes by value, among the arguments and among the parameters.
    pub values: Vec<(usize, usize)>,
}

/// The current device, and the runtime's revision.
pub type Circumstances = (usize, u64);

struct Known {
    configuration: Configuration,
    circumstances: Circumstances,
    choice: (Entry, Geometry),
}

thread_local! {
    /// The launches being built: an argument may call a function that launches too.
    #[allow(clippy::vec_box, reason = "they move between the two lists")]
    static BUILDING: RefCell<Vec<Box<Statement>>> = const { RefCell::new(Vec::new()) };
    /// By site.
    static IDLE: RefCell<Vec<Option<Box<Statement>>>> = const { RefCell::new(Vec::new()) };
}

fn building<T>(change: impl FnOnce(&mut Statement) -> T) -> T {
    BUILDING.with_borrow_mut(|building| change(building.last_mut().expect("generated code configures a launch first")))
}

impl Statement {
    /// The next argument, with nothing but stale data.
    fn next(&mut self) -> &mut Passed {
        let passed = &mut self.passed[self.count];
        self.count += 1;
        passed.lower.clear();
        passed.value.clear();
        passed.place = None;
        passed
    }

    /// If only the values of arguments differ from the last launch's, gives its form and size, and has the parameters
    /// ready. Otherwise nothing is prepared.
    pub(super) fn repeat(&mut self, kernel: &Kernel, circumstances: Circumstances) -> Option<(Entry, Geometry)> {
        let is_same = |index: usize| {
            let (new, old) = (&self.passed[index], &self.earlier[index]);
            match kernel.parameters[index].passing {
                Passing::Value => new.value.len() == old.value.len(),
                Passing::Loop => new.value == old.value,
                _ => new.data == old.data && new.lower == old.lower && new.place == old.place,
            }
        };
        let Prepared { loops, footprints, results, parameters, values } = &mut self.prepared;
        if let Some(known) = &self.known
            && known.circumstances == circumstances
            && known.configuration == self.configuration
            && (0..self.passed.len()).all(is_same)
        {
            for &(argument, parameter) in &*values {
                let length = kernel.parameters[argument].element_bytes.div_ceil(8);
                parameters.replace(parameter, words(&self.passed[argument].value).take(length));
            }
            return Some(known.choice);
        }
        self.known = None;
        loops.clear();
        footprints.clear();
        results.clear();
        parameters.clear();
        values.clear();
        None
    }

    /// For a launch that needed nothing but its parameters.
    pub(super) fn remember(&mut self, circumstances: Circumstances, choice: (Entry, Geometry)) {
        self.known = Some(Known { configuration: self.configuration, circumstances, choice });
        std::mem::swap(&mut self.passed, &mut self.earlier);
    }

    pub(super) fn put_away(self: Box<Self>) {
        let site = self.configuration.site;
        IDLE.with_borrow_mut(|idle| {
            if idle.len() <= site {
                idle.resize_with(site + 1, || None);
            }
            idle[site] = Some(self);
        });
    }
}

impl Runtime {
    pub fn configure(&self, configuration: Configuration) {
        let idle = IDLE.with_borrow_mut(|idle| idle.get_mut(configuration.site)?.take());
        let mut statement = idle.unwrap_or_else(|| {
            let (passed, earlier, prepared) = Default::default();
            Box::new(Statement { configuration, passed, count: 0, prepared, known: None, earlier })
        });
        (statement.configuration, statement.count) = (configuration, 0);
        statement.passed.resize_with(self.manifest.kernels[configuration.kernel].parameters.len(), Passed::default);
        BUILDING.with_borrow_mut(|building| building.push(statement));
    }

    pub fn pass(&self, argument: Argument) {
        building(|statement| {
            let passing = self.manifest.kernels[statement.configuration.kernel].parameters[statement.count].passing;
            let Passed { data, value, .. } = statement.next();
            argument.read_into(false, data);
            if let Passing::Value | Passing::Loop = passing {
                data.with_bytes(|bytes| value.extend_from_slice(bytes));
            }
        });
    }

    /// `lower` gives the lower bound of each dimension of the argument passed last.
    pub fn pass_bounds(&self, lower: impl Fn(usize) -> i64) {
        building(|statement| {
            let last = &mut statement.passed[statement.count - 1];
            (0..last.data.dims.len()).for_each(|dim| last.lower.push(lower(dim)));
        });
    }

    pub fn pass_open(&self) {
        building(|statement| statement.passed[statement.count - 1].data.dims.last_mut().map(|last| last.extent = -1));
    }

    /// Adds the module variables that the kernel uses.
    pub(super) fn complete_statement(&self) -> Box<Statement> {
        let (kernel, count) = building(|statement| (statement.configuration.kernel, statement.count));
        for parameter in &self.manifest.kernels[kernel].parameters[count..] {
            let global = parameter.global.expect("generated code passes every other argument");
            if self.manifest.globals[global].storage == Storage::Dynamic {
                self.accessors[global]();
                continue;
            }
            building(|statement| {
                let data = &mut statement.next().data;
                data.clear();
                (data.address, data.element_bytes) = (self.global_address(global), parameter.element_bytes);
            });
        }
        BUILDING.with_borrow_mut(Vec::pop).expect("the launch was configured")
    }
}
