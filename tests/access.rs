//! A server stays closed, a token stays with its host, and a client believes only what a server confirms.

use std::sync::{Arc, Mutex};

use crate::support::Sandbox;
use crate::support::http::{get, header, mock, response, send};

const INDEX: &str = "/noarch/repodata.json";
const TOKEN_FILE: &str = "home/.config/repack/tokens.json";

fn with_a_channel() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.ok("mkdir channel; repack index channel");
    sandbox
}

/// A mock that is given each request's method and path, and those of the requests before it.
struct Recorder {
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Recorder {
    fn start(answer: impl Fn(&str, &[String]) -> Vec<u8> + Send + 'static) -> Self {
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let recorded = Arc::clone(&requests);
        let url = mock(move |head, _| {
            let (request, _) = head.split_once(" HTTP/").unwrap();
            let mut recorded = recorded.lock().unwrap();
            let reply = answer(request, &recorded);
            recorded.push(request.to_owned());
            reply
        });
        Self { url, requests }
    }
}

fn is_upload(request: &str) -> bool {
    request.starts_with("PUT ") && !request.contains("check=")
}

/// Accepts an upload, and never lists it.
fn forgetful_server() -> Recorder {
    Recorder::start(|request, _| {
        let (status, text) = match request {
            _ if request.starts_with("GET ") => ("404 Not Found", "not found\n"),
            _ if is_upload(request) => ("201 Created", "added"),
            _ => ("200 OK", "wanted"),
        };
        response(status, "Repack-Version: 1\r\n", text.as_bytes())
    })
}

#[test]
fn a_server_that_has_had_tokens_stays_closed_without_them() {
    for options in ["", "--allow-anonymous"] {
        let sandbox = with_a_channel();
        let secret = sandbox.add_token("team");
        let bearer = format!("Authorization: Bearer {secret}");
        let (_server, host) = sandbox.serve(&format!("channel {options}"));
        for loss in [
            "mv home/.config/repack/tokens.* .".to_owned(),
            format!(r#"echo '{{"format": 1, "tokens": []}}' > {TOKEN_FILE}"#),
        ] {
            sandbox.ok(&loss);
            assert_eq!(get(&host, INDEX, &[]).status, 401, "{loss}");
            assert_eq!(get(&host, INDEX, &[&bearer]).status, 401, "{loss}");
        }
        sandbox.ok(&format!("mv tokens.json {TOKEN_FILE}"));
        assert_eq!(get(&host, INDEX, &[&bearer]).status, 200);
    }
}

#[test]
fn a_restart_does_not_open_a_server_that_has_lost_its_tokens() {
    let sandbox = with_a_channel();
    let anonymous_status = |arguments| {
        let (_server, host) = sandbox.serve(arguments);
        get(&host, INDEX, &[]).status
    };
    sandbox.fails("repack token revoke nobody");
    assert_eq!(anonymous_status("channel"), 200);
    sandbox.ok(&format!("repack token add team; rm {TOKEN_FILE}"));
    assert_eq!(anonymous_status("channel"), 401);
    assert_eq!(anonymous_status("channel --allow-anonymous"), 200);
}

#[test]
fn a_server_that_was_told_of_a_token_file_waits_for_it() {
    for (variable, option) in [("other.json", "--tokens late.json"), ("late.json", "")] {
        let sandbox = with_a_channel().with("REPACK_TOKENS_FILE", variable);
        let (_server, host) = sandbox.serve(&format!("channel {option}"));
        assert_eq!(get(&host, INDEX, &[]).status, 401);
        assert!(
            sandbox
                .read("serve.log")
                .contains("late.json has no tokens")
        );
        let secret = sandbox.add_token("team --tokens late.json");
        let path = format!("/t/{secret}{INDEX}");
        assert_eq!(get(&host, &path, &[]).status, 200);
    }
}

#[test]
fn another_kind_of_server_is_only_read_from() {
    let sandbox = Sandbox::new();
    let package = sandbox.package("in", "a", "1", "x");
    let sign_in = "Location: /login?next=secret\r\n";
    for (status, headers, text, message) in [
        ("303 See Other", sign_in, "", "a redirect to /login\n"),
        ("200 OK", "", "<html>Sign in</html>", "not a repack server"),
        ("200 OK", "", "ok\n", "not a repack server"),
        ("404 Not Found", "", "not found\n", "not a repack server"),
    ] {
        let server = Recorder::start(move |_, _| response(status, headers, text.as_bytes()));
        for command in [
            format!("repack publish {package} --to {}", server.url),
            format!("repack yank a-1-0.conda --from {}", server.url),
        ] {
            sandbox.fails(&command).says(message).omits("added");
        }
        let requests = server.requests.lock().unwrap();
        let is_read = |request: &String| request.starts_with("GET ");
        assert!(requests.iter().all(is_read), "{requests:?}");
    }
}

#[test]
fn a_change_that_is_not_confirmed_fails() {
    let sandbox = Sandbox::new();
    let package = sandbox.package("in", "a", "1", "x");
    let forgetful = forgetful_server().url;
    sandbox
        .fails(&format!("repack publish {package} --to {forgetful}"))
        .says("did not confirm the package's sha256")
        .omits("added");

    // A proxy that lets only reads through.
    let guarded = mock(|_, _| response("200 OK", "Repack-Version: 1\r\n", b"Sign in"));
    for command in [
        format!("repack publish {package} --to {guarded}"),
        format!("repack unyank a-1-0.conda --from {guarded}"),
    ] {
        sandbox.fails(&command).says("did not confirm");
    }
}

#[test]
fn this_server_answers_the_first_releases_client() {
    let sandbox = with_a_channel();
    let secret = sandbox.add_token("ci --scope write");
    let bearer = format!("Authorization: Bearer {secret}");
    let (_server, host) = sandbox.serve("channel");
    let package = sandbox.package("in", "a", "1", "x");
    let bytes = sandbox.bytes(&package);
    let key = "linux-64/a-1-0.conda";
    let upload = format!("PUT /{key}?sha256={}", sandbox.sha256(&package));
    let check = format!("{upload}&check={}", bytes.len());
    let exchanges: [(&str, &[u8], u16, &str); 5] = [
        (&check, b"", 200, "wanted"),
        (&upload, &bytes, 201, "added"),
        (&check, b"", 200, "unchanged"),
        ("PUT /a-1-0.conda.yanked", b"", 200, key),
        ("DELETE /a-1-0.conda.yanked", b"", 200, key),
    ];
    for (request, body, status, text) in exchanges {
        let reply = send(&host, request, &[&bearer], body);
        assert_eq!(reply.status, status, "{request}");
        assert_eq!(reply.body, text.as_bytes(), "{request}");
    }
}

#[test]
fn a_redirect_does_not_pass_the_token_on() {
    let sandbox = Sandbox::new();
    sandbox.write("data", "x");
    let heads = Arc::<Mutex<String>>::default();
    let seen = Arc::clone(&heads);
    let next_host = mock(move |head, _| {
        seen.lock().unwrap().push_str(head);
        response("200 OK", "", b"x")
    });
    let location = format!("Location: {next_host}/data\r\n");
    let first_host = mock(move |_, _| response("302 Found", &location, b""));
    let sha256 = sandbox.sha256("data");
    let source = format!("source: {{url: '{first_host}/t/rp-12ab/data', sha256: {sha256}}}");
    sandbox.recipe("a", &source);
    sandbox.ok("repack build a");
    let heads = heads.lock().unwrap();
    assert!(heads.starts_with("GET /data"), "{heads}");
    assert!(!heads.contains("rp-12ab"), "{heads}");

    let (_server, host) = sandbox.serve("channel");
    let page = get(&host, "/", &[]);
    assert_eq!(header(&page.head, "referrer-policy"), Some("no-referrer"));
}
