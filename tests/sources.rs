//! Fetching, verifying and unpacking.

use crate::support::http::{closed_port, header, mock, response};
use crate::support::{Sandbox, fixtures};

const COPY_ALL: &str = "build:\n  script: mkdir $PREFIX/share && cp -r . $PREFIX/share";

/// A recipe for `archive.tar`, which is large enough to be cut in two, fetched from `url`.
fn recipe_for(sandbox: &Sandbox, url: &str) {
    sandbox.write("archive.tar", archive());
    sandbox.recipe(
        "a",
        &format!(
            "source:\n  url: {url}/archive.tar\n  sha256: {}\n{COPY_ALL}",
            sandbox.sha256("archive.tar")
        ),
    );
}

fn archive() -> Vec<u8> {
    fixtures::tar(&[("top/data", &[7; 100_000])])
}

fn cut_halfway() -> Vec<u8> {
    response("200 OK", "", &archive())[..50_000].to_vec()
}

/// The answer to a `Range` such as `bytes=100-`.
fn rest_of_archive(range: &str) -> Vec<u8> {
    let start = range.trim_start_matches("bytes=").trim_end_matches('-');
    let start: usize = start.parse().unwrap();
    let whole = archive();
    let length = whole.len();
    let header = format!("Content-Range: bytes {start}-{}/{length}\r\n", length - 1);
    response("206 Partial Content", &header, &whole[start..])
}

#[test]
fn a_wrong_empty_or_missing_checksum_fails_before_anything_is_unpacked() {
    let sandbox = Sandbox::new();
    // An archive of this size stays unpacked in the cache, even if its build fails.
    let archive = fixtures::tar(&[("top/data", &vec![7; 9 << 20])]);
    sandbox.write("archive.tar", &archive);
    let url = mock(move |_, _| response("200 OK", "", &archive));
    let recipe_with = |sha256: &str| {
        sandbox.recipe(
            "a",
            &format!("source:\n  url: {url}/archive.tar\n  sha256: {sha256}\n{COPY_ALL}"),
        );
    };
    let wrong = "0f".repeat(32);
    let expected = format!("expected {wrong}");
    let actual = sandbox.sha256("archive.tar");
    let cases: [(&str, &[&str]); 3] = [
        (&wrong, &["a/meta.yaml:4", &expected, &actual]),
        ("", &["a/meta.yaml:6", "empty"]),
        (&format!("{wrong}  # [win]"), &["no checksum"]),
    ];
    for (sha256, messages) in cases {
        recipe_with(sha256);
        let mut ran = sandbox.fails("repack build a");
        for message in messages {
            ran = ran.says(message);
        }
        assert_eq!(sandbox.ok("find . -name data").out, "");
        assert!(!sandbox.path("channel").exists());
    }
    sandbox.ok("repack build a --allow-unverified");
    sandbox.ok("find . -name data").says("/tree/data");
}

#[test]
fn a_file_url_without_a_checksum_gets_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.write("archive.tar", archive());
    let url = format!("file://{}", sandbox.path("archive.tar").display());
    let sha256 = sandbox.sha256("archive.tar");
    let build = |source: &str, options: &str| {
        sandbox.recipe("a", &format!("source: {{{source}}}"));
        sandbox.ok(&format!("repack build a --force {options}"))
    };
    let unverified = format!("url: '{url}'");
    build(&unverified, "").says(&format!("warning: {url} has no checksum"));
    build(&unverified, "--allow-unverified").omits("checksum");
    build(&format!("{unverified}, sha256: {sha256}"), "").omits("checksum");
    build("path: ../archive.tar", "").omits("checksum");
}

#[test]
fn the_checksum_is_judged_before_the_contents() {
    let sandbox = Sandbox::new();
    sandbox.write("cut.tar", &archive()[..50_000]);
    let build_with = |sha256: &str| {
        sandbox.recipe(
            "a",
            &format!("source: {{url: ../cut.tar, sha256: '{sha256}'}}"),
        );
        sandbox.fails("repack build a")
    };
    build_with(&sandbox.sha256("cut.tar"))
        .says("cut.tar")
        .omits("wrong sha256");
    build_with(&"0f".repeat(32)).says("wrong sha256");
}

#[test]
fn the_cache_serves_offline_builds_and_heals() {
    let sandbox = Sandbox::new();
    recipe_for(&sandbox, &mock(|_, _| response("200 OK", "", &archive())));
    sandbox
        .fails("repack build a --offline")
        .says("not in the cache");
    sandbox.ok(
        "repack build a && repack build a --offline && echo damage >> $(echo home/.cache/repack/sources/*/archive.tar)",
    );
    sandbox
        .ok("repack build a --force && cmp archive.tar home/.cache/repack/sources/*/archive.tar");
}

