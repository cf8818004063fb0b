//! Matching advisories against a channel.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::http::{mock, response};
use crate::support::tools::tool;
use crate::support::{Sandbox, fixtures};

const CRITICAL: &str = "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H";

fn ids(report: &Value) -> Vec<&str> {
    let findings = report["findings"].as_array().unwrap();
    Vec::from_iter(
        findings
            .iter()
            .map(|finding| finding["id"].as_str().unwrap()),
    )
}

#[test]
fn a_mirrored_package_is_known_by_its_files_and_each_advisory_is_listed_once() {
    let sandbox = Sandbox::new();
    for version in ["1.13.0+cu117", "1.13.1+cu117"] {
        let metadata = format!("Zq.Torch-{version}.dist-info/METADATA");
        sandbox.python_package("pyzq", &version[..6], &[], &[(&metadata, "")]);
    }
    // Other software under the project's name.
    sandbox.publish("up", "zq-torch", "1", "x");
    sandbox.advisory(
        "PYSEC-1",
        "zq_torch",
        "1.13.1",
        json!({"aliases": ["CVE-1"]}),
    );
    let rated = json!({"aliases": ["CVE-1"], "summary": "Runs any code", "severity": [{"type": "CVSS_V3", "score": CRITICAL}]});
    sandbox.advisory("GHSA-1", "zq-torch", "1.13.1", rated);
    sandbox.advisory(
        "GONE-1",
        "zq-torch",
        "9",
        json!({"withdrawn": "2024-01-01T00:00:00Z"}),
    );
    sandbox.write("osv/more/A-1.yaml", "\u{feff}id: A-1\r\naffected: [{package: {ecosystem: PyPI, name: zq-torch}, versions: [1.13]}]");
    sandbox.write(
        "osv/npm.yml",
        "id: B-1\naffected: [{package: {ecosystem: npm, name: zq-torch}, versions: [1.13.0]}]",
    );
    sandbox
        .fails("repack scan up --advisories osv")
        .says("GHSA-1 (critical), also CVE-1, PYSEC-1\n  Runs any code\n  zq-torch 1.13.0+cu117: fixed in 1.13.1\n    package: noarch/pyzq-1.13.0-0.conda")
        .says("A-1 (unrated)")
        .says("Scanned 3 packages; 1 could not be matched")
        .says("Passed over 1 record")
        .says("the newest is of 2024-01-02");
    let report = sandbox
        .fails("repack scan up --advisories osv --json")
        .json();
    assert_eq!(ids(&report), ["GHSA-1", "A-1"]);
    assert_eq!(report["unmatched"], json!(["linux-64/zq-torch-1-0.conda"]));
    sandbox
        .ok("repack scan up 'pyzq>=1.13.1' --advisories osv")
        .says("0 could not be matched");
    sandbox
        .fails("repack scan up pyqz --advisories osv")
        .says("matches `pyqz`");

    let zip = fixtures::zip(&[("GHSA-1.json", &sandbox.bytes("osv/GHSA-1.json"))]);
    let url = mock(move |_, _| response("200 OK", "", &zip));
    sandbox.ok("repack yank pyzq-1.13.0-0.conda --from up");
    let (_server, host) = sandbox.serve("up");
    sandbox
        .fails(&format!(
            "repack scan http://{host} --advisories {url}/all.zip"
        ))
        .says("pyzq-1.13.0-0.conda (yanked)");
}

#[test]
fn a_package_older_than_paths_json_is_known_too() {
    let sandbox = Sandbox::new();
    let metadata = "lib/python2.7/site-packages/zqlib-1.0-py2.7.egg-info";
    let index = json!({"name": "old", "version": "1.0", "build": "0", "build_number": 0, "subdir": "linux-64"});
    let files = [
        ("info/index.json", &*index.to_string().into_bytes()),
        ("info/files", metadata.as_bytes()),
        (metadata, b""),
    ];
    sandbox.write("up/linux-64/old-1.0-0.tar", fixtures::tar(&files));
    sandbox.advisory("A-1", "zqlib", "2", json!({}));
    sandbox
        .fails("bzip2 up/linux-64/*.tar; repack index up; repack scan up --advisories osv")
        .says("zqlib 1.0: fixed in 2");
}

