//! The pages for people, in a real browser.

use serde_json::json;

use crate::support::browser::Browser;
use crate::support::fixtures::{cuda_code, package_with};
use crate::support::gpu_code::fatbin_for;
use crate::support::http::get;
use crate::support::tools::tool;
use crate::support::{Sandbox, eventually, project};

/// `app` has no code of its own, and needs `kernels`, which is for an H100.
fn with_an_app() -> Sandbox {
    let sandbox = Sandbox::new().with("USER", "builder");
    sandbox.package("upstream/linux-64", "cuda-version", "12.4", "x");
    sandbox.library(
        "kernels/files/lib/libkernels.so.1",
        &cuda_code(&[87, 90]),
        "",
    );
    let needs = "requirements: {run: ['cuda-version >=12.2,<13.0a0', '__glibc >=2.17']}";
    sandbox.vendor_recipe("kernels", "", needs, "");
    sandbox.ok("repack index upstream; repack build kernels --no-test --output-dir dev; repack promote kernels --from dev --to channel");
    let about = json!({"summary": "Réseaux de neurones", "description": "First line\nsecond line"});
    for (name, version, subdir) in [
        ("app", "2", "linux-64"),
        ("app", "3", "linux-64"),
        ("app", "1", "win-64"),
        ("gone", "1", "noarch"),
    ] {
        let depends = if subdir == "linux-64" {
            json!(["kernels", "python"])
        } else {
            json!([])
        };
        let fields = json!({"subdir": subdir, "depends": depends, "constrains": [format!("{} <2", "wide".repeat(40))]});
        let package = package_with(
            name,
            version,
            "x",
            fields,
            ("info/about.json", about.clone()),
        );
        sandbox.write(&format!("in/{name}-{version}-0.conda"), package);
    }
    sandbox.write(
        "channel/linux-64/patch_instructions.json",
        r#"{"revoke": ["app-3-0.conda"]}"#,
    );
    sandbox.ok("USER=ci repack publish in/* --to channel; repack yank gone-1-0.conda");
    sandbox
}

#[track_caller]
fn assert_shows(browser: &Browser, selector: &str, expected: &[&str]) {
    let text = browser.texts(selector).join("\n");
    for part in expected {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}

/// Firefox's window cannot be as narrow as a phone, and a frame can.
fn assert_fits_a_phone(browser: &Browser) {
    let overflow = browser.value(
        "new Promise(done => {
            const frame = Object.assign(document.createElement('iframe'), {width: 390, src: location.href});
            frame.onload = () => {
                const page = frame.contentDocument.documentElement;
                for (const build of page.querySelectorAll('details')) build.open = true;
                done(page.scrollWidth - page.clientWidth);
                frame.remove();
            };
            document.body.append(frame);
        })",
    );
    assert_eq!(overflow, 0);
}

#[test]
fn a_packages_page_answers_a_data_scientists_questions() {
    let sandbox = with_an_app();
    let (_server, host) = sandbox.serve("--channel prod=channel");
    let browser = Browser::start(&sandbox);
    browser.visit(&format!("http://{host}/prod/packages/app.html"));
    let bytes = sandbox
        .ok("cat channel/linux-64/{app-2,kernels}-*.conda | wc -c")
        .out;
    let total = bytesize::ByteSize(bytes.trim().parse().unwrap());
    let weight = format!(
        "{} with 1 dependency from this channel",
        total.display().si()
    );
    assert_shows(
        &browser,
        "main",
        &[
            "Latest: 2 (linux-64), 1 (win-64)",
            "revoked",
            "First line\nsecond line",
        ],
    );
    let sha256 = sandbox.sha256("in/app-2-0.conda");
    let answers = [
        "H100, H200",
        "12.2 or newer, before 13",
        "525 or newer",
        "2.17 or newer",
        &weight,
        "UTC by ci",
        &sha256,
        "wide <2",
    ];
    assert_shows(&browser, "details:first-of-type", &answers);
    assert_shows(&browser, "details a", &["app-2-0.conda"]);
    assert_fits_a_phone(&browser);

    browser.click("//option[.='A100']");
    assert_eq!(browser.texts(".verdict"), ["No code for A100"]);
    browser.click("//option[.='Jetson Orin']");
    assert_eq!(browser.texts(".verdict"), ["No code for Jetson Orin"]);
    browser.click("//option[.='H200']");
    browser.click("//dd//a[.='kernels']");
    assert_eq!(browser.texts(".verdict"), ["Runs on H200"]);
    assert_shows(
        &browser,
        "details",
        &["by builder", "1 exactly as in the source"],
    );

    assert_shows(
        &browser,
        ".command code",
        &[&format!(
            "mamba install -c http://{host}/prod -c conda-forge kernels"
        )],
    );
    let labels = browser.value(
        "new Set([...document.querySelectorAll('button')].map(button => button.textContent)).size",
    );
    assert_eq!(labels, 4);
    browser.click("//button");
    assert_shows(&browser, "button", &["Copied"]);
    eventually(|| (!browser.texts("button").concat().contains("Copied")).then_some(()));
    assert_eq!(browser.texts("#credentials"), [""; 0]);

    browser.visit(&format!("http://{host}/prod/packages/gone.html"));
    assert_eq!(browser.texts(".command"), [""; 0]);
    assert_shows(&browser, ".notice", &["Every build is yanked"]);
    browser.visit(&format!("http://{host}/prod/packages/absent.html"));
    browser.click("//a");
    assert_shows(&browser, ".packages", &["kernels"]);
}

