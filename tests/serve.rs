//! The server's routes, tokens and uploads.

use std::io::{Read, Write};

use rustix::process::Signal;
use serde_json::json;

use crate::support::http::{get, header, send};
use crate::support::{Sandbox, eventually, fixtures, tools::tool};

const PACKAGE: &str = "/linux-64/a-1-0.conda";

fn with_a_package() -> (Sandbox, Vec<u8>) {
    let sandbox = Sandbox::new();
    let bytes =
        std::fs::read(sandbox.path(&sandbox.package("channel/linux-64", "a", "1", "x"))).unwrap();
    (sandbox, bytes)
}

fn token(sandbox: &Sandbox, arguments: &str) -> String {
    sandbox
        .ok(&format!("repack token add {arguments}"))
        .out
        .trim()
        .to_owned()
}

#[test]
fn ranges_validators_and_head() {
    let (sandbox, bytes) = with_a_package();
    let ((_server, host), size) = (sandbox.serve("channel"), bytes.len());
    let whole = get(&host, PACKAGE, &[]);
    assert_eq!(whole.body, bytes);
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
        assert_eq!(
            (reply.status, &reply.body[..]),
            (status, expected),
            "{range}"
        );
    }
    assert_eq!(
        get(&host, PACKAGE, &["Range: bytes=2-5", "If-Range: \"older\""]).status,
        200
    );
    let head = send(&host, &format!("HEAD {PACKAGE}"), &[], b"");
    assert_eq!(
        (header(&head.head, "content-length"), head.body.len()),
        (Some(&*size.to_string()), 0)
    );

    let index = get(&host, "/linux-64/repodata.json", &[]);
    let held = format!("If-None-Match: {}", header(&index.head, "etag").unwrap());
    assert_eq!(
        (
            header(&index.head, "cache-control"),
            get(&host, "/linux-64/repodata.json", &[&held]).status
        ),
        (Some("no-cache, max-age=0"), 304)
    );
    sandbox.ok(&format!(
        "repack publish {} --to channel",
        sandbox.package("in", "b", "1", "x")
    ));
    let newer = get(&host, "/linux-64/repodata.json", &[&held]);
    assert_eq!(
        (newer.status, &newer.body[..]),
        (
            200,
            sandbox.read("channel/linux-64/repodata.json").as_bytes()
        )
    );
    assert_eq!(
        get(&host, "/linux-64/repodata.json", &["Range: bytes=2-5"]).body,
        newer.body[2..6]
    );
}

#[test]
fn only_the_channel_can_be_fetched() {
    let (sandbox, _) = with_a_package();
    let (_server, host) = sandbox.serve("channel");
    sandbox.ok("echo secret | tee secret channel/notes.txt; ln -s ../../secret channel/linux-64/link-1-0.conda; ln -s ../.repack/state channel/linux-64/own-1-0.conda");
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
    let (sandbox, _) = with_a_package();
    let (_server, host) = sandbox.serve("channel");
    let status = |secret: &str| {
        get(
            &host,
            PACKAGE,
            &[&format!("Authorization: Bearer {secret}")],
        )
        .status
    };
    assert_eq!(get(&host, PACKAGE, &[]).status, 200);
    let (secret, brief) = (
        token(&sandbox, "reader"),
        token(&sandbox, "brief --expires 1s"),
    );
    let basic = format!(
        "Authorization: Basic {}",
        sandbox.ok(&format!("printf me:{secret} | base64 -w0")).out
    );
    assert_eq!(
        [
            get(&host, PACKAGE, &[]).status,
            get(&host, "/", &[]).status,
            status("rp-wrong")
        ],
        [401; 3]
    );
    assert_eq!(
        [
            status(&secret),
            get(&host, PACKAGE, &[&basic]).status,
            get(&host, &format!("/t/{secret}{PACKAGE}"), &[]).status,
            get(&host, "/health", &[]).status
        ],
        [200; 4]
    );
    assert_eq!(
        get(
            &host,
            &format!("/t/{secret}/linux-64/repodata.json.bz2"),
            &[]
        )
        .status,
        404
    );
    eventually(|| (status(&brief) == 401).then_some(()));
    sandbox
        .ok("repack token revoke reader; repack token list")
        .says("revoked")
        .says("expired");
    assert_eq!([status(&secret), get(&host, PACKAGE, &[]).status], [401; 2]);
    assert!(
        sandbox
            .read("serve.log")
            .contains("reader GET /linux-64/a-1-0.conda 200")
    );
    sandbox.fails(&format!("grep -r {secret} ."));
    sandbox.write("home/.config/repack/tokens.json", "{");
    assert_eq!(get(&host, PACKAGE, &[]).status, 500);
}

