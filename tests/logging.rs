//! `-v`. That it shows no secret is among the tests of secrets.

use crate::support::http::{get, mock, response};
use crate::support::{Sandbox, fixtures};

/// The recipe `a`, whose server is busy at the first request.
fn with_a_download() -> (Sandbox, String) {
    let sandbox = Sandbox::new();
    let archive = fixtures::tar(&[("top/data", b"x")]);
    sandbox.write("a.tar", &archive);
    let server = mock(move |_, count| match count {
        0 => response("503 Service Unavailable", "", b""),
        _ => response("200 OK", "", &archive),
    });
    sandbox.package("upstream/linux-64", "tool", "1", "x");
    sandbox.ok("repack index upstream");
    let sha256 = sandbox.sha256("a.tar");
    sandbox.recipe(
        "a",
        &format!(
            "source: {{url: '{server}/a.tar', sha256: {sha256}}}
requirements: {{host: [tool]}}
build: {{script: cp data $PREFIX}}"
        ),
    );
    (sandbox, format!("{server}/a.tar"))
}

#[test]
fn the_log_shows_requests_solves_cache_hits_and_times() {
    let (sandbox, url) = with_a_download();
    let first = sandbox.ok("repack build a -c ./upstream -v");
    assert_eq!(first.out.lines().count(), 1);
    first
        .says(&format!("GET {url}: 503 Service Unavailable after"))
        .says(&format!("GET {url}: 200 OK after"))
        .says("solve of [tool] for linux-64: 1 packages")
        .says("audit a took")
        .says("index of 1 packages: read")
        .says("s rattler")
        .omits("cache hit: the download");
    sandbox
        .ok("repack -v build a -c ./upstream")
        .says("cache hit: the download a.tar")
        .omits("GET ");
}

#[test]
fn without_it_only_the_first_retry_is_announced() {
    let (sandbox, url) = with_a_download();
    sandbox
        .ok("repack build a -c ./upstream")
        .says(&format!(
            "note: {url}: HTTP 503 Service Unavailable; repack tries again"
        ))
        .omits("GET ")
        .omits(" took ");
}

#[test]
fn a_servers_log_stays_json() {
    let sandbox = Sandbox::new();
    let upstream = mock(|_, _| response("404 Not Found", "", b""));
    let (_server, host) = sandbox.serve(&format!("--proxy up={upstream} --log-format json -v"));
    get(&host, "/up/noarch/repodata.json", &[]);
    let log = sandbox.read("serve.log");
    let line = log
        .lines()
        .find(|line| line.contains(&format!("GET {upstream}")));
    let event: serde_json::Value = serde_json::from_str(line.unwrap()).unwrap();
    assert!(event["debug"].as_str().unwrap().contains("404 Not Found"));
}