fn offered_line(browser: &Browser) -> String {
    browser
        .texts("#install .command code")
        .pop()
        .unwrap_or_default()
}

#[test]
fn a_reader_who_picks_a_gpu_gets_a_line_that_installs_its_build() {
    let sandbox = Sandbox::new();
    sandbox.library(
        "kernels/files/lib/libkernels.so.1",
        &sandbox.gpu_code(".nv_fatbin", &[fatbin_for("sm_80 sm_90")]),
        "",
    );
    sandbox.vendor_recipe("kernels", "", "", "");
    sandbox.ok("repack build kernels --no-test; repack build kernels --no-test --gpu h100");
    let (_server, host) = sandbox.serve("channel");
    let browser = Browser::start(&sandbox);
    browser.visit(&format!("http://{host}/packages/kernels.html"));
    for (gpu, is_slim) in [("Choose one", false), ("H100", true), ("A100", false)] {
        browser.click(&format!("//option[.='{gpu}']"));
        let line = offered_line(&browser);
        let spec = line.rsplit(' ').next().unwrap();
        let solved = sandbox.ok(&format!(
            "{} create -n t --dry-run --json --override-channels -c http://{host} {spec}",
            tool("micromamba")
        ));
        let build = solved.json()["actions"]["LINK"][0]["build"]
            .as_str()
            .unwrap()
            .to_owned();
        assert_eq!(build.contains("sm90"), is_slim, "{gpu}");
        assert_shows(
            &browser,
            "#gives",
            &[&format!("build {build}, on linux-64")],
        );
    }
    browser.click("//option[.='T4']");
    assert_eq!(offered_line(&browser), "");
    assert_shows(&browser, "#no-build", &["has code for T4"]);
    assert_fits_a_phone(&browser);
}

#[test]
fn no_line_is_offered_for_what_needs_a_yanked_package() {
    let sandbox = Sandbox::new();
    for (name, version, depends) in [
        ("base", "1", "python"),
        ("base", "2", "python"),
        ("middle", "1", "base >=2"),
        ("top", "1", "middle"),
        ("mixed", "1", "base"),
        ("mixed", "2", "top"),
    ] {
        sandbox.package_needing("channel/linux-64", name, version, &[depends]);
    }
    sandbox.ok("repack index channel; repack yank base-2-0.conda");
    let (_server, host) = sandbox.serve("channel");
    let browser = Browser::start(&sandbox);
    browser.visit(&format!("http://{host}/packages/top.html"));
    assert_eq!(
        browser.value("document.querySelectorAll('.command').length"),
        0
    );
    assert_shows(
        &browser,
        "#missing",
        &["middle, which needs base >=2. That is yanked"],
    );
    assert_fits_a_phone(&browser);
    browser.visit(&format!("http://{host}/packages/mixed.html"));
    assert_shows(&browser, "#missing", &["of version 2"]);
    assert_shows(&browser, "#gives", &["1, build 0"]);
    // By its name alone, a client might take version 2 with another channel's dependency.
    assert!(offered_line(&browser).ends_with(" mixed=1=0"));
    assert_eq!(
        browser.value("document.querySelectorAll('details .command').length"),
        1
    );
    browser.visit(&format!("http://{host}/"));
    assert_eq!(browser.texts(".bad").len(), 2);
    sandbox.ok("repack unyank base-2-0.conda");
    browser.visit(&format!("http://{host}/packages/top.html"));
    assert!(offered_line(&browser).ends_with(" top"));
}

