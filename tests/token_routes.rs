//! A token goes only to the server that it is for, and never in clear to another machine.

use std::sync::{Arc, Mutex};

use crate::support::Sandbox;
use crate::support::http::{mock, response};

/// Answers as a `repack serve` that wants a token does, and keeps what it was sent.
fn eavesdropper() -> (String, Arc<Mutex<String>>) {
    let heard = Arc::new(Mutex::new(String::new()));
    let kept = heard.clone();
    let url = mock(move |head, _| {
        kept.lock().unwrap().push_str(head);
        response("401 Unauthorized", "Repack-Version: 9\r\n", b"")
    });
    (url, heard)
}

#[test]
fn another_repack_server_is_not_offered_the_token() {
    let sandbox = Sandbox::new();
    sandbox.publish("channel", "a", "1", "x");
    let token = sandbox.add_token("ci --scope write");
    let sandbox = sandbox.with("REPACK_TOKEN", &token);
    let (_server, host) = sandbox.serve("channel");
    let own = format!("http://{host}");
    let (partner, heard) = eavesdropper();
    for command in [
        format!("publish {partner}/linux-64/a-1-0.conda --to {own}"),
        format!("promote a --from {partner} --to {own}"),
        format!("mirror a -c {partner} --to {own}"),
    ] {
        sandbox.fails(&format!("repack {command}")).says("401");
    }
    for command in [
        format!("mirror a -c {own} -c {partner} --to copy"),
        format!("publish {{{own},{partner}}}/linux-64/a-1-0.conda --to copy"),
    ] {
        sandbox
            .fails(&format!("repack {command}"))
            .says("REPACK_SERVER");
    }
    for command in [
        format!("search {partner}"),
        format!("yank a-1-0.conda --from {partner}"),
    ] {
        sandbox
            .fails(&format!("REPACK_SERVER={own} repack {command}"))
            .says("401");
    }
    assert!(!heard.lock().unwrap().contains(&token));

    let open = mock(|head, _| match head.contains("/repodata.json ") {
        true => response("200 OK", "", b"{}"),
        false => response("404 Not Found", "", b""),
    });
    sandbox.ok(&format!("repack mirror a -c {own} -c {open} --to copy"));
}

#[test]
fn credentials_cross_the_network_in_clear_only_to_a_host_that_is_named() {
    // A proxy on loopback stands for the network, so the host is never looked up.
    let (network, heard) = eavesdropper();
    let mut sandbox = Sandbox::new();
    for (name, value) in [
        ("HTTP_PROXY", &*network),
        ("http_proxy", &network),
        ("NO_PROXY", ""),
        ("no_proxy", ""),
    ] {
        sandbox = sandbox.with(name, value);
    }
    let package = sandbox.package("in", "a", "1", "x");
    sandbox.recipe(
        "a",
        "source: {git_url: 'http://me:marked1@conda.invalid/a.git'}",
    );
    sandbox.write("netrc", "machine conda.invalid login me password marked1");
    let publish =
        format!("REPACK_TOKEN=marked1 repack publish {package} --to http://conda.invalid");
    for command in [
        &publish,
        "REPACK_TOKEN=marked1 repack search http://conda.invalid",
        "NETRC=netrc repack search http://conda.invalid",
        "repack search http://me:marked1@conda.invalid",
        "repack mirror a -c http://conda.invalid/t/marked1 --to copy",
        "repack build a",
    ] {
        sandbox
            .fails(command)
            .says("--allow-insecure-host conda.invalid")
            .omits("marked1");
    }
    let has_heard = |text: &str| heard.lock().unwrap().to_lowercase().contains(text);
    assert!(!has_heard("marked1") && !has_heard("authorization"));
    sandbox
        .fails(&format!("{publish} --allow-insecure-host other.invalid"))
        .omits("401");
    sandbox
        .fails(&format!("{publish} --allow-insecure-host conda.invalid"))
        .says("401");
    assert!(has_heard("marked1"));
}
