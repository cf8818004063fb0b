//! The server's routes, tokens and uploads.

use std::io::{Read, Write};
use std::net::TcpStream;

use rustix::process::Signal;
use serde_json::json;

use crate::support::http::{get, header, send};
use crate::support::{Sandbox, eventually, fixtures};

const PACKAGE: &str = "/linux-64/a-1-0.conda";
const REPODATA: &str = "/linux-64/repodata.json";

/// A sandbox whose `channel` has [`PACKAGE`].
fn with_a_package() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.package("channel/linux-64", "a", "1", "x");
    sandbox
}

/// The bytes that the server must give for `path`.
fn stored(sandbox: &Sandbox, path: &str) -> Vec<u8> {
    sandbox.bytes(&format!("channel{path}"))
}

#[test]
fn ranges_and_head() {
    let sandbox = with_a_package();
    let bytes = stored(&sandbox, PACKAGE);
    let size = bytes.len();
    let (_server, host) = sandbox.serve("channel");
    assert_eq!(get(&host, PACKAGE, &[]).body, bytes);
    for (range, status, expected) in [
        ("2-5", 206, &bytes[2..6]),
        ("-4", 206, &bytes[size - 4..]),
        ("9-99999", 206, &bytes[9..]),
        ("-99999", 206, &bytes),
        ("99999-", 416, &[]),
        ("5-2", 200, &bytes),
        ("0-1,4-5", 200, &bytes),
    ] {
        let reply = get(&host, PACKAGE, &[&format!("Range: bytes={range}")]);
        assert_eq!(reply.status, status, "{range}");
        assert_eq!(reply.body, expected, "{range}");
    }
    let stale = get(&host, PACKAGE, &["Range: bytes=2-5", "If-Range: \"older\""]);
    assert_eq!(stale.status, 200);

    let reply = send(&host, &format!("HEAD {PACKAGE}"), &[], b"");
    let length = header(&reply.head, "content-length").unwrap();
    assert_eq!(length, size.to_string());
    assert!(reply.body.is_empty());
}

#[test]
fn an_index_is_sent_again_only_when_it_has_changed() {
    let sandbox = with_a_package();
    let (_server, host) = sandbox.serve("channel");
    let index = get(&host, REPODATA, &[]);
    let cache_control = header(&index.head, "cache-control");
    assert_eq!(cache_control, Some("no-cache, max-age=0"));
    let if_changed = format!("If-None-Match: {}", header(&index.head, "etag").unwrap());
    assert_eq!(get(&host, REPODATA, &[&if_changed]).status, 304);

    sandbox.publish("channel", "b", "1", "x");
    let newer = get(&host, REPODATA, &[&if_changed]);
    assert_eq!(newer.status, 200);
    assert_eq!(newer.body, stored(&sandbox, REPODATA));
    let part = get(&host, REPODATA, &["Range: bytes=2-5"]);
    assert_eq!(part.body, newer.body[2..6]);
}

#[test]
fn only_the_channel_can_be_fetched() {
    let sandbox = with_a_package();
    let (_server, host) = sandbox.serve("channel");
    sandbox.ok("echo secret | tee secret channel/notes.txt");
    sandbox.ok("ln -s ../../secret channel/linux-64/link-1-0.conda");
    sandbox.ok("ln -s ../.repack/state channel/linux-64/own-1-0.conda");
    for path in [
        "/.repack/state",
        "/%2erepack/state",
        "/../secret",
        "/linux-64/..%2f..%2fsecret",
        "/linux-64/link-1-0.conda",
        "/linux-64/own-1-0.conda",
        "/notes.txt",
        "/linux-64/repodata.json.bz2",
        "/osx-64/repodata.json",
    ] {
        assert_eq!(get(&host, path, &[]).status, 404, "{path}");
    }
    sandbox
        .fails("repack serve channel --listen 0.0.0.0:0")
        .says("--allow-anonymous");
    sandbox
        .fails("repack serve channel --tokens channel/tokens.json")
        .says("lies in the channel");
}

