//! A saved report as a limit on registers and spills. The rules for times have unit tests, since they need a GPU's.

use super::verdicts;
use crate::{
    programs::program,
    support::{User, example},
};

#[test]
fn a_build_fails_when_a_kernel_outgrows_its_baseline() {
    let user = User::alone();
    let module = example("registers.cuf").split_inclusive("end module kernels\n").next().unwrap().to_owned();
    user.write("k.cuf", module);
    let (free, tight) = ("build k.cuf", "build k.cuf -gpu=maxregcount:32");
    user.cufo(&format!("{free} --report free.json")).exits(0);
    user.cufo(&format!("{tight} --report tight.json")).exits(0);
    let kernels = user.json("free.json")["kernels"].as_array().unwrap().clone();
    let registers = kernels.iter().find(|kernel| kernel["name"] == "hungry").unwrap()["registers"].as_u64().unwrap();

    user.cufo(&format!("{free} --baseline free.json")).exits(0);
    let grown = format!("{free} --baseline tight.json");
    let message = format!("`hungry` has {registers} registers on sm_90, and had 32");
    let line = user.read("k.cuf").lines().position(|line| line.contains("subroutine hungry")).unwrap() + 1;
    user.cufo(&format!("{grown} --sarif s.sarif")).exits(1).says(&message).says(&format!("k.cuf:{line}"));
    let findings = user.json("s.sarif")["runs"][0]["results"].take();
    assert_eq!(findings.as_array().unwrap().last().unwrap()["ruleId"], "baseline");
    user.cufo(&format!("{grown} --allow-registers {}", registers - 33)).exits(1);
    user.cufo(&format!("{grown} --allow-registers {}", registers - 32)).exits(0);
    user.cufo(&format!("{grown} --allow-registers 700%")).exits(0);
    user.cufo(&format!("{tight} --baseline free.json")).exits(1).says("bytes of spills on sm_90, and had 0");
    user.cufo(&format!("{tight} --baseline free.json --allow-spills any")).exits(0);

    let other = user.cufo(&format!("{free} --sm 80 --baseline free.json")).exits(125);
    other.says("built for sm_90 and this for sm_80").says("no kernel could be compared");
    user.cufo(&format!("{free} --baseline free.json --report free.json")).refuses("would replace the baseline");
    user.write("other.json", "{}");
    user.cufo(&format!("{free} --baseline other.json")).exits(125).says("it is not a --report");
    user.cufo("test k.cuf --baseline free.json").refuses("a report of one job");
}

#[test]
fn a_test_follows_its_loop_to_another_line_and_ignores_emulated_times() {
    let user = User::alone();
    let write = |head: &str, value: &str| {
        let nest = format!("!$cuf kernel do\ndo i = 1, 9\na(i) = {value}\nend do");
        user.write("t/a.cuf", program(&format!("{head}real(8), device :: a(9)\ninteger :: i\na = 1\n{nest}")));
    };
    write("", "2");
    user.cufo("test t --report base.json").exits(0);
    let mut baseline = user.json("base.json");
    baseline["tests"][0]["result"]["kernels"][0]["totalSeconds"] = 1e-12.into();
    user.write("base.json", baseline.to_string());
    let same = user.cufo("test t --baseline base.json --allow-time 0").exits(0);
    assert!(same.stdout.contains("note: times are not judged, since the CPU device's say nothing"), "{same:#?}");

    write("\n\n", "a(i)**a(i) / sin(a(i))");
    user.cufo("test t --baseline base.json --report ./base.json").refuses("would replace the baseline");
    user.cufo("test t --baseline base.json --report new.json").exits(1);
    let verdict = verdicts(&user, "new.json").remove(0);
    assert!(
        verdict.starts_with("t/a.cuf failed `test_") && verdict.contains("registers on sm_90, and had"),
        "{verdict}"
    );
    user.cufo("build t/a.cuf --baseline base.json").refuses("a report of `cufo test`");
}