#[test]
fn a_cut_download_resumes_and_a_busy_server_is_asked_again() {
    let sandbox = Sandbox::new();
    let url = mock(|head, count| match (count, header(head, "range")) {
        (0, _) => response("429 Too Many Requests", "Retry-After: 0\r\n", b""),
        (1, _) => cut_halfway(),
        (2, _) => response("503 Service Unavailable", "Retry-After: 0\r\n", b""),
        (_, range) => rest_of_archive(range.unwrap()),
    });
    recipe_for(&sandbox, &url);
    sandbox.ok("repack build a");
    assert_eq!(sandbox.packed("channel/*/a-*", "share/data").len(), 100_000);
}

#[test]
fn a_server_that_ignores_range_starts_over_and_one_that_always_cuts_is_given_up_on() {
    let sandbox = Sandbox::new();
    recipe_for(&sandbox, &mock(|_, _| cut_halfway()));
    sandbox
        .fails("repack build a")
        .says("archive.tar")
        .says("--mirror");
    assert!(!sandbox.path("channel").exists());
    recipe_for(
        &sandbox,
        &mock(|_, count| {
            if count == 0 {
                cut_halfway()
            } else {
                response("200 OK", "", &archive())
            }
        }),
    );
    sandbox.ok("repack build a");
}

#[test]
fn mirrors_come_from_options_and_settings_and_secrets_stay_out() {
    let sandbox = Sandbox::new();
    let port = closed_port();
    let from = format!("http://me:hunter2@127.0.0.1:{port}");
    recipe_for(&sandbox, &from);
    sandbox
        .fails("repack build a")
        .says(&format!("{port}/archive.tar"))
        .omits("hunter2");
    sandbox
        .ok(&format!("repack build a --mirror {from}=$PWD"))
        .omits("hunter2");
    sandbox.fails(&format!(
        "grep -r hunter2 {}",
        sandbox.unpack("channel/*/a-*")
    ));
    sandbox.write(
        "settings.yaml",
        format!(
            "\u{feff}format: 1\r\nmirrors:\r\n  {from}/: file://{}\r\ncache: elsewhere\r\n",
            sandbox.path("").display()
        ),
    );
    sandbox.ok("repack build a --config settings.yaml && test -d elsewhere/work");
    sandbox.write("settings.yaml", "format: 1\nmirors: {}");
    sandbox
        .fails("repack build a --config settings.yaml")
        .says("settings.yaml")
        .says("line 2")
        .says("mirors");
}

#[test]
fn only_an_unreachable_source_moves_on_to_the_next_alternative() {
    let sandbox = Sandbox::new();
    sandbox.write("archive.tar", archive());
    sandbox.write(
        "a/conda_build_config.yaml",
        "origin:\n  - vendor\n  - copy\n",
    );
    let recipe = |vendor: &str| {
        let source = format!(
            "source:\n  url: {vendor}/archive.tar  # [origin == 'vendor']\n  url: ../archive.tar  # [origin == 'copy']\n  sha256: {}",
            sandbox.sha256("archive.tar")
        );
        sandbox.recipe(
            "a",
            &format!("{source}\n{COPY_ALL}\nextra:\n  repack:\n    alternatives: origin"),
        );
    };
    recipe(&mock(|_, _| response("200 OK", "", b"other bytes")));
    sandbox
        .fails("repack build a")
        .says("wrong sha256")
        .omits("origin=copy");
    let dead = format!("http://127.0.0.1:{}", closed_port());
    recipe(&dead);
    sandbox
        .fails("repack build a --variant origin=vendor")
        .says(&dead);
    sandbox
        .ok("repack build a")
        .says("repack takes origin=copy");
    assert_eq!(
        sandbox.packed_json("channel/*/a-*", "info/repack/provenance.json")["alternative"]["origin"],
        "copy"
    );
    sandbox.ok(&format!("repack build a --mirror {dead}=$PWD"));
    assert_eq!(sandbox.listed("channel").len(), 2);
    sandbox
        .fails("rm archive.tar; repack build a")
        .says(&dead)
        .says("../archive.tar")
        .says("--mirror");
}