#[test]
fn uploads_need_a_write_token_and_are_validated_before_they_are_listed() {
    let (sandbox, bytes) = with_a_package();
    let (_server, host) = sandbox.serve("channel --max-upload 5kB");
    let publish = |secret: &str, file: &str| {
        format!("REPACK_TOKEN={secret} repack publish {file} --to http://{host}")
    };
    let new = sandbox.package("in", "b", "1", "x");
    sandbox.fails(&publish("", &new)).says("401");
    let (reader, writer) = (
        token(&sandbox, "reader"),
        token(&sandbox, "writer --scope write"),
    );
    sandbox.fails(&publish(&reader, &new)).says("can only read");
    sandbox.ok(&publish(&writer, &new)).says("added");
    sandbox.ok(&publish(&writer, &new)).says("unchanged");
    sandbox
        .fails(&publish(&writer, &sandbox.package("in", "b", "1", "y")))
        .says("--force");
    let noise = String::from_iter((0..20_000).map(|_| fastrand::alphanumeric()));
    sandbox
        .fails(&publish(
            &writer,
            &sandbox.package("in", "large", "1", &noise),
        ))
        .says("--max-upload");

    let put = |body: &[u8]| {
        send(
            &host,
            &format!("PUT /t/{writer}/linux-64/c-1-0.conda"),
            &[],
            body,
        )
        .status
    };
    let whole = fixtures::package("c", "1", "x", json!({}));
    assert_eq!([put(&bytes), put(&whole[..400])], [422; 2]);
    let mut cut = std::net::TcpStream::connect(&host).unwrap();
    write!(
        cut,
        "PUT /t/{writer}/linux-64/c-1-0.conda HTTP/1.1\r\nHost: x\r\nContent-Length: {}\r\n\r\nPK",
        whole.len()
    )
    .unwrap();
    drop(cut);
    eventually(|| {
        sandbox
            .read("serve.log")
            .contains("c-1-0.conda 400")
            .then_some(())
    });
    sandbox.ok(&format!("REPACK_TOKEN={writer} repack yank a-1-0.conda --from http://{host}; repack verify channel; rmdir channel/.repack/incoming"));
    assert_eq!(sandbox.listed("channel"), ["b-1-0.conda"]);
}

#[test]
fn many_readers_get_the_right_bytes_and_a_slow_one_outlasts_a_shutdown() {
    let (sandbox, _) = with_a_package();
    sandbox.ok(
        "repack index channel; head -c 24000000 /dev/urandom > channel/linux-64/large-1-0.conda",
    );
    let ((server, host), bytes) = (
        sandbox.serve("channel"),
        std::fs::read(sandbox.path("channel/linux-64/large-1-0.conda")).unwrap(),
    );
    std::thread::scope(|threads| {
        (0..64).for_each(|_| {
            drop(
                threads
                    .spawn(|| assert!(get(&host, "/linux-64/large-1-0.conda", &[]).body == bytes)),
            )
        })
    });
    let (mut slow, mut received) = (std::net::TcpStream::connect(&host).unwrap(), vec![0; 100]);
    slow.write_all(b"GET /linux-64/large-1-0.conda HTTP/1.1\r\nHost: x\r\n\r\n")
        .unwrap();
    slow.read_exact(&mut received).unwrap();
    server.signal(Signal::TERM);
    eventually(|| std::net::TcpStream::connect(&host).err());
    slow.read_to_end(&mut received).unwrap();
    assert!(received.ends_with(&bytes) && server.succeeds());
}

#[test]
fn tls() {
    let (sandbox, _) = with_a_package();
    let extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false";
    sandbox.ok(&format!(
        "{} req -x509 -newkey rsa:2048 -nodes -subj /CN=test {extensions} -keyout key.pem -out cert.pem",
        tool("openssl")
    ));
    let (_server, host) = sandbox.serve("channel --tls-cert cert.pem --tls-key key.pem");
    let publish = format!(
        "REPACK_TOKEN={} repack publish {} --to https://{host}",
        token(&sandbox, "ci --scope write"),
        sandbox.package("in", "b", "1", "x")
    );
    sandbox.fails(&publish).says("certificate");
    sandbox
        .ok(&format!("SSL_CERT_FILE=cert.pem {publish}"))
        .says("added");
}

#[test]
fn a_packages_text_stays_text_on_the_pages() {
    let sandbox = Sandbox::new();
    let about = json!({"summary": "<script>alert(1)</script>", "home": "javascript:alert(1)", "license": "\"><img src=x>"});
    sandbox.write(
        "channel/linux-64/a-1-0.conda",
        fixtures::package("a", "1", "x", about),
    );
    let (_server, host) = sandbox.serve("channel");
    for path in ["/", "/packages/a.html"] {
        let page = String::from_utf8(get(&host, path, &[]).body).unwrap();
        assert!(
            page.contains("&lt;script&gt;alert(1)")
                && !page.contains("<img")
                && !page.contains("javascript:"),
            "{page}"
        );
    }
}
