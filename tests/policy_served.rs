//! A server that applies a policy, to its own channels and to those that it proxies.

use std::collections::BTreeMap;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::policy::write_package;
use crate::support::browser::Browser;
use crate::support::clients::{CLIENTS, install};
use crate::support::http::{get, mock, response};
use crate::support::{Sandbox, eventually};

/// Every form of linux-64's index under `root`, with the shards, as text.
fn all_forms(host: &str, root: &str) -> BTreeMap<String, String> {
    let fetch = |file: &str| {
        let reply = get(host, &format!("{root}/{file}"), &[]);
        assert_eq!(reply.status, 200, "{file}");
        match file.ends_with(".zst") {
            true => zstd::decode_all(&reply.body[..]).unwrap(),
            false => reply.body,
        }
    };
    let index: rattler_conda_types::ShardedRepodata =
        rmp_serde::from_slice(&fetch("linux-64/repodata_shards.msgpack.zst")).unwrap();
    let shards = index
        .shards
        .values()
        .map(|hash| format!("shards/{}.msgpack.zst", hex::encode(hash)));
    let forms = [
        "repodata.json",
        "repodata.json.zst",
        "repodata_from_packages.json",
        "run_exports.json",
        "contents.json.zst",
    ];
    let files = forms
        .into_iter()
        .map(str::to_owned)
        .chain(shards)
        .map(|file| format!("linux-64/{file}"));
    let with_text = |file: String| {
        (
            file.clone(),
            String::from_utf8_lossy(&fetch(&file)).into_owned(),
        )
    };
    files
        .chain(["channeldata.json".into()])
        .map(with_text)
        .collect()
}

fn status(host: &str, path: &str) -> u16 {
    get(host, path, &[]).status
}

#[test]
fn clients_get_the_newest_allowed_version_through_a_proxy_and_no_denied_file() {
    let sandbox = Sandbox::new();
    sandbox.key_pair("site");
    for version in ["0", "1", "2", "3", "4", "5"] {
        let license = if version == "3" {
            "AGPL-3.0-only"
        } else {
            "MIT"
        };
        write_package(
            &sandbox,
            "up/linux-64",
            "a",
            version,
            json!({"license": license}),
        );
    }
    sandbox.ok("repack index up");
    sandbox.ok("repack sign up a-{0,1,2,3,5}-0.conda --key site.pem; repack yank a-{0,5}-0.conda --from up");
    sandbox.write(
        "policy.yaml",
        "deny: [a 2, a 5]\nlicenses: {deny: [AGPL-3.0-only]}\nsigned-by: [site.pub]",
    );
    let (_upstream, upstream) = sandbox.serve("up");
    let (_server, host) = sandbox.serve(&format!(
        "--proxy far=http://{upstream} --channel own=up --policy policy.yaml"
    ));
    for root in ["/far", "/own"] {
        for (version, rule) in [
            ("2", "deny"),
            ("3", "licenses"),
            ("4", "signed-by"),
            ("5", "deny"),
        ] {
            let reply = get(
                &host,
                &format!("{root}/linux-64/a-{version}-0.conda"),
                &["Repack-Unfiltered: 1"],
            );
            assert_eq!(reply.status, 403);
            assert!(
                String::from_utf8(reply.body)
                    .unwrap()
                    .contains(&format!("rule `{rule}`: "))
            );
        }
        for (form, text) in all_forms(&host, root) {
            assert_eq!(
                text.contains("a-1-0.conda"),
                form != "channeldata.json",
                "{root}/{form}"
            );
            for version in ["2", "3", "4"] {
                assert!(!text.contains(&format!("a-{version}-0")), "{root}/{form}");
            }
        }
        assert_eq!(status(&host, &format!("{root}/linux-64/a-0-0.conda")), 200);
        assert_eq!(
            status(&host, &format!("{root}/linux-64/a%2D2-0.conda")),
            403
        );
        sandbox
            .ok(&format!("repack verify http://{host}{root} --key site.pub"))
            .says("2 packages signed");
    }
    // The upstream's own shard has the denied records.
    let shard = sandbox.ok("ls -t up/linux-64/shards | head -1").out;
    assert_eq!(
        status(&host, &format!("/far/linux-64/shards/{}", shard.trim())),
        404
    );
    sandbox.package("up/linux-64", "a", "9", "never indexed");
    assert_eq!(status(&host, "/own/linux-64/a-9-0.conda"), 404);

    for client in CLIENTS {
        sandbox.write("serve.log", "");
        sandbox.ok(&install(
            &sandbox,
            client,
            &format!("http://{host}/far"),
            "a",
            client,
        ));
        assert_eq!(
            sandbox.read(&format!("{client}/.pixi/envs/default/share/a.txt")),
            "1"
        );
        assert!(client != "pixi" || sandbox.read("serve.log").contains("/far/linux-64/shards/"));
    }
}

