//! Commands that take a package's or a channel's URL.

use crate::search::with_libraries;
use crate::support::Sandbox;
use crate::support::http::{header, mock, response};

#[test]
fn a_package_is_inspected_tested_and_published_by_its_url() {
    let sandbox = with_libraries();
    let token = sandbox.add_token("reader");
    let (_server, host) = sandbox.serve("channel");
    let url = format!("http://{host}/linux-64/answer-1.0-0.conda");
    sandbox.fails(&format!("repack inspect {url}")).says("401");
    let sandbox = sandbox.with("REPACK_TOKEN", &token);
    sandbox
        .ok(&format!("repack inspect {url}"))
        .says("libanswer.so.1");
    let sbom = sandbox.ok(&format!("repack inspect {url} --sbom")).json();
    assert_eq!(
        sbom,
        sandbox.packed_json("channel/*/answer-*", "info/repack/sbom.cdx.json")
    );
    sandbox
        .fails("repack inspect channel/*/words-* --sbom")
        .says("no bill of materials");

    // Only its own channel has what it needs.
    let twice = format!("http://{host}/linux-64/twice-1.0-0.tar.bz2");
    sandbox
        .ok(&format!("repack test {twice}"))
        .says("1 of 1 libraries load")
        .omits(&token);

    let sha256 = sandbox.sha256("channel/linux-64/answer-1.0-0.conda");
    sandbox
        .fails(&format!("repack publish {twice}#{sha256} {url}x --to copy"))
        .says("2 packages");
    sandbox.ok(&format!("repack publish {url}#{sha256} {twice} --to copy"));
    assert_eq!(sandbox.searched("copy"), "answer-1.0 twice-1.0-0.tar.bz2");

    sandbox
        .ok(&format!("repack verify http://{host} --solve"))
        .says("of 3 packages can be met");
    sandbox.write("channel/linux-64/words-1-0.conda", "damaged");
    sandbox
        .fails(&format!("repack verify http://{host}"))
        .says("words-1-0.conda: the index has the wrong");
}

#[test]
fn another_kind_of_server_is_not_offered_the_token() {
    let sandbox = Sandbox::new().with("REPACK_TOKEN", "rp-secret");
    let url = mock(|head, _| match header(head, "authorization") {
        None => response("401 Unauthorized", "", b""),
        Some(_) => response("418 Told", "", b""),
    });
    sandbox.fails(&format!("repack search {url}")).says("401");
}
