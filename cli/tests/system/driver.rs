//! A stand-in for NVIDIA's driver, with one GPU that runs no kernel.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::support::{Process, User};

const COMMON: &str = r#"
    #include <fcntl.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include <sys/file.h>
    #include <unistd.h>
    int cuDriverGetVersion(int* version) { *version = 13000; return 0; }
    int cuDeviceGetCount(int* count) { *count = 1; return 0; }
    int cuDeviceGet(int* device) { *device = 0; return 0; }
    int cuDeviceGetName(char* name) { strcpy(name, "Mock"); return 0; }
    int cuDeviceGetUuid_v2(char* uuid) { memset(uuid, 1, 16); return 0; }
    int cuDeviceGetAttribute(int* value, int which) { *value = which == 75 ? 9 : 0; return 0; }
    int cuDeviceTotalMem_v2(size_t* bytes) { *bytes = 1 << 30; return 0; }
    int cuCtxGetCurrent(void** context) { *context = 0; return 0; }
    int cuCtxSetCurrent() { return 0; }
    int cuMemAlloc_v2(size_t* address) { *address = 256; return 0; }
    int cuMemsetD8_v2() { return 0; }
    int cuCtxSynchronize() { return 0; }
    int cuGetExportTable() { return 801; }"#;

/// `rest` defines `cuInit`, `cuDevicePrimaryCtxRetain` and `cuModuleLoadData`. `FOLDER` is the node's, with its slash.
pub fn worker_with_driver(node: &User, rest: &str, options: &str) -> Process {
    fs::set_permissions(node.path(""), fs::Permissions::from_mode(0o755)).unwrap();
    let mut gcc = node.write("driver.c", [COMMON, rest].concat()).program("gcc");
    gcc.args(["-shared", "-fPIC", "driver.c", "-o", "libcuda.so.1", &format!("-DFOLDER={:?}", node.path(""))]);
    Process::start(&mut gcc).finish().exits(0);
    let mut worker = node.command(&format!("worker --device gpu --no-sandbox {options}"));
    Process::start(worker.env("LD_LIBRARY_PATH", node.path("")))
}