#[test]
fn no_line_is_offered_where_bounds_conflict_or_a_name_has_left() {
    let sandbox = Sandbox::new();
    for (name, version, depends) in [
        ("lib", "1", &[][..]),
        ("lib", "2", &[]),
        ("old", "1", &["lib <2"]),
        ("new", "1", &["lib >=2"]),
        ("both", "1", &["old"]),
        ("both", "2", &["old", "new"]),
        ("gone", "1", &[]),
        ("orphan", "1", &["gone"]),
    ] {
        sandbox.package_needing("channel/linux-64", name, version, depends);
    }
    sandbox.ok("repack index channel; repack remove gone-1-0.conda --from channel");
    // This one has never had it from this channel.
    sandbox.package_needing("channel/linux-64", "later", "1", &["gone"]);
    sandbox.ok("repack index channel");
    let (_server, host) = sandbox.serve("channel");
    let browser = Browser::start(&sandbox);
    browser.visit(&format!("http://{host}/packages/both.html"));
    let conflict = "conflict: old asks for lib <2, new asks for lib >=2.";
    assert_shows(&browser, "#missing", &["of version 2", conflict]);
    assert!(offered_line(&browser).ends_with(" both=1=0"));
    assert_fits_a_phone(&browser);
    browser.visit(&format!("http://{host}/packages/orphan.html"));
    assert_shows(&browser, "#missing", &["gone. That was removed"]);
    assert_eq!(offered_line(&browser), "");
    browser.visit(&format!("http://{host}/packages/later.html"));
    assert!(offered_line(&browser).ends_with(" later"));
}

#[test]
fn the_pages_offer_just_the_builds_that_a_solver_can_install() {
    for seed in 0..4 {
        let sandbox = Sandbox::new();
        let mut random = fastrand::Rng::with_seed(seed);
        let mut builds = Vec::new();
        for (name, version) in (0..9).flat_map(|name| (1..=4).map(move |version| (name, version))) {
            let mut specs = |most| {
                let specs = (0..random.usize(..=most)).map(|_| {
                    let other = (name + random.usize(1..9)) % 9;
                    let relation = random.choice(["==", ">=", ">=", "<=", "<=", "!="]).unwrap();
                    format!("p{other} {relation}{}", random.u8(1..=4))
                });
                Vec::from_iter(specs)
            };
            let fields = json!({"subdir": "linux-64", "depends": specs(3), "constrains": specs(1)});
            let (name, version) = (format!("p{name}"), version.to_string());
            let package =
                package_with(&name, &version, "x", fields, ("info/about.json", json!({})));
            sandbox.write(
                &format!("channel/linux-64/{name}-{version}-0.conda"),
                package,
            );
            builds.push((name, version));
        }
        let unsolvable = sandbox
            .ok("repack index channel; repack verify channel --solve -c ./channel 2>&1 || true")
            .out;
        let mut offered = 0;
        for (name, version) in &builds {
            let page = sandbox.read(&format!("channel/packages/{name}.html"));
            let is_offered = page.contains(&format!("<code>{name}={version}=0</code>"));
            let is_solvable = !unsolvable.contains(&format!("linux-64/{name}-{version}-0.conda"));
            assert_eq!(
                is_offered, is_solvable,
                "seed {seed}: {name} {version}\n{unsolvable}"
            );
            offered += usize::from(is_offered);
        }
        assert!((1..builds.len()).contains(&offered), "seed {seed}");
    }
}

