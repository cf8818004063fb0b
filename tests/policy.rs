//! A policy's file, and the commands that obey it.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::fixtures::package_with;

/// Writes `folder/NAME-VERSION-0.conda`, with those `fields` in its entry.
pub fn write_package(
    sandbox: &Sandbox,
    folder: &str,
    name: &str,
    version: &str,
    fields: serde_json::Value,
) {
    let package = package_with(
        name,
        version,
        version,
        fields,
        ("info/about.json", json!({})),
    );
    sandbox.write(&format!("{folder}/{name}-{version}-0.conda"), package);
}

#[test]
fn publish_promote_and_mirror_write_nothing_that_is_denied_and_a_dry_run_says_what_breaks() {
    let sandbox = Sandbox::new();
    sandbox.package_needing("in", "ssl", "1.1", &[]);
    sandbox.package_needing("in", "lib", "1", &["ssl <3"]);
    sandbox.package_needing("in", "app", "1", &["lib"]);
    sandbox.ok("repack publish in/* --to dev");
    sandbox.write("policy.yaml", "deny: ['ssl <3']");
    for command in [
        "publish in/*",
        "promote app --from dev",
        "mirror app -c ./dev",
        "mirror app -c ./dev --gpu h100",
    ] {
        let command = format!("repack {command} --to prod --policy policy.yaml");
        sandbox
            .fails(&command)
            .says("linux-64/ssl-1.1-0.conda: rule `deny`: it matches `ssl <3`");
        let rows = sandbox.fails(&format!("{command} --dry-run")).out;
        let rows = Vec::from_iter(
            rows.lines()
                .map(|row| Vec::from_iter(row.split_whitespace().take(2)).join(" ")),
        );
        assert_eq!(
            rows,
            [
                "denied linux-64/ssl-1.1-0.conda",
                "uninstallable linux-64/app-1-0.conda",
                "uninstallable linux-64/lib-1-0.conda"
            ]
        );
        assert!(!sandbox.path("prod").exists());
    }
    sandbox.write("policy.yaml", "deny: ['ssl <3', sll]");
    sandbox
        .ok("repack serve dev --policy policy.yaml --dry-run")
        .says("`sll` matches no package")
        .omits("`ssl <3` matches no")
        .says("deny 1 of 3 packages, and make 2 more uninstallable");
    sandbox.write(
        "policy.yaml",
        "deny: ['ssl <3']\nexcept: [{spec: ssl 1.1, reason: until March}]",
    );
    sandbox
        .ok("repack publish in/* --to prod --policy policy.yaml --dry-run; test ! -e prod")
        .says("copy  linux-64/app");
    sandbox.ok("repack promote app --from dev --to prod --policy policy.yaml");
    assert_eq!(sandbox.searched("prod"), "app-1 lib-1 ssl-1.1");
}

#[test]
fn each_rule_denies_what_it_names_and_an_exception_reaches_no_further_than_it_says() {
    let sandbox = Sandbox::new();
    sandbox.key_pair("site");
    sandbox.plain_package("zq_lib", "2.6.0+cu124", &[]);
    sandbox.python_package(
        "pyzq",
        "1.0",
        &[],
        &[("zq_core-1.0.dist-info/METADATA", "")],
    );
    write_package(
        &sandbox,
        "up/linux-64",
        "copyleft",
        "1",
        json!({"license": "MIT AND AGPL-3.0-or-later"}),
    );
    write_package(
        &sandbox,
        "up/linux-64",
        "dual-nightly",
        "1",
        json!({"license": "MIT OR AGPL-3.0-only"}),
    );
    sandbox.ok("repack sign up pyzq-1.0-0.conda copyleft-1-0.conda --key site.pem");
    sandbox.advisory(
        "GHSA-1",
        "zq-core",
        "2",
        json!({"aliases": ["CVE-1"], "database_specific": {"severity": "HIGH"}}),
    );
    sandbox.advisory("PYSEC-2", "zq-lib", "3", json!({}));
    for (policy, expected) in [
        ("format: 1", ""),
        ("deny: ['*-nightly', 'zq_core <2']", "dual-nightly pyzq"),
        ("deny: ['zq_c*']", "pyzq"),
        ("deny: ['zq-lib <2.6']", ""),
        ("deny: ['zq-lib ==2.6.0']", "zq-lib"),
        (
            "deny: ['*[subdir=noarch]']\nexcept: [{spec: 'py*', reason: ours}]",
            "zq-lib",
        ),
        ("licenses: {deny: [AGPL-3.0-only]}", "copyleft"),
        ("advisories: {from: ../osv, severity: high}", "pyzq zq-lib"),
        (
            "advisories: {from: ../osv, severity: critical, unrated: allow}",
            "",
        ),
        (
            "advisories: {from: ../osv}\nexcept: [{spec: '*', only: [CVE-1], reason: unused}]",
            "zq-lib",
        ),
        ("signed-by: [../site.pub]", "dual-nightly zq-lib"),
        (
            "signed-by: [../site.pub]\ndeny: [zq-lib]\nexcept: [{spec: '*', only: [signed-by], reason: later}]",
            "zq-lib",
        ),
        ("min-age: 7d", ""),
    ] {
        sandbox.write("rules/policy.yaml", policy);
        let rows = sandbox
            .ok("repack serve up --policy rules/policy.yaml --dry-run")
            .out;
        let names = rows
            .lines()
            .map(|row| repack_channel::names::package_name(row.split_whitespace().nth(1).unwrap()));
        assert_eq!(Vec::from_iter(names).join(" "), expected, "{policy}");
    }
}

