//! Packages and recipes that try to reach outside their folder, or to end the process.
//!
//! Whatever they aim at lies in the test's own sandbox.

use serde_json::{Value, json};
use tar::EntryType;

use crate::support::{Sandbox, fixtures};

/// A package for linux-64, put together piece by piece.
struct Crafted {
    name: &'static str,
    index: Value,
    paths: Vec<Value>,
    info: Vec<(&'static str, String)>,
    payload: tar::Builder<Vec<u8>>,
}

impl Crafted {
    fn new(name: &'static str) -> Self {
        Self {
            name,
            index: json!({"name": name, "version": "1", "build": "0", "build_number": 0, "subdir": "linux-64"}),
            paths: Vec::new(),
            info: Vec::new(),
            payload: tar::Builder::new(Vec::new()),
        }
    }

    fn listing(mut self, path: &str, path_type: &str) -> Self {
        self.paths
            .push(json!({"_path": path, "path_type": path_type}));
        self
    }

    fn holding(mut self, path: &str, kind: EntryType, target: &str) -> Self {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_size(0);
        header.set_mode(0o644);
        if target.is_empty() {
            self.payload
                .append_data(&mut header, path, std::io::empty())
                .unwrap();
        } else {
            self.payload.append_link(&mut header, path, target).unwrap();
        }
        self
    }

    fn file(self, path: &str) -> Self {
        self.holding(path, EntryType::Regular, "")
            .listing(path, "hardlink")
    }

    fn link(self, path: &str, target: &str) -> Self {
        self.holding(path, EntryType::Symlink, target)
            .listing(path, "softlink")
    }

    fn with_info(mut self, path: &'static str, text: String) -> Self {
        self.info.push((path, text));
        self
    }

