//! The one-dash flags of nvfortran and PGI.
//!
//! A flag is honoured, or accepted where it cannot change a result here, or refused by name.

mod gpu;
mod names;
mod own;
mod tools;
mod unroll;

use std::collections::BTreeMap;

use crate::diagnostic::nearest;
use crate::manifest::Checking;
use names::lists;
pub use unroll::{MOST_UNROLLED, Unrolling};

/// The two layouts of Fortran source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Free,
    Fixed,
}

/// What flags ask to be saved or shown once the build is done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wanted {
    /// `keepgpu`, `keepptx` and `keepbin`.
    pub cuda: bool,
    pub ptx: bool,
    pub cubin: bool,
    /// `ptxinfo`.
    pub resources: bool,
    /// `-ta=time`.
    pub times: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    /// Macros in the order given; `None` undefines.
    pub defines: Vec<(String, Option<String>)>,
    pub include_dirs: Vec<String>,
    /// The optimisation level of host code, 0 to 3. Device code is always optimised.
    pub optimization: u8,
    pub preprocess: bool,
    /// Overrides what each file's suffix says.
    pub form: Option<Form>,
    /// Fixed-form lines end at column 132, not 72.
    pub extend: bool,
    /// Fixed-form lines that begin with `D` are code, not comments.
    pub debug_lines: bool,
    /// Whether a backslash in a string begins an escape, as in C.
    pub escapes: bool,
    /// Off under `-nocuda`: `_CUDA` is undefined, and `!$cuf` and `!@cuf` lines are comments.
    pub(crate) cuda: bool,
    /// `-Xsource`: the further flags of single sources, by their names.
    pub(crate) own_flags: BTreeMap<String, Vec<String>>,
    /// `-mp`: OpenMP's directives are no longer comments.
    pub openmp: bool,
    /// `-acc`: OpenACC's directives are no longer comments.
    pub openacc: bool,
    /// `-mp=gpu`: OpenMP's `target` regions are meant for the device.
    pub openmp_target: bool,
    /// `-stdpar`: `do concurrent` runs on the device.
    pub stdpar: bool,
    /// `-Minfo`: notes say what became of each directive and loop.
    pub info: bool,
    /// `-Minfo` or `-Minfo=loop`: notes say which loops are unrolled.
    pub(crate) tells_of_unrolling: bool,
    pub(crate) unrolling: Unrolling,
    /// Targets named by `-gpu=ccNN` or `-Mcuda=ccNN`.
    pub targets: Vec<u32>,
    /// The toolkit named by `-gpu=cudaX.Y` or `-Mcuda=cudaX.Y`.
    pub toolkit: Option<String>,
    /// Whether device code may fuse a product and a sum.
    pub fma: bool,
    /// The kind of default reals: 4, or 8 under `-r8`.
    pub default_real: u8,
    /// The kind of default integers and logicals: 4, or 8 under `-i8`.
    pub default_integer: u8,
    /// `-gpu=managed`: every allocatable is managed.
    pub managed: bool,
    /// `-Msave`: the locals of host procedures that are not recursive are saved.
    pub save: bool,
    /// Modules, in lower case, that gfortran will find although no source defines them.
    pub site_modules: Vec<String>,
    pub wanted: Wanted,
    /// `-Mbounds`: subscripts are checked.
    pub bounds: bool,
    /// `--sanitize`: so are all addresses that device code uses.
    pub sanitize: bool,
    /// `-gpu=maxregcount:N`.
    pub most_registers: Option<u32>,
    /// The names after `-l`, in order.
    pub libraries: Vec<String>,
    /// The folders after `-L`, in order.
    pub library_dirs: Vec<String>,
    /// The names in `-cudalib=`, in lower case. A bare `-cudalib` names none: it links what the program uses.
    pub cuda_libraries: Vec<String>,
    /// Whether `-acc=` or `-ta=` has named the host, and whether it has named anything else.
    names_host: bool,
    names_gpu: bool,
    /// Whether a flag has said if allocatables are managed.
    memory_is_chosen: bool,
    /// `-gpu=fastmath`.
    fast_math: bool,
    /// `-gpu=flushz`. Unless a flag says, it goes with `fast_math`.
    flush_to_zero: Option<bool>,
    /// Flags for gfortran that stand for some of nvfortran's.
    host_flags: Vec<&'static str>,
    /// What the user should know about flags that do less here than in nvfortran.
    pub(crate) notes: Vec<String>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FlagError {
    #[error("unknown flag `{flag}`{}", suggestion.as_ref().map(|s| format!("; did you mean `{s}`?")).unwrap_or_default())]
    Unknown { flag: String, suggestion: Option<String> },
    #[error("the flag `{0}` is not supported yet")]
    Unsupported(String),
    #[error("the flag `{0}` needs a value")]
    MissingValue(String),
    #[error("`{0}` does not name a macro")]
    BadMacro(String),
    #[error("in `{0}`, expected `c:N`, `n:N` or `m:N`, with a factor of 1 to {MOST_UNROLLED}")]
    BadUnroll(String),
    #[error("in `{0}`, expected a source, a colon and a flag that says how to read it, such as -DN=4")]
    BadOwn(String),
}

