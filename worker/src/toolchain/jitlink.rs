//! nvJitLink, which joins relocatable device code and NVIDIA's device runtime into one cubin.
#![allow(unsafe_code)]

use std::{
    ffi::{CStr, CString, c_char, c_int, c_void},
    fs,
    path::{Path, PathBuf},
    ptr,
};

use anyhow::{Context, Result, ensure};
use libloading::Library;
use serde::{Deserialize, Serialize};

use super::{Part, Toolkit, Version};

type Handle = *mut c_void;
/// An `nvJitLinkResult`.
type Status = c_int;

/// An `nvJitLinkInputType`.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[repr(C)]
pub enum InputKind {
    Cubin = 1,
    Ptx = 2,
    Archive = 6,
}

pub struct Linked {
    /// What each entry point uses in the end.
    pub information: String,
    /// Or the linker's complaints.
    pub cubin: Result<Vec<u8>, String>,
}

/// A toolkit's files for linking.
#[derive(Serialize, Deserialize)]
pub struct Linker {
    library: PathBuf,
    runtime: PathBuf,
    has_cache: bool,
}

impl Linker {
    pub fn of(toolkit: &Toolkit) -> Result<Self> {
        let (library, runtime) = (toolkit.require(Part::Linker)?, toolkit.require(Part::DeviceRuntime)?);
        Ok(Self { library, runtime, has_cache: toolkit.version() >= Version { major: 12, minor: 9 } })
    }

    /// Links `inputs`, each a name for messages and its contents. It passes over a name that is defined twice.
    pub fn link(
        &self,
        inputs: &[(String, InputKind, Vec<u8>)],
        target: u32,
        most_registers: Option<u32>,
    ) -> Result<Linked> {
        let Self { library: linker, runtime, has_cache } = self;
        let mut options = vec![format!("-arch=sm_{target}"), "-verbose".into(), "-lineinfo".into()];
        options.extend(most_registers.map(|count| format!("-maxrregcount={count}")));
        // On a hit in the driver's cache there would be no log, and the registers would be unknown.
        options.extend(has_cache.then(|| "-no-cache".into()));
        let runtime = fs::read(runtime).with_context(|| format!("cannot read {}", runtime.display()))?;
        let link = Link::new(linker, options).with_context(|| format!("cannot use {}", linker.display()))?;
        let mut is_sound = true;
        for (name, kind, contents) in inputs {
            is_sound &= link.add(&CString::new(&**name)?, *kind, contents)?;
        }
        is_sound = is_sound && link.add(c"libcudadevrt.a", InputKind::Archive, &runtime)? && link.complete()?;
        let cubin = if is_sound { Ok(link.output("LinkedCubin")?) } else { Err(link.log("ErrorLog")?) };
        Ok(Linked { information: link.log("InfoLog")?, cubin })
    }
}

struct Link {
    library: &'static Library,
    handle: Handle,
}

impl Link {
    fn new(path: &Path, options: Vec<String>) -> Result<Self> {
        let options = options.into_iter().map(CString::new).collect::<Result<Vec<_>, _>>()?;
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let mut handle = ptr::null_mut();
        // SAFETY: the file is NVIDIA's nvJitLink, which is never unloaded, and the type is that of nvJitLink.h.
        // The options are C strings that outlive the call.
        let (library, status) = unsafe {
            let library: &Library = Box::leak(Box::new(Library::new(path)?));
            type Create = unsafe extern "C" fn(*mut Handle, u32, *const *const c_char) -> Status;
            let create = library.get::<Create>("nvJitLinkCreate")?;
            (library, create(&mut handle, options.len() as u32, options.as_ptr()))
        };
        ensure!(status == 0, "nvJitLink failed with the status {status}");
        Ok(Self { library, handle })
    }

    /// Tells whether the linker took it.
    fn add(&self, name: &CStr, kind: InputKind, contents: &[u8]) -> Result<bool> {
        // PTX must end as a C string does.
        let ended = [contents, &[0]].concat();
        type Add = unsafe extern "C" fn(Handle, InputKind, *const u8, usize, *const c_char) -> Status;
        // SAFETY: the type is that of nvJitLink.h, the handle is live, and the linker copies what it is given.
        let status = unsafe {
            let add = self.library.get::<Add>("nvJitLinkAddData")?;
            add(self.handle, kind, ended.as_ptr(), contents.len(), name.as_ptr())
        };
        Ok(status == 0)
    }