#[test]
fn a_proxy_counts_a_files_age_from_when_it_first_saw_it() {
    let sandbox = Sandbox::new();
    let folder = sandbox.path("up");
    let upstream = mock(move |head, _| {
        match std::fs::read(folder.join(&head.split(' ').nth(1).unwrap()[1..])) {
            Ok(bytes) => response("200 OK", "", &bytes),
            Err(_) => response("404 Not Found", "", b""),
        }
    });
    let mut records = serde_json::Map::new();
    let mut list = |name: &str, contents: &str, built: i64, depends: &[&str]| {
        let file = sandbox.package("up/linux-64", name, "1", contents);
        let record = json!({"name": name, "version": "1", "build": "0", "build_number": 0, "depends": depends, "timestamp": built, "sha256": sandbox.sha256(&file)});
        records.insert(format!("{name}-1-0.conda"), record);
        sandbox.write(
            "up/linux-64/repodata.json",
            json!({"packages.conda": records}).to_string(),
        );
    };
    let (long_ago, now) = (1_500_000_000_000, jiff::Timestamp::now().as_millisecond());
    sandbox.write("up/noarch/repodata.json", "{}");
    list("old", "x", long_ago, &[]);
    list("replaced", "x", long_ago, &[]);
    list("fresh", "x", now, &[]);
    list("urgent", "x", now, &[]);
    // Only its name tells which project it is.
    list("pytorch", "x", long_ago, &["python >=3"]);
    sandbox.advisory("A-1", "torch", "2", json!({}));
    let rest = "advisories: {from: osv}\nexcept: [{spec: urgent, only: [min-age], reason: must stay current}]";
    sandbox.write("policy.yaml", format!("min-age: 7d\n{rest}"));
    let arguments = format!("--proxy up={upstream} --policy up=policy.yaml");
    let served = |host: &str| {
        let index: Value =
            serde_json::from_slice(&get(host, "/up/linux-64/repodata.json", &[]).body).unwrap();
        Vec::from_iter(
            index["packages.conda"]
                .as_object()
                .unwrap()
                .values()
                .map(|record| record["name"].as_str().unwrap()),
        )
        .join(" ")
    };
    let (server, host) = sandbox.serve(&arguments);
    assert_eq!(served(&host), "old replaced urgent");
    list("replaced", "y", long_ago, &[]);
    assert_ne!(status(&host, "/up/linux-64/replaced-1-0.conda"), 200);

    drop(server);
    list("backdated", "x", long_ago, &[]);
    let (server, host) = sandbox.serve(&arguments);
    assert_eq!(served(&host), "old urgent");
    let refusal = get(&host, "/up/linux-64/backdated-1-0.conda", &[]);
    assert!(
        String::from_utf8(refusal.body)
            .unwrap()
            .contains("rule `min-age`: it is newer than 7d")
    );

    sandbox.write("policy.yaml", format!("min-age: 2s\n{rest}"));
    server.signal(Signal::HUP);
    list("later", "x", long_ago, &[]);
    eventually(|| (served(&host) == "old replaced fresh urgent backdated later").then_some(()));
    assert_eq!(status(&host, "/up/linux-64/later-1-0.conda"), 200);
}

