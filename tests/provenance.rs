//! What a package records about itself, and building it again.

use crate::support::fixtures::ANSWER;
use crate::support::{Sandbox, fixtures};

#[test]
fn the_same_inputs_give_the_same_bytes_anywhere() {
    let sandbox = Sandbox::new().with("SOURCE_DATE_EPOCH", 1_700_000_000);
    sandbox.library("a/files/liba.so", ANSWER, "");
    sandbox.recipe("a", "source: {path: files}\nbuild:\n  script: mkdir $PREFIX/lib; cp liba.so $PREFIX/lib; echo $PREFIX > $PREFIX/where; seq 3000000 > $PREFIX/numbers");
    sandbox.ok("repack build a --output-dir one; sleep 1; umask 077; mkdir elsewhere; cp -r a elsewhere; cd elsewhere; TZ=Asia/Tokyo REPACK_CACHE_DIR=another-cache taskset -c 0 repack build a --output-dir ../two");
    assert_eq!(
        sandbox.sha256("one/linux-64/a-1.0-0.conda"),
        sandbox.sha256("two/linux-64/a-1.0-0.conda")
    );
}

#[test]
fn each_file_is_traced_to_the_vendors_and_a_false_claim_is_caught() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "vendor.tar",
        fixtures::tar(&[("kept", b"as it is"), ("edited", b"old")]),
    );
    sandbox.recipe(
        "a",
        &format!(
            "source:\n  url: file://{}\nbuild:\n  script: echo new > edited; touch made; cp * $PREFIX",
            sandbox.path("vendor.tar").display()
        ),
    );
    sandbox
        .ok("repack build a; repack verify channel/*/a-* --source")
        .says("the vendor's: 1 file")
        .says("recipe: edited, made");
    let described = sandbox.ok("repack inspect channel/*/a-* --json").json();
    assert_eq!(
        ["kept", "edited", "made"]
            .map(|file| described["provenance"]["files"][file]["status"].clone()),
        ["vendor", "modified", "generated"]
    );
    let sbom = sandbox.packed_json("channel/*/a-*", "info/repack/sbom.cdx.json");
    assert_eq!(
        sbom["metadata"]["component"]["pedigree"]["ancestors"][0]["hashes"][0]["content"],
        sandbox.sha256("vendor.tar")
    );

    let folder = sandbox.unpack("channel/*/a-*");
    let repackage = format!("tar -C {folder} -cjf a-1.0-0.tar.bz2 info kept edited made");
    sandbox.fails(&format!("sed -i s/modified/vendor/ {folder}/info/repack/provenance.json; {repackage}; repack verify a-1.0-0.tar.bz2 --source")).says("edited: it differs");
    sandbox
        .fails(&format!(
            "echo x >> {folder}/kept; {repackage}; repack verify a-1.0-0.tar.bz2"
        ))
        .says("kept differs");
}

#[test]
fn a_file_that_only_the_provenance_lists_is_a_fault() {
    let sandbox = Sandbox::new();
    sandbox.recipe(
        "a",
        "build: {script: touch $PREFIX/made; ln -s made $PREFIX/link}",
    );
    sandbox.ok("repack build a; repack verify channel/*/a-* --source");
    let folder = sandbox.unpack("channel/*/a-*");
    let file = format!("{folder}/info/repack/provenance.json");
    let mut provenance = sandbox.json(&file);
    let origin = provenance["files"]["made"].clone();
    provenance["files"]["gone"] = origin.clone();
    provenance["files"]["link"] = origin;
    sandbox.write(&file, provenance.to_string());
    sandbox.ok(&format!(
        "tar -C {folder} -cjf a-1.0-0.tar.bz2 info made link"
    ));
    sandbox
        .fails("repack verify a-1.0-0.tar.bz2 --source")
        .says("gone: the package records its origin, and holds no such file")
        .says("link: the package records its origin");
}