#[test]
fn the_format_decides_and_never_the_transport() {
    let sandbox = Sandbox::new();
    let zip = fixtures::zip(&[("top/data", b"same")]);
    let tar = fixtures::tar(&[("top/data", b"same")]);
    sandbox.write("x.zip", &zip);
    sandbox.write("x.tar.zst", zstd::encode_all(&tar[..], 1).unwrap());
    sandbox.write("x.rpm", fixtures::rpm("./top/data", b"same"));
    sandbox.write("data.tar", tar);
    sandbox.ok("gzip <data.tar >x.tar.gz; bzip2 <data.tar >x.tar.bz2; xz -k data.tar; echo 2.0 >debian-binary; ar rc x.deb debian-binary data.tar.xz");
    sandbox.ok("(head -c 700 data.tar | xz; tail -c +701 data.tar | xz) > two-streams.tar.xz");
    let http = mock(move |_, _| response("200 OK", "", &zip));
    let sources = [
        "path: ../x.zip",
        "path: ../x.tar.zst",
        "path: ../x.tar.gz",
        "path: ../x.tar.bz2",
        "path: ../two-streams.tar.xz",
        "path: ../x.deb",
        "path: ../x.rpm",
        &format!("url: file://{}", sandbox.path("x.zip").display()),
        &format!(
            "url: '{http}/get?id=1', fn: x.zip, sha256: {}",
            sandbox.sha256("x.zip")
        ),
    ];
    let mut listed = String::new();
    let mut expected = String::new();
    for (index, source) in sources.iter().enumerate() {
        listed += &format!("  - {{{source}, folder: f{index}}}\n");
        expected += &format!("share/f{index}/data\n");
    }
    listed += "  - {path: ../x.zip, folder: whole, no_hoist: true}\n";
    expected += "share/whole/top/data\n";
    sandbox.recipe("a", &format!("source:\n{listed}{COPY_ALL}"));
    sandbox.ok("repack build a");
    assert_eq!(sandbox.packed("channel/*/a-*", "info/files"), expected);
}

#[test]
fn archives_that_escape_or_explode_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("up.tar", fixtures::tar(&[("../escaped", b"x")]));
    sandbox.write(
        "absolute.zip",
        fixtures::zip(&[(sandbox.path("escaped").to_str().unwrap(), b"x")]),
    );
    sandbox.write("inner.tar", fixtures::tar(&[("door/escaped", b"x")]));
    sandbox.ok("ln -s $PWD door; tar cf link.tar door; tar Af link.tar inner.tar");
    sandbox.write(
        "bomb.tar.zst",
        zstd::encode_all(&fixtures::tar(&[("zeros", &vec![0; 300 << 20])])[..], 1).unwrap(),
    );
    let mut long = tar::Builder::new(Vec::new());
    long.append_data(
        &mut tar::Header::new_gnu(),
        "x".repeat(2 << 20),
        std::io::empty(),
    )
    .unwrap();
    sandbox.write("long.tar", long.into_inner().unwrap());
    for (file, cause) in [
        ("up.tar", "../escaped"),
        ("absolute.zip", "escaped"),
        ("link.tar", "door/escaped"),
        ("bomb.tar.zst", "limit"),
        ("long.tar", "limit"),
    ] {
        sandbox.recipe("a", &format!("source: {{path: ../{file}}}"));
        sandbox.fails("repack build a").says(file).says(cause);
    }
    assert_eq!(sandbox.ok("find . -name escaped").out, "");
}

#[test]
fn a_wheel_comes_through_pip_and_is_checked() {
    let sandbox = Sandbox::online()
        .with("PIP_NO_INDEX", 1)
        .with("PIP_FIND_LINKS", "wheels");
    let file = "wheels/tiny-1.0-py3-none-any.whl";
    // The cache is shared between runs, and must not have this wheel yet.
    let unique = fastrand::u64(..).to_string();
    sandbox.write(
        file,
        fixtures::wheel("tiny", "1.0", "", &[("tiny/data", unique.as_bytes())]),
    );
    let recipe = |sha256: &str| {
        sandbox.recipe(
            "a",
            &format!("source: {{wheel: tiny, version: '1.0', sha256: {sha256}}}\n{COPY_ALL}"),
        )
    };
    recipe(&"0f".repeat(32));
    sandbox
        .fails("repack build a")
        .says("wrong sha256")
        .says(&sandbox.sha256(file));
    recipe(&sandbox.sha256(file));
    sandbox.ok("repack build a");
    assert_eq!(sandbox.packed("channel/*/a-*", "share/tiny/data"), unique);
}

#[test]
fn a_new_version_with_the_old_hash_does_not_get_the_cached_file() {
    let sandbox = Sandbox::new();
    let url = mock(|head, _| {
        let version = if head.contains("a-1.tar") { b"1" } else { b"2" };
        response("200 OK", "", &fixtures::tar(&[("top/version", version)]))
    });
    sandbox.write("a-1.tar", fixtures::tar(&[("top/version", b"1")]));
    let sha256 = sandbox.sha256("a-1.tar");
    for (name, file) in [("old", "a-1.tar"), ("bumped", "a-2.tar")] {
        sandbox.recipe(
            name,
            &format!("source: {{url: '{url}/{file}', sha256: '{sha256}'}}"),
        );
    }
    sandbox.ok("repack build old");
    sandbox.fails("repack build bumped").says("wrong sha256");
    sandbox.ok("repack build old --offline");
}