#[test]
fn a_slip_in_a_policy_is_an_error_with_its_line() {
    let sandbox = Sandbox::new();
    sandbox.package("in", "a", "1", "x");
    sandbox.write("empty/notes.txt", "");
    for (policy, cause) in [
        ("", "it is empty"),
        ("format: 2\nnew: 1", "upgrade repack"),
        ("format: 1\ndney: [a]", "unknown field `dney`"),
        ("deny: [a]\ndeny: [b]", "duplicate field `deny`"),
        ("deny:\n- a\n- b >>1", "line 3"),
        ("deny: [conda-forge::a]", "names a file, a channel"),
        ("deny:\n- a\n  b", "for its version"),
        ("deny:\n- *-nightly", "quote a spec"),
        ("licenses: {denied: [MIT]}", "unknown field `denied`"),
        ("licenses: {deny: [AGPL3]}", "no SPDX identifier"),
        ("licenses:", "missing field `deny`"),
        ("advisories:", "missing field `from`"),
        (
            "advisories: {from: absent.zip}",
            "absent.zip: there is no such file",
        ),
        ("advisories: {from: empty}", "no advisory"),
        (
            "advisories: {from: empty, severity: hihg}",
            "`hihg` is none of",
        ),
        ("signed-by:", "names no key"),
        ("signed-by: [absent.pub]", "absent.pub"),
        ("min-age: 7", "no time such as 7d"),
        ("min-age:", "no time such as 7d"),
        ("except: [{spec: a}]", "missing field `reason`"),
        (
            "except: [{spec: a, reason: x, only: [min_age]}]",
            "neither a rule",
        ),
    ] {
        sandbox.write("policy.yaml", policy);
        sandbox
            .fails("repack publish in/* --to prod --policy policy.yaml")
            .says("policy.yaml: ")
            .says(cause);
        assert!(!sandbox.path("prod").exists(), "{policy}");
    }
    sandbox.fails("repack serve in --policy policy.yaml");
    sandbox.write("policy.yaml", "deny: [a]");
    sandbox
        .fails("repack serve --channel prod=in --policy prdo=policy.yaml")
        .says("a policy for prdo, but no such channel");
}

#[test]
fn an_import_is_judged_before_anything_is_built_and_is_signed_as_it_goes() {
    let sandbox = Sandbox::for_wheels();
    sandbox.key_pair("site");
    sandbox.plain_wheel(
        "zqapp-1.0",
        "Requires-Dist: zqdep\nLicense: GNU AFFERO GPL 3.0",
    );
    sandbox.plain_wheel("zqdep-2.0", "");
    sandbox.plain_package("zqdep", "2.0", &[]);
    sandbox.advisory("A-1", "zqdep", "3", json!({}));
    let import =
        "repack import zqapp --python 3.12 -c ./up -c conda-forge --no-test --policy policy.yaml";
    sandbox.write(
        "policy.yaml",
        "advisories: {from: osv}\nlicenses: {deny: [AGPL-3.0-only]}\nsigned-by: [site.pub]",
    );
    sandbox
        .fails(&format!("{import} --sign-key site.pem"))
        .says("zqdep 2.0 has A-1 (unrated; fixed in 3)")
        .says("its licence is `GNU AFFERO GPL 3.0`")
        .says("uninstallable linux-64/stack-zqapp-1-");
    assert!(!sandbox.path("channel").exists() && !sandbox.path("pylock.toml").exists());
    sandbox.write("policy.yaml", "signed-by: [site.pub]");
    sandbox
        .fails(&format!("{import} --dry-run"))
        .says("pass --sign-key");
    sandbox.ok(&format!(
        "{import} --sign-key site.pem; repack verify channel --key site.pub"
    ));

    // The stack takes zqdep from another channel.
    let promote = "repack promote stack-zqapp --from channel --to prod --policy policy.yaml";
    for rule in ["advisories: {from: osv}", "deny: [zqdep]"] {
        sandbox.write("policy.yaml", rule);
        sandbox.fails(promote).says("it pins zqdep 2.0");
        sandbox
            .fails("repack publish channel/*/*.conda --to prod --policy policy.yaml")
            .says("it pins zqdep 2.0");
        sandbox.write(
            "policy.yaml",
            format!("{rule}\nexcept: [{{spec: zqdep, reason: unused}}]"),
        );
        sandbox.ok(&format!("{promote} --dry-run"));
    }
}