impl FlagError {
    /// `item`, in the list after `flag=`, is none of `known`.
    fn unknown_item(flag: &str, item: &str, known: &[&'static str]) -> Self {
        let suggestion = nearest(item, names::all(known)).map(|near| format!("{flag}={near}"));
        Self::Unknown { flag: format!("{flag}={item}"), suggestion }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            defines: Vec::new(),
            include_dirs: Vec::new(),
            optimization: 2,
            preprocess: false,
            form: None,
            extend: false,
            debug_lines: false,
            escapes: true,
            cuda: true,
            own_flags: BTreeMap::new(),
            openmp: false,
            openacc: false,
            openmp_target: false,
            stdpar: false,
            info: false,
            tells_of_unrolling: false,
            unrolling: Unrolling::default(),
            names_host: false,
            names_gpu: false,
            memory_is_chosen: false,
            targets: Vec::new(),
            toolkit: None,
            fma: true,
            default_real: 4,
            default_integer: 4,
            managed: false,
            save: false,
            site_modules: Vec::new(),
            wanted: Wanted::default(),
            bounds: false,
            sanitize: false,
            most_registers: None,
            libraries: Vec::new(),
            library_dirs: Vec::new(),
            cuda_libraries: Vec::new(),
            fast_math: false,
            flush_to_zero: None,
            host_flags: Vec::new(),
            notes: Vec::new(),
        }
    }
}

impl Options {
    /// Whether the next command-line word belongs to this flag, as in `-I include`.
    pub fn takes_value(flag: &str) -> bool {
        lists(names::BEFORE_A_VALUE, flag)
    }

    pub fn parse(flags: &[String]) -> Result<Self, FlagError> {
        let mut options = Self::default();
        let lenient = flags.iter().any(|flag| flag == "-noswitcherror");
        let mut words = flags.iter();
        while let Some(flag) = words.next() {
            let applied = if Self::takes_value(flag) {
                let value = words.next().filter(|value| !value.is_empty());
                options.apply_value(flag, value.ok_or_else(|| FlagError::MissingValue(flag.clone()))?)
            } else {
                options.apply(flag)
            };
            match applied {
                Err(FlagError::Unknown { flag, .. }) if lenient => options.note(&flag, "is unknown, and is ignored"),
                other => other?,
            }
        }
        options.managed |= options.stdpar && !options.memory_is_chosen;
        options.names_host &= !std::mem::take(&mut options.names_gpu);
        if options.openacc_on_host() {
            options.note("-acc", "names only the host, so compute constructs run there, on one core");
        }
        Ok(options)
    }

    /// Whether OpenACC's device is the host, whose memory the program then shares.
    pub fn openacc_on_host(&self) -> bool {
        self.openacc && self.names_host
    }

    pub(crate) fn checking(&self) -> Checking {
        match (self.sanitize, self.bounds) {
            (true, _) => Checking::Everything,
            (_, true) => Checking::Bounds,
            _ => Checking::Nothing,
        }
    }

