//! What a rebuild takes from the cache: the unpacked archive and the compressed payload.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use crate::support::Sandbox;

const PACKAGE: &str = "channel/linux-64/a-1.0-0.conda";
const CACHED_DATA: &str = "home/.cache/repack/unpacked/*/tree/data";
const INSTALL_DATA: &str = "extra:\n  repack:\n    install:\n      - {from: data, to: ./}";

/// A sandbox with `big.tar`, whose one file `data` is large enough for the cache to keep both forms.
fn with_big_archive() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .ok("head -c 9000000 /dev/urandom > data; touch -d 2020-01-01 data; tar cf big.tar data");
    sandbox
}

#[track_caller]
fn build(sandbox: &Sandbox, rest: &str) {
    sandbox.recipe("a", &format!("source: {{path: ../big.tar}}\n{rest}"));
    sandbox.ok("repack build a --force --no-test");
}

#[track_caller]
fn build_with_summary(sandbox: &Sandbox, summary: &str) {
    build(
        sandbox,
        &format!("about: {{summary: {summary}}}\n{INSTALL_DATA}"),
    );
}

#[track_caller]
fn assert_data_is_packed(sandbox: &Sandbox) {
    sandbox.ok(&format!(
        "repack verify {PACKAGE}; cmp data {}/data",
        sandbox.unpack(PACKAGE)
    ));
}

fn open_cached_data(sandbox: &Sandbox) -> File {
    let path = sandbox.ok(&format!("ls {CACHED_DATA}")).out;
    File::open(sandbox.path(path.trim())).unwrap()
}

/// The package's `pkg-` member, as it is stored.
fn compressed_payload(sandbox: &Sandbox) -> Vec<u8> {
    let package = File::open(sandbox.path(PACKAGE)).unwrap();
    let mut zip = zip::ZipArchive::new(package).unwrap();
    let mut member = zip.by_name("pkg-a-1.0-0.tar.zst").unwrap();
    let mut bytes = Vec::new();
    member.read_to_end(&mut bytes).unwrap();
    bytes
}

#[test]
fn an_archive_is_unpacked_once() {
    let sandbox = with_big_archive();
    build_with_summary(&sandbox, "first");
    // While the file is open, no other can get its inode.
    let first = open_cached_data(&sandbox);
    build_with_summary(&sandbox, "second");
    let second = open_cached_data(&sandbox);
    assert_eq!(
        first.metadata().unwrap().ino(),
        second.metadata().unwrap().ino()
    );
    assert_data_is_packed(&sandbox);

    sandbox.ok("repack cache prune");
    sandbox.run(&format!("ls {CACHED_DATA}")).exits(2);
}

#[test]
fn a_damaged_tree_is_unpacked_again() {
    let sandbox = with_big_archive();
    build_with_summary(&sandbox, "first");
    for damage in [
        "chmod u+w $file; printf damaged | dd of=$file conv=notrunc",
        "rm $file",
    ] {
        sandbox.ok(&format!("file=$(ls {CACHED_DATA}); {damage}"));
        build_with_summary(&sandbox, "second");
        assert_data_is_packed(&sandbox);
    }
}

#[test]
fn a_script_cannot_damage_what_a_rebuild_reuses() {
    let sandbox = with_big_archive();
    build(
        &sandbox,
        "build:\n  script: printf damaged | dd of=data conv=notrunc; mv data $PREFIX",
    );
    sandbox.fails(&format!("cmp data {}/data", sandbox.unpack(PACKAGE)));
    // The payload has the same names and sizes as the last one, so only its contents can tell.
    build(&sandbox, "build:\n  script: mv data $PREFIX");
    assert_data_is_packed(&sandbox);
}

#[test]
fn a_change_of_metadata_reuses_the_compressed_payload() {
    let sandbox = with_big_archive();
    build_with_summary(&sandbox, "first");
    let first = compressed_payload(&sandbox);

    // A payload holds the second in which it was made, so a new one would now differ.
    std::thread::sleep(Duration::from_secs(1));
    build_with_summary(&sandbox, "second");
    assert!(
        compressed_payload(&sandbox) == first,
        "it was compressed again"
    );
    assert_eq!(
        sandbox.packed_json(PACKAGE, "info/about.json")["summary"],
        "second"
    );

    sandbox.ok("repack cache prune; test ! -e home/.cache/repack/payloads");
    build_with_summary(&sandbox, "second");
    assert!(
        compressed_payload(&sandbox) != first,
        "a new payload looks like a reused one"
    );
}

#[test]
fn with_a_fixed_date_the_cache_never_shows_in_the_bytes() {
    let sandbox = with_big_archive().with("SOURCE_DATE_EPOCH", 1_700_000_000);
    build_with_summary(&sandbox, "first");
    build_with_summary(&sandbox, "second");
    let reused = sandbox.sha256(PACKAGE);

    // The remembered file may be a hard link to a package, so it is replaced rather than edited.
    sandbox.ok(
        "file=$(ls -S home/.cache/repack/payloads/* | head -1); cp $file copy; \
         printf damaged | dd of=copy bs=1 seek=4000000 conv=notrunc; mv copy $file",
    );
    build_with_summary(&sandbox, "second");
    assert_eq!(sandbox.sha256(PACKAGE), reused);

    sandbox.ok("repack cache prune");
    build_with_summary(&sandbox, "second");
    assert_eq!(sandbox.sha256(PACKAGE), reused);
}