#[test]
fn uploads_obey_the_policy_which_is_reloaded_unless_it_is_bad() {
    let sandbox = Sandbox::new();
    sandbox.key_pair("site");
    for (channel, name, version) in [
        ("prod", "old", "1"),
        ("prod", "old", "2"),
        ("dev", "b", "1"),
    ] {
        sandbox.publish(channel, name, version, "x");
    }
    sandbox.package("in", "a", "1", "x");
    sandbox.write("policy.yaml", "signed-by: [site.pub]");
    let settings = sandbox.read("home/.config/repack/config.yaml");
    sandbox.write("settings.yaml", format!("{settings}\nserve: {{channels: {{dev: dev, prod: prod}}, policies: {{prod: policy.yaml}}}}"));
    let (writer, reader) = (
        sandbox.add_token("ci --scope write"),
        sandbox.add_token("team"),
    );
    let (server, host) = sandbox.serve("--config settings.yaml");
    let sandbox = sandbox.with("REPACK_TOKEN", writer);
    let prod = format!("http://{host}/prod");
    for command in [
        "publish in/a-1-0.conda".to_owned(),
        format!("promote b --from http://{host}/dev"),
    ] {
        sandbox
            .fails(&format!("repack {command} --to {prod}"))
            .says("403 Forbidden")
            .says("rule `signed-by`: it is not signed")
            .omits("REPACK_TOKEN");
    }
    let verify = format!("repack verify {prod} --key site.pub");
    sandbox.fails(&verify).says("leaves no package to check");
    sandbox
        .ok(&format!(
            "repack publish in/a-1-0.conda --to {prod} --dry-run"
        ))
        .says("skipped the server's own policy");
    sandbox.ok(&format!(
        "repack publish in/a-1-0.conda --to {prod} --sign-key site.pem"
    ));
    sandbox.ok(&verify).says("skipped any packages");
    sandbox.advisory("A-1", "other", "2", json!({}));
    let scan = format!("repack scan {prod} --advisories osv");
    sandbox
        .ok(&scan)
        .says("Scanned 3 packages")
        .omits("skipped");
    sandbox
        .ok(&format!("REPACK_TOKEN={reader} {scan}"))
        .says("Scanned 1 package")
        .says("skipped any packages");
    assert_eq!(
        (sandbox.searched(&prod), sandbox.searched("prod")),
        ("a-1".into(), "a-1 old-1 old-2".into())
    );
    let to_reader = get(
        &host,
        &format!("/t/{reader}/prod/linux-64/repodata.json"),
        &["Repack-Unfiltered: 1"],
    );
    assert!(!String::from_utf8(to_reader.body).unwrap().contains("old"));
    sandbox.write_netrc(&reader);
    sandbox.ok(&scan).says("Scanned 3 packages");
    sandbox
        .fails(&format!(
            "REPACK_TOKEN= repack prune {prod} --keep 1 --dry-run"
        ))
        .says("give a write token");
    sandbox.ok(&format!(
        "repack prune {prod} --keep 1; repack sign {prod} --key site.pem"
    ));
    assert_eq!(sandbox.searched(&prod), "a-1 old-2");

    let reload = |policy: &str, outcome: &str| {
        sandbox.write("policy.yaml", policy);
        sandbox.write("serve.log", "");
        server.signal(Signal::HUP);
        eventually(|| sandbox.read("serve.log").contains(outcome).then_some(()));
        sandbox.searched(&prod)
    };
    assert_eq!(reload("deny: [a]", "reloaded"), "old-2");
    assert_eq!(
        reload(
            "dney: [a]",
            "old policies and the old settings stay in force: policy.yaml: unknown field"
        ),
        "old-2"
    );
    sandbox.write("settings.yaml", "nonsense: 1");
    assert_eq!(reload("deny: [old]", "old settings stay in force"), "a-1");
}

#[test]
fn a_page_shows_the_advisories_the_signer_and_the_rule_and_offers_nothing_denied() {
    let sandbox = Sandbox::new();
    sandbox.key_pair("site");
    sandbox.plain_package("zqlib", "1.0", &[]);
    sandbox.plain_package("zqlib", "2.0", &[]);
    sandbox.plain_package("zqapp", "1.0", &["zqlib >=2"]);
    sandbox.advisory(
        "LOW-1",
        "zqlib",
        "3",
        json!({"summary": "<script>alert(1)</script>", "database_specific": {"severity": "LOW"}}),
    );
    sandbox.write(
        "policy.yaml",
        "deny: [zqlib 2.0]\nadvisories: {from: osv, severity: high}\nsigned-by: [site.pub]",
    );
    sandbox.ok("repack sign up --key site.pem");
    let (_server, host) = sandbox.serve("up --policy policy.yaml");
    let browser = Browser::start(&sandbox);
    browser.visit(&format!("http://{host}/packages/zqlib.html"));
    let text = browser.texts("main").concat();
    for part in [
        "This gives 1.0, build 0",
        "rule `deny`: it matches `zqlib 2.0`",
        "zqlib 1.0: LOW-1 (low; fixed in 3) <script>alert(1)</script>",
        "checked it against site.pub",
    ] {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
    browser.visit(&format!("http://{host}/packages/zqapp.html"));
    assert_eq!(browser.texts(".command"), [""; 0]);
    assert!(
        browser
            .texts("#missing")
            .concat()
            .contains("zqlib >=2. This channel's policy denies that")
    );
}