    /// Writes it into `folder`, and gives its path.
    fn save(mut self, sandbox: &Sandbox, folder: &str) -> String {
        let paths = json!({"paths_version": 1, "paths": self.paths});
        self.info.push(("info/index.json", self.index.to_string()));
        self.info.push(("info/paths.json", paths.to_string()));
        let info: Vec<_> = self
            .info
            .iter()
            .map(|(path, text)| (*path, text.as_bytes()))
            .collect();
        let compressed = |tar: Vec<u8>| zstd::encode_all(&tar[..], 1).unwrap();
        let stem = format!("{}-1-0", self.name);
        let package = fixtures::zip(&[
            ("metadata.json", br#"{"conda_pkg_format_version": 2}"#),
            (
                &format!("pkg-{stem}.tar.zst"),
                &compressed(self.payload.into_inner().unwrap()),
            ),
            (
                &format!("info-{stem}.tar.zst"),
                &compressed(fixtures::tar(&info)),
            ),
        ]);
        let path = format!("{folder}/{stem}.conda");
        sandbox.write(&path, package);
        path
    }
}

/// Makes `victim/file`, and gives the folder's absolute path.
fn victim(sandbox: &Sandbox) -> String {
    sandbox.write("victim/file", "safe");
    sandbox.path("victim").display().to_string()
}

fn assert_unharmed(sandbox: &Sandbox) {
    assert_eq!(sandbox.ok("ls victim; cat victim/file").out, "file\nsafe");
}

/// Lists packages in `upstream` as another indexer would, without a look at their contents.
fn list_upstream(sandbox: &Sandbox, names: &[&str]) {
    let mut records = json!({});
    for name in names {
        records[format!("{name}-1-0.conda")] = json!({"name": name, "version": "1", "build": "0", "build_number": 0, "subdir": "linux-64"});
    }
    let repodata = json!({"packages.conda": records});
    sandbox.write("upstream/linux-64/repodata.json", repodata.to_string());
}

#[test]
fn no_command_accepts_a_package_that_leaves_the_prefix() {
    let sandbox = Sandbox::new();
    let folder = victim(&sandbox);
    let file = format!("{folder}/file");
    let climbing = format!("{}{}", "../".repeat(40), &file[1..]);
    let packages = [
        Crafted::new("climbs").listing(&climbing, "hardlink"),
        Crafted::new("absolute").listing(&file, "hardlink"),
        Crafted::new("through")
            .link("door", &folder)
            .file("door/new"),
        Crafted::new("hard")
            .holding("copy", EntryType::Link, &file)
            .listing("copy", "hardlink"),
        Crafted::new("reads")
            .holding("copy", EntryType::Symlink, &file)
            .listing("copy", "hardlink"),
        Crafted::new("forges").file("conda-meta/other-1-0.json"),
    ];
    for package in packages {
        let name = package.name;
        let path = package.save(&sandbox, &format!("{name}/linux-64"));
        let url = format!("file://{}", sandbox.path(&path).display());
        sandbox.write(
            "lock.txt",
            format!("@EXPLICIT\n{url}#{}\n", sandbox.sha256(&path)),
        );
        for command in [
            format!("test {path}"),
            format!("verify {path}"),
            format!("publish {path} --to channel"),
            "mirror lock.txt --to channel".into(),
            format!("index {name}"),
        ] {
            sandbox
                .fails(&format!("repack {command}"))
                .says("its entry `");
        }
        assert!(sandbox.listed(name).is_empty());
        assert!(sandbox.listed("channel").is_empty());

        sandbox.ok(&format!(
            "mkdir -p upstream/linux-64; cp {path} upstream/linux-64"
        ));
        list_upstream(&sandbox, &[name]);
        sandbox.recipe(
            "app",
            &format!("build: {{script: 'true'}}\nrequirements: {{host: [{name}]}}"),
        );
        sandbox
            .fails("repack build app")
            .says(&format!("{name}-1-0"));
        assert_unharmed(&sandbox);
    }
}

#[test]
fn a_link_may_point_outside_unless_another_package_passes_through_it() {
    let sandbox = Sandbox::new();
    let door = Crafted::new("door")
        .link("share/door", &victim(&sandbox))
        .link("lib64", "lib")
        .file("lib/a");
    let door = door.save(&sandbox, "upstream/linux-64");
    Crafted::new("guest")
        .file("share/door/file")
        .save(&sandbox, "upstream/linux-64");
    sandbox.ok(&format!(
        "repack index upstream && repack test {door} && repack publish {door} --to copy"
    ));
    let with_host = |host: &str| {
        sandbox.recipe(
            "app",
            &format!("build: {{script: 'true'}}\nrequirements: {{host: [{host}]}}"),
        );
    };
    with_host("guest");
    sandbox.ok("repack build app");
    // Both are in the cache by now.
    with_host("door, guest");
    sandbox
        .fails("repack build app --force")
        .says("guest-1-0.conda")
        .says("`share/door/file` leaves the prefix");
    with_host("door");
    sandbox.ok("repack build app --force");
    assert_unharmed(&sandbox);
}

#[test]
fn dense_or_deep_metadata_is_not_parsed() {
    let sandbox = Sandbox::new();
    let dense = format!(r#"{{"weak":[{}0]}}"#, "0,".repeat(5 << 20));
    let described = Crafted::new("described").with_info("info/about.json", dense.clone());
    let exporting = Crafted::new("exporting").with_info("info/run_exports.json", dense);
    let mut deep = Crafted::new("deep");
    deep.index["depends"] = json!([format!("a {}", "(".repeat(100_000))]);
    let publish = |package: Crafted| {
        let path = package.save(&sandbox, ".");
        sandbox.run(&format!("ulimit -d 300000; RAYON_NUM_THREADS=2 TOKIO_WORKER_THREADS=2 repack publish {path} --to channel"))
    };
    publish(described).exits(0);
    publish(exporting)
        .exits(1)
        .says("run_exports.json is over the limit");
    publish(deep).exits(1).says("limit of 1024 bytes");
}

#[test]
fn no_recipe_in_either_format_ends_the_process() {
    let sandbox = Sandbox::new();
    let long_sum = format!("{}1", "1+".repeat(100_000));
    let long_choice = format!("{}1", "1 or ".repeat(100_000));
    let huge = "(['x' * 99999999] * 99) | join";
    let brackets = "(".repeat(100_000);
    for (file, rest, cause) in [
        (
            "meta.yaml",
            format!("about:\n  summary: x{{{{ {long_sum} }}}}"),
            "meta.yaml:3",
        ),
        (
            "recipe.yaml",
            format!("about:\n  summary: x${{{{ {long_sum} }}}}"),
            "recipe.yaml:3",
        ),
        (
            "meta.yaml",
            format!("about:\n  summary: x{{{{ {long_choice} }}}}"),
            "limit",
        ),
        (
            "recipe.yaml",
            format!("build:\n  skip: {long_choice}"),
            "limit",
        ),
        (
            "meta.yaml",
            format!("about:\n  summary: x{{{{ {huge} }}}}"),
            "limit",
        ),
        (
            "recipe.yaml",
            format!("about:\n  summary: x${{{{ {huge} }}}}"),
            "limit",
        ),
        (
            "meta.yaml",
            format!("requirements:\n  run:\n    - b {brackets}1"),
            "limit",
        ),
        (
            "recipe.yaml",
            format!("requirements:\n  run:\n    - b {brackets}1"),
            "limit",
        ),
    ] {
        sandbox.write(
            file,
            format!("package: {{name: a, version: '1'}}\n{rest}\n"),
        );
        sandbox
            .fails(&format!("repack build {file}"))
            .says(file)
            .says(cause);
    }
}