#[test]
fn advisories_or_an_index_that_tell_nothing_are_an_error() {
    let sandbox = Sandbox::new();
    sandbox.plain_package("zqlib", "1.0", &[]);
    sandbox.advisory("A-1", "other", "2", json!({}));
    let record = sandbox.bytes("osv/A-1.json");
    let zip = fixtures::zip(&[("A-1.json", &record)]);
    sandbox.write("cut.zip", &zip[..zip.len() / 2]);
    sandbox.write(
        "bad.zip",
        fixtures::zip(&[("A-1.json", &record), ("A-2.json", &record[..40])]),
    );
    sandbox.write("empty/README.md", "");
    sandbox.write("reply/error.json", r#"{"message": "rate limit"}"#);
    sandbox.write(
        "npm/A.yaml",
        "id: B-1\naffected: [{package: {ecosystem: npm, name: zqlib}}]",
    );
    let affected = "id: C-1\naffected: [{package: {ecosystem: PyPI, name: zqlib}";
    sandbox.write("slip.yaml", format!("{affected}, version: [1.0]}}]"));
    sandbox.write("bound.yaml", format!("{affected}, versions: ['<2']}}]"));
    for (place, cause) in [
        ("slip.yaml", "unknown field `version`"),
        ("bound.yaml", "`<2` is no single version"),
        ("absent", "absent: there is no such file"),
        ("empty", "empty: it has no advisory for a PyPI project"),
        ("npm", "npm: it has no advisory for a PyPI project"),
        ("cut.zip", "cut.zip: "),
        ("bad.zip", "bad.zip: A-2.json: "),
        ("reply", "reply/error.json: missing field `id`"),
    ] {
        sandbox
            .fails(&format!("repack scan up --advisories {place}"))
            .says(cause)
            .omits("No known");
    }
    sandbox
        .ok("repack scan up --advisories osv/A-1.json")
        .says("No known vulnerabilities");
    sandbox
        .fails("rm up/noarch/contents.json.zst; repack scan up --advisories osv")
        .says("run `repack index up`");
}

#[test]
fn a_stack_is_scanned_whole_and_osv_scanner_finds_the_same_in_its_sbom() {
    let sandbox = Sandbox::for_wheels();
    sandbox.plain_wheel("zqapp-1.0", "Requires-Dist: zqlib\nRequires-Dist: zqdep");
    sandbox.plain_wheel("zqlib-1.0", "");
    sandbox.plain_wheel("zqdep-2.0", "");
    sandbox.plain_package("zqdep", "2.0", &[]);
    sandbox.ok("repack import zqapp --name team --python 3.12 -c ./up -c conda-forge --no-test");
    let records = [
        ("A-1", "zqlib", "1.1"),
        ("A-2", "zqdep", "3"),
        ("A-3", "zqapp", "1.0"),
    ]
    .map(|(id, project, fixed)| {
        sandbox.advisory(id, project, fixed, json!({}));
        (
            format!("{id}.json"),
            sandbox.bytes(&format!("osv/{id}.json")),
        )
    });
    let zip = "db/osv-scanner/PyPI/all.zip";
    sandbox.write(
        zip,
        fixtures::zip(&records.each_ref().map(|(name, bytes)| (&**name, &**bytes))),
    );

    let scan = |spec| {
        sandbox
            .fails(&format!(
                "repack scan channel {spec} --advisories {zip} --json"
            ))
            .json()
    };
    let report = scan("team");
    assert_eq!(ids(&report), ["A-1", "A-2"]);
    assert_eq!(report["findings"][1]["affected"][0]["packages"], json!([]));
    let of_member = &scan("zqlib")["findings"][0]["affected"][0];
    assert!(
        of_member["stacks"][0]
            .as_str()
            .unwrap()
            .contains("/team-1-")
    );

    sandbox.write(
        "team.cdx.json",
        sandbox.packed("channel/*/team-*.conda", "info/repack/sbom.cdx.json"),
    );
    let theirs = sandbox.fails(&format!(
        "OSV_SCANNER_LOCAL_DB_CACHE_DIRECTORY=db {} scan source --offline --format json -L team.cdx.json",
        tool("osv-scanner")
    )).json();
    let packages = theirs["results"][0]["packages"].as_array().unwrap();
    let found = packages
        .iter()
        .map(|package| package["vulnerabilities"][0]["id"].as_str().unwrap());
    assert_eq!(
        BTreeSet::from_iter(found),
        BTreeSet::from_iter(ids(&report))
    );
}