#[test]
fn a_stacks_page_has_its_projects_its_changes_and_a_lock_file_that_repeats_it() {
    let sandbox = Sandbox::for_wheels();
    sandbox.plain_wheel("zqapp-1.0", "Requires-Dist: zqlib\nRequires-Dist: zqdep");
    sandbox.plain_wheel("zqlib-1.0", "");
    sandbox.plain_wheel("zqdep-2.0", "");
    sandbox.plain_package("zqdep", "2.0", &[]);
    let import = "repack import --python 3.12 -c ./up -c conda-forge --no-test";
    sandbox.ok(&format!("{import} zqapp --name team"));
    sandbox.plain_wheel("zqlib-2.0", "");
    sandbox.ok(&format!(
        "{import} zqapp --name team; repack promote team=1 team=2 --from channel --to prod"
    ));
    let (_server, host) = sandbox.serve("prod");
    let browser = Browser::start(&sandbox);
    browser.visit(&format!("http://{host}/packages/team.html"));
    assert!(offered_line(&browser).ends_with(" team"));
    assert_shows(
        &browser,
        "#stack",
        &[
            "Version 2",
            "Since version 1",
            "zqlib 1.0 -> 2.0",
            "to download",
        ],
    );
    assert_shows(
        &browser,
        "tr",
        &[
            "zqlib\t2.0\ta converted wheel",
            "zqdep\t2.0\ta conda package in another channel",
        ],
    );
    assert_fits_a_phone(&browser);

    let link = browser.value("document.querySelector('#stack a[download]').pathname");
    let lock_file = String::from_utf8(get(&host, link.as_str().unwrap(), &[]).body).unwrap();
    assert!(!lock_file.contains(sandbox.path("").to_str().unwrap()));
    sandbox.write("wheels/pylock.toml", lock_file);
    sandbox
        .ok(&format!("{import} wheels/pylock.toml"))
        .says("0 of them new")
        .says("team=2");
    sandbox.ok("repack remove prod/*/team-*.conda --from prod");
    assert_eq!(sandbox.ok("find prod/packages -name '*.toml'").out, "");
}

#[test]
fn the_front_page_searches_and_keeps_a_token_out_of_its_commands() {
    let sandbox = with_an_app();
    sandbox.ok(
        "repack index channel --base-channel ../forge; mkdir -p static/t; cp -r channel static/t/x",
    );
    let secret = sandbox.add_token("reader");
    let (_server, host) = sandbox.serve("--channel prod=channel");
    let browser = Browser::start(&sandbox);
    browser.visit(&format!("http://{host}/t/{secret}/"));
    browser.click("//a[.='prod']");
    eventually(|| browser.texts("#credentials").pop());
    assert_shows(
        &browser,
        ".command",
        &[&format!(
            "-c http://{host}/prod -c http://{host}/forge NAME"
        )],
    );
    assert!(!browser.texts("main").concat().contains(&secret));
    assert_fits_a_phone(&browser);

    for (words, expected) in [
        ("H100", "app kernels"),
        ("a100", ""),
        ("h10", ""),
        ("sm_90 kern", "kernels"),
        ("gone", ""),
        ("reseaux", "app"),
    ] {
        browser.type_into("//input", words);
        assert_eq!(browser.texts(".packages a").join(" "), expected, "{words}");
    }
    browser.click("//a[.='app']");
    browser.back();
    browser.visit(browser.value("location.href").as_str().unwrap());
    assert_eq!(browser.texts(".packages a"), ["app"]);

    let copy = format!(
        "file://{}",
        sandbox.path("static/t/x").canonicalize().unwrap().display()
    );
    browser.visit(&format!("{copy}/index.html"));
    assert_shows(&browser, ".command", &[&format!("{copy} ")]);
}

#[test]
fn a_page_follows_its_dependencies_and_outlasts_the_state() {
    let sandbox = with_an_app();
    let page = || sandbox.read("channel/packages/app.html");
    let before = page();
    sandbox.ok("rm -r channel/.repack/state channel/packages; repack index channel");
    assert_eq!(page(), before);
    sandbox.publish("channel", "python", "3", "x");
    assert!(page().contains("with 2 dependencies") && page().contains("\"python.html\""));
}

#[test]
fn a_server_renews_the_pages_of_an_earlier_release() {
    let sandbox = Sandbox::new();
    sandbox.ok(&format!(
        "cp -r '{}' .",
        project("tests/released/channel").display()
    ));
    assert!(
        !sandbox
            .read("channel/packages/kit.html")
            .contains("SHA-256")
    );
    let (_server, host) = sandbox.serve("channel");
    eventually(|| {
        String::from_utf8(get(&host, "/packages/kit.html", &[]).body)
            .unwrap()
            .contains("SHA-256")
            .then_some(())
    });
}
