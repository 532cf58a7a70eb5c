//! The generated files: their names under nvfortran's flags, and their use without cufo.

use std::fs;

use itertools::Itertools;

use crate::{
    builds::kept,
    programs::{SAXPY_OUTPUT, equip},
    runs::here_and_on_a_server,
    support::{Process, User, example},
};

/// The names of what a command adds to the user's folder, which are then removed.
fn added_by(user: &User, words: &str) -> String {
    let before = kept(user, ".", "");
    user.cufo(words).exits(0);
    let added = kept(user, ".", "").into_iter().filter(|name| !before.contains(name));
    added.inspect(|name| fs::remove_file(user.path(name)).unwrap()).map(|name| name[2..].to_owned()).join(" ")
}

#[test]
fn each_flag_saves_its_files_and_no_others() {
    here_and_on_a_server(|user| {
        for (flags, names) in [
            ("", ""),
            ("-Mcuda=keepgpu", "cufo.cuh saxpy.gpu"),
            ("-Mcuda=keepptx,cc80,cc90", "saxpy.sm_80.ptx saxpy.sm_90.ptx"),
            ("-ta=nvidia,gpufile", "cufo.cuh saxpy.bin saxpy.gpu saxpy.sm_90.sass"),
            ("-gpu=keep", "cufo.cuh saxpy.bin saxpy.gpu saxpy.ptx saxpy.sm_90.sass"),
        ] {
            assert_eq!(added_by(user, &format!("run saxpy.cuf {flags}")), names, "`make setup` installs nvdisasm");
        }
        user.cufo("build saxpy.cuf --sm 80 -gpu=keep --keep out").exits(0);
        let read = |suffix| fs::read(user.path(&format!("out/saxpy.{suffix}"))).unwrap();
        assert_eq!(["gpu", "ptx", "bin"].map(read), ["cu", "sm_80.ptx", "sm_80.cubin"].map(read));
        let sass = user.read("out/saxpy.sm_80.sass");
        assert!(["saxpy_tuned", "FFMA", "saxpy.cuf\", line 12"].iter().all(|words| sass.contains(words)), "{sass}");
    });
}

#[test]
fn a_data_file_is_not_replaced_but_an_earlier_cubin_is() {
    let user = equip(User::alone());
    user.write("saxpy.bin", "measurements")
        .cufo("run saxpy.cuf -gpu=keep")
        .exits(125)
        .says("is not a cubin")
        .prints(SAXPY_OUTPUT);
    assert_eq!(user.read("saxpy.bin"), "measurements");
    assert!(user.path("saxpy.sm_90.sass").exists() && user.path("saxpy.ptx").exists());

    fs::remove_file(user.path("saxpy.bin")).unwrap();
    let [older, newer] = [52, 90].map(|target| {
        user.cufo(&format!("build saxpy.cuf -Mcuda=keepbin,cc{target}")).exits(0);
        fs::read(user.path("saxpy.bin")).unwrap()
    });
    assert_ne!(older, newer);
}

#[test]
fn the_kept_cuda_compiles_under_plain_nvcc_without_a_warning() {
    let toolkits = cufo_worker::toolchain::toolkits::installed_folder().unwrap();
    let user = User::alone();
    let programs = [("jacobi.f90", "-acc"), ("nested.cuf", ""), ("pi.cuf", ""), ("transpose.cuf", "--sanitize")];
    programs.iter().for_each(|(name, _)| _ = user.write(name, example(name)));
    user.write("edited.cuf", crate::editing::PROGRAM);
    for (name, flags) in programs.into_iter().chain([("edited.cuf", "")]) {
        user.cufo(&format!("build {name} {flags} --keep {name}.out")).exits(0);
        let mut nvcc = user.program(toolkits.join("13.0/bin/nvcc"));
        nvcc.args("-c -rdc=true -arch=sm_90 -Werror all-warnings".split(' '));
        Process::start(nvcc.args(kept(&user, &format!("{name}.out"), ".cu"))).finish().exits(0);
    }
}
