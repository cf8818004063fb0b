//! The whole pipeline, ending in conda, micromamba and pixi.

use crate::support::Sandbox;
use crate::support::clients::{CLIENTS, install};
use crate::support::fixtures::ANSWER;

#[test]
fn a_built_library_installs_and_links_with_every_client() {
    let sandbox = Sandbox::new();
    sandbox.library("vendor-1.0/lib/libanswer.so.1", ANSWER, "");
    sandbox.write(
        "main.c",
        "int answer(void); int main(void) { return answer(); }",
    );
    sandbox.ok("tar cJf vendor.tar.xz vendor-1.0");
    sandbox.write("answer/post-link.sh", "touch $PREFIX/linked");
    let rules =
        "      - {from: lib, to: lib/, links: true}\n      - {write: where, text: '{{ PREFIX }}'}";
    let sha256 = sandbox.sha256("vendor.tar.xz");
    let source = format!("source: {{url: ../vendor.tar.xz, sha256: {sha256}}}");
    let rest = format!("{source}\nextra:\n  repack:\n    install:\n{rules}");
    sandbox.recipe("answer", &rest);
    sandbox.ok("repack build answer");
    let channel = sandbox.path("channel").display().to_string();
    for client in CLIENTS {
        sandbox.ok(&install(&sandbox, client, &channel, "answer", client));
        let prefix = sandbox.path(&format!("{client}/.pixi/envs/default"));
        let prefix = prefix.canonicalize().unwrap();
        let lib = prefix.join("lib").display().to_string();
        let link_and_run = format!("cc main.c -L{lib} -Wl,-rpath,{lib} -lanswer && ./a.out");
        sandbox.run(&link_and_run).exits(42);
        let recorded = std::fs::read_to_string(prefix.join("where")).unwrap();
        assert_eq!(recorded, prefix.to_str().unwrap());
        // pixi runs link scripts only when told to.
        assert_eq!(prefix.join("linked").exists(), client != "pixi");
    }
}

/// The version of the package `a` that was installed under `folder`.
fn installed_version(sandbox: &Sandbox, folder: &str) -> String {
    sandbox.read(&format!("{folder}/.pixi/envs/default/share/a.txt"))
}

#[test]
fn a_protected_channel_admits_every_client_with_a_token_and_shows_new_packages_at_once() {
    let sandbox = Sandbox::new();
    sandbox.publish("channel", "a", "1", "1");
    let secret = sandbox.add_token("team");
    let (_server, host) = sandbox.serve("channel");
    let url = format!("http://{host}");
    for client in CLIENTS {
        let folder = format!("{client}-refused");
        let refused = sandbox.run(&install(&sandbox, client, &url, "a", &folder));
        assert_ne!(refused.code, Some(0), "{client}");
    }

    sandbox.write_netrc(&secret);
    for version in ["1", "2"] {
        sandbox.publish("channel", "a", version, version);
        for client in CLIENTS {
            sandbox.write("serve.log", "");
            let folder = format!("{client}-{version}");
            sandbox.ok(&install(&sandbox, client, &url, "a", &folder));
            assert_eq!(installed_version(&sandbox, &folder), version, "{client}");
            if client == "pixi" {
                assert!(sandbox.read("serve.log").contains("/linux-64/shards/"));
            }
        }
    }

    sandbox.recipe(
        "b",
        "build: {script: grep 2 $PREFIX/share/a.txt}\nrequirements: {host: a}",
    );
    sandbox.ok(&format!("repack build b --output-dir other -c {url}"));
}

#[test]
fn a_yanked_package_leaves_solves_and_still_serves_lock_files_and_mirrors() {
    let sandbox = Sandbox::new();
    for version in ["1", "2"] {
        sandbox.package("channel/linux-64", "a", version, version);
    }
    sandbox.package("channel/linux-64", "unneeded", "1", "x");
    let (_server, host) = sandbox.serve("channel");
    let url = format!("http://{host}");
    let pixi = |folder| install(&sandbox, "pixi", &url, "a", folder);
    sandbox.ok(&pixi("old"));
    sandbox.ok("repack yank channel/linux-64/a-2-0.conda; rm -r old/.pixi home/.cache");
    sandbox.ok(&format!("{} --frozen", pixi("old")));
    sandbox.ok(&pixi("new"));
    assert_eq!(installed_version(&sandbox, "old"), "2");
    assert_eq!(installed_version(&sandbox, "new"), "1");

    sandbox.ok("repack mirror old/pixi.lock --to copy; repack verify copy");
    assert_eq!(sandbox.listed("copy"), ["a-2-0.conda"]);

    let write_list = |sha256: &str| {
        let line = format!("{url}/linux-64/a-1-0.conda#{sha256}");
        let list = format!("\u{feff}# platform: linux-64\r\n@EXPLICIT\r\n{line}\r\n");
        sandbox.write("list.txt", list);
    };
    write_list(&"0f".repeat(32));
    sandbox
        .fails("repack mirror list.txt --to copy")
        .says("wrong sha256");
    write_list(&sandbox.sha256("channel/linux-64/a-1-0.conda"));
    sandbox.ok("repack mirror list.txt --to copy");
    assert_eq!(sandbox.listed("copy"), ["a-1-0.conda", "a-2-0.conda"]);
}

#[test]
fn an_explicit_list_is_mirrored_with_its_channels_corrections() {
    let sandbox = Sandbox::new();
    sandbox.publish("channel", "base", "2", "x");
    let package = sandbox.package_needing("channel/linux-64", "a-tool", "1", &["base <2"]);
    sandbox.write(
        "channel/linux-64/patch_instructions.json",
        r#"{"patch_instructions_version": 1, "packages.conda": {"a-tool-1-0.conda": {"depends": ["base <3"]}}}"#,
    );
    sandbox.ok("repack index channel");
    let (_server, host) = sandbox.serve("channel");
    let mut list = "@EXPLICIT\n".to_owned();
    for path in [&package, "channel/linux-64/base-2-0.conda"] {
        let url = path.replace("channel", &format!("http://{host}"));
        list += &format!("{url}#{}\n", sandbox.sha256(path));
    }
    sandbox.write("list.txt", list);
    sandbox
        .ok("repack mirror list.txt --to copy")
        .omits("warning");
    assert_eq!(sandbox.record("copy", "a-tool")["depends"][0], "base <3");
    sandbox.ok("repack verify copy --solve -c copy");

    sandbox.ok("repack yank a-tool-1-0.conda");
    sandbox
        .ok("repack mirror list.txt --to other")
        .says("does not list a-tool-1-0.conda");

    // The token is for the command's own channels, and not for whatever server a list names.
    let token = sandbox.add_token("reader");
    sandbox
        .fails(&format!(
            "REPACK_TOKEN={token} repack mirror list.txt --to third"
        ))
        .says("cannot look up the corrections");
    assert!(!sandbox.read("serve.log").contains(" reader "));
}
