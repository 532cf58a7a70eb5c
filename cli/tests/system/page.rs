//! `--report FILE.html`, as a real browser shows it.

mod browser;

use browser::Tab;
use itertools::Itertools;
use serde_json::json;

use crate::{
    runs::here_and_on_a_server,
    support::{User, example},
};

const SOURCE_LINE: &str = "#source .marked";

/// The number of the first line that holds `text`.
fn line_of(source: &str, text: &str) -> usize {
    source.lines().position(|line| line.contains(text)).unwrap() + 1
}

#[test]
fn a_click_in_any_listing_marks_the_same_line_in_the_others() {
    let user = User::alone();
    user.write("src/t.cuf", example("transpose.cuf")).cufo("build --sm 80 --sm 90 --report r.html src/t.cuf").exits(0);
    let mut tab = Tab::open(&user.path("r.html"));

    tab.click("#source .row", "call syncthreads()");
    assert_eq!(tab.text("#cuda .marked").trim(), "__syncthreads();");
    assert!(tab.text("#assembly .marked.cursor").contains("bar.sync"));
    assert!(tab.shows("#cuda .marked") && tab.shows("#assembly .marked.cursor"));
    assert!(tab.text("#assembly .status").ends_with("in transpose_tiles_tuned"));

    tab.click("#assembly .row", "st.global");
    assert!(tab.text(SOURCE_LINE).contains("b(i, j) = tile"));
    assert!(tab.text("#cuda .marked").contains("b(i, j) = tile"));
    // This one is inlined from the header.
    tab.click("#assembly .row", "mul.wide");
    assert!(tab.text(SOURCE_LINE).contains("= a(i, j)"));

    tab.click("#cuda .row", "__syncthreads");
    assert!(tab.text(SOURCE_LINE).contains("call syncthreads()"));
    tab.click("#source .row", "call syncthreads()");
    tab.press("ArrowUp");
    assert!(tab.text("#assembly .marked").contains("st.shared"));

    tab.choose("#form", "general");
    assert!(tab.text("#assembly .status").ends_with("in transpose_tiles_general"));
    assert!(tab.text("#assembly .pane").contains(".target sm_90"));
    tab.choose("#target", "sm_80");
    assert!(tab.text("#assembly .pane").contains(".target sm_80"));
    assert!(tab.text("#assembly .marked").contains("st.shared"));
    tab.close();
}

#[test]
fn the_page_of_a_run_has_its_outcome_and_kernels_in_either_colour_scheme() {
    here_and_on_a_server(|user| {
        user.cufo("build saxpy.cuf --report r.json").exits(0);
        let registers = user.json("r.json")["kernels"][0]["registers"].to_string();
        user.cufo("run saxpy.cuf --report r.html").exits(0);
        let mut tab = Tab::open(&user.path("r.html"));
        assert_eq!(tab.text("#outcome"), "succeeded");
        assert!(tab.text("#facts").contains("say nothing about a GPU"));
        assert_eq!(tab.text("#kernels .emulated"), "emulated times");
        let row = tab.texts("#kernels th").into_iter().zip(tab.texts("#kernels td")).into_group_map();
        assert_eq!([&row["Kernel"][0], &row["Registers"][0], &row["Launches"][0]], ["saxpy", &registers, "1"]);

        tab.click("#launches .link", "saxpy.cuf");
        assert!(tab.text(SOURCE_LINE).contains("call saxpy<<<") && tab.shows(SOURCE_LINE));

        let backgrounds = ["light", "dark"].map(|scheme| {
            let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
            tab.call("Emulation.setEmulatedMedia", features);
            tab.eval("getComputedStyle(document.body).backgroundColor")
        });
        assert_ne!(backgrounds[0], backgrounds[1]);
        tab.close();
    });
}

#[test]
fn diagnostics_sit_at_their_lines_in_a_long_file_that_is_not_utf8() {
    let user = User::alone();
    let filler = b"  ! caf\xe9\r\n".repeat(20_000);
    let last = b"  print *, '\xe9', missing\r\n  include 'part.inc'\r\nend\r\n";
    user.write("long.cuf", [b"program long\r\n  implicit none\r\n", &filler[..], last].concat());
    user.write("part.inc", "\n  absent = 1\n").cufo("build --report r.html long.cuf").exits(126);
    let mut tab = Tab::open(&user.path("r.html"));
    assert_eq!(tab.text("#outcome"), "compile error, exit status 126");

    for (place, text, name) in
        [("long.cuf:20003", "  print *, 'é', missing", "missing"), ("part.inc:2", "  absent = 1", "absent")]
    {
        tab.click("#messages .link", place);
        assert_eq!(tab.text(SOURCE_LINE), text);
        let shown = tab.eval("`${one('#file').value}:${one('#source .marked').dataset.number}`");
        assert_eq!(shown, place);
        assert_eq!(tab.eval("one('#source .marked .underline').dataset.meant"), name);
        let message = "#source .marked + .message.error";
        assert!(tab.text(message).contains(name) && tab.shows(message));
    }

    // All of the file can be searched, though few of its lines are elements.
    tab.choose("#file", "long.cuf");
    assert_eq!(tab.text("#source .pane").matches("café").count(), 20_000);
    assert!(tab.texts("#source .row").len() < 1000);
    tab.close();
}

#[test]
fn users_text_stays_text() {
    const MARKUP: &str = "</script><img src=x onerror=document.title=1><!--<script>&amp;";
    let name = format!("{MARKUP}.cuf");
    let source = example("saxpy.cuf").replace("    integer :: i\n", &format!("    integer :: i\n    ! {MARKUP}\n"));
    let user = User::alone();
    user.write(&name, format!("#warning {MARKUP}\n{source}"));
    let mut command = user.command("run -cpp --report r.html");
    crate::support::Process::start(command.arg(&name)).finish().exits(0);

    let mut tab = Tab::open(&user.path("r.html"));
    assert_eq!(tab.eval("document.title"), format!("{name}: succeeded"));
    let places = ["h1", "#file", "#messages .link", "#kernels", "#source .row", "#source .message", "#cuda .row"];
    for selector in places {
        assert!(tab.text(selector).contains(MARKUP), "{selector}");
    }
    assert_eq!(tab.eval("[all('img').length, all('script').length]"), json!([0, 2]));
    tab.click("#assembly .row", "st.global");
    assert_eq!(tab.eval("one('#source .marked').dataset.number"), (line_of(&source, "y(i) =") + 1).to_string());
    tab.close();

    // The policy would stop markup and requests that a mistake let in.
    let mut tab = Tab::open(&user.path("r.html"));
    let markup = "await (async () => document.body.innerHTML = '<b>')().catch((error) => error.name)";
    assert_eq!(tab.eval(markup), "TypeError");
    assert_eq!(tab.eval("await fetch('data:,').then(() => 'fetched', (error) => error.name)"), "TypeError");
}