    fn complete(&self) -> Result<bool> {
        type Complete = unsafe extern "C" fn(Handle) -> Status;
        // SAFETY: the type is that of nvJitLink.h, and the handle is live.
        Ok(unsafe { self.library.get::<Complete>("nvJitLinkComplete")?(self.handle) } == 0)
    }

    fn output(&self, name: &str) -> Result<Vec<u8>> {
        type Get<T> = unsafe extern "C" fn(Handle, *mut T) -> Status;
        let mut size = 0;
        // SAFETY: the types are those of nvJitLink.h, and the handle is live. The buffer has the size that the linker
        // asked for, and room for the zero that some versions write after a log.
        unsafe {
            let status = self.library.get::<Get<usize>>(&format!("nvJitLinkGet{name}Size"))?(self.handle, &mut size);
            let mut bytes = vec![0; size + 1];
            let read = self.library.get::<Get<u8>>(&format!("nvJitLinkGet{name}"))?;
            ensure!(
                status == 0 && (size == 0 || read(self.handle, bytes.as_mut_ptr()) == 0),
                "nvJitLink gave no {name}"
            );
            bytes.truncate(size);
            Ok(bytes)
        }
    }

    fn log(&self, name: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.output(name)?).trim_end_matches('\0').into())
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        type Destroy = unsafe extern "C" fn(*mut Handle) -> Status;
        // SAFETY: the type is that of nvJitLink.h. The handle is live, and is not used again.
        unsafe {
            if let Ok(destroy) = self.library.get::<Destroy>("nvJitLinkDestroy") {
                destroy(&mut self.handle);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use cufo_compiler::GeneratedFile;

    use super::*;
    use crate::toolchain::{ptxas, toolkits};

    const CALLER: &str = r#"
        extern "C" __device__ double heavy(double* x, int n);
        extern "C" __global__ void child(double* x, int n) { x[0] = heavy(x, n); }
        extern "C" __global__ void parent(double* x) { child<<<1, 1>>>(x, 3); }"#;
    const CALLEE: &str = r#"
        extern "C" __device__ double heavy(double* x, int n) {
            double held[30], total = 0;
            for (int k = 0; k < 30; k++) held[k] = x[k];
            for (int i = 0; i < n; i++)
                for (int k = 0; k < 30; k++) held[k] = held[k] * held[(k + 7) % 30] + x[i];
            for (int k = 0; k < 30; k++) total += held[k];
            return total;
        }"#;

    #[test]
    fn every_installed_toolkit_links_and_counts_the_registers_of_callees() {
        let (toolkits, _) = toolkits::load_all();
        assert!(!toolkits.is_empty(), "NVRTC is not installed: run `make setup`");
        let file = |name: &str, text: &str| GeneratedFile { name: name.into(), text: text.into() };
        for toolkit in toolkits {
            let [caller, callee] = [CALLER, CALLEE]
                .map(|text| toolkit.nvrtc.compile(&file("k.cu", text), &[], &["-rdc=true".into()], 80).unwrap());
            let mut account = ptxas::Account::default();
            account.read(&caller.log, true);
            assert!(account.entries["child"].registers < 60);
            let images = [caller, callee].map(|compiled| compiled.images.unwrap());
            let cubins = images.each_ref().map(|images| ("k.cu".into(), InputKind::Cubin, images.cubin.clone()));
            let linker = Linker::of(&toolkit).unwrap();
            let linked = linker.link(&cubins, 80, None).unwrap();
            account.read_linker_log(&linked.information);
            assert!(linked.cubin.unwrap().starts_with(b"\x7fELF") && account.entries["child"].registers >= 60);

            let texts = images.map(|images| ("k.cu".into(), InputKind::Ptx, images.ptx));
            assert!(linker.link(&texts, 90, None).unwrap().cubin.unwrap().starts_with(b"\x7fELF"));
            assert!(linker.link(&cubins[..1], 80, None).unwrap().cubin.unwrap_err().contains("'heavy'"));
        }
    }
}
