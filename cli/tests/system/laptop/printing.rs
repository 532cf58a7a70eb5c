//! `--json`, `completions` and `man`.

use serde_json::{Value, json};

use crate::support::{Process, Stack, User};

fn printed(user: &User, words: &str) -> Value {
    serde_json::from_str(&user.cufo(&format!("{words} --json")).exits(0).stdout).unwrap()
}

#[test]
fn what_is_listed_or_shown_also_comes_as_json() {
    let stack = Stack::start("--workers 1");
    let (user, name) = (stack.user(), "a\"b\u{1b}.cuf");
    assert_eq!(printed(&user, "jobs"), json!([]));
    let id = user.write(name, "x = \nend\n").submit(name);
    user.cufo(&format!("wait {id}")).exits(126);

    let (listed, job) = (printed(&user, "jobs"), printed(&user, &format!("status {id}")));
    assert_eq!((&listed[0]["id"], &listed[0]["sourceNames"]), (&json!(id), &json!([name])));
    assert_eq!((&job["state"], &job["result"]["exitStatus"]), (&json!("JOB_STATE_FINISHED"), &json!(126)));
    assert_eq!(printed(&user, "workers")[0]["name"], job["worker"]);
    for words in ["targets", "targets --local"] {
        assert_eq!(printed(&user, words)["workers"][0]["capabilities"]["cpuDevice"], true, "{words}");
    }
    let tokens = printed(&user, "token list");
    assert!(tokens.as_array().unwrap().iter().any(|token| token["role"] == "ROLE_WORKER"), "{tokens}");
    let tenants = printed(&user, "tenant list");
    let own = tenants.as_array().unwrap().iter().find(|tenant| tenant["name"] == job["tenant"]);
    assert_eq!(own.unwrap()["queuedJobs"], 0);
    let checks = printed(&user, "doctor");
    let server = checks.as_array().unwrap().last().unwrap();
    assert_eq!((&server["name"], &server["ok"]), (&json!("server"), &json!(true)));
    user.cufo("status nothing --json").exits(125).prints("");
}

#[test]
fn bash_completes_commands_and_options() {
    let user = User::alone();
    user.write("cufo.bash", user.cufo("completions bash").exits(0).stdout);
    let complete = |words: &[&str]| {
        let script = r#". ./cufo.bash; COMP_WORDS=(cufo "$@") COMP_CWORD=$#
            _cufo cufo "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
        Process::start(user.program("bash").args(["-c", script, "bash"]).args(words)).finish().exits(0)
    };
    complete(&["sub"]).prints("submit\n");
    complete(&["run", "--wat"]).prints("--watch\n");
    for shell in ["zsh", "fish", "powershell"] {
        assert!(user.cufo(&format!("completions {shell}")).exits(0).stdout.contains("sanitize"), "{shell}");
    }
    user.cufo("completions csh").exits(125).says("bash");
}

#[test]
fn the_manual_page_has_every_command_and_no_setting_of_whoever_made_it() {
    let user = User::of("https://private.example");
    let (page, help) = (user.cufo("man").exits(0).stdout, user.cufo("--help").exits(0).stdout);
    let commands = help.split("\n\n").find_map(|part| part.strip_prefix("Commands:\n")).unwrap().lines();
    let names = commands.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    for name in names.filter(|name| !["", "help"].contains(name)).chain(["token create"]) {
        assert!(page.contains(&format!(".SH \"CUFO {}\"", name.to_uppercase())), "{name}");
    }
    assert!(page.contains(r"\-\-watch") && !page.contains("private.example"));
}
