//! Busy and failing servers. The length of the patience is a unit test's matter.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::support::http::{header, mock, response};
use crate::support::{Sandbox, fixtures};

fn busy(retry_after: &str) -> Vec<u8> {
    let headers = format!("Retry-After: {retry_after}\r\n");
    response("503 Service Unavailable", &headers, b"")
}

fn archive() -> Vec<u8> {
    fixtures::tar(&[("top/data", b"x")])
}

/// The recipe `a`, which prefers the archive at `vendor` to a local copy.
fn with_two_origins(vendor: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("archive.tar", archive());
    sandbox.write("a/conda_build_config.yaml", "origin: [vendor, copy]");
    let sha256 = sandbox.sha256("archive.tar");
    sandbox.recipe(
        "a",
        &format!(
            "source:
  url: {vendor}/archive.tar  # [origin == 'vendor']
  url: ../archive.tar  # [origin == 'copy']
  sha256: {sha256}
extra: {{repack: {{alternatives: origin}}}}"
        ),
    );
    sandbox
}

/// Serves `folder`, and is busy at the first request for each file.
fn busy_once(sandbox: &Sandbox, folder: &str) -> String {
    let folder = sandbox.path(folder);
    let seen = Mutex::new(BTreeSet::new());
    mock(move |head, _| {
        let path = head.split([' ', '?']).nth(1).unwrap();
        match std::fs::read(folder.join(&path[1..])) {
            Err(_) => response("404 Not Found", "", b""),
            Ok(_) if seen.lock().unwrap().insert(path.to_owned()) => busy("0"),
            Ok(bytes) => response("200 OK", "", &bytes),
        }
    })
}

#[test]
fn a_busy_channel_is_asked_again_for_its_index_and_its_packages() {
    let sandbox = Sandbox::new();
    sandbox.publish("remote", "tool", "1", "x");
    sandbox.recipe(
        "a",
        "requirements: {host: tool}\nbuild: {script: test -f $PREFIX/share/tool.txt}",
    );
    let url = busy_once(&sandbox, "remote");
    sandbox.ok(&format!("repack build a -c {url}"));
}

#[test]
fn a_date_in_retry_after_is_waited_for() {
    let first_request = Mutex::new(None);
    let sandbox = with_two_origins(&mock(move |_, count| {
        let mut first_request = first_request.lock().unwrap();
        let waited = first_request.get_or_insert(Instant::now()).elapsed();
        if count == 0 {
            busy("Tue, 01 Jan 2030 12:00:02 GMT\r\nDate: Tue, 01 Jan 2030 12:00:00 GMT")
        } else if waited < Duration::from_secs(2) {
            response("403 Forbidden", "", b"")
        } else {
            response("200 OK", "", &archive())
        }
    }));
    sandbox
        .ok("repack build a")
        .says("tries again for up to 60 s")
        .omits("origin=copy");
}

#[test]
fn a_busy_server_never_switches_the_origin() {
    with_two_origins(&mock(|_, _| busy("3600")))
        .fails("repack build a")
        .says("the server is busy (HTTP 503")
        .says("3600 s")
        .omits("origin=copy");
}

#[test]
fn a_firewall_that_drops_connections_soon_leads_to_the_next_origin() {
    let sandbox = with_two_origins(&mock(|_, _| Vec::new()));
    sandbox
        .ok("timeout 30 repack build a")
        .says("repack takes origin=copy");
}

#[test]
fn an_upload_to_a_busy_server_is_sent_again_whole() {
    let sandbox = Sandbox::new();
    let package = sandbox.package("in", "a", "1", "x");
    let size = sandbox.size(&package).to_string();
    let url = mock(move |head, count| match count {
        0 => response("404 Not Found", "Repack-Version: 1\r\n", b""),
        1 => response("200 OK", "", b"wanted"),
        2 => busy("0"),
        3 => {
            assert_eq!(header(head, "content-length"), Some(size.as_str()));
            response("201 Created", "", b"added")
        }
        _ => response("200 OK", "", b"unchanged"),
    });
    sandbox
        .ok(&format!("repack publish {package} --to {url}"))
        .says("added");
}

#[test]
fn a_busy_git_server_is_asked_again() {
    let sandbox = Sandbox::new();
    sandbox.ok("git init -q r; cd r; echo x > data; git add .; \
         git -c user.name=a -c user.email=a@a commit -qm a; git update-server-info");
    let folder = sandbox.path("r/.git");
    let url = mock(move |head, count| {
        let path = head.split([' ', '?']).nth(1).unwrap();
        match std::fs::read(folder.join(&path[1..])) {
            _ if count == 0 => response("503 Service Unavailable", "", b""),
            Ok(bytes) => response("200 OK", "", &bytes),
            Err(_) => response("404 Not Found", "", b""),
        }
    });
    let recipe = format!("source: {{git_url: '{url}/'}}\nbuild: {{script: cp data $PREFIX}}");
    sandbox.recipe("a", &recipe);
    sandbox.ok("repack build a");
    assert_eq!(sandbox.packed("channel/*/a-*", "data"), "x\n");
}
