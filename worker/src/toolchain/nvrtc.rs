//! One NVRTC library, loaded by its path so that several versions can live in one process.
#![allow(unsafe_code)]

use std::{
    ffi::{CString, c_char, c_int, c_void},
    fmt,
    path::{Path, PathBuf},
    ptr,
};

use anyhow::{Context, Result, ensure};
use cufo_compiler::GeneratedFile;
use libloading::Library;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.major, self.minor)
    }
}

type Handle = *mut c_void;
type Strings = *const *const c_char;
/// An `nvrtcResult`.
type Status = c_int;

/// The two functions that give one of a program's outputs.
struct Getter {
    size: unsafe extern "C" fn(Handle, *mut usize) -> Status,
    read: unsafe extern "C" fn(Handle, *mut u8) -> Status,
}

pub struct Nvrtc {
    pub path: PathBuf,
    pub version: Version,
    /// In ascending order.
    pub targets: Vec<u32>,
    create: unsafe extern "C" fn(*mut Handle, *const c_char, *const c_char, c_int, Strings, Strings) -> Status,
    compile: unsafe extern "C" fn(Handle, c_int, Strings) -> Status,
    destroy: unsafe extern "C" fn(*mut Handle) -> Status,
    log: Getter,
    ptx: Getter,
    cubin: Getter,
}

pub struct Compilation {
    pub log: String,
    /// Absent if NVRTC refused the code.
    pub images: Option<Images>,
}

pub struct Images {
    pub ptx: Vec<u8>,
    pub cubin: Vec<u8>,
}

fn check(status: Status) -> Result<()> {
    ensure!(status == 0, "NVRTC failed with the status {status}");
    Ok(())
}

impl Nvrtc {
    pub fn load(path: &Path) -> Result<Self> {
        // SAFETY: the file is NVIDIA's NVRTC, and every type here is that of the function in nvrtc.h. The library
        // is never unloaded, so the pointers stay valid. The array has the length that the library asks for.
        unsafe {
            let library = Box::leak(Box::new(Library::new(path)?));
            let (mut major, mut minor, mut count) = (0, 0, 0);
            let version = library.get::<unsafe extern "C" fn(*mut c_int, *mut c_int) -> Status>("nvrtcVersion")?;
            check(version(&mut major, &mut minor))?;
            ensure!(major >= 12, "its version is {major}.{minor}, and cufo needs 12.0 or later");
            // NVRTC opens this by its bare name, which finds a copy that is already loaded wherever it lies.
            let builtins = path.with_file_name(format!("libnvrtc-builtins.so.{major}.{minor}"));
            std::mem::forget(Library::new(&builtins).with_context(|| format!("cannot load {}", builtins.display()))?);
            type GetIntegers = unsafe extern "C" fn(*mut c_int) -> Status;
            check(library.get::<GetIntegers>("nvrtcGetNumSupportedArchs")?(&mut count))?;
            let mut targets = vec![0; count as usize];
            check(library.get::<GetIntegers>("nvrtcGetSupportedArchs")?(targets.as_mut_ptr()))?;
            let getter = |output: &str| -> Result<Getter> {
                let size = *library.get(format!("nvrtcGet{output}Size").as_str())?;
                Ok(Getter { size, read: *library.get(format!("nvrtcGet{output}").as_str())? })
            };
            Ok(Self {
                path: path.into(),
                version: Version { major: major as u32, minor: minor as u32 },
                targets: targets.into_iter().map(|target| target as u32).collect(),
                create: *library.get("nvrtcCreateProgram")?,
                compile: *library.get("nvrtcCompileProgram")?,
                destroy: *library.get("nvrtcDestroyProgram")?,
                log: getter("ProgramLog")?,
                ptx: getter("PTX")?,
                cubin: getter("CUBIN")?,
            })
        }
    }

    /// Compiles for one target. The log has what ptxas says of each entry point.
    pub fn compile(
        &self,
        source: &GeneratedFile,
        headers: &[GeneratedFile],
        flags: &[String],
        target: u32,
    ) -> Result<Compilation> {
        let mut flags = flags.to_vec();
        flags.extend([format!("--gpu-architecture=sm_{target}"), "--ptxas-options=-v".into()]);
        if self.version >= (Version { major: 12, minor: 9 }) {
            // On a hit in the driver's cache ptxas would not run, and the registers would be unknown.
            flags.push("--no-cache".into());
        }
        let flags = flags.into_iter().map(CString::new).collect::<Result<Vec<_>, _>>()?;
        let flags: Vec<_> = flags.iter().map(|flag| flag.as_ptr()).collect();

        let program = Program::new(self, source, headers)?;
        // SAFETY: the handle is live, and the pointers lead to C strings that outlive the call.
        let status = unsafe { (self.compile)(program.handle, flags.len() as c_int, flags.as_ptr()) };
        let log = String::from_utf8_lossy(&program.text(&self.log)?).into_owned();
        if status != 0 {
            return Ok(Compilation { log, images: None });
        }
        let images = Images { ptx: program.text(&self.ptx)?, cubin: program.bytes(&self.cubin)? };
        Ok(Compilation { log, images: Some(images) })
    }
}

struct Program<'a> {
    nvrtc: &'a Nvrtc,
    handle: Handle,
}

impl<'a> Program<'a> {
    fn new(nvrtc: &'a Nvrtc, source: &GeneratedFile, headers: &[GeneratedFile]) -> Result<Self> {
        let (text, name) = (CString::new(&*source.text)?, CString::new(&*source.name)?);
        let strings =
            |part: fn(&GeneratedFile) -> &str| headers.iter().map(|header| CString::new(part(header))).collect();
        let [texts, names]: [Result<Vec<_>, _>; 2] = [strings(|header| &header.text), strings(|header| &header.name)];
        let (texts, names) = (texts?, names?);
        let [texts, names] = [&texts, &names].map(|list| list.iter().map(|string| string.as_ptr()).collect::<Vec<_>>());
        let mut handle = ptr::null_mut();
        // SAFETY: all are C strings, which NVRTC copies; each of the two arrays has one for each header.
        check(unsafe {
            (nvrtc.create)(
                &mut handle,
                text.as_ptr(),
                name.as_ptr(),
                texts.len() as c_int,
                texts.as_ptr(),
                names.as_ptr(),
            )
        })?;
        Ok(Self { nvrtc, handle })
    }

    fn bytes(&self, getter: &Getter) -> Result<Vec<u8>> {
        let mut size = 0;
        // SAFETY: the handle is live.
        check(unsafe { (getter.size)(self.handle, &mut size) })?;
        let mut bytes = vec![0; size];
        // SAFETY: the handle is live, and the buffer has the size that NVRTC asked for.
        check(unsafe { (getter.read)(self.handle, bytes.as_mut_ptr()) })?;
        Ok(bytes)
    }

    /// An output that is a C string, without its final zeros.
    fn text(&self, getter: &Getter) -> Result<Vec<u8>> {
        let mut bytes = self.bytes(getter)?;
        while bytes.pop_if(|last| *last == 0).is_some() {}
        Ok(bytes)
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and is not used again.
        unsafe { (self.nvrtc.destroy)(&mut self.handle) };
    }
}
