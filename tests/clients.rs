//! The whole pipeline, ending in conda, micromamba and pixi.

use crate::support::Sandbox;
use crate::support::fixtures::ANSWER;
use crate::support::tools::tool;

pub const CLIENTS: [&str; 3] = ["conda", "micromamba", "pixi"];

/// A command that installs `name` from `channel` alone into `folder/.pixi/envs/default`.
pub fn install(sandbox: &Sandbox, client: &str, channel: &str, name: &str, folder: &str) -> String {
    let program = tool(client);
    if client != "pixi" {
        let cache = format!("CONDA_PKGS_DIRS=$PWD/cache-{client} MAMBA_ROOT_PREFIX=$PWD/mamba");
        return format!(
            "{cache} {program} create -qy -p $PWD/{folder}/.pixi/envs/default --override-channels -c {channel} {name}"
        );
    }
    sandbox.write(
        &format!("{folder}/pixi.toml"),
        format!("[workspace]\nchannels = ['{channel}']\nplatforms = ['linux-64']\n[dependencies]\n{name} = '*'\n"),
    );
    format!("{program} install --manifest-path {folder}/pixi.toml")
}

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
    sandbox.recipe(
        "answer",
        &format!(
            "source: {{url: ../vendor.tar.xz, sha256: {}}}\nextra:\n  repack:\n    install:\n{rules}",
            sandbox.sha256("vendor.tar.xz")
        ),
    );
    sandbox.ok("repack build answer");
    for client in CLIENTS {
        sandbox.ok(&install(
            &sandbox,
            client,
            sandbox.path("channel").to_str().unwrap(),
            "answer",
            client,
        ));
        let prefix = sandbox
            .path(&format!("{client}/.pixi/envs/default"))
            .canonicalize()
            .unwrap();
        sandbox
            .run(&format!(
                "cc main.c -L{0}/lib -Wl,-rpath,{0}/lib -lanswer && ./a.out",
                prefix.display()
            ))
            .exits(42);
        assert_eq!(
            std::fs::read_to_string(prefix.join("where")).unwrap(),
            prefix.to_str().unwrap()
        );
        // pixi runs link scripts only when told to.
        assert_eq!(prefix.join("linked").exists(), client != "pixi");
    }
}

#[test]
fn a_protected_channel_admits_every_client_with_a_token_and_shows_new_packages_at_once() {
    let sandbox = Sandbox::new();
    let publish = |version| {
        sandbox.ok(&format!(
            "repack publish {} --to channel",
            sandbox.package("in", "a", version, version)
        ))
    };
    publish("1");
    let (secret, (_server, host)) = (
        sandbox.ok("repack token add team").out,
        sandbox.serve("channel"),
    );
    let install = |client, folder: &str| {
        install(
            &sandbox,
            client,
            &format!("http://{host}"),
            "a",
            &format!("{client}-{folder}"),
        )
    };
    CLIENTS
        .iter()
        .for_each(|client| assert_ne!(sandbox.run(&install(client, "refused")).code, Some(0)));
    sandbox.write(
        "home/.netrc",
        format!("machine 127.0.0.1 login team password {secret}"),
    );
    for version in ["1", "2"] {
        publish(version);
        for client in CLIENTS {
            sandbox.write("serve.log", "");
            sandbox.ok(&format!(
                "chmod 600 home/.netrc; {}",
                install(client, version)
            ));
            assert_eq!(
                sandbox.read(&format!(
                    "{client}-{version}/.pixi/envs/default/share/a.txt"
                )),
                version,
                "{client}"
            );
            assert!(client != "pixi" || sandbox.read("serve.log").contains("/linux-64/shards/"));
        }
    }
    sandbox.recipe(
        "b",
        "build: {script: grep 2 $PREFIX/share/a.txt}\nrequirements: {host: a}",
    );
    sandbox.ok(&format!(
        "repack build b --output-dir other -c http://{host}"
    ));
}

#[test]
fn a_yanked_package_leaves_solves_and_still_serves_lock_files_and_mirrors() {
    let sandbox = Sandbox::new();
    for version in ["1", "2"] {
        sandbox.package("channel/linux-64", "a", version, version);
    }
    sandbox.package("channel/linux-64", "unneeded", "1", "x");
    let (_server, host) = sandbox.serve("channel");
    let pixi = |folder| install(&sandbox, "pixi", &format!("http://{host}"), "a", folder);
    sandbox.ok(&format!(
        "{}; repack yank channel/linux-64/a-2-0.conda; rm -r old/.pixi home/.cache; {} --frozen; {}",
        pixi("old"),
        pixi("old"),
        pixi("new")
    ));
    assert_eq!(
        ["old", "new"]
            .map(|folder| sandbox.read(&format!("{folder}/.pixi/envs/default/share/a.txt"))),
        ["2", "1"]
    );
    sandbox.ok("repack mirror old/pixi.lock --to copy; repack verify copy");
    assert_eq!(sandbox.listed("copy"), ["a-2-0.conda"]);
    let list = |sha256: &str| {
        sandbox.write(
            "list.txt",
            format!("\u{feff}# platform: linux-64\r\n@EXPLICIT\r\nhttp://{host}/linux-64/a-1-0.conda#{sha256}\r\n"),
        )
    };
    list(&"0f".repeat(32));
    sandbox
        .fails("repack mirror list.txt --to copy")
        .says("wrong sha256");
    list(&sandbox.sha256("channel/linux-64/a-1-0.conda"));
    sandbox.ok("repack mirror list.txt --to copy");
    assert_eq!(sandbox.listed("copy"), ["a-1-0.conda", "a-2-0.conda"]);
}