    fn apply(&mut self, flag: &str) -> Result<(), FlagError> {
        let attached = flag.split_at_checked(2).filter(|(head, _)| Self::takes_value(head));
        match flag.split_once('=').unwrap_or((flag, "")) {
            (name, _) if name.split(':').next() == Some("-Munroll") => {
                self.apply_unroll(flag, &flag["-Munroll".len()..])
            }
            _ if flag.starts_with(own::PREFIX) => self.apply_own(flag),
            _ if flag.starts_with("-Wl,") => self.apply_value("-Xlinker", &flag[4..]),
            (name, _) if lists(names::UNSUPPORTED, name) => Err(FlagError::Unsupported(flag.into())),
            (name, _) if lists(names::NO_EFFECT, name) => Ok(()),
            (name, "") if name != flag && attached.is_none() => Err(FlagError::MissingValue(name.into())),
            (name, value) if Self::takes_value(name) && name.len() > 2 => self.apply_value(name, value),
            (name, list) => match attached {
                Some((head, value)) => self.apply_value(head, value),
                None if list.is_empty() => self.apply_plain(flag),
                None => {
                    list.split(',').filter(|item| !item.is_empty()).try_for_each(|item| self.apply_item(name, item))
                }
            },
        }
    }

    /// A flag whose value is one word, such as `-I`.
    fn apply_value(&mut self, flag: &str, value: &str) -> Result<(), FlagError> {
        match flag {
            "-D" | "-U" => {
                let (name, body) = value.split_once('=').unwrap_or((value, "1"));
                if !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') || value.contains('\n') {
                    return Err(FlagError::BadMacro(format!("{flag}{value}")));
                }
                self.defines.push((name.into(), (flag == "-D").then(|| body.into())));
            }
            // The folder that modules are written to is also searched.
            "-I" | "-isystem" | "-module" | "-J" => self.include_dirs.push(value.into()),
            "-L" => self.library_dirs.push(value.into()),
            "-l" => self.libraries.push(value.into()),
            "-o" => self.note(flag, "has no effect: `cufo run` runs the program, and --keep saves what it built"),
            "-Xlinker" => value.split(',').try_for_each(|word| self.apply_linker(word))?,
            _ => {}
        }
        Ok(())
    }

    /// One word meant for the linker. Most choose how libraries are found and bound, which is the worker's affair.
    fn apply_linker(&mut self, word: &str) -> Result<(), FlagError> {
        let name = word.trim_start_matches('-').split('=').next().unwrap_or_default();
        match word.split_at_checked(2) {
            Some((head @ ("-l" | "-L"), value)) if !value.is_empty() => self.apply_value(head, value),
            _ if word.starts_with('-') && lists(names::UNSUPPORTED_BY_LINKER, name) => {
                Err(FlagError::Unsupported(format!("-Wl,{word}")))
            }
            _ => Ok(()),
        }
    }

    /// A flag without a value.
    fn apply_plain(&mut self, flag: &str) -> Result<(), FlagError> {
        match flag {
            "-O0" => self.optimization = 0,
            "-O1" => self.optimization = 1,
            "-O" | "-O2" | "-fast" | "-fastsse" => self.optimization = 2,
            "-O3" | "-O4" | "-Ofast" => self.optimization = 3,
            "-Mpreprocess" | "-cpp" => self.preprocess = true,
            "-Mfree" | "-Mfreeform" | "-Mnofixed" => self.form = Some(Form::Free),
            "-Mfixed" | "-Mnofree" | "-Mnofreeform" => self.form = Some(Form::Fixed),
            "-Mextend" => self.extend = true,
            "-Mdlines" | "-Mnodlines" => self.debug_lines = flag == "-Mdlines",
            "-Mbackslash" | "-Mstandard" | "-Mnobackslash" => self.escapes = flag == "-Mnobackslash",
            "-r8" | "-Mr8" => self.default_real = 8,
            "-r4" | "-Mnor8" => self.default_real = 4,
            "-i8" | "-Mi8" => self.default_integer = 8,
            "-i4" | "-Mi4" => self.default_integer = 4,
            "-mp" | "-fopenmp" | "-nomp" | "-Mnoopenmp" => self.openmp = !flag.contains("no"),
            "-acc" | "-noacc" => self.openacc = flag == "-acc",
            "-Mfma" | "-Mnofma" => {
                self.fma = flag == "-Mfma";
                self.host_flag("-ffp-contract=off", !self.fma);
            }
            "-Kieee" => (self.fast_math, self.flush_to_zero) = (false, None),
            "-Msave" | "-Mnosave" => self.save = flag == "-Msave",
            "-Mrecursive" | "-Mnorecursive" => self.host_flag("-frecursive", flag == "-Mrecursive"),
            "-byteswapio" | "-Mbyteswapio" => self.host_flag("-fconvert=swap", true),
            "-Mbounds" | "-C" | "-Mnobounds" => {
                self.bounds = flag != "-Mnobounds";
                self.host_flag("-fcheck=bounds", self.bounds);
            }
            "-cuda" | "-Mcuda" | "-nocuda" => self.cuda = flag != "-nocuda",
            "-cudalib" | "-Mcudalib" => {}
            "-Minfo" | "-Mneginfo" => (self.info, self.tells_of_unrolling) = (true, true),
            "-Mnounroll" => self.unrolling = Unrolling::default(),
            "-stdpar" | "-nostdpar" => self.stdpar = flag == "-stdpar",
            _ if lists(names::BEFORE_A_LIST, flag) => return Err(FlagError::MissingValue(flag.into())),
            _ if flag.strip_prefix("-V").is_some_and(|release| release.is_empty() || gpu::is_version(release)) => {}
            _ => return Err(unknown(flag, flag)),
        }
        Ok(())
    }

    /// One item of the list in `flag=item,item`.
    fn apply_item(&mut self, flag: &str, item: &str) -> Result<(), FlagError> {
        let known = |names| match lists(names, item) {
            true => Ok(()),
            false => Err(FlagError::unknown_item(flag, item, &[names])),
        };
        match flag {
            "-gpu" | "-cuda" | "-Mcuda" => self.apply_gpu(flag, item)?,
            "-ta" => self.apply_accelerator(item)?,
            "-acc" => {
                known(names::ACC)?;
                self.openacc = true;
                self.names_host |= lists("host multicore", item);
                self.names_gpu |= item == "gpu";
            }
            "-mp" => {
                known(names::MP)?;
                (self.openmp, self.openmp_target) = (true, self.openmp_target || item == "gpu");
            }
            "-stdpar" if item == "multicore" => {
                self.note("-stdpar=multicore", "has no effect: `do concurrent` runs on one core")
            }
            "-stdpar" if item == "gpu:acc" => (self.stdpar, self.openacc) = (true, true),
            "-stdpar" => known("gpu gpu:noacc multicore").map(|()| self.stdpar = true)?,
            "-cudalib" | "-Mcudalib" => {
                let name = item.split(':').next().unwrap_or_default().to_ascii_lowercase();
                if !lists(names::CUDA_LIBRARIES, &name) {
                    return Err(FlagError::unknown_item(flag, item, &[names::CUDA_LIBRARIES]));
                }
                self.cuda_libraries.push(name);
            }
            "-mcmodel" => known("small medium large").map(|()| self.host_flag("-mcmodel=medium", item != "small"))?,
            "-Ktrap" => {
                known(names::TRAPS)?;
                if item != "none" {
                    self.note(flag, "has no effect: a floating-point exception does not stop the program");
                }
            }
            "-Minfo" | "-Mneginfo" => {
                known(names::REPORTS)?;
                self.info |= lists("all acc accel stdpar", item);
                self.tells_of_unrolling |= self.info || lists("loop opt", item);
            }
            "-Minform" => known("inform warn severe fatal")?,
            // A program that is right by Fortran 95's rule for assignment is right by Fortran 2003's.
            "-Mallocatable" if item == "95" => {
                self.note("-Mallocatable=95", "has no effect: assignment gives an allocatable the shape of its value")
            }
            "-Mallocatable" => known("95 03")?,
            "-target" => known("gpu multicore host")?,
            _ => return Err(unknown(&format!("{flag}={item}"), flag)),
        }
        Ok(())
    }

    fn host_flag(&mut self, flag: &'static str, wanted: bool) {
        self.host_flags.retain(|&known| known != flag);
        self.host_flags.extend(wanted.then_some(flag));
    }

    fn note(&mut self, flag: &str, what: &str) {
        let note = format!("`{flag}` {what}");
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}

/// `name` is `flag` up to any `=`.
fn unknown(flag: &str, name: &str) -> FlagError {
    use names::*;
    let foreign = OF_OTHER_COMPILERS.iter().find(|(theirs, _)| lists(theirs, flag)).map(|&(_, ours)| ours);
    let known = all(&[PLAIN, BEFORE_A_VALUE, BEFORE_A_LIST, NO_EFFECT, UNSUPPORTED]);
    FlagError::Unknown { flag: flag.into(), suggestion: foreign.or_else(|| nearest(name, known)).map(String::from) }
}
