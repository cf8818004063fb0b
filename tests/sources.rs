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

#[test]
fn a_wrong_empty_or_missing_checksum_fails_before_anything_is_unpacked() {
    let (sandbox, url) = (
        Sandbox::new(),
        mock(|_, _| response("200 OK", "", &archive())),
    );
    recipe_for(&sandbox, &url);
    let (good, wrong) = (sandbox.read("a/meta.yaml"), "0f".repeat(32));
    let with = |line: &str| {
        sandbox.write(
            "a/meta.yaml",
            good.replace(&sandbox.sha256("archive.tar"), line),
        )
    };
    with(&wrong);
    sandbox
        .fails("repack build a")
        .says("a/meta.yaml:4")
        .says(&format!("expected {wrong}"))
        .says(&sandbox.sha256("archive.tar"));
    with("");
    sandbox
        .fails("repack build a")
        .says("a/meta.yaml:6")
        .says("empty");
    with(&format!("{wrong}  # [win]"));
    sandbox.fails("repack build a").says("no checksum");
    assert!(!sandbox.path("channel").exists());
    sandbox.ok("repack build a --allow-unverified");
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
        (_, range) => {
            let (start, all): (usize, _) = (
                range.unwrap()[6..].trim_end_matches('-').parse().unwrap(),
                archive(),
            );
            response(
                "206 Partial Content",
                &format!(
                    "Content-Range: bytes {start}-{}/{}\r\n",
                    all.len() - 1,
                    all.len()
                ),
                &all[start..],
            )
        }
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
    let (sandbox, port) = (Sandbox::new(), closed_port());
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

fn rpm(file: &str, contents: &[u8]) -> Vec<u8> {
    let entry = |name: &str, bytes: &[u8]| {
        let fields = [
            1,
            0o100_644,
            0,
            0,
            1,
            0,
            bytes.len(),
            0,
            0,
            0,
            0,
            name.len() + 1,
            0,
        ]
        .map(|field| format!("{field:08x}"));
        let pad = |mut part: Vec<u8>| {
            part.resize(part.len().next_multiple_of(4), 0);
            part
        };
        [
            pad(format!("070701{}{name}\0", fields.concat()).into_bytes()),
            pad(bytes.to_vec()),
        ]
        .concat()
    };
    let mut lead = vec![0xed, 0xab, 0xee, 0xdb, 3, 0, 0, 0, 0, 1];
    lead.resize(96, 0);
    (lead[77], lead[79]) = (1, 5);
    let empty_header = [0x8e, 0xad, 0xe8, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    [
        &lead[..],
        &empty_header,
        &empty_header,
        &entry(file, contents),
        &entry("TRAILER!!!", b""),
    ]
    .concat()
}

#[test]
fn the_format_decides_and_never_the_transport() {
    let (sandbox, zip) = (Sandbox::new(), fixtures::zip(&[("top/data", b"same")]));
    let tar = fixtures::tar(&[("top/data", b"same")]);
    sandbox.write("x.zip", &zip);
    sandbox.write("x.tar.zst", zstd::encode_all(&tar[..], 1).unwrap());
    sandbox.write("x.rpm", rpm("./top/data", b"same"));
    sandbox.write("data.tar", tar);
    sandbox.ok("gzip <data.tar >x.tar.gz; bzip2 <data.tar >x.tar.bz2; xz -k data.tar; echo 2.0 >debian-binary; ar rc x.deb debian-binary data.tar.xz");
    sandbox.ok("(head -c 700 data.tar | xz; tail -c +701 data.tar | xz) > two-streams.tar.xz");
    let (http, folder) = (
        mock(move |_, _| response("200 OK", "", &zip)),
        sandbox.path(""),
    );
    let mut sources = Vec::from(
        [
            "x.zip",
            "x.tar.zst",
            "x.tar.gz",
            "x.tar.bz2",
            "two-streams.tar.xz",
            "x.deb",
            "x.rpm",
        ]
        .map(|file| format!("path: ../{file}")),
    );
    sources.extend([
        format!("url: file://{}/x.zip", folder.display()),
        format!(
            "url: '{http}/get?id=1', fn: x.zip, sha256: {}",
            sandbox.sha256("x.zip")
        ),
    ]);
    let listed = String::from_iter(
        sources
            .iter()
            .enumerate()
            .map(|(index, source)| format!("  - {{{source}, folder: f{index}}}\n")),
    );
    sandbox.recipe(
        "a",
        &format!(
            "source:\n{listed}  - {{path: ../x.zip, folder: whole, no_hoist: true}}\n{COPY_ALL}"
        ),
    );
    sandbox.ok("repack build a");
    let expected =
        String::from_iter((0..sources.len()).map(|index| format!("share/f{index}/data\n")));
    assert_eq!(
        sandbox.packed("channel/*/a-*", "info/files"),
        expected + "share/whole/top/data\n"
    );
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
    let (file, unique) = (
        "wheels/tiny-1.0-py3-none-any.whl",
        fastrand::u64(..).to_string(),
    );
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
fn a_script_cannot_damage_what_a_rebuild_reuses() {
    let sandbox = Sandbox::new().with("SOURCE_DATE_EPOCH", 1_700_000_000);
    sandbox.ok("head -c 9000000 /dev/urandom > data; tar cf big.tar data");
    let build = |script: &str, rest: &str| {
        sandbox.recipe(
            "a",
            &format!(
                "source: {{path: ../big.tar}}\nbuild:\n  script: {script}; mv data $PREFIX\n{rest}"
            ),
        );
        sandbox.ok("repack build a --force");
        sandbox.sha256("channel/linux-64/a-1.0-0.conda")
    };
    build(
        "printf X | dd of=data conv=notrunc; printf Y | dd of=data seek=1 bs=1 conv=notrunc",
        "",
    );
    build("test -f data", "");
    sandbox.ok(&format!(
        "cmp data {}/data",
        sandbox.unpack("channel/*/a-*")
    ));
    let reused = build("test -f data", "about: {summary: new}");
    sandbox.ok("repack cache").says("unpacked");
    sandbox.ok("repack cache prune; test ! -e home/.cache/repack/payloads");
    assert_eq!(reused, build("test -f data", "about: {summary: new}"));
}
