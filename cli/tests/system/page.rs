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

#[test]
fn the_occupancy_plot_follows_the_chosen_kernel() {
    let user = User::alone();
    user.write("r.cuf", example("registers.cuf")).cufo("run --report r.html r.cuf").exits(0);
    let mut tab = Tab::open(&user.path("r.html"));
    for (kernel, largest) in [("hungry", "registers"), ("bounded", "launch bounds")] {
        tab.choose("#kernel", kernel);
        let bars: Vec<String> =
            serde_json::from_value(tab.eval("all('#occupancy-plot rect').map((it) => it.textContent)")).unwrap();
        assert_eq!((bars.len(), &bars[31]), (32, &format!("1,024 threads: cannot launch, limited by {largest}")));
        let launched = tab.text("#occupancy-launches");
        assert!(bars.iter().any(|bar| launched.ends_with(bar)), "{launched}");
    }
    assert!(tab.text("#source .marked + .message.note").contains("spills"));
    tab.close();
}

#[test]
fn a_timeline_of_100_000_launches_has_a_lane_for_each_stream_and_leads_to_the_source() {
    let source = "module m
        contains
        attributes(global) subroutine tick(a)
          integer :: a(1)
          a(1) = a(1) + 1
        end subroutine
        end module
        use m; use cudafor
        integer, device :: a_d(1)
        integer :: a(1) = 0
        integer(cuda_stream_kind) :: stream
        i = cudaStreamCreate(stream)
        a_d = a
        do i = 1, 100000
          call tick<<<1, 1, 0, stream>>>(a_d)
        end do
        a = a_d
        end";
    let user = User::alone();
    user.write("t.cuf", source).cufo("run --report r.html t.cuf").exits(0);
    let mut tab = Tab::open(&user.path("r.html"));
    assert_eq!(tab.text("#in-view"), "100,000 launches and 2 transfers in view");
    assert!(tab.eval("all('*').length").as_u64().unwrap() < 5000);

    let (left, middle) = tab.locate("one('#chart canvas')");
    // The axis and the default stream lie above this.
    let mut along_the_lane = (300..900).step_by(25).map(|x| (left + f64::from(x), middle + 22.0));
    // It has a gap wherever the program waited for a core.
    let on_the_stream = along_the_lane.find(|&point| {
        tab.point_at(point);
        !tab.text("#tip").is_empty()
    });
    let on_the_stream = on_the_stream.expect("the lane has no launch");
    assert!(tab.text("#tip").starts_with("tick on stream 1"), "{}", tab.text("#tip"));
    tab.click_at(on_the_stream);
    assert!(tab.text(SOURCE_LINE).contains("call tick<<<"));

    tab.eval("one('#chart canvas').focus()");
    tab.press("Escape n");
    assert!(tab.text("#tip").starts_with("copy to device on default stream"));
    tab.press("n + + + + Enter");
    assert_eq!(tab.text(SOURCE_LINE).trim(), "a = a_d");
    let in_view = tab.text("#in-view");
    assert!(in_view.ends_with("and 1 transfer in view") && !in_view.starts_with("100,000"), "{in_view}");
    tab.close();
}

#[test]
fn the_streams_example_has_a_page_with_sass() {
    let user = User::alone();
    user.write("s.cuf", example("streams.cuf"))
        .cufo("run --report r.html s.cuf")
        .prints("least and most: 0.500 0.500\n");
    let mut tab = Tab::open(&user.path("r.html"));
    assert_eq!(tab.text("#in-view"), "12 launches and 24 transfers in view");
    tab.choose("#language", "SASS");
    tab.click("#source .row", "signal(i) = mean");
    assert!(tab.text("#assembly .marked").contains("STG"));
    tab.close();
}
