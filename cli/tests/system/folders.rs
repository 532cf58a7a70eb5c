//! A folder among FILES.

use crate::{programs::program, runs::here_and_on_a_server, support::User};

#[test]
fn a_folder_stands_for_its_fortran_sources_but_not_those_that_others_include() {
    here_and_on_a_server(|user| {
        let main = "use sizes\ninclude '../app/lib/body.f90'\ncall old(i)\nprint '(i0)', i";
        user.write("app/main.Cuf", program(main))
            .write("app/lib/body.f90", "integer :: i\ni = n\n")
            .write("app/lib/sizes.F03", "module sizes\ninteger, parameter :: n = 21\nend module\n")
            .write("app/old.FOR", "c fixed form\n      subroutine old(i)\n      i = 2 * i\n      end\n");
        for other in ["app/.old/main.cuf", "app/.#main.cuf", "app/notes.txt", "app/main.cuf.~1~"] {
            user.write(other, "not Fortran");
        }
        user.cufo("run app --keep app/kept").exits(0).prints("42\n");
        user.cufo("check app/old.FOR ./app/ app/lib").exits(0);
        user.write("app/lib/bad.f95", "module bad\ninteger :: i = 1 +* 2\nend module\n");
        user.cufo("build app/").exits(126).says(" app/lib/bad.f95:2");
    });
}

#[test]
fn a_folder_without_a_source_to_compile_is_refused() {
    let user = User::alone();
    user.write("docs/notes.txt", "").write("docs/.hidden/a.cuf", program(""));
    user.cufo("run docs").refuses("the folder docs has no Fortran sources (.cuf, .f90");
    user.cufo("check docs/.hidden").exits(0);
    user.write("ring/a.f90", "include 'b.f90'\n").write("ring/b.f90", "include 'a.f90'\n");
    user.cufo("check ring").refuses("every source is included by another");
}