#[test]
fn tokens_take_effect_without_a_restart_and_are_never_written_down() {
    let sandbox = with_a_package();
    let (_server, host) = sandbox.serve("channel");
    let status = |path: &str, headers: &[&str]| get(&host, path, headers).status;
    let with_bearer = |secret: &str| status(PACKAGE, &[&format!("Authorization: Bearer {secret}")]);
    assert_eq!(status(PACKAGE, &[]), 200);

    let secret = sandbox.add_token("reader");
    let brief = sandbox.add_token("brief --expires 1s");
    assert_eq!(status(PACKAGE, &[]), 401);
    assert_eq!(status("/", &[]), 401);
    assert_eq!(with_bearer("rp-wrong"), 401);

    let login = sandbox.ok(&format!("printf me:{secret} | base64 -w0")).out;
    let basic = format!("Authorization: Basic {login}");
    assert_eq!(with_bearer(&secret), 200);
    assert_eq!(status(PACKAGE, &[&basic]), 200);
    assert_eq!(status(&format!("/t/{secret}{PACKAGE}"), &[]), 200);
    assert_eq!(status("/health", &[]), 200);
    assert_eq!(status(&format!("/t/{secret}{REPODATA}.bz2"), &[]), 404);

    eventually(|| (with_bearer(&brief) == 401).then_some(()));
    sandbox
        .ok("repack token revoke reader; repack token list")
        .says("revoked")
        .says("expired");
    assert_eq!(with_bearer(&secret), 401);
    assert_eq!(status(PACKAGE, &[]), 401);

    let log = sandbox.read("serve.log");
    assert!(log.contains("reader GET /linux-64/a-1-0.conda 200"));
    sandbox.fails(&format!("grep -r {secret} ."));
    sandbox.write("home/.config/repack/tokens.json", "{");
    assert_eq!(status(PACKAGE, &[]), 500);
}

#[test]
fn uploads_need_a_write_token_and_are_validated_before_they_are_listed() {
    let sandbox = with_a_package();
    let (_server, host) = sandbox.serve("channel --max-upload 5kB");
    let publish = |secret: &str, file: &str| {
        format!("REPACK_TOKEN={secret} repack publish {file} --to http://{host}")
    };
    let new = sandbox.package("in", "b", "1", "x");
    sandbox.fails(&publish("", &new)).says("401");
    let reader = sandbox.add_token("reader");
    let writer = sandbox.add_token("writer --scope write");
    sandbox.fails(&publish(&reader, &new)).says("can only read");
    sandbox.ok(&publish(&writer, &new)).says("added");
    sandbox.ok(&publish(&writer, &new)).says("unchanged");
    let other = sandbox.package("in", "b", "1", "y");
    sandbox.fails(&publish(&writer, &other)).says("--force");
    let noise = String::from_iter((0..20_000).map(|_| fastrand::alphanumeric()));
    let large = sandbox.package("in", "large", "1", &noise);
    sandbox
        .fails(&publish(&writer, &large))
        .says("--max-upload");

    let put = format!("PUT /t/{writer}/linux-64/c-1-0.conda");
    let misnamed = stored(&sandbox, PACKAGE);
    let whole = fixtures::package("c", "1", "x", json!({}));
    assert_eq!(send(&host, &put, &[], &misnamed).status, 422);
    assert_eq!(send(&host, &put, &[], &whole[..400]).status, 422);

    let mut interrupted = TcpStream::connect(&host).unwrap();
    let length = whole.len();
    let start = format!("{put} HTTP/1.1\r\nHost: x\r\nContent-Length: {length}\r\n\r\nPK");
    interrupted.write_all(start.as_bytes()).unwrap();
    drop(interrupted);
    eventually(|| sandbox.read("serve.log").find("c-1-0.conda 400"));

    sandbox.ok(&format!(
        "REPACK_TOKEN={writer} repack yank a-1-0.conda --from http://{host}"
    ));
    sandbox.ok("repack verify channel");
    // This fails if a refused upload left a file behind.
    sandbox.ok("rmdir channel/.repack/incoming");
    assert_eq!(sandbox.listed("channel"), ["b-1-0.conda"]);
}

