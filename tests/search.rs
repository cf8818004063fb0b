//! Finding packages by name, library and GPU.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::fixtures::{ANSWER, CALLS_ANSWER, cuda_code};

/// `answer` has code for an A100. `twice` needs it, and another tool seems to have built that.
pub fn with_libraries() -> Sandbox {
    let sandbox = Sandbox::new();
    let code = format!("{ANSWER}\n{}", cuda_code(&[80]));
    sandbox.library("answer/files/lib/libanswer.so.1", &code, "");
    sandbox.ok("ln -s libanswer.so.1 answer/files/lib/libreply.so.3");
    sandbox.vendor_recipe("answer", "", "", "");
    let link = "answer/files/lib/libanswer.so.1 -Wl,-rpath,'$ORIGIN'";
    sandbox.library("twice/files/lib/libtwice.so.2", CALLS_ANSWER, link);
    sandbox.vendor_recipe("twice", "", "requirements: {run: [answer]}", "");
    sandbox.ok("repack build answer twice --no-test");
    let unpacked = sandbox.unpack("channel/*/twice-*");
    sandbox.ok(&format!(
        "rm -r channel/*/twice-* {unpacked}/info/repack
        tar cjf channel/linux-64/twice-1.0-0.tar.bz2 -C {unpacked} info lib"
    ));
    sandbox.package("channel/linux-64", "words", "1", "x");
    sandbox.ok("repack index channel");
    sandbox
}

#[test]
fn the_index_alone_tells_what_holds_or_needs_a_library_and_what_runs_on_a_gpu() {
    let sandbox = with_libraries();
    let token = sandbox.add_token("reader");
    sandbox.ok("rm channel/*/*.conda channel/*/*.tar.bz2");
    let (_server, host) = sandbox.serve("channel");
    sandbox
        .fails(&format!("repack search http://{host}"))
        .says("REPACK_TOKEN");
    // A token that was pasted may end in a line break.
    let sandbox = sandbox.with("REPACK_TOKEN", format!("{token}\n"));
    for channel in ["channel".to_owned(), format!("http://{host}/")] {
        for (arguments, expected) in [
            ("", "answer twice words"),
            ("'*w*e*'", "answer twice"),
            ("'words >1'", ""),
            ("--library libanswer.so.1", "answer twice"),
            ("--library libreply.so.3", "answer"),
            ("--library libtwice", "twice"),
            ("twice --library libanswer.so", "twice"),
            ("--gpu 'RTX 4090'", "answer"),
            ("--gpu a100,h100", ""),
        ] {
            let rows = sandbox
                .ok(&format!("repack search {channel} {arguments}"))
                .out;
            let names = Vec::from_iter(rows.lines().filter_map(|row| row.split(' ').next()));
            assert_eq!(names.join(" "), expected, "{channel} {arguments}");
        }
    }
    let found = sandbox
        .ok("repack search channel --library libanswer.so.1 --json")
        .json();
    assert_eq!(found[0]["holds"], json!(["libanswer.so.1"]));
    assert_eq!(found[0]["runs_on"], json!(["sm_80", "sm_86", "sm_89"]));
    assert_eq!(found[1]["needs"][0], "libanswer.so.1");

    sandbox.ok("rm channel/linux-64/contents.json.zst; repack search channel answer");
    sandbox
        .fails("repack search channel --gpu a100")
        .says("repack index");
    sandbox
        .fails("repack search answer")
        .says("no noarch/repodata.json");
    sandbox.run("repack search channel 'a >>1'").exits(2);
}