#[test]
fn many_readers_get_the_right_bytes_and_a_slow_one_outlasts_a_shutdown() {
    let sandbox = with_a_package();
    let large = "/linux-64/large-1-0.conda";
    sandbox.ok("repack index channel");
    sandbox.ok(&format!("head -c 24000000 /dev/urandom > channel{large}"));
    let bytes = stored(&sandbox, large);
    let (server, host) = sandbox.serve("channel");
    std::thread::scope(|threads| {
        for _ in 0..64 {
            // `assert_eq!` would print all the bytes.
            threads.spawn(|| assert!(get(&host, large, &[]).body == bytes));
        }
    });

    let mut slow = TcpStream::connect(&host).unwrap();
    let request = format!("GET {large} HTTP/1.1\r\nHost: x\r\n\r\n");
    slow.write_all(request.as_bytes()).unwrap();
    let mut received = vec![0; 100];
    slow.read_exact(&mut received).unwrap();
    server.signal(Signal::TERM);
    eventually(|| TcpStream::connect(&host).err());
    slow.read_to_end(&mut received).unwrap();
    assert!(received.ends_with(&bytes));
    assert!(server.succeeds());
}

#[test]
fn tls() {
    let sandbox = with_a_package();
    sandbox.certificate();
    let (_server, host) = sandbox.serve("channel --tls-cert cert.pem --tls-key key.pem");
    let secret = sandbox.add_token("ci --scope write");
    let package = sandbox.package("in", "b", "1", "x");
    let publish = format!("REPACK_TOKEN={secret} repack publish {package} --to https://{host}");
    sandbox.fails(&publish).says("certificate");
    sandbox
        .ok(&format!("SSL_CERT_FILE=cert.pem {publish}"))
        .says("added");
}

#[test]
fn a_packages_text_stays_text_on_the_pages() {
    let sandbox = Sandbox::new();
    let about = json!({
        "summary": "<script>alert(1)</script>",
        "home": "javascript:alert(1)",
        "license": "\"><img src=x>",
    });
    let package = fixtures::package("a", "1", "x", about);
    sandbox.write("channel/linux-64/a-1-0.conda", package);
    let (_server, host) = sandbox.serve("channel");
    for path in ["/", "/packages/a.html"] {
        let page = String::from_utf8(get(&host, path, &[]).body).unwrap();
        assert!(page.contains("&lt;script&gt;alert(1)"), "{page}");
        assert!(!page.contains("<img"), "{page}");
        assert!(!page.contains("javascript:"), "{page}");
    }
}

#[test]
fn an_upload_that_a_kill_left_is_removed_and_a_running_one_is_not() {
    let sandbox = Sandbox::new();
    sandbox.ok("mkdir channel");
    let token = sandbox.add_token("ci --scope write");
    let (server, host) = sandbox.serve("channel");
    let mut upload = std::net::TcpStream::connect(&host).unwrap();
    let head = format!("PUT /t/{token}/noarch/a-1-0.conda HTTP/1.1\r\nContent-Length: 9\r\n\r\nPK");
    std::io::Write::write_all(&mut upload, head.as_bytes()).unwrap();
    let partial = || sandbox.run("cat channel/.repack/incoming/*").out;
    crate::support::eventually(|| (partial() == "PK").then_some(()));
    sandbox.ok("repack index channel");
    assert_eq!(partial(), "PK");
    drop(server);
    let _next = sandbox.serve("channel");
    assert_eq!(partial(), "");
}
